#include "control/healing/stuck_gangs.h"

#include <fmt/core.h>

#include <algorithm>

#include "dialect/kueue/config.h"

namespace muster::control {
namespace {

using dialect::Trouble;
using Finding = dialect::StartReport::Finding;

// With the pods' grace period, the second leaves the gang's room free within 10 minutes.
constexpr Duration kMoveAfter = 5 * kMinute;
constexpr Duration kBackOffAfter = 8 * kMinute;
// A container that runs for this long between failures is not in a loop.
constexpr Duration kShortRun = 3 * kMinute;
constexpr int kRestartsOfALoop = 2;
constexpr Duration kLookAgainAfter = 30 * kSecond;
// A Job's pause before it replaces a failed pod doubles up to 6 minutes, so the failure after this comes too late.
constexpr Duration kFailingFor = 4 * kMinute;
constexpr Duration kLongestPause = 6 * kMinute;

bool holdsRoom(const TrackedPod& record) { return record.currentWhereabouts() == Whereabouts::Placed; }

Trouble troubleOf(const TrackedPod& record) {
  const bool counts = record.ours && record.group != nullptr && record.pod.health && holdsRoom(record);
  return counts && record.group->minimumPods > 1 ? record.pod.health->trouble : Trouble::None;
}

Time earliestStart(const Group& group) {
  Time earliest = kNever;
  for (const PodHandle& member : group.members) {
    if (holdsRoom(*member)) earliest = std::min(earliest, member->pod.started);
  }
  return earliest;
}

}  // namespace

void StuckGangs::dropPod(uint64_t serial, Time now) {
  const auto found = troubled_.find(serial);
  if (found == troubled_.end()) return;
  Episode& episode = episodes_.at(found->second.second);
  episode.members.erase(serial);
  troubled_.erase(found);
  if (!episode.members.empty()) return;
  episode.calmSince = now;
  episode.lookAt = now + kShortRun;
  next_ = std::min(next_, episode.lookAt);
}

void StuckGangs::notePod(TrackedPod& record, Time now) {
  const Trouble trouble = troubleOf(record);
  if (trouble == Trouble::None) return dropPod(record.serial, now);
  const auto [known, isNew] = episodeOf_.try_emplace(record.group->key, lastEpisode_ + 1);
  if (isNew) episodes_[++lastEpisode_] = {.key = record.group->key, .since = now};
  auto& [member, itsEpisode] = troubled_.try_emplace(record.serial, TroubledPod(), known->second).first->second;
  if (member.trouble == trouble && trouble != Trouble::Crashing) return;
  if (member.trouble != trouble) member = {record.shared_from_this(), trouble, now};
  Episode& episode = episodes_.at(itsEpisode);
  if (episode.calmSince + kShortRun <= now) episode = {.key = episode.key, .since = now};
  episode.members.insert(record.serial);
  episode.calmSince = kNever;
  next_ = episode.lookAt = 0;
}

void StuckGangs::noteFailure(TrackedPod& record, Time now) {
  if (record.group == nullptr || record.group->minimumPods <= 1) return;
  std::erase_if(failing_, [&](const auto& entry) { return entry.second.last + kLongestPause + kShortRun < now; });
  if (now - record.pod.started >= kShortRun) return void(failing_.erase(record.group->serial));
  FailureRun& run = failing_.try_emplace(record.group->serial, FailureRun{.first = now}).first->second;
  // A gang that has restarted whole meanwhile held nothing.
  if (earliestStart(*record.group) > run.first) run = {.first = now};
  run.last = now;
  if (++run.count <= kRestartsOfALoop || now - run.first < kFailingFor) return;
  run.due = record.shared_from_this();
  next_ = 0;
}

void StuckGangs::answer(const TrackedPod& record, const dialect::StartReport& report) {
  const auto found = troubled_.find(record.serial);
  if (found == troubled_.end()) return;
  found->second.first.report = report;
  next_ = episodes_.at(found->second.second).lookAt = 0;
}

bool StuckGangs::mayAct(const TrackedPod& member, Time since) const {
  const Group& group = *member.group;
  if (!group.recovery().heals || !group.obstacle.empty() || (group.key.ofWorkload() && !group.linked)) return false;
  if (group.linked) {
    const model::Workload& workload = context_.engine.untimed().workload(group.id);
    if (workload.shielded || !workload.grant || workload.evicting) return false;
    if (context_.options.kueue && !context_.options.kueue->leavesReadinessToMuster()) return false;
  }
  // The others fail for want of a member that is on a silent node, which has rules of its own.
  const auto isLost = [&](const PodHandle& it) { return holdsRoom(*it) && silent_.isSilent(it->pod.node); };
  if (std::ranges::any_of(group.members, isLost)) return false;
  const dialect::Cohesion cohesion = rescue_.cohesionOf(member);
  return cohesion == dialect::Cohesion::Always ||
         (cohesion == dialect::Cohesion::AtStart && earliestStart(group) + kMoveAfter > since);
}

std::vector<StuckGangs::TroubledPod*> StuckGangs::suspectsOf(const Episode& episode) {
  std::vector<TroubledPod*> suspects;
  for (const uint64_t serial : episode.members) {
    TroubledPod& member = troubled_.at(serial).first;
    if (troubleOf(*member.record) == Trouble::None || member.record->group->key != episode.key) continue;
    if (!suspects.empty() && member.trouble < suspects[0]->trouble) continue;
    if (!suspects.empty() && member.trouble > suspects[0]->trouble) suspects.clear();
    suspects.push_back(&member);
  }
  return suspects;
}

// The nodes are at fault if at least as many others get further with the same pod.
bool StuckGangs::blamesNodes(const Group& group, const std::vector<TroubledPod*>& suspects) const {
  std::set<Symbol> suspected;
  for (const TroubledPod* suspect : suspects) {
    if (suspect->record->pod.owner.kind.empty()) return false;
    suspected.insert(suspect->record->pod.node);
  }
  std::set<Symbol> sound;
  const model::Resources& requests = suspects[0]->record->pod.spec->needs->requests;
  for (const PodHandle& member : group.members) {
    if (!holdsRoom(*member) || troubleOf(*member) >= suspects[0]->trouble ||
        member->pod.phase != dialect::PodPhase::Running)
      continue;
    if (suspected.contains(member->pod.node)) return false;
    if (member->pod.spec->needs->requests == requests) sound.insert(member->pod.node);
  }
  return sound.size() >= suspected.size();
}

// A pod's status is the same while its image comes slowly as while its volume never mounts. Its events tell them apart.
bool StuckGangs::confirm(Episode& episode, std::vector<TroubledPod*>& suspects, Time now) {
  const Trouble trouble = suspects[0]->trouble;
  if (trouble == Trouble::Crashing) {
    const auto loops = [](const TroubledPod* it) { return it->record->pod.health->restarts >= kRestartsOfALoop; };
    std::ranges::stable_partition(suspects, loops);
    return loops(suspects[0]);
  }
  // One pod is asked about at a time, and the likeliest first.
  std::ranges::stable_sort(suspects, {}, [](const TroubledPod* it) {
    return std::tuple(!it->report, !it->record->pod.health->lacksSandbox, it->askedAt);
  });
  TroubledPod& first = *suspects[0];
  episode.lookAt = now + kLookAgainAfter;
  if (now < first.since + kLookAgainAfter) return false;
  if (trouble == Trouble::Configuring) return true;
  if (!first.report && context_.options.readsPods) {
    first.askedAt = now;
    context_.outbox.wantEvents(first.record->ref());
    return false;
  }
  const Finding finding = first.report ? first.report->finding : Finding::Nothing;
  if (finding == Finding::Failure || (finding == Finding::Nothing && trouble == Trouble::Pulling)) return true;
  first.report.reset();
  if (finding == Finding::Progress) {
    first.record->group->progressedAt = now;
    // The kubelet tries a failed pull again and again, and that is no progress that starts the clock anew.
    if (trouble == Trouble::Creating) episode.since = now;
  }
  if (!context_.options.readsPods) episode.lookAt = kNever;
  return false;
}

void StuckGangs::look(Episode& episode, Time now) {
  std::vector<TroubledPod*> suspects = suspectsOf(episode);
  episode.lookAt = kNever;
  if (suspects.empty()) return;
  Group& group = *suspects[0]->record->group;
  const Time since = std::max(episode.since, context_.brakes.resumedAt());
  const Duration moveAfter = std::min(kMoveAfter, std::max(group.recovery().replaceAfter, kLookAgainAfter));
  episode.lookAt = since + (episode.moved ? kBackOffAfter : moveAfter);
  if (now < episode.lookAt) return;

  // Whatever keeps muster from acting may pass.
  episode.lookAt = context_.options.readsPods ? now + kLookAgainAfter : kNever;
  const auto serves = [](const PodHandle& it) {
    return it->succeeded() || (holdsRoom(*it) && troubleOf(*it) == Trouble::None);
  };
  if (std::ranges::count_if(group.members, serves) >= group.minimumPods || !mayAct(*suspects[0]->record, episode.since))
    return;
  const bool moves = !episode.moved && blamesNodes(group, suspects);
  if (!moves && now < since + kBackOffAfter) {
    episode.lookAt = std::min(now + kLookAgainAfter, since + kBackOffAfter);
    return;
  }
  if (!confirm(episode, suspects, now)) return;

  Casualties stuck{
      group.shared_from_this(), {}, dialect::describeTrouble(*suspects[0]->record->pod.health), episode.since};
  if (suspects[0]->trouble == Trouble::Creating) stuck.cause += fmt::format(" ({})", suspects[0]->report->reason);
  suspects[0]->report.reset();
  for (const TroubledPod* suspect : suspects) stuck.pods.push_back(suspect->record);
  episode.lookAt = now + kLookAgainAfter;
  if (!(moves ? rescue_.move(stuck, now) : rescue_.backOff(stuck, now))) return;
  episode.moved = moves;
  if (!moves) {
    // The next attempt has all of its time.
    episode.since = kNever;
    return;
  }
  for (const Symbol& node : stuck.nodes()) faults_.add(node, now, now);
}

void StuckGangs::releaseFailing(Time now) {
  for (auto& [serial, run] : failing_) {
    const PodHandle record = std::exchange(run.due, {});
    if (!record || record->group == nullptr) continue;
    Group& group = *record->group;
    if (group.placed == 0 || group.placed >= group.minimumPods || !mayAct(*record, run.first)) continue;
    const Casualties stuck{group.shared_from_this(),
                           {record},
                           fmt::format("is the last of {} in a row to fail soon after its start", run.count),
                           run.first};
    if (rescue_.backOff(stuck, now)) run = {.first = now, .last = now};
  }
}

void StuckGangs::release(Time now) {
  if (next_ > now) return;
  releaseFailing(now);
  for (auto& [serial, episode] : episodes_) {
    if (!episode.members.empty() && episode.lookAt <= now) look(episode, now);
  }
  forgetCalm(now);
  next_ = kNever;
  for (const auto& [serial, episode] : episodes_) next_ = std::min(next_, episode.lookAt);
}

void StuckGangs::forgetCalm(Time now) {
  std::erase_if(episodes_, [&](const auto& entry) {
    const Episode& episode = entry.second;
    if (episode.since != kNever && episode.calmSince + kShortRun > now) return false;
    for (const uint64_t serial : episode.members) troubled_.erase(serial);
    episodeOf_.erase(episode.key);
    return true;
  });
}

}  // namespace muster::control
