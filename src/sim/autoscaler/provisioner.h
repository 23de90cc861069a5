#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "dialect/core/pod.h"
#include "manifest/value.h"
#include "model/node.h"

namespace muster::sim {

// "true" on a node that the provisioner added, and may remove again.
inline constexpr std::string_view kProvisionedLabel = "muster.dev/provisioned";

// A stand-in for a cloud's autoscaler, played by the fleet and the simulator. It answers ProvisioningRequests, grows
// pools for pods that fit nowhere, and removes its nodes when they are idle. It ignores rules between pods.
class Provisioner {
 public:
  struct Pool {
    // It may gain the nodes <prefix><first> up to <prefix><end - 1>.
    std::string prefix;
    int first = 0;
    int end = 0;
    // It gains all of them at once.
    bool whole = false;
    // It grows only for a request.
    bool queued = false;
    std::function<manifest::Value(int position)> node;
  };
  struct Options {
    Duration delay = 0;
    Duration scaleDownAfter = kMinute;
    // This many requests fail before one succeeds.
    int refusals = 0;
    // Without any, each pod of a request gets a node made to measure.
    std::vector<Pool> pools;
    // If given, it answers only the requests whose pods all name this key in a toleration.
    Symbol taintKey;
  };
  struct Answer {
    std::string namespaceName;
    std::string name;
    // A merge patch for the request, through its status subresource.
    manifest::Value patch;
  };
  // Confirm the nodes with setNode() and removeNode(). A request succeeds only after all its nodes were shown.
  struct Step {
    std::vector<manifest::Value> newNodes;
    std::vector<Symbol> removedNodes;
    std::vector<Answer> answers;
  };

  explicit Provisioner(Options options);

  // A ProvisioningRequest or a PodTemplate; any other kind is skipped. Throws InputError.
  void apply(const manifest::Value& object);
  void remove(std::string_view kind, std::string_view namespaceName, std::string_view name);
  void setNode(model::Node node);
  void removeNode(const Symbol& name);
  void setPod(const dialect::Pod& pod);
  void removePod(const Symbol& namespaceName, std::string_view name);

  Step step(Time now);
  // It may be in the past; kNever once at rest.
  Time nextStep() const { return nextStep_; }

 private:
  using Key = std::pair<std::string, std::string>;
  enum class Phase : uint8_t { New, Accepted, Provisioned, Expired, Over };
  struct Request {
    manifest::Value object;
    // The value of its nodes' label.
    std::string id;
    Phase phase = Phase::New;
    Time since = kNever;
    bool doomed = false;
  };
  struct Node {
    model::Node node;
    bool seen = true;
    bool leaving = false;
    // A pod that waits could use it.
    bool awaited = false;
    Time idleSince = kNever;
  };
  struct Pod {
    Symbol node;
    model::SharedNeeds needs;
  };
  struct Demand {
    model::SharedNeeds needs;
    int64_t count = 0;
  };
  class Packing;

  bool isDue(Time at);
  bool isMeantForUs(const Key& key, const Request& request) const;
  void advance(Request& request);
  void provision(Request& request);
  void checkCapacity(Request& request, const std::vector<Demand>& demands);
  void setCondition(Request& request, std::string_view type, bool holds, std::string_view reason,
                    const std::string& message);
  void grant(Request& request, const std::string& message);
  void charge(const Pod& pod, int sign);
  void addNode(manifest::Value object, std::string_view requestId);
  void growForPods();
  void shrink();
  const Pool* poolOf(std::string_view node) const;

  Options options_;
  std::vector<model::Node> samples_;
  std::map<Key, Request> requests_;
  std::map<Key, model::SharedNeeds> templates_;
  std::map<std::string, Node, std::less<>> nodes_;
  std::map<Key, Pod> bound_;
  std::map<Key, model::SharedNeeds> unschedulable_;
  // By node. Pods count under "pods".
  std::map<std::string, model::Resources, std::less<>> used_;
  Time growAt_ = kNever;
  Time nextStep_ = kNever;
  Time now_ = 0;
  Step step_;
};

}  // namespace muster::sim
