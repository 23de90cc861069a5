#include "dialect/jobs/job.h"

#include <algorithm>
#include <charconv>
#include <limits>
#include <map>
#include <memory>
#include <set>

#include "base/error.h"
#include "base/limits.h"
#include "base/text.h"
#include "dialect/core/fields.h"
#include "dialect/jobs/ray.h"

namespace muster::dialect {
namespace {

using manifest::Value;

std::string joinPath(std::string_view first, std::string_view second) {
  return fmt::format("{}{}{}", first, first.empty() || second.empty() ? "" : ".", second);
}

std::string_view takeName(std::string_view& path) {
  const std::string_view name = path.substr(0, path.find('.'));
  path.remove_prefix(std::min(name.size() + 1, path.size()));
  return name;
}

std::vector<int> completedBefore(const Value& dependencies, const std::vector<JobPodSet>& earlier) {
  std::set<int> completed;
  for (const Value& dependency : dependencies.items()) {
    const auto other = std::ranges::find(earlier, lowerCase(dependency["name"].text()), &JobPodSet::name);
    if (other == earlier.end()) continue;
    completed.insert(other->after.begin(), other->after.end());
    if (dependency["status"].text() == "Complete") completed.insert(static_cast<int>(other - earlier.begin()));
  }
  return {completed.begin(), completed.end()};
}

JobPodSet podSetAt(const PodSetPaths& paths, const Value& holder, std::string_view path) {
  const auto countAt = [&](std::string_view field) {
    return field.empty() ? 1 : decodeCount(valueAt(holder, field), field, 1);
  };
  int64_t width = std::max(1, countAt(paths.podsPerReplica));
  if (paths.replicaIsJob) width = jobWidth(valueAt(holder, paths.podTemplate.substr(0, paths.podTemplate.rfind('.'))));
  const int stated = countAt(paths.replicas);
  int replicas = stated;
  int least = 0;
  if (!paths.minReplicas.empty()) {
    const auto bound = [&](std::string_view field, int absent) { return decodeCount(holder[field], field, absent); };
    least = bound(paths.minReplicas, 0);
    replicas = std::max(std::min(bound(paths.replicas, 0), bound(paths.maxReplicas, stated)), least);
    if (holder[paths.suspend].boolean()) replicas = 0;
  }
  const auto podsOf = [&](int count) {
    return static_cast<int>(std::min<int64_t>(width * count, std::numeric_limits<int>::max()));
  };
  return {.name = lowerCase(paths.nameField.empty() ? paths.name : holder[paths.nameField].text()),
          .path = joinPath(path, paths.podTemplate),
          .podTemplate = &valueAt(holder, paths.podTemplate),
          .count = podsOf(replicas),
          .replicas = replicas,
          .statedCount = podsOf(stated),
          .leastCount = paths.minReplicas.empty() ? std::nullopt : std::optional(podsOf(least))};
}

std::optional<JobEnd> endBy(const FieldTest& success, const FieldTest& failure, const Value& job) {
  const bool failed = holds(failure, job);
  if (!failed && !holds(success, job)) return std::nullopt;
  const FieldTest& test = failed ? failure : success;
  const Value& holder = test.field.empty() ? conditionOf(job, test.value) : job["status"];
  return JobEnd{!failed, std::string(holder["reason"].text()), std::string(holder["message"].text())};
}

}  // namespace

std::vector<JobPodSet> podSetsOf(const JobKind& kind, const Value& job) {
  std::vector<JobPodSet> podSets;
  for (const PodSetPaths& paths : kind.podSets) {
    const Value& holder = valueAt(job, paths.at);
    if (holder.isNull() || (paths.name == kRaySubmitter && !hasSubmitterJob(job))) continue;
    if (paths.nameField.empty()) {
      podSets.push_back(podSetAt(paths, holder, paths.at));
      continue;
    }
    for (size_t index = 0; index < holder.items().size(); ++index) {
      const Value& item = holder.items()[index];
      JobPodSet podSet = podSetAt(paths, item, joinPath(paths.at, std::to_string(index)));
      if (!paths.dependsOn.empty()) podSet.after = completedBefore(item[paths.dependsOn], podSets);
      podSets.push_back(std::move(podSet));
    }
  }
  return podSets;
}

int jobWidth(const Value& spec) {
  const int parallelism = decodeCount(spec["parallelism"], "parallelism", 1);
  return std::min(parallelism, decodeCount(spec["completions"], "completions", parallelism));
}

int firstWorkerIndex(const JobKind& kind, const Value& job) {
  return kind.ranks.leaderIsCounted || holds(kind.ranks.leaderIsCountedIf, job) ? 1 : 0;
}

bool isSuspended(const JobKind& kind, const Value& job) {
  return kind.canQueue() && valueAt(job, kind.suspend).boolean();
}

bool runsElsewhere(const JobKind& kind, const Value& job) {
  return !kind.runsElsewhereWith.empty() && !valueAt(job, kind.runsElsewhereWith).members().empty();
}

bool canBeSuspended(const JobKind& kind, const Value& job) {
  return kind.canQueue() && (kind.suspendableIf.value.empty() || holds(kind.suspendableIf, job)) &&
         !runsElsewhere(kind, job);
}

std::string whyNotSuspendable(const JobKind& kind) {
  return fmt::format("a {} can wait in a queue only with {}: {}", kind.name, kind.suspendableIf.field,
                     kind.suspendableIf.value);
}

Duration timeLimitOf(const JobKind& kind, const Value& job) {
  if (kind.deadline.empty()) return kNever;
  return decodeSeconds(valueAt(job, kind.deadline), kind.deadline.substr(kind.deadline.rfind('.') + 1), kNever);
}

std::optional<JobEnd> endOf(const JobKind& kind, const Value& job) {
  return endBy(kind.succeeded, holds(kind.invalid, job) ? kind.invalid : kind.failed, job);
}

std::optional<JobEnd> certainEndOf(const JobKind& kind, const Value& job) {
  std::optional<JobEnd> end = endOf(kind, job);
  return end ? end : endBy(kind.willSucceed, kind.willFail, job);
}

std::optional<SucceededPods> succeededPodsOf(const OwnerReference& self, const Value& job) {
  const JobKind& kind = kindOf(self);
  if (kind.grouping != Grouping::Job) return std::nullopt;
  const int total = decodeCount(job["status"]["succeeded"], "succeeded", 0);
  if (total == 0) return std::nullopt;
  const bool inJobSet = kindOf(decodeController(job["metadata"])).grouping == Grouping::JobSet;
  if (!inJobSet && certainEndOf(kind, job)) return std::nullopt;

  SucceededPods pods{.total = total, .width = std::min<int>(jobWidth(job["spec"]), kMaxPods)};
  const std::string_view space = job["metadata"]["namespace"].text("default");
  try {
    pods.example = decodePod(job["spec"]["template"], space);
  } catch (const InputError&) {
    // Each pod that is made from the template reports this itself.
    return std::nullopt;
  }
  pods.example.namespaceName = space;
  pods.example.owner = self;
  pods.example.phase = PodPhase::Succeeded;
  pods.example.node = {};
  // A pod that has finished uses no volume or device.
  PodSpec spec = *pods.example.spec;
  spec.volumes.clear();
  spec.claims.clear();
  pods.example.spec = std::make_shared<const PodSpec>(std::move(spec));
  for (const auto& [first, last] : decodeIndexRanges(job["status"]["completedIndexes"])) {
    for (int index = first; index <= last && std::ssize(pods.indexes) < pods.width; ++index) {
      pods.indexes.push_back(index);
    }
  }
  return pods;
}

bool jobCountsSuccessOf(const Pod& pod) { return kindOf(pod.owner).grouping == Grouping::Job; }

std::vector<Pod> SucceededPods::missingFrom(const std::vector<const Pod*>& existing) const {
  if (indexes.empty()) return std::vector<Pod>(std::clamp<int64_t>(total - std::ssize(existing), 0, width), example);
  std::set<std::optional<int>> present;
  for (const Pod* pod : existing) present.insert(rankOf(*pod));
  // Where pods have no index label, only their number tells.
  const size_t most = std::max<int64_t>(total - std::ssize(existing), 0);
  std::vector<Pod> missing;
  for (const int index : indexes) {
    if (present.contains(index) || missing.size() == most) continue;
    model::Labels labels = example.labels ? *example.labels : model::Labels();
    labels.push_back({kCompletionIndexLabel, std::to_string(index)});
    missing.emplace_back(example).labels = std::make_shared<const model::Labels>(std::move(labels));
  }
  return missing;
}

std::optional<int> rankInGang(const Pod& pod, const std::vector<const Pod*>& members) {
  const auto jobOf = [](const Pod& of) { return parseInteger(labelOf(of, "jobset.sigs.k8s.io/job-global-index")); };
  const std::optional<int> ownJob = jobOf(pod);
  const std::optional<int> ownIndex = rankOf(pod);
  if (!ownJob || !ownIndex) return ownIndex;
  std::map<int, int64_t> sizes;
  for (const Pod* member : members) {
    const std::optional<int> job = jobOf(*member);
    if (job && *job < *ownJob) sizes[*job] = std::max(sizes[*job], int64_t{rankOf(*member).value_or(-1)} + 1);
  }
  int64_t rank = *ownIndex;
  for (const auto& [job, size] : sizes) rank += size;
  return static_cast<int>(rank);
}

std::vector<std::pair<int, int>> decodeIndexRanges(const Value& list) {
  std::vector<std::pair<int, int>> ranges;
  const std::string_view text = list.text();
  for (const char* next = text.begin(); next != text.end();) {
    auto& [first, last] = ranges.emplace_back();
    auto parsed = std::from_chars(next, text.end(), first);
    last = first;
    if (parsed.ptr != text.end() && *parsed.ptr == '-') parsed = std::from_chars(parsed.ptr + 1, text.end(), last);
    if (parsed.ec != std::errc() || last == std::numeric_limits<int>::max()) {
      refuseAt(list.line(), "\"{:.60}\" is not a list of indexes such as 1,3-5", text);
    }
    next = parsed.ptr == text.end() ? parsed.ptr : parsed.ptr + 1;
  }
  return ranges;
}

bool holds(const FieldTest& test, const Value& job) {
  if (test.value.empty()) return false;
  if (test.field.empty()) return isTrue(job, test.value);
  const Value& field = valueAt(job, test.field);
  return field.isBool() ? field.boolean() == (test.value == "true") : field.text() == test.value;
}

const Value& valueAt(const Value& root, std::string_view path) {
  static const Value kNoValue;
  const Value* value = &root;
  while (!path.empty()) {
    const std::string_view name = takeName(path);
    if (const auto index = value->isArray() ? parseInteger(name) : std::nullopt) {
      value = std::cmp_less(*index, value->items().size()) ? &value->items()[*index] : &kNoValue;
    } else {
      value = &(*value)[name];
    }
  }
  return *value;
}

Value& editAt(Value& root, std::string_view path) {
  Value* value = &root;
  while (!path.empty()) {
    const std::string_view name = takeName(path);
    const auto index = value->isArray() ? parseInteger(name) : std::nullopt;
    value = index ? &value->editItems()[*index] : &value->at(name);
  }
  return *value;
}

}  // namespace muster::dialect
