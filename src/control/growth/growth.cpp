#include "control/growth/growth.h"

#include "control/brakes.h"
#include "control/growth/held_nodes.h"
#include "control/growth/placeholders.h"
#include "control/pods.h"
#include "control/timed_engine.h"

namespace muster::control {
namespace {

constexpr Duration kLookPause = kSecond;

class GrowthReconciler final : public Growth {
 public:
  GrowthReconciler(Context& context, std::function<void(Time)> onChange)
      : context_(context), onChange_(std::move(onChange)) {}

  void observe(const ObjectRef& ref, const manifest::Value& object, Time /*arrival*/) override {
    if (ref.kind->role != Role::Node) return;
    // A managed Karpenter runs out of sight.
    hasKarpenterNodes_ |= !object["metadata"]["labels"]["karpenter.sh/nodepool"].isNull() && context_.options.triesPods;
    heldNodes_.observe(ref.name, object);
  }
  void forget(const ObjectRef& /*ref*/) override {}
  void observePod(const dialect::Pod& pod) override { placeholders_.observe(pod); }
  void forgetPod(const Symbol& namespaceName, std::string_view name) override {
    placeholders_.forget(namespaceName, name);
  }
  void prepare(Time /*now*/) override {}

  void conclude(const model::Decisions& /*decisions*/, Time now) override {
    if (nextStep() > now) return;
    concludedAt_ = now;
    look(now);
    placeholders_.update(demand_.unseen, now);
    heldNodes_.update(demand_.held);
  }

  Time nextStep() const override {
    return hasAutoscaler() || placeholders_.any() || heldNodes_.any() ? concludedAt_ + kLookPause : kNever;
  }
  bool idle() const override { return true; }

  NodeRequest requestOf(const TrackedPod& record, Time now) override {
    if (!hasAutoscaler()) return NodeRequest::Own;
    // Karpenter buys within a second of seeing a pod.
    if (record.serial > lastPodSeen_) look(now);
    const auto found = requests_.find(record.serial);
    return found == requests_.end() ? NodeRequest::Own : found->second;
  }

 private:
  bool hasAutoscaler() const { return context_.peers.autoscaler || hasKarpenterNodes_; }

  void look(Time now) {
    lastPodSeen_ = context_.pods.lastSerial();
    const bool grows = hasAutoscaler() && context_.brakes.pause() != Pause::All;
    demand_ = grows ? context_.engine.untimed().nodeDemand() : model::NodeDemand();
    placeholders_.keepWhatCanBeShown(demand_.unseen, now);
    std::map<uint64_t, NodeRequest> requests;
    for (const model::PodId id : demand_.overLimit) requests[context_.pods.byId(id).serial] = NodeRequest::OverLimit;
    for (const model::UnseenGang& gang : demand_.unseen) {
      for (const model::PodId id : gang.covered) requests[context_.pods.byId(id).serial] = NodeRequest::ByPlaceholder;
    }
    if (requests == requests_) return;
    requests_ = std::move(requests);
    onChange_(now);
  }

  Context& context_;
  std::function<void(Time)> onChange_;
  Placeholders placeholders_{context_.options, context_.outbox};
  HeldNodes heldNodes_{context_.outbox, context_.topologies};
  model::NodeDemand demand_;
  // These are by the pod's serial.
  std::map<uint64_t, NodeRequest> requests_;
  uint64_t lastPodSeen_ = 0;
  Time concludedAt_ = 0;
  bool hasKarpenterNodes_ = false;
};

}  // namespace

std::unique_ptr<Growth> makeGrowth(Context& context, std::function<void(Time)> onChange) {
  return std::make_unique<GrowthReconciler>(context, std::move(onChange));
}

}  // namespace muster::control
