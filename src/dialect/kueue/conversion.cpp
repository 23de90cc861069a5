#include "dialect/kueue/conversion.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/limits.h"
#include "dialect/core/fields.h"

namespace muster::dialect::kueue {
namespace {

using manifest::Value;

struct RenamedField {
  std::string_view kind;
  std::string_view part;
  std::string_view older;
  std::string_view newer;
};

constexpr std::array kRenamedFields = {
    RenamedField{"ClusterQueue", "spec", "cohort", "cohortName"},
    RenamedField{"LocalQueue", "status", "flavorUsage", "flavorsUsage"},
    RenamedField{"Workload", "status", "accumulatedPastExexcutionTimeSeconds", "accumulatedPastExecutionTimeSeconds"},
};

struct PriorityClassSource {
  std::string_view source;
  std::string_view group;
  std::string_view kind;
};

constexpr std::array kPriorityClassSources = {
    PriorityClassSource{"kueue.x-k8s.io/workloadpriorityclass", "kueue.x-k8s.io", "WorkloadPriorityClass"},
    PriorityClassSource{"scheduling.k8s.io/priorityclass", "scheduling.k8s.io", "PriorityClass"},
};

// Kueue's schema allows no more in one slice.
constexpr size_t kDomainsPerSlice = 100'000;

// Null if it was not there.
Value takeField(Value& object, std::string_view part, std::string_view key) {
  if (object[part][key].isNull()) return {};
  Value taken = std::move(object.at(part).at(key));
  object.at(part).erase(key);
  return taken;
}

void renameFields(Value& object, bool toNewer) {
  for (const RenamedField& field : kRenamedFields) {
    if (field.kind != object["kind"].text()) continue;
    // An object holds both only if the older was written over the newer, with no webhook to convert it.
    const bool keepTarget = !toNewer && !object[field.part][field.older].isNull();
    Value taken = takeField(object, field.part, toNewer ? field.older : field.newer);
    if (taken.isNull() || taken == "" || keepTarget) continue;
    object.at(field.part).at(toNewer ? field.newer : field.older) = std::move(taken);
  }
}

void upgradeClusterQueue(Value& queue) {
  const Value names = takeField(queue, "spec", "admissionChecks");
  Value rules;
  for (const Value& name : names.items()) rules.push(Value::object({{"name", name}})).setLine(name.line());
  if (!rules.isNull()) queue.at("spec").at("admissionChecksStrategy") = Value::object({{"admissionChecks", rules}});
  for (const auto& [field, older] : {std::pair{"whenCanBorrow", "Borrow"}, {"whenCanPreempt", "Preempt"}}) {
    if (queue["spec"]["flavorFungibility"][field] != older) continue;
    queue.at("spec").at("flavorFungibility").at(field) = "MayStopSearch";
  }
  takeField(queue, "status", "pendingWorkloadsStatus");
}

void upgradeMultiKueueCluster(Value& cluster) {
  for (const char* field : {"kubeConfig", "clusterProfileRef"}) {
    Value source = takeField(cluster, "spec", field);
    // v1beta1 has an empty kubeConfig beside a profile.
    if (source["location"].text(source["name"].text()).empty()) continue;
    cluster.at("spec").at("clusterSource").at(field) = std::move(source);
  }
}

// Visits those that have this form.
template <typename Visit>
void forEachTopologyAssignment(Value& workload, std::string_view form, const Visit& visit) {
  if (workload["status"]["admission"]["podSetAssignments"].isNull()) return;
  for (Value& podSet : workload.at("status").at("admission").at("podSetAssignments").editItems()) {
    if (!podSet["topologyAssignment"][form].isNull()) visit(podSet.at("topologyAssignment"));
  }
}

void upgradeWorkload(Value& workload) {
  const Value source = takeField(workload, "spec", "priorityClassSource");
  // A name without a source has no other spelling, so it stays as it is.
  for (const PriorityClassSource& known : kPriorityClassSources) {
    if (source.text() != known.source) continue;
    const Value name = takeField(workload, "spec", "priorityClassName");
    if (name.text().empty()) continue;
    workload.at("spec").at("priorityClassRef") =
        Value::object({{"group", known.group}, {"kind", known.kind}, {"name", name}});
  }
  forEachTopologyAssignment(workload, "domains", [](Value& assignment) {
    std::vector<std::string> levels;
    for (const Value& level : assignment["levels"].items()) levels.emplace_back(level.text());
    assignment = encodeTopologyAssignment(levels, decodeAssignedDomains(assignment));
  });
}

void downgradeWorkload(Value& workload) {
  for (const PriorityClassSource& known : kPriorityClassSources) {
    if (workload["spec"]["priorityClassRef"]["kind"].text() != known.kind) continue;
    const Value reference = takeField(workload, "spec", "priorityClassRef");
    workload.at("spec").at("priorityClassName") = reference["name"];
    workload.at("spec").at("priorityClassSource") = known.source;
  }
  forEachTopologyAssignment(workload, "slices", [](Value& assignment) {
    Value domains = Value::array();
    for (const AssignedDomain& domain : decodeAssignedDomains(assignment)) {
      Value& values = domains.push(Value::object({{"count", domain.count}})).at("values");
      for (const std::string& value : domain.values) values.push(value);
    }
    assignment.erase("slices");
    assignment.at("domains") = std::move(domains);
  });
}

const Value& itemOfSlice(const Value& list, size_t index, const Value& slice) {
  if (index >= list.items().size())
    refuseAt(slice.line(), "a topologyAssignment slice lists fewer than its domainCount");
  return list.items()[index];
}

void decodeAssignmentSlice(const Value& slice, std::vector<AssignedDomain>& domains) {
  const size_t count = decodeCount(slice["domainCount"], "domainCount", 0);
  if (domains.size() + count > kMaxNodes) refuseAt(slice.line(), "a topologyAssignment has over {} domains", kMaxNodes);
  const Value& counts = slice["podCounts"];
  for (size_t index = 0; index < count; ++index) {
    AssignedDomain& domain = domains.emplace_back();
    const bool alike = !counts["universal"].isNull();
    domain.count =
        decodeCount(alike ? counts["universal"] : itemOfSlice(counts["individual"], index, slice), "podCounts", 0);
    for (const Value& level : slice["valuesPerLevel"].items()) {
      const Value& each = level["individual"];
      domain.values.push_back(each.isNull() ? std::string(level["universal"].text())
                                            : fmt::format("{}{}{}", each["prefix"].text(),
                                                          itemOfSlice(each["roots"], index, slice).text(),
                                                          each["suffix"].text()));
    }
  }
}

Value encodeSliceLevel(std::span<const AssignedDomain> domains, size_t level) {
  std::string_view prefix = domains[0].values[level];
  size_t longest = 0;
  for (const AssignedDomain& domain : domains) {
    prefix = {prefix.begin(), std::ranges::mismatch(prefix, domain.values[level]).in1};
    longest = std::max(longest, domain.values[level].size());
  }
  if (prefix.size() == longest) return Value::object({{"universal", prefix}});
  Value each;
  if (!prefix.empty()) each.add("prefix", prefix);
  Value& roots = each.at("roots");
  for (const AssignedDomain& domain : domains) roots.push(domain.values[level].substr(prefix.size()));
  return Value::object({{"individual", each}});
}

Value encodeAssignmentSlice(std::span<const AssignedDomain> domains) {
  Value slice = Value::object({{"domainCount", domains.size()}});
  for (size_t level = 0; level < domains[0].values.size(); ++level) {
    slice.at("valuesPerLevel").push(encodeSliceLevel(domains, level));
  }
  Value& counts = slice.at("podCounts");
  if (std::ranges::count(domains, domains[0].count, &AssignedDomain::count) == std::ssize(domains)) {
    counts.add("universal", domains[0].count);
  } else {
    for (const AssignedDomain& domain : domains) counts.at("individual").push(domain.count);
  }
  return slice;
}

}  // namespace

Value toV1beta2(Value object) {
  object.at("apiVersion") = kV1beta2;
  renameFields(object, true);
  const std::string kind(object["kind"].text());
  if (kind == "ClusterQueue") upgradeClusterQueue(object);
  if (kind == "LocalQueue") takeField(object, "status", "flavors");
  if (kind == "Workload") upgradeWorkload(object);
  if (kind == "MultiKueueCluster") upgradeMultiKueueCluster(object);
  return object;
}

Value toV1beta1(Value object) {
  object.at("apiVersion") = kV1beta1;
  renameFields(object, false);
  if (object["kind"].text() == "Workload") downgradeWorkload(object);
  if (object["kind"].text() == "MultiKueueCluster") {
    const Value sources = takeField(object, "spec", "clusterSource");
    for (const auto& [field, source] : sources.members()) object.at("spec").at(field) = source;
  }
  return object;
}

std::vector<AssignedDomain> decodeAssignedDomains(const Value& topologyAssignment) {
  std::vector<AssignedDomain> domains;
  for (const Value& listed : topologyAssignment["domains"].items()) {
    AssignedDomain& domain = domains.emplace_back();
    domain.count = decodeCount(listed["count"], "count", 0);
    for (const Value& value : listed["values"].items()) domain.values.emplace_back(value.text());
  }
  if (domains.empty()) {
    for (const Value& slice : topologyAssignment["slices"].items()) decodeAssignmentSlice(slice, domains);
  }
  const size_t levels = topologyAssignment["levels"].items().size();
  if (std::ranges::any_of(domains, [&](const AssignedDomain& domain) { return domain.values.size() != levels; })) {
    refuseAt(topologyAssignment.line(), "each domain of a topologyAssignment needs one value for each level");
  }
  return domains;
}

Value encodeTopologyAssignment(const std::vector<std::string>& levels, const std::vector<AssignedDomain>& domains) {
  Value assignment = Value::object({{"levels", Value::array()}, {"slices", Value::array()}});
  for (const std::string& level : levels) assignment.at("levels").push(level);
  for (std::span rest(domains); !rest.empty();) {
    const size_t count = std::min(rest.size(), kDomainsPerSlice);
    assignment.at("slices").push(encodeAssignmentSlice(rest.first(count)));
    rest = rest.subspan(count);
  }
  return assignment;
}

}  // namespace muster::dialect::kueue
