#include "control/gang_timers.h"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>
#include <tuple>

#include "dialect/core/fields.h"
#include "dialect/kueue/config.h"

namespace muster::control {
namespace {

using manifest::Value;

// So many of each sort are saved, so that they fit in a ConfigMap. The rest start afresh.
constexpr size_t kMostSavedTimers = 500;
constexpr size_t kMostSavedLeaves = 4000;
// A gang's evictions count against evicting it again until the last is this old, or this many gangs have later ones.
constexpr Duration kEvictionsKeptFor = 24 * kHour;
constexpr size_t kMostEvictedGangs = 10'000;
constexpr int kMostCounted = 1'000'000;

Value encodeTimer(const GroupKey& key, Time at) {
  Value timer = dialect::encodeGroupKey(key);
  timer.add("at", formatMicroTimestamp(at));
  return timer;
}

}  // namespace

Time GangTimers::PastEvictions::expiry() const { return std::max(delayEnds, last + kEvictionsKeptFor); }

void GangTimers::remind(const Group& group) {
  if (evicted_.empty()) return;
  const auto found = evicted_.find(group.key);
  if (found == evicted_.end()) return;
  engine_->restoreHistory(group.id, {.lastEvicted = found->second.last, .evictions = found->second.count});
}

void GangTimers::noteEviction(const Group& group, const model::Eviction& eviction, Time now) {
  // The loss of a surplus does not count, and the pod that replaces a lone one is another gang.
  const bool counts = eviction.wholeGang && !group.key.ofLonePod();
  if (!counts && group.spec->preemptionDelay <= 0) return;
  PastEvictions& past = evicted_[group.key];
  past = {now, now + group.spec->preemptionDelay, past.count + (counts ? 1 : 0)};
  nextExpiry_ = std::min(nextExpiry_, past.expiry());
  ++revision_;
}

void GangTimers::noteEdge(const model::Eviction& eviction, Time now) {
  const engine::Engine& engine = engine_.untimed();
  if (edges_.size() >= kMostSavedTimers) edges_.pop_front();
  edges_.emplace_back(std::string(engine.keyOf(eviction.gang)), std::string(engine.keyOf(eviction.claimant)), now);
  ++revision_;
}

void GangTimers::noteStale(const std::vector<std::pair<const Group*, Time>>& stale) {
  const auto same = [](const auto& is, const auto& was) {
    return is.first->key == was.first && is.second == was.second;
  };
  if (std::ranges::equal(stale, stale_, same)) return;
  stale_.clear();
  for (const auto& [group, since] : stale) stale_.emplace_back(group->key, since);
  ++revision_;
}

void GangTimers::noteHealing(std::vector<std::pair<GroupKey, model::GangHistory>> healing) {
  if (healing == healing_) return;
  healing_ = std::move(healing);
  ++revision_;
}

void GangTimers::backOff(const Group& group, std::string why, Time now) {
  const BackOff* last = backOffOf(group);
  const int count = last != nullptr ? last->count : 0;
  std::erase_if(backOffs_, [&](const auto& it) { return it.first == group.key; });
  if (backOffs_.size() >= kMostSavedTimers) backOffs_.erase(backOffs_.begin());
  // Any gang backs off as a Workload does by default.
  const Duration pause = dialect::kueue::WaitForPodsReady().pauseAfter(count);
  backOffs_.emplace_back(group.key, BackOff{group.created, now + pause, count + 1, std::move(why)});
  ++revision_;
}

const GangTimers::BackOff* GangTimers::backOffOf(const Group& group) const {
  const auto found = std::ranges::find(backOffs_, group.key, &std::pair<GroupKey, BackOff>::first);
  return found != backOffs_.end() && found->second.created == group.created ? &found->second : nullptr;
}

void GangTimers::saveHealingTo(Value& state) const {
  for (const auto& [key, backOff] : backOffs_) {
    Value& stored = state.at("backOffs").push(encodeTimer(key, backOff.created));
    stored.add("until", formatMicroTimestamp(backOff.until));
    stored.add("count", backOff.count);
    stored.add("why", fmt::format("{:.300}", backOff.why));
  }
  size_t nodes = 0;
  for (const auto& [key, history] : healing_ | std::views::take(kMostSavedTimers)) {
    nodes += history.spares.size() + history.lostNodes.size();
    if (nodes > kMostSavedLeaves) break;
    Value& stored = state.at("healingGangs").push(dialect::encodeGroupKey(key));
    for (const Symbol& node : history.spares) stored.at("spares").push(node.view());
    for (const Symbol& node : history.lostNodes) stored.at("lostNodes").push(node.view());
  }
}

void GangTimers::restoreHealing(const Value& state) {
  for (const Value& stored : state["backOffs"].items()) {
    backOffs_.emplace_back(dialect::decodeGroupKey(stored),
                           BackOff{dialect::decodeTime(stored["at"], 0), dialect::decodeTime(stored["until"], 0),
                                   std::min(dialect::decodeCount(stored["count"], "count", 1), kMostCounted),
                                   std::string(stored["why"].text())});
  }
  for (const Value& stored : state["healingGangs"].items()) {
    model::GangHistory& history = healing_.emplace_back(dialect::decodeGroupKey(stored), model::GangHistory()).second;
    for (const Value& node : stored["spares"].items()) history.spares.emplace_back(node.text());
    for (const Value& node : stored["lostNodes"].items()) history.lostNodes.emplace_back(node.text());
  }
}

GangTimers::Successes GangTimers::successesOf(const Group& group) const {
  const engine::Engine& engine = engine_.untimed();
  Successes successes;
  for (const PodHandle& member : group.members) {
    successes.newestMember = std::max(successes.newestMember, member->pod.created);
    if (!member->succeeded() || member->id == model::kNone || dialect::jobCountsSuccessOf(member->pod)) continue;
    ++successes.byLeaf[engine.gang(group.id).subgroups[engine.pod(member->id).subgroup].name];
  }
  return successes;
}

void GangTimers::noteSuccesses(Group& group) {
  if (!group.hasSuccessesToStore) return;
  Successes successes = successesOf(group);
  group.hasSuccessesToStore = !successes.byLeaf.empty();
  if (!group.hasSuccessesToStore || group.waiting + group.placed == 0) {
    revision_ += successes_.erase(group.serial);
  } else if (auto& known = successes_[group.serial]; known.second != successes) {
    known = {group.key, std::move(successes)};
    ++revision_;
  }
}

void GangTimers::forgetOld(Time now) {
  // The surplus goes in batches, since each takes a sort.
  if (evicted_.size() > 2 * kMostEvictedGangs) {
    const auto sorted = sortedEvictions();
    evicted_ = {sorted.begin(), sorted.begin() + kMostEvictedGangs};
  }
  for (; !edges_.empty() && edges_.front().at + kEvictionsKeptFor <= now; ++revision_) edges_.pop_front();
  revision_ += std::erase_if(backOffs_, [&](const auto& it) { return it.second.until + kEvictionsKeptFor <= now; });
  if (nextExpiry_ > now) return;
  boost::unordered::erase_if(evicted_, [&](const auto& entry) { return entry.second.expiry() <= now; });
  nextExpiry_ = kNever;
  for (const auto& [key, past] : evicted_) nextExpiry_ = std::min(nextExpiry_, past.expiry());
  ++revision_;
}

std::vector<std::pair<GroupKey, GangTimers::PastEvictions>> GangTimers::sortedEvictions() const {
  std::vector<std::pair<GroupKey, PastEvictions>> sorted(evicted_.begin(), evicted_.end());
  std::ranges::sort(sorted, {}, [](const auto& entry) {
    const GroupKey& key = entry.first;
    return std::tuple(-entry.second.delayEnds, key.namespaceName.view(), std::string_view(key.name), key.dialect,
                      key.ownerKind.view(), key.ownerUid.view());
  });
  return sorted;
}

void GangTimers::saveTo(Value& state) const {
  const auto evicted = sortedEvictions();
  for (const auto& [key, past] : evicted | std::views::take(kMostSavedTimers)) {
    Value& timer = state.at("evictedGangs").push(encodeTimer(key, past.last));
    timer.add("until", formatMicroTimestamp(past.delayEnds));
    timer.add("evictions", past.count);
  }
  for (const auto& [victim, claimant, at] : edges_)
    state.at("evictedBy")
        .push(Value::object({{"victim", victim}, {"claimant", claimant}, {"at", formatMicroTimestamp(at)}}));
  for (const auto& [key, since] : stale_ | std::views::take(kMostSavedTimers)) {
    state.at("staleGangs").push(encodeTimer(key, since));
  }
  saveHealingTo(state);
  size_t leaves = 0;
  for (const auto& [key, successes] : successes_ | std::views::values | std::views::take(kMostSavedTimers)) {
    if (leaves + successes.byLeaf.size() > kMostSavedLeaves) continue;
    leaves += successes.byLeaf.size();
    Value& stored = state.at("succeededMembers").push(encodeTimer(key, successes.newestMember));
    for (const auto& [leaf, count] : successes.byLeaf) stored.at("leaves").add(leaf, count);
  }
}

void GangTimers::restore(const Value& state) {
  restored_ = true;
  restoreHealing(state);
  for (const Value& timer : state["evictedGangs"].items()) {
    const PastEvictions past{dialect::decodeTime(timer["at"], 0), dialect::decodeTime(timer["until"], 0),
                             std::min(dialect::decodeCount(timer["evictions"], "evictions", 1), kMostCounted)};
    evicted_[dialect::decodeGroupKey(timer)] = past;
    nextExpiry_ = std::min(nextExpiry_, past.expiry());
  }
  for (const Value& it : state["evictedBy"].items())
    edges_.emplace_back(std::string(it["victim"].text()), std::string(it["claimant"].text()),
                        dialect::decodeTime(it["at"], 0));
  for (const Value& timer : state["staleGangs"].items()) {
    stale_.emplace_back(dialect::decodeGroupKey(timer), dialect::decodeTime(timer["at"], 0));
  }
  for (const Value& stored : state["succeededMembers"].items()) {
    Successes successes{.newestMember = dialect::decodeTime(stored["at"], 0)};
    for (const auto& [leaf, count] : stored["leaves"].members()) {
      successes.byLeaf[leaf] = dialect::decodeCount(count, "a leaf's count", 0);
    }
    restoredSuccesses_.emplace_back(dialect::decodeGroupKey(stored), std::move(successes));
  }
}

std::vector<std::string> GangTimers::missingSuccesses(const Group& group) const {
  const auto stored = std::ranges::find(restoredSuccesses_, group.key, &std::pair<GroupKey, Successes>::first);
  const auto ofSameRun = [&](const PodHandle& member) { return member->pod.created <= stored->second.newestMember; };
  if (stored == restoredSuccesses_.end() || std::ranges::none_of(group.members, ofSameRun)) return {};
  std::vector<std::string> missing;
  Successes present = successesOf(group);
  for (const auto& [leaf, count] : stored->second.byLeaf) {
    missing.insert(missing.end(), std::max(std::min(count, group.minimumPods) - present.byLeaf[leaf], 0), leaf);
  }
  return missing;
}

void GangTimers::applyRestored(const std::function<const Group*(const GroupKey&)>& find) {
  if (!restored_) return;
  restored_ = false;
  restoredSuccesses_.clear();
  for (const auto& [victim, claimant, at] : edges_) engine_->restoreEviction(victim, claimant, at);
  for (const auto& [key, past] : evicted_) {
    if (const Group* group = find(key); group != nullptr && group->id != model::kNone) remind(*group);
  }
  for (const auto& [key, history] : healing_) {
    const Group* group = find(key);
    if (group != nullptr && group->id != model::kNone && (group->linked || !key.ofWorkload()))
      engine_->restoreHistory(group->id, history);
  }
  for (const auto& [key, since] : stale_) {
    const Group* group = find(key);
    if (group == nullptr || group->id == model::kNone) continue;
    // With a member that started later, the gang may have been whole meanwhile.
    const auto startedLater = [at = since](const PodHandle& member) { return member->pod.started > at; };
    if (std::ranges::none_of(group->members, startedLater)) engine_->restoreHistory(group->id, {.shortSince = since});
  }
}

}  // namespace muster::control
