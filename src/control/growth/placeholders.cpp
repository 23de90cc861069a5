#include "control/growth/placeholders.h"

#include <fmt/format.h>

#include "dialect/core/autoscalers.h"
#include "dialect/core/selector_text.h"

namespace muster::control {
namespace {

using manifest::Value;

// Only the first gang may be larger.
constexpr int64_t kMostPlaceholders = 5000;
constexpr size_t kMostPlaceholderWrites = 256;
// A job's controller may still be making the real pods, and an autoscaler would count both.
constexpr Duration kSteadyFor = 2 * kSecond;
constexpr Duration kRefusedPlaceholdersPause = 5 * kMinute;

ObjectRef placeholderNamed(const std::string& name, std::string uid = {}) {
  return {&kindFor(Role::Pod), dialect::kPlaceholderNamespace, name, std::move(uid)};
}

}  // namespace

Placeholders::Placeholders(const Options& options, Outbox& outbox)
    : outbox_(outbox), nodeRequirements_(dialect::parseSelectorText(options.nodeSelector)) {}

void Placeholders::observe(const dialect::Pod& pod) {
  if (pod.spec->schedulerName.view() != dialect::kPlaceholderScheduler) return;
  if (pod.namespaceName.view() != dialect::kPlaceholderNamespace || !dialect::isPlaceholderName(pod.name)) return;
  existing_[pod.name] = {pod.uid, !pod.unschedulableMessage.empty()};
}

void Placeholders::forget(const Symbol& namespaceName, std::string_view name) {
  if (any() && namespaceName.view() == dialect::kPlaceholderNamespace) existing_.erase(std::string(name));
}

void Placeholders::keepWhatCanBeShown(std::vector<model::UnseenGang>& gangs, Time now) const {
  int64_t pods = 0;
  size_t kept = 0;
  for (; kept < gangs.size() && now >= refusedUntil_; ++kept) {
    for (const model::WantedPods& set : gangs[kept].pods) pods += set.count;
    if (kept > 0 && pods > kMostPlaceholders) break;
  }
  gangs.resize(kept);
}

void Placeholders::update(const std::vector<model::UnseenGang>& gangs, Time now) {
  std::map<std::string, Wanted> wanted;
  for (const model::UnseenGang& gang : gangs) {
    for (const model::WantedPods& set : gang.pods) {
      const Value pod = dialect::placeholderFor(gang, set, nodeRequirements_);
      wanted.try_emplace(dialect::placeholderPrefixOf(pod), pod, 0, now).first->second.count += set.count;
    }
  }
  std::set<std::string> names;
  for (auto& [prefix, set] : wanted) {
    const auto before = wanted_.find(prefix);
    if (before != wanted_.end() && before->second.count == set.count) set.since = before->second.since;
    for (int index = 0; index < set.count; ++index) {
      const std::string& name = *names.insert(prefix + std::to_string(index)).first;
      if (!existing_.contains(name) && now - set.since >= kSteadyFor) create(name, set.pod, now);
    }
  }
  wanted_ = std::move(wanted);
  for (const auto& [name, pod] : existing_) {
    if (!names.contains(name)) {
      send(name, Delete{placeholderNamed(name, pod.uid)}, now);
    } else if (!pod.marked) {
      mark(name, pod, now);
    }
  }
}

void Placeholders::create(const std::string& name, Value pod, Time now) {
  pod.at("metadata").at("name") = name;
  send(name, Create{placeholderNamed(name), std::move(pod)}, now);
}

void Placeholders::mark(const std::string& name, const Existing& pod, Time now) {
  Value patch;
  patch.at("status")
      .at("conditions")
      .push(Value::object({{"type", "PodScheduled"},
                           {"status", "False"},
                           {"reason", "Unschedulable"},
                           {"message", "it asks for a node on behalf of a waiting job"},
                           {"lastTransitionTime", formatTimestamp(now)}}));
  send(name, Patch{.object = placeholderNamed(name, pod.uid), .patch = std::move(patch), .status = true}, now);
}

void Placeholders::send(const std::string& name, decltype(Write::action) action, Time now) {
  if (underWay_.size() >= kMostPlaceholderWrites || !underWay_.insert(name).second) return;
  outbox_.send(std::move(action), [this, name, now](WriteOutcome outcome, std::string_view detail) {
    underWay_.erase(name);
    if (outcome != WriteOutcome::Refused || refusedUntil_ > now) return;
    refusedUntil_ = now + kRefusedPlaceholdersPause;
    outbox_.problem(placeholderNamed(name),
                    fmt::format("the autoscaler sees only real pods, since this placeholder was refused: {}", detail));
  });
}

}  // namespace muster::control
