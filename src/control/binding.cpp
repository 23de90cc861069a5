#include <fmt/core.h>

#include <algorithm>

#include "control/attachments.h"
#include "control/pods.h"

namespace muster::control {

void Pods::bind(const model::Binding& binding) {
  TrackedPod& record = byId(binding.pod);
  record.bindAssumed = true;
  record.nominatedNode = {};
  record.pod.node = binding.node;
  record.pod.started = now_;
  record.pod.boundByMuster = true;
  if (record.pod.spec->needs->gpuShare.devices > 0) record.pod.gpus = binding.gpus;
  agenda_.touch(record);
  if (!attachments_.keepBack(record)) sendBind(record, now_);
}

void Pods::sendBind(TrackedPod& record, Time now) {
  record.pod.started = now;
  agenda_.touch(record);
  unsentBinds_.push_back(record.shared_from_this());
  sendDueBinds();
}

void Pods::sendDueBinds() {
  for (; bindsAllowed_ > 0 && !unsentBinds_.empty(); unsentBinds_.pop_front()) {
    const PodHandle& record = unsentBinds_.front();
    // While its bind waited, the pod was deleted or someone else bound it.
    if (record->removed() || !record->bindAssumed) continue;
    --bindsAllowed_;
    outbox_.send(
        Bind{record->ref(), record->pod.node, record->pod.started, record->pod.gpus, record->pod.spec->annotationsFull},
        [this, record](WriteOutcome outcome, std::string_view detail) {
          ++bindsAllowed_;
          settleBind(*record, outcome, detail);
          sendDueBinds();
        });
  }
}

void Pods::takeBack(TrackedPod& record, std::string_view reason, Time now) {
  now_ = now;
  if (!reason.empty()) return settleBind(record, WriteOutcome::Refused, reason);
  unassume(record);
}

// The result is false if the pod is gone, or was seen to be bound.
bool Pods::unassume(TrackedPod& record) {
  if (record.removed() || !record.bindAssumed) return false;
  record.bindAssumed = false;
  dialect::Pod& pod = record.pod;
  pod.node = {};
  pod.started = 0;
  pod.boundByMuster = false;
  pod.gpus.clear();
  if (record.evictionAssumed) pod.goneBy = kNever;
  record.evictionAssumed = false;
  agenda_.touch(record);
  return true;
}

void Pods::settleBind(TrackedPod& record, WriteOutcome outcome, std::string_view detail) {
  constexpr int kLongestPauseExponent = 5;
  if (outcome == WriteOutcome::Done) {
    return outbox_.eventLater([bound = record.shared_from_this()]() -> Event {
      const dialect::Pod& pod = bound->pod;
      return {bound->ref(), /*warning=*/false, "Scheduled",
              fmt::format("Successfully assigned {}/{} to {}", pod.namespaceName.view(), pod.name, pod.node.view())};
    });
  }
  if (!unassume(record)) return;
  // The first retry is at once, before other work can take the room that the rest of its gang relies on.
  if (++record.bindFailures == 1 && outcome == WriteOutcome::Refused) return;
  record.bindFailure = detail;
  record.bindAgainAt = now_ + (kSecond << std::min(record.bindFailures - 1, kLongestPauseExponent));
  agenda_.touchAt(record.bindAgainAt, record);
}

void Pods::nominate(const model::Nomination& nomination) {
  if (byId_[nomination.pod] == nullptr) return;
  TrackedPod& record = byId(nomination.pod);
  if (!record.pod.node.empty() || record.nominatedNode == nomination.node) return;
  record.nominatedNode = nomination.node;
  outbox_.send(Nominate{record.ref(), nomination.node});
}

}  // namespace muster::control
