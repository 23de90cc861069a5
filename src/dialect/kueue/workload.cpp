#include "dialect/kueue/workload.h"

#include <algorithm>

#include "base/error.h"
#include "base/quantity.h"
#include "dialect/core/fields.h"
#include "dialect/kueue/conversion.h"
#include "dialect/kueue/pod_additions.h"
#include "dialect/kueue/queue_objects.h"
#include "dialect/kueue/ranks.h"
#include "dialect/kueue/slice.h"
#include "dialect/kueue/workload_status.h"
#include "manifest/json.h"

namespace muster::dialect::kueue {
namespace {

using manifest::Value;

int64_t scaled(int64_t amount, int64_t from, int64_t to) {
  if (to == 0) return 0;
  return from == to ? amount : std::min(amount / from, kMaxQuantity / to) * to;
}

model::PodSetTopology decodeTopologyRequest(const Value& request) {
  model::PodSetTopology topology{.required = request["required"].text(),
                                 .preferred = request["preferred"].text(),
                                 .unconstrained = request["unconstrained"].boolean(),
                                 .group = request["podSetGroupName"].text()};
  const auto addSlicing = [&](const Value& level, const Value& size) {
    topology.slices.push_back({level.text(), decodeCount(size, "the slice size", 0)});
    if (level.text().empty() || topology.slices.back().size < 1) {
      refuseAt(request.line(), "a slice needs a topology level, and a size of at least 1");
    }
  };
  for (const Value& layer : request["podsetSliceRequiredTopologyConstraints"].items()) {
    addSlicing(layer["topology"], layer["size"]);
  }
  if (topology.slices.empty() && !request["podSetSliceRequiredTopology"].isNull()) {
    addSlicing(request["podSetSliceRequiredTopology"], request["podSetSliceSize"]);
  }
  return topology;
}

}  // namespace

const Value& entryNamed(const Value& list, std::string_view name) {
  static const Value kNoEntry;
  const auto found =
      std::ranges::find(list.items(), name, [](const Value& entry) { return entry["name"].text("main"); });
  return found == list.items().end() ? kNoEntry : *found;
}

DecodedPodSets decodePodSets(const Value& workload, const PodOfTemplate& podOf, const Config& config) {
  constexpr size_t kMostPodSets = 18;
  const auto listed = workload["spec"]["podSets"].items();
  if (listed.empty() || listed.size() > kMostPodSets) {
    refuseAt(workload["spec"].line(), "a Workload needs from 1 to {} pod sets, not {}", kMostPodSets, listed.size());
  }
  DecodedPodSets decoded;
  for (const Value& source : listed) {
    const std::string_view name = source["name"].text("main");
    const Pod pod = decodePod(podOf(source["template"]), workload["metadata"]["namespace"].text("default"));
    model::PodSet podSet{.name = name,
                         .count = decodeCount(source["count"], "count", 1),
                         .minCount = decodeCount(source["minCount"], "minCount", 0),
                         .charge = chargeFor(pod.spec->needs->requests, config),
                         .needs = pod.spec->needs,
                         .labels = pod.labels,
                         .topology = decodeTopologyRequest(source["topologyRequest"]),
                         .ranks = {.index = source["topologyRequest"]["podIndexLabel"].text(),
                                   .jobIndex = source["topologyRequest"]["subGroupIndexLabel"].text()}};
    podSet.reclaimable = std::min(
        podSet.count, decodeCount(entryNamed(workload["status"]["reclaimablePods"], name)["count"], "count", 0));
    // It asks only for the pods that are left, which no smaller grant would cover.
    if (podSet.reclaimable > 0 && workload["status"]["admission"].isNull()) podSet.minCount = 0;
    const int jobs = decodeCount(source["topologyRequest"]["subGroupCount"], "subGroupCount", 0);
    if (jobs > 0 && podSet.count % jobs == 0) podSet.jobSize = podSet.count / jobs;
    decoded.podSets.push_back(std::move(podSet));

    decoded.specs.push_back(pod.spec);
    decoded.timeLimit = std::max(decoded.timeLimit, pod.spec->timeLimit);
    decoded.restartAlways &= pod.spec->restartsAlways;
    if (!pod.spec->gated && !pod.spec->obstacle.empty()) decoded.unplaceable = pod.spec->obstacle;
  }
  numberOnFromLeaders(decoded.podSets);
  return decoded;
}

model::Grant decodeGrant(const Value& workload) {
  model::Grant grant{.since = changedAt(workload, kQuotaReserved)};
  for (const Value& podSet : workload["spec"]["podSets"].items()) {
    const std::string_view name = podSet["name"].text("main");
    const Value& assignment = entryNamed(workload["status"]["admission"]["podSetAssignments"], name);
    model::PodSetGrant& granted = grant.podSets.emplace_back();
    const int asked = decodeCount(podSet["count"], "count", 1);
    const int listed = decodeCount(assignment["count"], "count", asked);
    const bool leavesPodsOut = podSet["minCount"].isNull() && listed > 0 && listed < asked;
    granted.count = leavesPodsOut ? asked : listed;
    if (resizesInPlace(workload)) granted.count = std::min(asked, listed);
    for (const auto& [resource, amount] : decodeResources(assignment["resourceUsage"])) {
      const std::string_view flavor = assignment["flavors"][resource.view()].text();
      if (!flavor.empty()) granted.charges.push_back({resource, flavor, scaled(amount, listed, granted.count)});
    }
    try {
      const Value added = additionsOfChecks(workload, name);
      granted.nodeSelector = decodeLabels(added["spec"]["nodeSelector"]);
      granted.tolerations = decodeTolerations(added["spec"]["tolerations"]);
    } catch (const InputError&) {
      // The job then fails to start, with this as the reason. Until then its quota counts.
      granted.nodeSelector.clear();
    }
  }
  return grant;
}

std::vector<std::string> flavorsOf(const model::Grant& grant) {
  std::vector<std::string> flavors;
  for (const model::PodSetGrant& podSet : grant.podSets) {
    for (const model::FlavorCharge& charge : podSet.charges) {
      if (std::ranges::count(flavors, charge.flavor.view()) == 0) flavors.push_back(charge.flavor.str());
    }
  }
  return flavors;
}

Value encodeAdmission(std::string_view clusterQueue, const std::vector<model::PodSet>& podSets,
                      const model::Grant& grant) {
  Value admission = Value::object({{"clusterQueue", clusterQueue}});
  for (size_t index = 0; index < podSets.size(); ++index) {
    const model::PodSetGrant& granted = grant.podSets[index];
    Value& assignment = admission.at("podSetAssignments")
                            .push(Value::object({{"name", podSets[index].name.view()}, {"count", granted.count}}));
    for (const auto& [resource, flavor, amount] : granted.charges) {
      assignment.at("flavors").at(resource.view()) = flavor.view();
      assignment.at("resourceUsage").at(resource.view()) = encodeQuantity(resource.view(), static_cast<double>(amount));
    }
    if (granted.domains.empty()) continue;
    const auto texts = [](const std::vector<Symbol>& symbols) {
      std::vector<std::string> list(symbols.size());
      std::ranges::transform(symbols, list.begin(), &Symbol::str);
      return list;
    };
    std::vector<AssignedDomain> domains;
    domains.reserve(granted.domains.size());
    for (const auto& [values, count] : granted.domains) domains.push_back({texts(values), count});
    assignment.add("topologyAssignment", encodeTopologyAssignment(texts(granted.levels), domains));
  }
  return admission;
}

Value withoutReclaimablePods(Value admission, const Value& workload) {
  if (workload["status"]["reclaimablePods"].isNull()) return admission;
  for (Value& assignment : admission.at("podSetAssignments").editItems()) {
    const std::string name(assignment["name"].text());
    const int64_t count = assignment["count"].integer();
    const int64_t left = count - entryNamed(workload["status"]["reclaimablePods"], name)["count"].integer();
    // A lower count would read as a partial admission.
    if (left < 1 || left == count || !entryNamed(workload["spec"]["podSets"], name)["minCount"].isNull()) continue;
    assignment.at("count") = left;
    for (const auto& [resource, amount] : decodeResources(assignment["resourceUsage"])) {
      assignment.at("resourceUsage").at(resource.view()) =
          encodeQuantity(resource.view(), static_cast<double>(scaled(amount, count, left)));
    }
  }
  return admission;
}

Value encodeRequests(const std::vector<model::PodSet>& podSets) {
  Value requests;
  for (const model::PodSet& podSet : podSets) {
    Value& request = requests.push(Value::object({{"name", podSet.name.view()}}));
    for (const auto& [resource, amount] : podSet.charge) {
      request.at("resources")
          .add(resource.str(),
               encodeQuantity(resource.view(), static_cast<double>(amount) * (podSet.count - podSet.reclaimable)));
    }
  }
  return requests;
}

Value topologyRequestOf(const Value& annotations) {
  const auto annotation = [&](std::string_view name) -> const Value& {
    return annotations[fmt::format("kueue.x-k8s.io/podset-{}", name)];
  };
  Value request;
  if (annotations.members().empty()) return request;
  for (const auto* mode : {"required", "preferred", "unconstrained"}) {
    const Value& stated = annotation(fmt::format("{}-topology", mode));
    if (stated.isNull()) continue;
    if (!request.isNull())
      refuseAt(stated.line(),
               "a pod template takes one of the required, preferred and unconstrained topology annotations");
    request.add(mode,
                std::string_view(mode) == "unconstrained" ? Value(stated.text() == "true") : Value(stated.text()));
  }
  if (const Value& group = annotation("group-name"); !group.isNull()) {
    if (request["required"].isNull() && request["preferred"].isNull()) {
      refuseAt(group.line(), "annotation kueue.x-k8s.io/podset-group-name needs a required or preferred topology");
    }
    request.add("podSetGroupName", group.text());
  }
  const Value& level = annotation("slice-required-topology");
  const Value& size = annotation("slice-size");
  if (const Value& layers = annotation("slice-required-topology-constraints"); !layers.isNull()) {
    try {
      request.add("podsetSliceRequiredTopologyConstraints", manifest::parseJson(layers.text()));
      decodeTopologyRequest(request);
    } catch (const InputError& error) {
      refuseAt(layers.line(), "annotation kueue.x-k8s.io/podset-slice-required-topology-constraints: {}", error.what());
    }
  } else if (!level.isNull() || !size.isNull()) {
    const int pods = parseInteger(size.text()).value_or(0);
    if (level.isNull() || pods < 1) {
      refuseAt(annotations.line(),
               "annotation kueue.x-k8s.io/podset-slice-required-topology goes with a "
               "kueue.x-k8s.io/podset-slice-size of at least 1");
    }
    request.add("podSetSliceRequiredTopology", level.text());
    request.add("podSetSliceSize", pods);
  }
  return request;
}

void keepDetail(model::Grant& read, const model::Grant& known) {
  const auto alike = [](const model::PodSetGrant& one, const model::PodSetGrant& other) {
    return one.count == other.count && std::ranges::is_permutation(one.charges, other.charges);
  };
  if (!std::ranges::equal(read.podSets, known.podSets, alike)) return;
  read.since = known.since;
  for (size_t index = 0; index < read.podSets.size(); ++index) {
    read.podSets[index].charges = known.podSets[index].charges;
    read.podSets[index].levels = known.podSets[index].levels;
    read.podSets[index].domains = known.podSets[index].domains;
  }
}

void dropUncovered(model::Workload& workload, const model::AdmissionRules& rules) {
  for (model::PodSet& podSet : workload.podSets) {
    std::erase_if(podSet.charge, [&](const model::Amount& amount) {
      return std::ranges::count(rules.quotas, amount.resource, &model::FlavorQuota::resource) == 0;
    });
  }
}

std::string whyTopologyIsLost(const std::vector<model::PodSet>& podSets) {
  for (const model::PodSet& podSet : podSets) {
    if (podSet.topology.required.empty() && podSet.topology.slices.empty()) continue;
    return fmt::format(
        "pod set {} requires a topology, which muster keeps only for pods that it binds: set schedulerName: muster",
        podSet.name.view());
  }
  return {};
}

std::vector<model::PodSet> decodeBarePodSets(const Value& workload) {
  std::vector<model::PodSet> podSets;
  for (const Value& podSet : workload["spec"]["podSets"].items()) {
    podSets.push_back({.name = podSet["name"].text("main"),
                       .count = decodeCount(podSet["count"], "count", 1),
                       .needs = model::intern({})});
  }
  return podSets;
}

}  // namespace muster::dialect::kueue
