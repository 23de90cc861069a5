#include "control/records.h"

#include <algorithm>

namespace muster::control {

Whereabouts TrackedPod::currentWhereabouts() const {
  if (removed()) return Whereabouts::Absent;
  if (pod.finished()) return Whereabouts::Finished;
  if (pod.terminating()) return pod.node.empty() ? Whereabouts::Absent : Whereabouts::Leaving;
  return pod.node.empty() ? Whereabouts::Waiting : Whereabouts::Placed;
}

ObjectRef TrackedPod::ref() const { return {&kindFor(Role::Pod), pod.namespaceName, pod.name, pod.uid}; }

void Agenda::touch(TrackedPod& record) {
  if (!record.touched) touched_.push_back(record.shared_from_this());
  record.touched = true;
}

void Agenda::regroup(TrackedPod& record) {
  record.needsGrouping = true;
  touch(record);
}

void Agenda::fireTimers(Time now) {
  for (; nextTimer() <= now; timers_.erase(timers_.begin())) {
    if (const PodHandle record = timers_.begin()->second.lock()) touch(*record);
  }
}

const std::vector<PodHandle>& Agenda::sorted() {
  if (!std::ranges::is_sorted(touched_, {}, &TrackedPod::serial)) std::ranges::sort(touched_, {}, &TrackedPod::serial);
  return touched_;
}

std::vector<PodHandle> Agenda::take() {
  for (const PodHandle& record : sorted()) record->touched = false;
  return std::exchange(touched_, {});
}

}  // namespace muster::control
