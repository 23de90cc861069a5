#include "control/admission/catalogue.h"

#include <algorithm>

#include "base/error.h"
#include "base/limits.h"
#include "base/strings.h"
#include "control/admission/stored_object.h"
#include "control/outbox.h"
#include "control/queue_index.h"
#include "control/timed_engine.h"
#include "dialect/core/fields.h"
#include "dialect/kueue/conversion.h"
#include "dialect/kueue/names.h"
#include "dialect/kueue/validation.h"
#include "dialect/topology.h"

namespace muster::control::admission {
namespace {

using kueue::Cause;
using manifest::Value;

// All of an object that bears on admission.
Value meaningOf(const Value& object) {
  const bool checkIsActive = object["kind"].text() == "AdmissionCheck" && dialect::isTrue(object, "Active");
  return Value::array({object["spec"], object["value"], isDeleted(object), kueue::isAutoscaled(object), checkIsActive});
}

}  // namespace

Catalogue::Catalogue(Context& context)
    : context_(context),
      config_(context.options.kueue ? *context.options.kueue : kueue::Config()),
      managedNamespaces_(dialect::decodeLabelSelector(config_.managedNamespaces)) {}

template <typename Item, typename Decode>
void Catalogue::list(ByName<Item>& items, const ObjectRef& ref, const Value& object, Time arrival, Decode decode) {
  const auto [found, added] = items.try_emplace(ref.name);
  Item& item = found->second;
  if (added || item.ref.uid != ref.uid)
    item.created = dialect::decodeTime(object["metadata"]["creationTimestamp"], arrival);
  item.ref = ref;
  try {
    Value current = object;
    current.at("kind") = ref.kind->name;
    current.at("metadata").erase("managedFields");
    current = kueue::toV1beta2(std::move(current));
    const bool same = !added && item.problem.empty() && meaningOf(current) == meaningOf(item.object);
    item.object = std::move(current);
    if (same) return;
    kueue::validate(item.object);
    decode(item);
  } catch (const InputError& error) {
    if (std::exchange(item.problem, error.what()) != error.what()) noteChange(ref);
    throw;
  }
  item.problem.clear();
  noteChange(ref);
  item.revision = revision_;
}

void Catalogue::noteChange(const ObjectRef& ref) {
  ++revision_;
  if (ref.kind->role == Role::Namespace) {
    changes_.namespaces.insert(ref.name);
  } else if (ref.kind->namespaced) {
    changes_.namespaces.insert(ref.namespaceName);
  } else {
    changes_.everywhere = true;
    treeChanged_ |= ref.kind->group == kueue::kApiGroup && ref.kind->name != "WorkloadPriorityClass";
  }
}

void Catalogue::observe(const ObjectRef& ref, const Value& object, Time arrival) {
  const std::string_view kind = ref.kind->name;
  if (kind == "Namespace") {
    model::Labels labels = dialect::decodeLabels(object["metadata"]["labels"]);
    if (std::exchange(spaces[ref.name].labels, labels) != labels) noteChange(ref);
  } else if (kind == "LimitRange") {
    spaces[ref.namespaceName].limitRanges[ref.name] = Value::object({{"spec", object["spec"]}});
    noteChange(ref);
  } else if (kind == "RuntimeClass") {
    runtimeClasses_[ref.name] = Value::object({{"overhead", object["overhead"]}, {"scheduling", object["scheduling"]}});
    noteChange(ref);
  } else if (kind == "PriorityClass") {
    noteChange(ref);
  } else if (ref.kind->group != kueue::kApiGroup) {
    return;
  } else if (kind == "ResourceFlavor") {
    list(flavors, ref, object, arrival, [](ListedFlavor& it) { it.spec = kueue::decodeFlavor(it.object); });
  } else if (kind == "ClusterQueue") {
    list(clusterQueues, ref, object, arrival, [](ListedQueue& it) { it.spec = kueue::decodeClusterQueue(it.object); });
  } else if (kind == "Cohort") {
    list(cohorts, ref, object, arrival, [](ListedQueue& it) { it.spec = kueue::decodeCohort(it.object); });
  } else if (kind == "LocalQueue") {
    list(spaces[ref.namespaceName].localQueues, ref, object, arrival,
         [](ListedLocalQueue& it) { it.spec = kueue::decodeLocalQueue(it.object); });
  } else if (kind == "Topology") {
    list(topologies, ref, object, arrival, [](const Listed& it) { dialect::decodeTopology(it.object); });
  } else if (kind == "AdmissionCheck") {
    list(checks, ref, object, arrival, [](const Listed& it) { it.object["spec"]["controllerName"].text(); });
  } else if (kind == "WorkloadPriorityClass") {
    list(priorityClasses, ref, object, arrival, [](const Listed& it) { it.object["value"].integer(); });
  }
}

void Catalogue::forget(const ObjectRef& ref) {
  const std::string_view kind = ref.kind->name;
  size_t erased = 0;
  if (ref.kind->role == Role::Namespace) erased = spaces.erase(ref.name);
  if (ref.kind->role == Role::Admission || ref.kind->role == Role::KueueTopology) {
    const auto space = spaces.find(ref.namespaceName);
    if (kind == "LimitRange" && space != spaces.end()) erased = space->second.limitRanges.erase(ref.name);
    if (kind == "LocalQueue" && space != spaces.end()) erased = space->second.localQueues.erase(ref.name);
    if (kind == "RuntimeClass") erased = runtimeClasses_.erase(ref.name);
    if (kind == "ResourceFlavor") erased = flavors.erase(ref.name);
    if (kind == "ClusterQueue") erased = clusterQueues.erase(ref.name);
    if (kind == "Cohort") erased = cohorts.erase(ref.name);
    if (kind == "Topology") erased = topologies.erase(ref.name);
    if (kind == "AdmissionCheck") erased = checks.erase(ref.name);
    if (kind == "WorkloadPriorityClass") erased = priorityClasses.erase(ref.name);
  }
  if (erased > 0) noteChange(ref);
}

Catalogue::Changes Catalogue::commit() {
  if (std::exchange(treeChanged_, false)) {
    commitFlavors();
    commitQueues();
  }
  return std::exchange(changes_, {});
}

void Catalogue::commitFlavors() {
  std::vector<model::Flavor> usable;
  for (const auto& [name, flavor] : flavors) {
    if (flavor.spec.name.empty()) continue;
    usable.push_back(flavor.spec);
    if (!flavor.problem.empty()) continue;
    const Listed* topology = findByName(topologies, flavor.object["spec"]["topologyName"].text());
    if (topology == nullptr || !topology->problem.empty()) continue;
    for (const auto& level : dialect::decodeTopology(topology->object)) usable.back().levels.push_back(level.nodeLabel);
  }
  context_.engine->setFlavors(std::move(usable));
}

// Of the cohort or of one above it.
std::string Catalogue::cohortProblem(const std::string& name) const {
  std::vector<std::string_view> path;
  for (const ListedQueue* cohort = findByName(cohorts, name); cohort != nullptr;
       cohort = findByName(cohorts, cohort->spec.cohort)) {
    const std::string& own = cohort->ref.name;
    if (!cohort->problem.empty()) return fmt::format("Cohort {} is invalid: {}", own, cohort->problem);
    if (std::ranges::count(path, own) > 0) return fmt::format("Cohort {} is its own ancestor", own);
    path.push_back(own);
    if (path.size() + 2 > kMaxTreeDepth)
      return fmt::format("Cohort {} is too deep: a tree has at most {} levels", name, kMaxTreeDepth);
  }
  return {};
}

Cause Catalogue::inactivityOf(const ListedQueue& queue) const {
  if (isDeleted(queue.object)) return {"Terminating", "Can't admit new workloads; clusterQueue is terminating"};
  Cause cause;
  const auto add = [&](std::string_view reason, std::string_view words, std::string_view detail) {
    if (detail.empty()) return;
    cause.message += fmt::format("{}{}{}", cause.reason.empty() ? "Can't admit new workloads: " : ", ", words, detail);
    if (cause.reason.empty()) cause.reason = reason;
  };
  add("Invalid", "is invalid: ", queue.problem.empty() ? queue.spec.unsupported : queue.problem);
  add("Stopped", "", queue.spec.stop == kueue::StopPolicy::None ? "" : "is stopped");

  std::vector<std::string> missing;
  std::vector<const ListedFlavor*> present;
  for (const model::FlavorGroup& group : queue.spec.rules.groups) {
    for (const Symbol& name : group.flavors) {
      const ListedFlavor* flavor = findByName(flavors, name.view());
      flavor == nullptr ? missing.push_back(name.str()) : present.push_back(flavor);
    }
  }
  add("FlavorNotFound", "references missing ResourceFlavor(s): ", joined(std::exchange(missing, {}), ","));

  std::vector<std::string> inactive;
  for (const kueue::CheckRule& rule : queue.spec.checks) {
    const Listed* check = findByName(checks, rule.name);
    if (check == nullptr) missing.push_back(rule.name);
    if (check != nullptr && (!check->problem.empty() || !dialect::isTrue(check->object, "Active")))
      inactive.push_back(rule.name);
  }
  add("AdmissionCheckNotFound", "references missing AdmissionCheck(s): ", joined(missing, ","));
  add("AdmissionCheckInactive", "references inactive AdmissionCheck(s): ", joined(inactive, ","));

  for (const ListedFlavor* flavor : present) {
    add("Invalid", fmt::format("ResourceFlavor {} is invalid: ", flavor->ref.name), flavor->problem);
    const std::string_view name = flavor->problem.empty() ? flavor->object["spec"]["topologyName"].text() : "";
    const Listed* topology = findByName(topologies, name);
    if (topology != nullptr) add("Invalid", fmt::format("Topology {} is invalid: ", name), topology->problem);
    if (topology != nullptr || name.empty()) continue;
    add("TopologyNotFound", "",
        fmt::format(R"(there is no Topology "{}" for TAS flavor "{}")", name, flavor->ref.name));
  }
  add("Invalid", "", cohortProblem(queue.spec.cohort));
  if (!cause.reason.empty()) cause.message += ".";
  return cause;
}

model::Queue Catalogue::modelOf(const ListedQueue& queue) const {
  model::AdmissionRules rules = queue.spec.rules;
  for (const kueue::CheckRule& rule : queue.spec.checks) {
    const Listed* check = findByName(checks, rule.name);
    if (check == nullptr || check->object["spec"]["controllerName"] != Value("kueue.x-k8s.io/provisioning-request"))
      continue;
    for (const model::FlavorGroup& group : rules.groups) {
      std::ranges::copy_if(group.flavors, std::back_inserter(rules.provisionedFlavors), [&](const Symbol& flavor) {
        return rule.flavors.empty() || std::ranges::count(rule.flavors, flavor) > 0;
      });
    }
  }
  return {.id = kueue::clusterQueueId(queue.ref.name),
          .name = queue.ref.name,
          .family = "kueue",
          .created = queue.created,
          .open = queue.inactive.reason.empty(),
          .admission = std::move(rules)};
}

// A queue beneath a broken cohort stands alone, closed, so that what runs in it still counts.
void Catalogue::commitQueues() {
  std::map<Symbol, model::Queue> tree;
  const auto addCohort = [&](const std::string& name) -> model::Queue& {
    const Symbol id = kueue::cohortId(name);
    return tree
        .try_emplace(id, model::Queue{.id = id, .name = name, .family = "kueue", .admission = model::AdmissionRules()})
        .first->second;
  };
  const auto parentFor = [&](const std::string& name) {
    return name.empty() || !cohortProblem(name).empty() ? Symbol() : addCohort(name).id;
  };
  for (auto& [name, cohort] : cohorts) {
    const std::string problem = cohortProblem(name);
    if (std::exchange(cohort.inactive.message, problem) != problem && !problem.empty() && cohort.problem.empty()) {
      context_.outbox.problem(cohort.ref, problem);
    }
    if (!problem.empty()) continue;
    addCohort(name).admission = cohort.spec.rules;
    addCohort(name).parent = parentFor(cohort.spec.cohort);
  }
  for (auto& [name, queue] : clusterQueues) {
    const Cause before = std::exchange(queue.inactive, inactivityOf(queue));
    // The rest often pass while the objects are applied one by one, so they are left to the status if it is kept.
    const bool worthSaying = queue.inactive.reason == "Invalid" ||
                             (!context_.outbox.keepsReports() && queue.inactive.reason.ends_with("NotFound"));
    if (worthSaying && queue.inactive != before && queue.problem.empty())
      context_.outbox.problem(queue.ref, queue.inactive.message);
    model::Queue described = modelOf(queue);
    described.parent = parentFor(queue.spec.cohort);
    tree.emplace(Symbol(described.id), std::move(described));
  }
  std::vector<model::Queue> queues;
  queues.reserve(tree.size());
  for (auto& [id, queue] : tree) queues.push_back(std::move(queue));
  context_.queues.setAdmitting(std::move(queues));
}

model::Labels Catalogue::labelsOf(const Symbol& namespaceName) const {
  constexpr std::string_view kNameLabel = "kubernetes.io/metadata.name";
  const auto space = spaces.find(namespaceName);
  model::Labels labels = space == spaces.end() ? model::Labels() : space->second.labels;
  if (dialect::valueOf(labels, kNameLabel).empty()) labels.push_back({kNameLabel, namespaceName});
  return labels;
}

bool Catalogue::managesNamespace(const Symbol& name) const {
  return model::matches(managedNamespaces_, labelsOf(name));
}

const ListedLocalQueue* Catalogue::localQueue(const Symbol& namespaceName, std::string_view name) const {
  const auto space = spaces.find(namespaceName);
  return space == spaces.end() ? nullptr : findByName(space->second.localQueues, name);
}

kueue::TemplateDefaults Catalogue::templateDefaults(const Symbol& namespaceName) const {
  static const kueue::ObjectsByName kNoRanges;
  const auto space = spaces.find(namespaceName);
  return {space == spaces.end() ? kNoRanges : space->second.limitRanges, runtimeClasses_};
}

Cause Catalogue::obstacleIn(const Symbol& namespaceName, std::string_view queueName) const {
  const auto misconfigured = [](std::string message) { return Cause{"Misconfigured", std::move(message)}; };
  if (queueName.empty())
    return misconfigured(fmt::format("it names no LocalQueue: set the label {}", kueue::kQueueLabel));
  const ListedLocalQueue* local = localQueue(namespaceName, queueName);
  if (local == nullptr) return misconfigured(fmt::format("LocalQueue {} doesn't exist", queueName));
  if (!local->problem.empty())
    return misconfigured(fmt::format("LocalQueue {} is invalid: {}", queueName, local->problem));
  if (local->spec.stop != kueue::StopPolicy::None)
    return {"Suspended", fmt::format("LocalQueue {} is inactive", queueName)};
  const std::string& name = local->spec.clusterQueue;
  const ListedQueue* queue = findByName(clusterQueues, name);
  if (queue == nullptr) return misconfigured(fmt::format("ClusterQueue {} doesn't exist", name));
  if (!queue->inactive.reason.empty()) {
    return {queue->inactive.reason == "Stopped" ? "Suspended" : "Misconfigured",
            fmt::format("ClusterQueue {} is inactive: {}", name, queue->inactive.message)};
  }
  if (model::matches(queue->spec.namespaces, labelsOf(namespaceName))) return {};
  return misconfigured(fmt::format("workload namespace doesn't match ClusterQueue selector: {} {}", name,
                                   queue->object["spec"]["namespaceSelector"].isNull()
                                       ? "has no namespaceSelector; {} selects every namespace"
                                       : fmt::format("does not select {}", namespaceName.view())));
}

std::vector<std::string> Catalogue::checksFor(const Value& admission) const {
  const ListedQueue* queue = findByName(clusterQueues, admission["clusterQueue"].text());
  if (queue == nullptr) return {};
  std::vector<std::string> names;
  for (const kueue::CheckRule& rule : queue->spec.checks) {
    bool applies = rule.flavors.empty();
    for (const Value& assignment : admission["podSetAssignments"].items()) {
      for (const auto& [resource, flavor] : assignment["flavors"].members()) {
        applies |= std::ranges::count(rule.flavors, Symbol(flavor.text())) > 0;
      }
    }
    if (applies) names.push_back(rule.name);
  }
  std::ranges::sort(names);
  return names;
}

}  // namespace muster::control::admission
