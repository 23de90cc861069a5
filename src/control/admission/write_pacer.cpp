#include "control/admission/write_pacer.h"

#include <fmt/core.h>

#include <algorithm>

#include "control/outbox.h"
#include "manifest/guarded_patch.h"
#include "manifest/json.h"

namespace muster::control::admission {
namespace {

const ObjectRef& targetOf(const std::variant<Create, Patch, Delete>& action) {
  return std::visit([](const auto& write) -> const ObjectRef& { return write.object; }, action);
}

Event eventOn(const ObjectRef& object, const WorkloadEvent& event) {
  return {object, event.warning, event.cause.reason, event.cause.message};
}

}  // namespace

bool WritePacer::mayWrite(TrackedWorkload& tracked, Time now) {
  now_ = now;
  if (tracked.writes.underWay > 0) return false;
  if (now < tracked.writes.retryAt) index_.touchAt(tracked.writes.retryAt, tracked);
  return now >= tracked.writes.retryAt;
}

std::vector<WritePacer::PacedWrite> WritePacer::writesOf(const TrackedWorkload& tracked, const LifecycleInput& input,
                                                         WorkloadMoves& moves) {
  using Verb = WorkloadMoves::Verb;
  using Way = kueue::JobEdit::Way;
  std::vector<PacedWrite> writes;
  for (const kueue::JobEdit& edit : moves.jobEdits) {
    const manifest::Value& before = input.job->objects()[edit.index];
    const ObjectRef& ref = tracked.members.at(std::string(before["metadata"]["name"].text())).ref();
    PacedWrite& write = writes.emplace_back(PacedWrite{Delete{ref}});
    if (edit.way == Way::AddCondition) {
      manifest::Value patch;
      patch.at("metadata").at("uid") = ref.uid;
      patch.at("status").at("conditions").push(edit.after);
      write.action = Patch{.object = ref, .patch = std::move(patch), .status = true, .strategic = true};
    } else if (edit.way != Way::Delete) {
      write.action = Patch{ref, manifest::guardedPatch(before, edit.after), edit.way == Way::PatchStatus};
    }
    if (edit.decisive && !moves.events.empty()) write.events.push_back(eventOn(ref, moves.events.back()));
  }
  if (moves.verb == Verb::None) return writes;

  const ObjectRef ref =
      tracked.workload ? tracked.workload->ref() : ObjectRef{&workloadKind(), tracked.namespaceName, tracked.name};
  PacedWrite& write = writes.emplace_back(PacedWrite{.action = Delete{ref}, .eviction = moves.eviction});
  if (moves.verb == Verb::Create) {
    write.action = Create{ref, std::move(moves.after)};
  } else if (moves.verb != Verb::Delete) {
    write.action = Patch{ref, manifest::guardedPatch(input.workload, moves.after), moves.verb == Verb::PatchStatus};
  }
  for (const WorkloadEvent& event : moves.events) {
    if (!event.aboutJob) write.events.push_back(eventOn(ref, event));
    if (event.aboutJob && !tracked.members.empty()) write.events.push_back(eventOn(tracked.firstMember(), event));
    if (event.aboutJob && tracked.claimedJob) write.events.push_back(eventOn(*tracked.claimedJob, event));
  }
  return writes;
}

// A job that ends within the delay is spared the write altogether.
bool WritePacer::postpone(TrackedWorkload& tracked) {
  constexpr Duration kLongestDelay = kMinute;
  constexpr size_t kBusy = 16;
  const Duration delay = context_.options.choreDelay;
  if (delay == 0) return false;
  tracked.writes.postponedSince = std::min(tracked.writes.postponedSince, now_);
  const Duration waited = now_ - tracked.writes.postponedSince;
  if (waited >= kLongestDelay || (waited >= delay && underWay_ < kBusy)) return false;
  // The times are spread out, so that a backlog does not come due at once.
  index_.touchAt(now_ + delay + waited / 4 + static_cast<Duration>(tracked.serial * 37 % 100), tracked);
  return true;
}

void WritePacer::send(TrackedWorkload& tracked, const LifecycleInput& input, WorkloadMoves& moves) {
  if (moves.verb != WorkloadMoves::Verb::None && moves.canWait && postpone(tracked)) return;
  tracked.writes.postponedSince = kNever;
  const bool limited = context_.options.mostCreatesUnderWay != SIZE_MAX;
  if (moves.verb == WorkloadMoves::Verb::Create && limited && !released_.contains(tracked.serial)) {
    uncreated_.emplace(std::tuple(-moves.after["spec"]["priority"].integer(), tracked.created, tracked.serial),
                       tracked.key());
    return;
  }
  std::vector<PacedWrite> writes = writesOf(tracked, input, moves);
  std::string text;
  for (const auto& [action, events, eviction] : writes) {
    text += fmt::format("{} {} {}", action.index(), targetOf(action).name, targetOf(action).uid);
    if (const auto* patch = std::get_if<Patch>(&action)) manifest::appendJson(text, patch->patch);
  }
  const size_t hash = std::hash<std::string>{}(text);
  // The same writes again mean that the last had no effect: the server drops a field, or someone undoes it.
  if (!writes.empty() && hash == tracked.writes.last) {
    backOff(tracked);
    return index_.touch(tracked);
  }
  tracked.writes.last = hash;
  for (PacedWrite& write : writes) transmit(tracked, std::move(write));
}

bool WritePacer::mayReleaseCreates() const {
  return !uncreated_.empty() && creating_ < context_.options.mostCreatesUnderWay;
}

void WritePacer::releaseCreates() {
  released_.clear();
  while (!uncreated_.empty() && creating_ + released_.size() < context_.options.mostCreatesUnderWay) {
    if (TrackedWorkload* tracked = index_.find(uncreated_.begin()->second)) {
      released_.insert(tracked->serial);
      index_.touch(*tracked);
    }
    uncreated_.erase(uncreated_.begin());
  }
}

void WritePacer::backOff(TrackedWorkload& tracked) const {
  constexpr int kLongestPauseExponent = 6;
  tracked.writes.retryAt = now_ + (kSecond << std::min(tracked.writes.failures++, kLongestPauseExponent));
  tracked.writes.last = 0;
  // Quota must not stay with a Workload whose status cannot say so.
  tracked.grant.reset();
}

void WritePacer::transmit(TrackedWorkload& tracked, PacedWrite write) {
  const size_t creates = std::holds_alternative<Create>(write.action) ? 1 : 0;
  ++tracked.writes.underWay;
  ++underWay_;
  creating_ += creates;
  auto onOutcome = [this, &tracked, creates, subject = creates > 0 ? tracked.firstMember() : targetOf(write.action),
                    events = std::move(write.events),
                    eviction = std::move(write.eviction)](WriteOutcome outcome, std::string_view detail) {
    WriteProgress& progress = tracked.writes;
    --progress.underWay;
    --underWay_;
    creating_ -= creates;
    index_.touch(tracked);
    if (outcome == WriteOutcome::Done) {
      for (const Event& event : events) context_.outbox.event(event);
      if (!eviction.empty()) ++evictions_[eviction];
      progress.lastProblem.clear();
    } else if (outcome == WriteOutcome::Refused) {
      if (progress.retryAt <= now_) backOff(tracked);
      const std::string problem = fmt::format("a write for Workload {} was refused: {}", tracked.name, detail);
      if (problem != progress.lastProblem) context_.outbox.problem(subject, problem);
      progress.lastProblem = problem;
    }
  };
  std::visit([&](auto& action) { context_.outbox.send(std::move(action), std::move(onOutcome)); }, write.action);
}

}  // namespace muster::control::admission
