#include "control/admission/sender.h"

#include <fmt/core.h>

#include <algorithm>

#include "control/outbox.h"
#include "manifest/json.h"

namespace muster::control::admission {
namespace {

const ObjectRef& targetOf(const Batch::Item& item) {
  return std::visit([](const auto& action) -> const ObjectRef& { return action.object; }, item.action);
}

size_t fingerprintOf(const Batch& batch) {
  std::string text;
  for (const Batch::Item& item : batch.items) {
    text += fmt::format("{} {} {}", item.action.index(), targetOf(item).name, targetOf(item).uid);
    if (const auto* patch = std::get_if<Patch>(&item.action)) manifest::appendJson(text, patch->patch);
  }
  return std::hash<std::string>{}(text);
}

}  // namespace

bool Sender::mayWrite(Entry& entry, Time now) {
  now_ = now;
  if (entry.writes > 0) return false;
  if (now >= entry.retryAt) return true;
  entries_.touchAt(entry.retryAt, entry);
  return false;
}

// A job that ends within the delay is spared the write altogether.
bool Sender::postpone(Entry& entry, Time now) {
  constexpr Duration kLongestChoreDelay = kMinute;
  constexpr size_t kBusy = 16;
  const Duration delay = context_.options.choreDelay;
  if (delay == 0) return false;
  entry.choreSince = std::min(entry.choreSince, now);
  const Duration waited = now - entry.choreSince;
  if (waited >= kLongestChoreDelay || (waited >= delay && underWay_ < kBusy)) return false;
  // Spread out, so that a backlog does not come due at once.
  entries_.touchAt(now + delay + waited / 4 + static_cast<Duration>(entry.serial * 37 % 100), entry);
  return true;
}

void Sender::send(Entry& entry, Batch batch, Time now) {
  if (!batch.items.empty() && batch.chore && postpone(entry, now)) return;
  entry.choreSince = kNever;
  if (batch.items.empty()) {
    entry.lastWrites = 0;
    return;
  }
  if (context_.options.mostCreatesUnderWay != SIZE_MAX && std::holds_alternative<Create>(batch.items[0].action) &&
      !released_.contains(entry.serial)) {
    uncreated_.emplace(std::tuple(-int64_t{batch.priority}, entry.created, entry.serial),
                       Entries::Key(entry.namespaceName, entry.name));
    return;
  }
  // The same writes again mean that the last had no effect: the server drops a field, or someone undoes it.
  const size_t fingerprint = fingerprintOf(batch);
  if (std::exchange(entry.lastWrites, fingerprint) == fingerprint) {
    backOff(entry);
    entries_.touch(entry);
    return;
  }
  for (Batch::Item& item : batch.items) transmit(entry, std::move(item));
}

bool Sender::mayReleaseCreates() const {
  return !uncreated_.empty() && creating_ < context_.options.mostCreatesUnderWay;
}

void Sender::releaseCreates() {
  released_.clear();
  while (!uncreated_.empty() && creating_ + released_.size() < context_.options.mostCreatesUnderWay) {
    if (Entry* entry = entries_.find(uncreated_.begin()->second)) {
      released_.insert(entry->serial);
      entries_.touch(*entry);
    }
    uncreated_.erase(uncreated_.begin());
  }
}

void Sender::backOff(Entry& entry) {
  entry.retryAt = now_ + (kSecond << std::min(entry.failures++, 6));
  entry.lastWrites = 0;
  // Quota must not stay with a Workload whose status cannot say so.
  entry.grant.reset();
}

void Sender::transmit(Entry& entry, Batch::Item item) {
  const size_t creates = std::holds_alternative<Create>(item.action) ? 1 : 0;
  ++entry.writes;
  ++underWay_;
  creating_ += creates;
  const bool ofJob = creates > 0 && !entry.members.empty();
  auto onOutcome = [this, &entry, creates, subject = ofJob ? entry.members.begin()->second.ref() : targetOf(item),
                    events = std::move(item.events),
                    eviction = std::move(item.eviction)](WriteOutcome outcome, std::string_view detail) {
    --entry.writes;
    --underWay_;
    creating_ -= creates;
    entries_.touch(entry);
    if (outcome == WriteOutcome::Done) {
      for (const Event& event : events) context_.outbox.event(event);
      if (!eviction.empty()) ++evictions_[eviction];
      entry.lastProblem.clear();
    } else if (outcome == WriteOutcome::Refused) {
      if (entry.retryAt <= now_) backOff(entry);
      const std::string problem = fmt::format("a write for Workload {} was refused: {}", entry.name, detail);
      if (std::exchange(entry.lastProblem, problem) != problem) context_.outbox.problem(subject, problem);
    }
  };
  std::visit([&](auto& action) { context_.outbox.send(std::move(action), std::move(onOutcome)); }, item.action);
}

}  // namespace muster::control::admission
