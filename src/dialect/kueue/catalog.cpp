#include "dialect/kueue/catalog.h"

#include <algorithm>

#include "base/error.h"
#include "base/limits.h"
#include "base/strings.h"
#include "dialect/kueue/conversion.h"
#include "dialect/kueue/names.h"
#include "dialect/kueue/validation.h"
#include "dialect/topology.h"

namespace muster::dialect::kueue {
namespace {

using manifest::Value;

// This is all of an object that bears on admission.
Value meaningOf(const Value& object) {
  const bool checkIsActive = object["kind"].text() == "AdmissionCheck" && isTrue(object, "Active");
  return Value::array({object["spec"], object["value"], isDeleted(object), isAutoscaled(object), checkIsActive});
}

}  // namespace

Catalog::Catalog(Config config)
    : config_(std::move(config)), managedNamespaces_(decodeLabelSelector(config_.managedNamespaces)) {}

template <typename Item, typename Decode>
void Catalog::list(ByName<Item>& items, const ObjectName& id, const Value& object, Time arrival, Decode decode) {
  const auto [found, added] = items.try_emplace(id.name);
  Item& item = found->second;
  if (added || item.id.uid != id.uid) item.created = decodeTime(object["metadata"]["creationTimestamp"], arrival);
  item.id = id;
  try {
    Value current = object;
    current.at("kind") = id.kind;
    current.at("metadata").erase("managedFields");
    current = toV1beta2(std::move(current));
    const bool same = !added && item.problem.empty() && meaningOf(current) == meaningOf(item.object);
    item.object = std::move(current);
    if (same) return;
    validate(item.object);
    decode(item);
  } catch (const InputError& error) {
    if (item.problem != error.what()) noteChange(kApiGroup, id);
    item.problem = error.what();
    throw;
  }
  item.problem.clear();
  noteChange(kApiGroup, id);
  item.revision = revision_;
}

void Catalog::noteChange(std::string_view apiGroup, const ObjectName& id) {
  ++revision_;
  if (id.kind == "Namespace") {
    changes_.namespaces.insert(id.name);
  } else if (id.kind == "LocalQueue") {
    changes_.namespaces.insert(id.namespaceName);
  } else {
    changes_.everywhere = true;
    changes_.tree |= apiGroup == kApiGroup && id.kind != "WorkloadPriorityClass";
  }
}

void Catalog::observe(std::string_view apiGroup, const ObjectName& id, const Value& object, Time arrival) {
  if (apiGroup == kApiGroup) return observeOwnKind(id, object, arrival);
  if (id.kind == "Namespace") {
    model::Labels labels = decodeLabels(object["metadata"]["labels"]);
    ListedNamespace& known = namespaces[id.name];
    if (known.labels == labels && known.terminating == isDeleted(object)) return;
    known.labels = std::move(labels);
    known.terminating = isDeleted(object);
  } else if (id.kind != "PriorityClass") {
    return;
  }
  noteChange(apiGroup, id);
}

void Catalog::observeOwnKind(const ObjectName& id, const Value& object, Time arrival) {
  if (id.kind == "ResourceFlavor") {
    list(flavors, id, object, arrival, [](ListedFlavor& it) { it.spec = decodeFlavor(it.object); });
  } else if (id.kind == "ClusterQueue") {
    list(clusterQueues, id, object, arrival, [](ListedQueue& it) { it.spec = decodeClusterQueue(it.object); });
  } else if (id.kind == "Cohort") {
    list(cohorts, id, object, arrival, [](ListedQueue& it) { it.spec = decodeCohort(it.object); });
  } else if (id.kind == "LocalQueue") {
    list(namespaces[id.namespaceName].localQueues, id, object, arrival,
         [](ListedLocalQueue& it) { it.spec = decodeLocalQueue(it.object); });
  } else if (id.kind == "Topology") {
    list(topologies, id, object, arrival, [](const Listed& it) { decodeTopology(it.object); });
  } else if (id.kind == "AdmissionCheck") {
    list(checks, id, object, arrival, [](const Listed& it) { it.object["spec"]["controllerName"].text(); });
  } else if (id.kind == "WorkloadPriorityClass") {
    list(priorityClasses, id, object, arrival, [](const Listed& it) { it.object["value"].integer(); });
  }
}

void Catalog::forget(std::string_view apiGroup, const ObjectName& id) {
  bool erased = apiGroup == kApiGroup && forgetOwnKind(id);
  if (id.kind == "Namespace") erased = namespaces.erase(id.name) > 0;
  if (erased) noteChange(apiGroup, id);
}

bool Catalog::forgetOwnKind(const ObjectName& id) {
  const auto space = namespaces.find(id.namespaceName);
  if (id.kind == "LocalQueue") return space != namespaces.end() && space->second.localQueues.erase(id.name) > 0;
  if (id.kind == "ResourceFlavor") return flavors.erase(id.name) > 0;
  if (id.kind == "ClusterQueue") return clusterQueues.erase(id.name) > 0;
  if (id.kind == "Cohort") return cohorts.erase(id.name) > 0;
  if (id.kind == "Topology") return topologies.erase(id.name) > 0;
  if (id.kind == "AdmissionCheck") return checks.erase(id.name) > 0;
  return id.kind == "WorkloadPriorityClass" && priorityClasses.erase(id.name) > 0;
}

CatalogChanges Catalog::takeChanges() {
  const auto setInactivity = [&](ListedQueue& queue, Cause cause) {
    if (cause != queue.inactive && !cause.reason.empty() && queue.problem.empty()) changes_.closed.push_back(&queue);
    queue.inactive = std::move(cause);
  };
  if (changes_.tree) {
    for (auto& [name, cohort] : cohorts) {
      const std::string problem = cohortProblem(name);
      setInactivity(cohort, problem.empty() ? Cause() : Cause{"Invalid", problem});
    }
    for (auto& [name, queue] : clusterQueues) setInactivity(queue, inactivityOf(queue));
  }
  return std::exchange(changes_, {});
}

std::vector<model::Flavor> Catalog::modelFlavors() const {
  std::vector<model::Flavor> usable;
  for (const auto& [name, flavor] : flavors) {
    if (flavor.spec.name.empty()) continue;
    usable.push_back(flavor.spec);
    if (!flavor.problem.empty()) continue;
    const Listed* topology = findByName(topologies, flavor.object["spec"]["topologyName"].text());
    if (topology == nullptr || !topology->problem.empty()) continue;
    for (const auto& level : decodeTopology(topology->object)) usable.back().levels.push_back(level.nodeLabel);
  }
  return usable;
}

// The problem may be that of a cohort above this one.
std::string Catalog::cohortProblem(const std::string& name) const {
  std::vector<std::string_view> path;
  for (const ListedQueue* cohort = findByName(cohorts, name); cohort != nullptr;
       cohort = findByName(cohorts, cohort->spec.cohort)) {
    const std::string& own = cohort->id.name;
    if (!cohort->problem.empty()) return fmt::format("Cohort {} is invalid: {}", own, cohort->problem);
    if (std::ranges::count(path, own) > 0) return fmt::format("Cohort {} is its own ancestor", own);
    path.push_back(own);
    if (path.size() + 2 > kMaxTreeDepth)
      return fmt::format("Cohort {} is too deep: a tree has at most {} levels", name, kMaxTreeDepth);
  }
  return {};
}

Cause Catalog::inactivityOf(const ListedQueue& queue) const {
  if (isDeleted(queue.object)) return {"Terminating", "Can't admit new workloads; clusterQueue is terminating"};
  Cause cause;
  const auto add = [&](std::string_view reason, std::string_view words, std::string_view detail) {
    if (detail.empty()) return;
    cause.message += fmt::format("{}{}{}", cause.reason.empty() ? "Can't admit new workloads: " : ", ", words, detail);
    if (cause.reason.empty()) cause.reason = reason;
  };
  add("Invalid", "is invalid: ", queue.problem.empty() ? queue.spec.unsupported : queue.problem);
  add("Stopped", "", queue.spec.stop == StopPolicy::None ? "" : "is stopped");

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
  for (const CheckRule& rule : queue.spec.checks) {
    const Listed* check = findByName(checks, rule.name);
    if (check == nullptr) missing.push_back(rule.name);
    if (check != nullptr && (!check->problem.empty() || !isTrue(check->object, "Active")))
      inactive.push_back(rule.name);
  }
  add("AdmissionCheckNotFound", "references missing AdmissionCheck(s): ", joined(missing, ","));
  add("AdmissionCheckInactive", "references inactive AdmissionCheck(s): ", joined(inactive, ","));

  for (const ListedFlavor* flavor : present) {
    add("Invalid", fmt::format("ResourceFlavor {} is invalid: ", flavor->id.name), flavor->problem);
    const std::string_view name = flavor->problem.empty() ? flavor->object["spec"]["topologyName"].text() : "";
    const Listed* topology = findByName(topologies, name);
    if (topology != nullptr) add("Invalid", fmt::format("Topology {} is invalid: ", name), topology->problem);
    if (topology != nullptr || name.empty()) continue;
    add("TopologyNotFound", "", fmt::format(R"(there is no Topology "{}" for TAS flavor "{}")", name, flavor->id.name));
  }
  add("Invalid", "", cohortProblem(queue.spec.cohort));
  if (!cause.reason.empty()) cause.message += ".";
  return cause;
}

model::Queue Catalog::modelOf(const ListedQueue& queue) const {
  model::AdmissionRules rules = queue.spec.rules;
  for (const CheckRule& rule : queue.spec.checks) {
    const Listed* check = findByName(checks, rule.name);
    if (check == nullptr || check->object["spec"]["controllerName"] != Value("kueue.x-k8s.io/provisioning-request"))
      continue;
    for (const model::FlavorGroup& group : rules.groups) {
      std::ranges::copy_if(group.flavors, std::back_inserter(rules.provisionedFlavors), [&](const Symbol& flavor) {
        return rule.flavors.empty() || std::ranges::count(rule.flavors, flavor) > 0;
      });
    }
  }
  return {.id = clusterQueueId(queue.id.name),
          .name = queue.id.name,
          .family = "kueue",
          .created = queue.created,
          .open = queue.inactive.reason.empty(),
          .admission = std::move(rules)};
}

// A queue beneath a broken cohort stands alone, closed, so that what runs in it still counts.
std::vector<model::Queue> Catalog::modelQueues() const {
  std::map<Symbol, model::Queue> tree;
  const auto addCohort = [&](const std::string& name) -> model::Queue& {
    const Symbol id = cohortId(name);
    return tree
        .try_emplace(id, model::Queue{.id = id, .name = name, .family = "kueue", .admission = model::AdmissionRules()})
        .first->second;
  };
  const auto parentFor = [&](const std::string& name) {
    return name.empty() || !cohortProblem(name).empty() ? Symbol() : addCohort(name).id;
  };
  for (const auto& [name, cohort] : cohorts) {
    if (!cohort.inactive.reason.empty()) continue;
    addCohort(name).admission = cohort.spec.rules;
    addCohort(name).parent = parentFor(cohort.spec.cohort);
  }
  for (const auto& [name, queue] : clusterQueues) {
    model::Queue described = modelOf(queue);
    described.parent = parentFor(queue.spec.cohort);
    tree.emplace(Symbol(described.id), std::move(described));
  }
  std::vector<model::Queue> queues;
  queues.reserve(tree.size());
  for (auto& [id, queue] : tree) queues.push_back(std::move(queue));
  return queues;
}

model::Labels Catalog::labelsOf(const Symbol& namespaceName) const {
  constexpr std::string_view kNameLabel = "kubernetes.io/metadata.name";
  const auto space = namespaces.find(namespaceName);
  model::Labels labels = space == namespaces.end() ? model::Labels() : space->second.labels;
  if (valueOf(labels, kNameLabel).empty()) labels.push_back({kNameLabel, namespaceName});
  return labels;
}

bool Catalog::managesNamespace(const Symbol& name) const { return model::matches(managedNamespaces_, labelsOf(name)); }

const ListedLocalQueue* Catalog::localQueue(const Symbol& namespaceName, std::string_view name) const {
  const auto space = namespaces.find(namespaceName);
  return space == namespaces.end() ? nullptr : findByName(space->second.localQueues, name);
}

std::string_view Catalog::clusterQueueBehind(const Symbol& namespaceName, std::string_view localQueueName) const {
  const ListedLocalQueue* local = localQueue(namespaceName, localQueueName);
  return local == nullptr ? std::string_view() : local->spec.clusterQueue;
}

bool Catalog::isTerminating(const Symbol& namespaceName) const {
  const auto space = namespaces.find(namespaceName);
  return space != namespaces.end() && space->second.terminating;
}

Cause Catalog::obstacleIn(const Symbol& namespaceName, std::string_view queueName) const {
  const auto misconfigured = [](std::string message) { return Cause{"Misconfigured", std::move(message)}; };
  if (isTerminating(namespaceName)) return misconfigured("its namespace is being deleted");
  if (queueName.empty()) return misconfigured(fmt::format("it names no LocalQueue: set the label {}", kQueueLabel));
  const ListedLocalQueue* local = localQueue(namespaceName, queueName);
  if (local == nullptr) return misconfigured(fmt::format("LocalQueue {} doesn't exist", queueName));
  if (!local->problem.empty())
    return misconfigured(fmt::format("LocalQueue {} is invalid: {}", queueName, local->problem));
  if (local->spec.stop != StopPolicy::None) return {"Suspended", fmt::format("LocalQueue {} is inactive", queueName)};
  const std::string& name = local->spec.clusterQueue;
  const ListedQueue* queue = findByName(clusterQueues, name);
  if (queue == nullptr) return misconfigured(fmt::format("ClusterQueue {} doesn't exist", name));
  if (!queue->inactive.reason.empty())
    return {"Suspended", fmt::format("ClusterQueue {} is inactive: {}", name, queue->inactive.message)};
  if (model::matches(queue->spec.namespaces, labelsOf(namespaceName))) return {};
  return misconfigured(fmt::format("workload namespace doesn't match ClusterQueue selector: {} {}", name,
                                   queue->object["spec"]["namespaceSelector"].isNull()
                                       ? "has no namespaceSelector; {} selects every namespace"
                                       : fmt::format("does not select {}", namespaceName.view())));
}

Cause Catalog::whyQuotaMustGo(const Symbol& namespaceName, const Value& workload) const {
  using enum StopPolicy;
  const std::string_view name = workload["status"]["admission"]["clusterQueue"].text();
  const std::string_view localName = workload["spec"]["queueName"].text();
  const ListedQueue* queue = findByName(clusterQueues, name);
  const ListedLocalQueue* local = localQueue(namespaceName, localName);
  if (isTrue(workload, kAdmitted)) {
    if (local != nullptr && local->spec.stop == HoldAndDrain) return {"LocalQueueStopped", "The LocalQueue is stopped"};
    if (queue != nullptr && queue->spec.stop == HoldAndDrain)
      return {"ClusterQueueStopped", "The ClusterQueue is stopped"};
    return {};
  }
  if (queue == nullptr || isDeleted(queue->object)) {
    return {"Misconfigured", fmt::format("ClusterQueue {} is terminating or missing", name)};
  }
  if (local == nullptr) return {"Misconfigured", fmt::format("LocalQueue {} is terminating or missing", localName)};
  if (local->spec.stop != None) return {"Suspended", fmt::format("LocalQueue {} is stopped", localName)};
  if (queue->spec.stop != None) return {"Suspended", fmt::format("ClusterQueue {} is stopped", name)};
  return {};
}

std::vector<std::string> Catalog::checksWhileWaiting(const Symbol& namespaceName, const Value& workload) const {
  const ListedQueue* queue =
      findByName(clusterQueues, clusterQueueBehind(namespaceName, workload["spec"]["queueName"].text()));
  if (queue == nullptr) return {};
  std::vector<std::string> names;
  for (const CheckRule& rule : queue->spec.checks) {
    const auto isCovered = [&](const model::FlavorQuota& it) {
      return std::ranges::count(rule.flavors, it.flavor) > 0;
    };
    const bool always = rule.flavors.empty() || std::ranges::all_of(queue->spec.rules.quotas, isCovered);
    // An entry from an earlier reservation counts the retries.
    const auto isListed = [&](const Value& check) { return check["name"].text() == rule.name; };
    if (always || std::ranges::any_of(workload["status"]["admissionChecks"].items(), isListed))
      names.push_back(rule.name);
  }
  std::ranges::sort(names);
  return names;
}

std::vector<std::string> Catalog::checksFor(const Value& admission) const {
  const ListedQueue* queue = findByName(clusterQueues, admission["clusterQueue"].text());
  if (queue == nullptr) return {};
  std::vector<std::string> names;
  for (const CheckRule& rule : queue->spec.checks) {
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

}  // namespace muster::dialect::kueue
