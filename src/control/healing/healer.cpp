#include "control/healing/healer.h"

#include <algorithm>

#include "control/setbacks.h"

namespace muster::control {

void Healer::observe(const ObjectRef& ref, const manifest::Value& object, Time /*arrival*/) {
  log_.observe(ref, object);
}

void Healer::observePod(const dialect::Pod& pod) {
  silent_.notePod(pod);
  if (!pod.health && !watchesAny()) return;
  const TrackedPod* known = context_.pods.find(pod.namespaceName, pod.name);
  if (known != nullptr && known->pod.uid != pod.uid) forgetPod(pod.namespaceName, pod.name);
  if (!pod.health && (known == nullptr || !watches(*known))) return;
  // A failure from before the pod was first seen is no news.
  const bool watched = known != nullptr && known->pod.uid == pod.uid && !known->pod.terminating() && !pod.terminating();
  const bool failed = watched && pod.health && !pod.finished() && !pod.health->failedContainer.empty() &&
                      pod.health->failedAt > (known->pod.health ? known->pod.health->failedAt : 0);
  changed_.push_back({pod.namespaceName, pod.name, failed && pod.health->failedInWork});
}

void Healer::forgetPod(const Symbol& namespaceName, std::string_view name) {
  TrackedPod* known = watchesAny() ? context_.pods.find(namespaceName, name) : nullptr;
  if (known != nullptr && watches(*known)) gone_.push_back(known->shared_from_this());
}

void Healer::notePod(TrackedPod& record, Time now) {
  stuck_.notePod(record, now);
  devices_.notePod(record, now);
}

void Healer::followNodes(Time now, bool leading) {
  const std::set<Symbol> nodes = context_.topologies.takeHealthChanges();
  for (const Symbol& node : nodes) {
    silent_.noteNode(node, now);
    faults_.noteNode(node, now);
    devices_.noteNode(node, now);
  }
  if (!nodes.empty() || silent_.massSilenceEnded() == kNever) silent_.takeCensus(now);
  for (const Symbol& node : context_.topologies.takeFallen()) {
    if (leading) faults_.noteSilence(node, now);
  }
}

void Healer::follow(Time now, bool leading) {
  followNodes(now, leading);
  for (const PodHandle& record : std::exchange(gone_, {})) notePod(*record, now);
  for (const HealthChange& change : std::exchange(changed_, {})) {
    TrackedPod* record = context_.pods.find(change.namespaceName, change.name);
    if (record == nullptr) continue;
    notePod(*record, now);
    if (!change.failed || !record->ours || record->group == nullptr) continue;
    record->group->failedAt = now;
    if (leading) log_.noteFailure(*record, /*isFirst=*/false, now);
  }
  for (const PodHandle& record : context_.setbacks.takeFirstToFail()) {
    if (!leading) continue;
    stuck_.noteFailure(*record, now);
    log_.noteFailure(*record, /*isFirst=*/true, now);
  }
  if (!leading) stuck_.forgetCalm(now);
}

bool Healer::giveUpLostPods(Time now) {
  faults_.advance(silent_.massSilenceEnded(), now);
  return !paused() && silent_.giveUp(now);
}

void Healer::releaseGangs(Time now) {
  if (paused()) return;
  rescue_.stopSurvivors(now);
  stuck_.release(now);
  devices_.moveGangs(now);
}

void Healer::answerEvents(const ObjectRef& pod, std::span<const manifest::Value> events) {
  const TrackedPod* record = context_.pods.find(pod.namespaceName, pod.name);
  if (record != nullptr && record->pod.uid == pod.uid) stuck_.answer(*record, dialect::readStartEvents(events));
}

Time Healer::nextStep() const {
  if (!changed_.empty() || !gone_.empty()) return 0;
  return std::min(
      {faults_.next(), log_.next(), paused() ? kNever : std::min({silent_.next(), stuck_.next(), devices_.next()})});
}

}  // namespace muster::control
