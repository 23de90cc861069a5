#include "sim/daemon_sets.h"

#include "engine/fit/filter.h"
#include "sim/loader.h"
#include "sim/workload_specs.h"

namespace muster::sim {

void DaemonSets::observeUnlisted(const manifest::Value& object) {
  const std::string key = unlistedKeyOf(object);
  if (!isDaemonSet(object) || !keys_.contains(key)) return;
  sets_[key].pod = decodeDaemonPod(object);
  for (const auto& [name, node] : nodes_) changedNodes_.insert(name);
}

void DaemonSets::nodeChanged(const Symbol& name, const model::Node* node) {
  if (node != nullptr) {
    nodes_[name] = *node;
  } else {
    nodes_.erase(name);
  }
  changedNodes_.insert(name);
}

void DaemonSets::addPod(DaemonSet& set, const model::Node& node) {
  using manifest::Value;
  PodPlan plan = set.pod;
  const std::string owner = plan.pod.owner.name.str();
  plan.pod.name = fmt::format("{}-{}", owner, nameSuffix(owner, set.namesUsed++));
  // A node's daemons are there before the jobs that come with it.
  plan.pod.created = cluster_.now() == 1 ? 1 : cluster_.now() - 1;
  Value source = *plan.source;
  const Value named =
      Value::object({{"key", "metadata.name"}, {"operator", "In"}, {"values", Value::array({node.name.view()})}});
  source.at("spec").at("affinity").at("nodeAffinity").at("requiredDuringSchedulingIgnoredDuringExecution") =
      Value::object({{"nodeSelectorTerms", Value::array({Value::object({{"matchFields", Value::array({named})}})})}});
  plan.pod.spec = dialect::decodePod(source, plan.pod.namespaceName.view()).spec;
  plan.source = std::make_shared<const Value>(std::move(source));
  set.pods[node.name] = plan.pod.name;
  workloads_.claim(plan);
  workloads_.arrive(std::move(plan));
}

void DaemonSets::settle() {
  for (const Symbol& name : std::exchange(changedNodes_, {})) {
    const auto node = nodes_.find(name);
    for (auto& [key, set] : sets_) {
      const model::NodeFilter& filter = set.pod.pod.spec->needs->nodes;
      const bool matches = node != nodes_.end() && engine::matchesSelector(filter, node->second) &&
                           engine::matchesAffinity(filter, node->second);
      const auto existing = set.pods.find(name);
      if (existing == set.pods.end()) {
        if (matches && engine::untoleratedTaint(filter, node->second) == nullptr) addPod(set, node->second);
      } else if (!matches) {
        if (SimPod* pod = cluster_.find(set.pod.pod.namespaceName, existing->second)) cluster_.remove(*pod, 0);
        set.pods.erase(existing);
      }
    }
  }
}

}  // namespace muster::sim
