#include "control/records.h"

#include <algorithm>

namespace muster::control {

Standing PodRecord::currentStanding() const {
  if (removed) return Standing::Absent;
  if (pod.finished()) return Standing::Finished;
  if (pod.terminating()) return pod.node.empty() ? Standing::Absent : Standing::Leaving;
  return pod.node.empty() ? Standing::Waiting : Standing::Placed;
}

ObjectRef PodRecord::ref() const { return {&kindFor(Role::Pod), pod.namespaceName, pod.name, pod.uid}; }

void Agenda::touch(PodRecord& record) {
  if (!std::exchange(record.touched, true)) touched_.push_back(record.shared_from_this());
}

void Agenda::regroup(PodRecord& record) {
  record.needsGrouping = true;
  touch(record);
}

void Agenda::fireTimers(Time now) {
  for (; nextTimer() <= now; timers_.erase(timers_.begin())) {
    if (const PodHandle record = timers_.begin()->second.lock()) touch(*record);
  }
}

const std::vector<PodHandle>& Agenda::sorted() {
  if (!std::ranges::is_sorted(touched_, {}, &PodRecord::serial)) std::ranges::sort(touched_, {}, &PodRecord::serial);
  return touched_;
}

std::vector<PodHandle> Agenda::take() {
  for (const PodHandle& record : sorted()) record->touched = false;
  return std::exchange(touched_, {});
}

}  // namespace muster::control
