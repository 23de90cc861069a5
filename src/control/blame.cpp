#include "control/blame.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/strings.h"

namespace muster::control {
namespace {

constexpr Duration kStrikeCountsFor = 30 * kMinute;
constexpr size_t kJobsToBlame = 3;
constexpr size_t kRejectionsToBlame = 2;
constexpr size_t kMostStrikes = 32;
// This leaves time for news of the same job's other pods, which may clear the node.
constexpr Duration kVerdictDelay = 3 * kSecond;

}  // namespace

void Blame::forgetOld(Time now) {
  if (now < sweptAt_ + kMinute) return;
  sweptAt_ = now;
  const auto isOld = [&](const auto& it) { return it.at + kStrikeCountsFor <= now; };
  erase_if(jobs_, [&](const auto& entry) { return isOld(entry.second); });
  for (auto& [node, suspect] : suspects_) std::erase_if(suspect.strikes, isOld);
  erase_if(suspects_, [](const auto& entry) { return entry.second.strikes.empty(); });
}

void Blame::noteFailure(const Symbol& node, const Symbol& job, bool rejected, Time now) {
  forgetOld(now);
  LastFailure& last = jobs_.try_emplace(job, LastFailure{node}).first->second;
  if (last.node != node) return excuse(job, now);
  last.at = now;
  SuspectNode& suspect = suspects_[node];
  if (!rejected) std::erase_if(suspect.strikes, [&](const Strike& it) { return it.job == job && !it.rejected; });
  if (suspect.strikes.size() == kMostStrikes) suspect.strikes.erase(suspect.strikes.begin());
  suspect.strikes.push_back({job, now, rejected});
  if (!faultOf(suspect).empty()) due_.try_emplace(node, now + kVerdictDelay);
}

void Blame::excuse(const Symbol& job, Time now) {
  const Symbol node = std::exchange(jobs_[job], {.at = now}).node;
  const auto found = suspects_.find(node);
  if (found == suspects_.end()) return;
  std::erase_if(found->second.strikes, [&](const Strike& it) { return it.job == job; });
  if (found->second.convicted && faultOf(found->second).empty()) due_[node] = now;
}

void Blame::retract(const Symbol& job, Time now) {
  excuse(job, now);
  jobs_.erase(job);
}

void Blame::noteSuccess(const Symbol& node, Time started) {
  if (suspects_.empty()) return;
  const auto found = suspects_.find(node);
  if (found != suspects_.end())
    std::erase_if(found->second.strikes, [&](const Strike& it) { return it.at <= started; });
}

std::string Blame::faultOf(const SuspectNode& suspect) {
  const size_t rejections = std::ranges::count_if(suspect.strikes, &Strike::rejected);
  if (rejections >= kRejectionsToBlame) return fmt::format("its kubelet rejected {} pods", rejections);
  std::set<std::string> jobs;
  for (const Strike& strike : suspect.strikes) jobs.insert(strike.job.str());
  if (jobs.size() < kJobsToBlame) return {};
  return fmt::format("{} different jobs failed on it: {}", jobs.size(), joined(jobs, ", "));
}

std::vector<Blame::NodeVerdict> Blame::takeVerdicts(Time now) {
  std::vector<NodeVerdict> verdicts;
  if (nextVerdict() > now) return verdicts;
  forgetOld(now);
  for (const auto& [node, at] : due_) {
    if (at > now) continue;
    SuspectNode& suspect = suspects_[node];
    std::string fault = faultOf(suspect);
    const bool before = std::exchange(suspect.convicted, !fault.empty());
    if (before || suspect.convicted) verdicts.push_back({node, std::move(fault)});
  }
  std::erase_if(due_, [&](const auto& entry) { return entry.second <= now; });
  return verdicts;
}

Time Blame::nextVerdict() const {
  Time next = kNever;
  for (const auto& [node, at] : due_) next = std::min(next, at);
  return next;
}

}  // namespace muster::control
