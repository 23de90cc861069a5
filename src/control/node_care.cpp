#include "control/node_care.h"

#include <fmt/core.h>

#include <algorithm>

#include "control/pods.h"
#include "control/setbacks.h"
#include "dialect/core/node.h"

namespace muster::control {
namespace {

using manifest::Value;
using model::Withheld;

constexpr Duration kSkippedFor = 15 * kMinute;
// Of the nodes with one kind of accelerator, one in this many may be skipped.
constexpr int kNodesPerSkip = 10;
constexpr Duration kTidyAgainAfter = 10 * kMinute;

// The result is empty for a node without an accelerator.
Symbol acceleratorKindOf(const model::Node& node) {
  for (const auto& [resource, count] : node.allocatable) {
    if (count > 0 && model::isAccelerator(resource.view())) return resource;
  }
  return {};
}

// kubectl finds a node's events by this uid too.
ObjectRef eventTarget(const Symbol& node) { return {&kindFor(Role::Node), {}, node.str(), node.str()}; }

Patch annotating(const Symbol& node, Value annotations) {
  return {{&kindFor(Role::Node), {}, node.str()},
          Value::object({{"metadata", Value::object({{"annotations", std::move(annotations)}})}})};
}

Value skipAnnotations(Value until, Value because) {
  return Value::object({{std::string(dialect::kSkippedUntilAnnotation), std::move(until)},
                        {std::string(dialect::kSkippedBecauseAnnotation), std::move(because)}});
}

class NodeCare final : public Reconciler {
 public:
  explicit NodeCare(Context& context) : context_(context), nodes_(context.topologies), setbacks_(context.setbacks) {}

  void observe(const ObjectRef& ref, const Value& object, Time /*arrival*/) override {
    if (ref.kind->role == Role::Owner) setbacks_.observeOwner(ref, object);
    if (ref.kind->role == Role::Node) noteLeftovers(ref.name, object);
  }

  void forget(const ObjectRef& ref) override {
    if (ref.kind->role == Role::Owner) setbacks_.observeOwner(ref, {});
  }

  void prepare(Time now) override {
    now_ = now;
    census_.clear();
    std::erase_if(shrunk_, [&](const auto& entry) { return reopenIfSafe(entry.first, entry.second); });
    closeShrunk();
    for (const auto& [node, fault] : setbacks_.blame.takeVerdicts(now))
      fault.empty() ? pardon(node) : skip(node, fault);
    if (nextTidy() <= now) tidy();
  }

  Time nextStep() const override { return std::min(setbacks_.blame.nextVerdict(), nextTidy()); }

 private:
  struct Shrunk {
    model::Amount before;
    // These pods used its accelerators then. Nobody knows which of them has the one that failed.
    std::vector<std::weak_ptr<TrackedPod>> pods;
  };
  struct Leftovers {
    std::string resourceVersion;
    bool drain = false;
    Time skipEnds = kNever;

    Time due() const { return drain ? 0 : skipEnds; }
  };
  struct SkipCount {
    int nodes = 0;
    int skipped = 0;
  };

  // Returns null if the node is gone, or none of this scheduler's business.
  const model::Node* find(const Symbol& name) const {
    const model::Node* node = nodes_.findNode(name);
    return node != nullptr && !node->outside ? node : nullptr;
  }

  void report(const Symbol& node, std::string_view reason, std::string message) {
    context_.outbox.problem(eventTarget(node), std::move(message), reason);
  }

  // Counts one more skipped node of this kind, unless that would be too many.
  bool mayTakeOut(const Symbol& name, const Symbol& kind, int fewestNodes, std::string_view fault) {
    if (census_.empty()) {
      for (const auto& [each, node] : nodes_.nodes()) {
        if (node.outside) continue;
        const auto shrunk = shrunk_.find(each);
        SkipCount& census = census_[shrunk != shrunk_.end() ? shrunk->second.before.resource : acceleratorKindOf(node)];
        ++census.nodes;
        census.skipped += static_cast<int>(nodes_.isWithheld(node, now_));
      }
    }
    SkipCount& census = census_[kind];
    if (census.nodes < fewestNodes || census.skipped >= std::max(census.nodes / kNodesPerSkip, 1)) {
      report(name, "NodeSuspect", fmt::format("{}; it stays in use, since too few nodes like it would remain", fault));
      return false;
    }
    ++census.skipped;
    return true;
  }

  void skip(const Symbol& name, const std::string& fault) {
    const model::Node* node = find(name);
    if (node == nullptr || nodes_.isWithheld(*node, now_) || !mayTakeOut(name, acceleratorKindOf(*node), 2, fault))
      return;
    const Time until = now_ + kSkippedFor;
    nodes_.withhold(name, Withheld::Failing, until);
    report(name, "NodeSkipped", fmt::format("skipped for {}: {}", formatDuration(kSkippedFor), fault));
    context_.outbox.send(
        annotating(name, skipAnnotations(formatTimestamp(until), fault)),
        [this, name](WriteOutcome /*outcome*/, std::string_view /*detail*/) {
          // From here on the annotation decides, so that removing it ends the skip.
          const model::Node* marked = find(name);
          if (marked != nullptr && marked->withheldUntil > now_ && marked->withheld == Withheld::Failing)
            nodes_.release(name, Withheld::Failing);
        });
  }

  void pardon(const Symbol& name) {
    const model::Node* node = find(name);
    if (node == nullptr || !nodes_.isWithheld(*node, now_) || shrunk_.contains(name)) return;
    nodes_.release(name, Withheld::Failing);
    context_.outbox.event(
        {eventTarget(name), /*warning=*/false, "NodeBackInUse", "a job that failed on it fails elsewhere too"});
    context_.outbox.send(annotating(name, skipAnnotations({}, {})));
  }

  void closeShrunk() {
    std::map<Symbol, Shrunk> found;
    for (const auto& [name, before] : nodes_.takeShrunk()) {
      const model::Node* node = find(name);
      if (node != nullptr && !shrunk_.contains(name) && lacks(*node, before)) found[name].before = before;
    }
    if (found.empty()) return;
    context_.pods.forEach([&](TrackedPod& record) {
      const auto entry = found.find(record.pod.node);
      if (entry != found.end() && holdsNode(record) && model::usesAccelerators(*record.pod.spec->needs))
        entry->second.pods.push_back(record.weak_from_this());
    });
    for (auto& [name, shrunk] : found) {
      const auto& [resource, before] = shrunk.before;
      const std::string fault = fmt::format("its allocatable {} fell from {} to {} under running pods", resource.view(),
                                            before, model::amountOf(find(name)->allocatable, resource.view()));
      if (shrunk.pods.empty() || !mayTakeOut(name, resource, 0, fault)) continue;
      nodes_.withhold(name, Withheld::LostAccelerators, kNever);
      report(name, "NodeSkipped", fmt::format("skipped until it recovers or its pods end: {}", fault));
      shrunk_[name] = std::move(shrunk);
    }
  }

  static bool lacks(const model::Node& node, const model::Amount& before) {
    return model::amountOf(node.allocatable, before.resource.view()) < before.value;
  }

  static bool holdsNode(const TrackedPod& record) { return !record.removed() && !record.pod.finished(); }

  bool reopenIfSafe(const Symbol& name, const Shrunk& shrunk) {
    const model::Node* node = find(name);
    const auto stillRuns = [](const std::weak_ptr<TrackedPod>& pod) {
      return !pod.expired() && holdsNode(*pod.lock());
    };
    if (node != nullptr && lacks(*node, shrunk.before) && std::ranges::any_of(shrunk.pods, stillRuns)) return false;
    nodes_.release(name, Withheld::LostAccelerators);
    if (node != nullptr) {
      context_.outbox.event({eventTarget(name), /*warning=*/false, "NodeBackInUse",
                             lacks(*node, shrunk.before) ? "its pods have ended" : "it has its accelerators back"});
    }
    return true;
  }

  // A drain ends with its cordon. Left there, its annotation would turn the next cordon into a drain.
  void noteLeftovers(const Symbol& name, const Value& object) {
    const Value& annotations = object["metadata"]["annotations"];
    const Leftovers leftovers{
        std::string(object["metadata"]["resourceVersion"].text()),
        !annotations[dialect::kDrainByAnnotation].isNull() && !object["spec"]["unschedulable"].boolean(),
        parseTimestamp(annotations[dialect::kSkippedUntilAnnotation].text()).value_or(kNever)};
    if (leftovers.due() != kNever) {
      leftovers_[name] = leftovers;
      firstLeftover_ = std::min(firstLeftover_, leftovers.due());
    } else if (!leftovers_.empty()) {
      leftovers_.erase(name);
    }
  }

  Time nextTidy() const { return leftovers_.empty() ? kNever : std::max(firstLeftover_, tidyAgainAt_); }

  void tidy() {
    firstLeftover_ = kNever;
    for (const auto& [name, leftovers] : std::exchange(leftovers_, {})) {
      if (find(name) == nullptr) continue;
      if (leftovers.due() > now_) {
        leftovers_[name] = leftovers;
        firstLeftover_ = std::min(firstLeftover_, leftovers.due());
        continue;
      }
      Value annotations = leftovers.skipEnds <= now_ ? skipAnnotations({}, {}) : Value::object();
      if (leftovers.drain) {
        annotations.at(dialect::kDrainByAnnotation) = {};
        annotations.at(dialect::kBackfillAnnotation) = {};
      }
      Patch patch = annotating(name, std::move(annotations));
      patch.patch.at("metadata").at("resourceVersion") = leftovers.resourceVersion;
      context_.outbox.send(std::move(patch), [this](WriteOutcome outcome, std::string_view /*detail*/) {
        if (outcome == WriteOutcome::Refused) tidyAgainAt_ = now_ + kTidyAgainAfter;
      });
    }
  }

  Context& context_;
  Topologies& nodes_;
  Setbacks& setbacks_;
  std::map<Symbol, Shrunk> shrunk_;
  // The nodes are counted by kind of accelerator, at most once a step.
  HashMap<Symbol, SkipCount> census_;
  std::map<Symbol, Leftovers> leftovers_;
  Time firstLeftover_ = kNever;
  Time tidyAgainAt_ = 0;
  Time now_ = 0;
};

}  // namespace

std::unique_ptr<Reconciler> makeNodeCare(Context& context) { return std::make_unique<NodeCare>(context); }

}  // namespace muster::control
