#include "engine/checker.h"

#include <algorithm>
#include <set>

namespace muster::test {
namespace {

using model::Pod;
using model::PodState;
using Operator = model::Requirement::Operator;

std::optional<std::string> valueOf(const model::Labels& labels, const Symbol& key) {
  for (const model::Label& label : labels) {
    if (label.key == key) return label.value.str();
  }
  return std::nullopt;
}

bool selects(const model::Selector& selector, const model::Labels& labels) {
  for (const model::Requirement& it : selector) {
    const auto value = valueOf(labels, it.key);
    const bool listed = value && std::count(it.values.begin(), it.values.end(), Symbol(*value)) > 0;
    if ((it.op == Operator::In && !listed) || (it.op == Operator::NotIn && listed)) return false;
    if ((it.op == Operator::Exists && !value) || (it.op == Operator::DoesNotExist && value)) return false;
  }
  return true;
}

bool selects(const model::PodMatcher& matcher, const Pod& pod) {
  return std::count(matcher.namespaces.begin(), matcher.namespaces.end(), pod.namespaceName) > 0 &&
         selects(matcher.labels, pod.labels ? *pod.labels : model::Labels());
}

bool occupies(const Pod& pod) { return pod.state == PodState::Bound || pod.state == PodState::Terminating; }

int64_t quantity(const model::Resources& resources, const Symbol& name) {
  int64_t total = 0;
  for (const model::Amount& amount : resources) total += amount.resource == name ? amount.value : 0;
  return total;
}

std::optional<std::string> domainOf(const Snapshot& cluster, const Symbol& node, const Symbol& key) {
  const auto found = cluster.nodes.find(node.str());
  return found == cluster.nodes.end() ? std::nullopt : valueOf(found->second.labels, key);
}

bool isSelectedNode(const model::NodeFilter& filter, const model::Node& node) {
  for (const model::Label& label : filter.selector) {
    if (valueOf(node.labels, label.key) != label.value.str()) return false;
  }
  return !filter.required ||
         std::any_of(filter.required->begin(), filter.required->end(),
                     [&](const model::NodeTerm& term) { return selects(term.labels, node.labels); });
}

std::string whyNoRoom(const Snapshot& cluster, const Pod& pod, const model::Node& node, const std::vector<int>& gpus) {
  std::vector<const Pod*> residents{&pod};
  std::map<int, int> deviceUse;
  for (const int gpu : pod.needs->gpuShare.devices > 0 ? gpus : std::vector<int>())
    deviceUse[gpu] += pod.needs->gpuShare.thousandths;
  if (std::ssize(deviceUse) != pod.needs->gpuShare.devices) return "wrong number of devices";
  for (const auto& [id, other] : cluster.pods) {
    if (!occupies(other) || other.node != node.name) continue;
    residents.push_back(&other);
    for (const int gpu : other.gpus) deviceUse[gpu] += other.needs->gpuShare.thousandths;
    for (const model::HostPort& port : pod.needs->hostPorts) {
      if (!other.needs->hostPorts.empty() && other.needs->hostPorts[0].port == port.port) return "host port";
    }
  }
  if (std::ssize(residents) > quantity(node.allocatable, "pods")) return "pod count";
  model::Resources asked = pod.needs->requests;
  if (pod.needs->gpuShare.devices > 0) asked.push_back({"nvidia.com/gpu"});
  for (const model::Amount& amount : asked) {
    int64_t total = amount.resource == Symbol("nvidia.com/gpu") ? std::ssize(deviceUse) : 0;
    for (const Pod* resident : residents) total += quantity(resident->needs->requests, amount.resource);
    if (total > quantity(node.allocatable, amount.resource)) return amount.resource.str();
  }
  for (const int gpu : gpus) {
    if (pod.needs->gpuShare.devices > 0 && deviceUse[gpu] > 1000) return "device";
  }
  return {};
}

std::string whyAffinityFails(const Snapshot& cluster, const Pod& pod, const model::Node& node) {
  const auto together = [&](const Pod& other, const Symbol& key) {
    return valueOf(node.labels, key) && valueOf(node.labels, key) == domainOf(cluster, other.node, key);
  };
  const auto& wanted = pod.needs->affinity;
  const auto isWanted = [&](const Pod& other) {
    return std::all_of(wanted.begin(), wanted.end(),
                       [&](const model::PodTerm& term) { return selects(term.pods, other); });
  };
  bool anyAnywhere = false;
  std::set<size_t> met;
  for (const auto& [id, other] : cluster.pods) {
    if (!occupies(other)) continue;
    for (const model::PodTerm& term : pod.needs->antiAffinity) {
      if (together(other, term.topologyKey) && selects(term.pods, other)) return "anti-affinity";
    }
    for (const model::PodTerm& term : other.needs->antiAffinity) {
      if (together(other, term.topologyKey) && selects(term.pods, pod)) return "another's anti-affinity";
    }
    for (size_t i = 0; i < wanted.size() && isWanted(other); ++i) {
      anyAnywhere |= domainOf(cluster, other.node, wanted[i].topologyKey).has_value();
      if (together(other, wanted[i].topologyKey)) met.insert(i);
    }
  }
  for (const model::PodTerm& term : wanted) {
    if (!valueOf(node.labels, term.topologyKey)) return "affinity key";
  }
  return met.size() == wanted.size() || (!anyAnywhere && isWanted(pod)) ? "" : "affinity";
}

bool breaksSpread(const Snapshot& cluster, const Pod& pod, const model::Node& node, const model::Spread& spread) {
  const auto here = valueOf(node.labels, spread.topologyKey);
  if (!here) return true;
  std::map<std::string, int> counts;
  for (const auto& [name, candidate] : cluster.nodes) {
    const auto domain = valueOf(candidate.labels, spread.topologyKey);
    if (!domain || !isSelectedNode(pod.needs->nodes, candidate)) continue;
    counts[*domain] += 0;
    for (const auto& [id, other] : cluster.pods) {
      if (other.state == PodState::Bound && other.node == candidate.name && selects(spread.pods, other))
        ++counts[*domain];
    }
  }
  int fewest = counts[*here];
  for (const auto& [domain, count] : counts) fewest = std::min(fewest, count);
  return counts[*here] + (selects(spread.pods, pod) ? 1 : 0) - fewest > spread.maxSkew;
}

bool isUnder(const model::Gang& gang, int subgroup, int ancestor) {
  return subgroup == ancestor || (subgroup > 0 && isUnder(gang, gang.subgroups[subgroup].parent, ancestor));
}

bool breaksTopology(const Snapshot& cluster, const Pod& pod, const model::Node& node) {
  const model::Gang& gang = cluster.gangs.at(pod.gang);
  for (int at = pod.subgroup; at >= 0; at = gang.subgroups[at].parent) {
    const model::TopologyConstraint& topology = gang.subgroups[at].topology;
    for (int level = 0; level <= topology.required; ++level) {
      const auto here = valueOf(node.labels, topology.levels[level]);
      if (!here) return true;
      for (const auto& [id, other] : cluster.pods) {
        if (other.gang != pod.gang || other.state != PodState::Bound || !isUnder(gang, other.subgroup, at)) continue;
        if (domainOf(cluster, other.node, topology.levels[level]) != here) return true;
      }
    }
  }
  return false;
}

const model::Queue* findQueue(const Snapshot& cluster, const Symbol& id) {
  for (const model::Queue& queue : cluster.queues) {
    if (queue.id == id) return &queue;
  }
  return nullptr;
}

double costOf(const Pod& pod, const Symbol& resource) {
  const model::GpuShare& share = pod.needs->gpuShare;
  return static_cast<double>(quantity(pod.needs->requests, resource)) +
         (resource == Symbol("nvidia.com/gpu") ? share.devices * share.thousandths / 1000.0 : 0);
}

bool breaksQuota(const Snapshot& cluster, const Pod& pod) {
  const model::Gang& gang = cluster.gangs.at(pod.gang);
  for (const model::Queue* queue = findQueue(cluster, gang.queue); queue != nullptr;
       queue = findQueue(cluster, queue->parent)) {
    for (const model::Allowance& it : queue->allowances) {
      const double cost = costOf(pod, it.resource);
      if (cost > 0 && usedBy(cluster, queue->id, it.resource, true) + cost > it.limit + 1e-9) return true;
      if (cost > 0 && !gang.preemptible && usedBy(cluster, queue->id, it.resource, true, true) + cost > it.quota + 1e-9)
        return true;
    }
  }
  return false;
}

std::vector<std::vector<int>> deviceSetsFor(const Pod& pod, const model::Node& node) {
  if (pod.needs->gpuShare.devices == 0) return {{}};
  std::vector<std::vector<int>> sets;
  // Which devices the whole-GPU pods have is not recorded, so any index may be a shared one.
  const auto count = static_cast<int>(quantity(node.allocatable, "nvidia.com/gpu"));
  for (int mask = 1; mask < 1 << count; ++mask) {
    std::vector<int> set;
    for (int gpu = 0; gpu < count; ++gpu) {
      if ((mask >> gpu & 1) != 0) set.push_back(gpu);
    }
    if (std::ssize(set) == pod.needs->gpuShare.devices) sets.push_back(set);
  }
  return sets;
}

bool searchEveryWay(Snapshot& cluster, const std::vector<model::PodId>& members, std::set<std::string>& seen) {
  std::string state;
  bool started = false;
  bool whole = true;
  for (const model::PodId id : members) {
    const Pod& pod = cluster.pods.at(id);
    state += pod.node.str() + std::string(pod.gpus.begin(), pod.gpus.end()) + "|";
    started |= pod.state == PodState::Bound;
    whole = whole && (pod.state != PodState::Bound || isInWholeSubgroups(cluster, id));
  }
  if (started && whole) return true;
  if (!seen.insert(state).second) return false;
  for (const model::PodId id : members) {
    Pod& pod = cluster.pods.at(id);
    if (pod.state != PodState::Pending) continue;
    for (const auto& [name, node] : cluster.nodes) {
      for (const std::vector<int>& gpus : deviceSetsFor(pod, node)) {
        if (!whyNotBindable(cluster, id, name, gpus).empty()) continue;
        std::tie(pod.state, pod.node, pod.gpus) = std::tuple(PodState::Bound, node.name, gpus);
        if (searchEveryWay(cluster, members, seen)) return true;
        std::tie(pod.state, pod.node, pod.gpus) = std::tuple(PodState::Pending, Symbol(), std::vector<int>());
      }
    }
  }
  return false;
}

}  // namespace

std::string whyNotBindable(const Snapshot& cluster, model::PodId id, const std::string& nodeName,
                           const std::vector<int>& gpus) {
  const Pod& pod = cluster.pods.at(id);
  if (pod.state != PodState::Pending) return "not pending";
  if (!cluster.nodes.contains(nodeName)) return "no such node";
  const model::Node& node = cluster.nodes.at(nodeName);
  if (node.cordoned || !node.ready || !isSelectedNode(pod.needs->nodes, node)) return "node not allowed";
  for (const model::Taint& taint : node.taints) {
    const auto& tolerations = pod.needs->nodes.tolerations;
    if (std::none_of(tolerations.begin(), tolerations.end(), [&](const auto& it) { return it.key == taint.key; }))
      return "taint";
  }
  if (std::string why = whyNoRoom(cluster, pod, node, gpus); !why.empty()) return why;
  if (std::string why = whyAffinityFails(cluster, pod, node); !why.empty()) return why;
  for (const model::Spread& spread : pod.needs->spread) {
    if (breaksSpread(cluster, pod, node, spread)) return "spread";
  }
  return breaksTopology(cluster, pod, node) ? "topology" : breaksQuota(cluster, pod) ? "quota" : "";
}

bool hasMinimum(const Snapshot& cluster, model::GangId id, int subgroup) {
  const model::Gang& gang = cluster.gangs.at(id);
  int pods = 0;
  for (const auto& [podId, pod] : cluster.pods) {
    const bool counts = pod.state == PodState::Bound || pod.state == PodState::Succeeded;
    if (pod.gang == id && counts && isUnder(gang, pod.subgroup, subgroup)) ++pods;
  }
  int children = 0;
  int satisfied = 0;
  for (int child = 1; child < std::ssize(gang.subgroups); ++child) {
    if (gang.subgroups[child].parent != subgroup) continue;
    ++children;
    satisfied += hasMinimum(cluster, id, child) ? 1 : 0;
  }
  const model::Subgroup& spec = gang.subgroups[subgroup];
  return pods >= spec.minPods && satisfied >= (spec.minChildren < 0 ? children : spec.minChildren);
}

bool isInWholeSubgroups(const Snapshot& cluster, model::PodId id) {
  const Pod& pod = cluster.pods.at(id);
  for (int at = pod.subgroup; at >= 0; at = cluster.gangs.at(pod.gang).subgroups[at].parent) {
    if (!hasMinimum(cluster, pod.gang, at)) return false;
  }
  return true;
}

bool canStart(Snapshot cluster, model::GangId gang) {
  std::vector<model::PodId> members;
  for (auto& [id, pod] : cluster.pods) {
    if (pod.gang != gang || pod.state != PodState::Pending) continue;
    members.push_back(id);
    pod.node = {};
  }
  std::set<std::string> seen;
  return searchEveryWay(cluster, members, seen);
}

double usedBy(const Snapshot& cluster, const Symbol& queue, const Symbol& resource, bool withTerminating,
              bool onlyNonPreemptible) {
  double total = 0;
  for (const auto& [id, pod] : cluster.pods) {
    if (pod.gang == model::kNone || !occupies(pod) || (pod.state == PodState::Terminating && !withTerminating))
      continue;
    const model::Gang& gang = cluster.gangs.at(pod.gang);
    const model::Queue* at = findQueue(cluster, gang.queue);
    while (at != nullptr && at->id != queue) at = findQueue(cluster, at->parent);
    if (at != nullptr && !(onlyNonPreemptible && gang.preemptible)) total += costOf(pod, resource);
  }
  return total;
}

}  // namespace muster::test
