#include "launch/ranks/order.h"

#include <algorithm>
#include <functional>
#include <optional>
#include <set>
#include <utility>

#include "base/error.h"
#include "base/strings.h"
#include "base/text.h"
#include "dialect/core/fields.h"
#include "dialect/jobs/job_kind.h"
#include "launch/ranks/array.h"

namespace muster::launch {
namespace {

using manifest::Value;
using MaybeRank = std::optional<int64_t>;

// How one job numbers its pods.
struct Numbering {
  int64_t size = 0;
  std::function<MaybeRank(const Value& pod)> rankOf;
  bool sparse = false;
};

MaybeRank numberIn(std::string_view text) {
  if (text.find_first_not_of("0123456789") != std::string_view::npos) return std::nullopt;
  return dialect::parseInteger(text);
}

std::string_view podNameOf(const Value& pod) { return pod["metadata"]["name"].text(); }
std::string_view lastWordOf(const Value& pod) { return podNameOf(pod).substr(podNameOf(pod).rfind('-') + 1); }

std::string_view markOf(const Value& pod, std::string_view key) {
  return pod["metadata"]["labels"][key].text(pod["metadata"]["annotations"][key].text());
}

// Empty where either lies outside its range, since that rank is another pod's.
MaybeRank within(int64_t first, MaybeRank group, int64_t groups, MaybeRank index, int64_t groupSize) {
  if (!group || !index || *group >= groups || *index < 0 || *index >= groupSize) return std::nullopt;
  return first + *group * groupSize + *index;
}

MaybeRank completionIndexOf(const Value& pod) { return numberIn(markOf(pod, dialect::kCompletionIndexLabel)); }

MaybeRank rankInName(const Value& pod) {
  constexpr std::string_view kWorker = "worker";
  const std::string_view word = lastWordOf(pod);
  if (word.starts_with("head")) return 0;
  return word.starts_with(kWorker) ? numberIn(word.substr(kWorker.size())) : std::nullopt;
}

// The rank of an array's task is its own index, which need not be its place in the Job.
Numbering jobNumbering(const Value& job) {
  const Value& spec = job["spec"];
  const int64_t size = spec["completionMode"] == "Indexed" ? spec["completions"].integer() : 0;
  const std::string_view array = job["metadata"]["annotations"][kArrayAnnotation].text();
  if (array.empty()) return {size, completionIndexOf, spec["parallelism"].integer(size) < size};
  const std::vector<int> indexes = parseArray(array).indexes;
  const auto rankOf = [indexes](const Value& pod) {
    const MaybeRank place = completionIndexOf(pod);
    return place && *place < std::ssize(indexes) ? MaybeRank(indexes[*place]) : std::nullopt;
  };
  return {.size = std::ranges::max(indexes) + 1, .rankOf = rankOf, .sparse = true};
}

Numbering jobSetNumbering(const Value& spec) {
  struct Range {
    std::string_view name;
    int64_t first, jobs, pods;
  };
  std::vector<Range> ranges;
  int64_t size = 0;
  for (const Value& replicated : spec["replicatedJobs"].items()) {
    const Value& job = replicated["template"]["spec"];
    if (job["completionMode"] == "NonIndexed") continue;
    ranges.push_back({replicated["name"].text(), size, replicated["replicas"].integer(1),
                      job["completions"].integer(job["parallelism"].integer(1))});
    size = std::min<int64_t>(size + ranges.back().jobs * ranges.back().pods, kMaxRanks + 1);
  }
  return {size, [ranges](const Value& pod) -> MaybeRank {
            const auto range = std::ranges::find(ranges, markOf(pod, dialect::kReplicatedJobLabel), &Range::name);
            if (range == ranges.end()) return std::nullopt;
            return within(range->first, numberIn(markOf(pod, dialect::kJobIndexLabel)), range->jobs,
                          completionIndexOf(pod), range->pods);
          }};
}

Numbering kubeflowNumbering(const Value& spec) {
  struct Role {
    int order;
    std::string name;
    int64_t count, first;
  };
  std::vector<Role> roles;
  for (const auto& [field, replicaSpecs] : spec.members()) {
    if (!field.ends_with("ReplicaSpecs")) continue;
    for (const auto& [type, replicas] : replicaSpecs.members()) {
      const std::string name = lowerCase(type);
      const bool leads = name == "master" || name == "chief" || name == "launcher";
      roles.push_back({leads ? 0 : name == "worker" ? 1 : 2, name, replicas["replicas"].integer(1), 0});
    }
  }
  std::ranges::sort(roles, {}, [](const Role& role) { return std::tie(role.order, role.name); });
  int64_t size = 0;
  for (Role& role : roles) role.first = std::exchange(size, size + role.count);
  // An MPIJob's launcher has a role and no index, or else takes the workers' index 0.
  return {size, [roles, shift = spec["runLauncherAsWorker"].boolean()](const Value& pod) -> MaybeRank {
            const std::string_view type = markOf(pod, "training.kubeflow.org/replica-type");
            const std::string name = lowerCase(type.empty() ? markOf(pod, "training.kubeflow.org/job-role") : type);
            const auto role = std::ranges::find(roles, name, &Role::name);
            if (role == roles.end()) return std::nullopt;
            const int64_t index =
                numberIn(markOf(pod, dialect::kReplicaIndexLabel)).value_or(name == "launcher" ? 0 : -1);
            return within(role->first, 0, 1, index - (shift && name == "worker" ? 1 : 0), role->count);
          }};
}

Numbering numberingOf(const Value& owner) {
  const Value& spec = owner["spec"];
  if (owner.isNull()) return {0, rankInName};
  const auto kind = std::ranges::find(dialect::jobKinds(), owner["kind"].text(), &dialect::JobKind::name);
  const dialect::Grouping grouping = kind == dialect::jobKinds().end() ? dialect::Grouping::Roles : kind->grouping;
  if (grouping == dialect::Grouping::JobSet) return jobSetNumbering(spec);
  if (grouping == dialect::Grouping::Job) return jobNumbering(owner);
  if (owner["kind"] == "StatefulSet") {
    return {spec["replicas"].integer(1), [start = spec["ordinals"]["start"].integer()](const Value& pod) {
              const MaybeRank ordinal = numberIn(lastWordOf(pod));
              return ordinal && *ordinal >= start ? MaybeRank(*ordinal - start) : std::nullopt;
            }};
  }
  if (grouping == dialect::Grouping::LeaderAndWorkers) {
    const int64_t size = spec["leaderWorkerTemplate"]["size"].integer(1);
    return {spec["replicas"].integer(1) * size, [size](const Value& pod) {
              return within(0, numberIn(markOf(pod, dialect::kGroupIndexLabel)), kMaxRanks,
                            numberIn(markOf(pod, dialect::kWorkerIndexLabel)), size);
            }};
  }
  return kubeflowNumbering(spec);
}

// Of two tries at one index, the greater holds the rank: the live one, then the newer.
std::pair<bool, std::string_view> freshnessOf(const Value& pod) {
  const Value& phase = pod["status"]["phase"];
  return {phase != "Succeeded" && phase != "Failed", pod["metadata"]["creationTimestamp"].text()};
}

}  // namespace

std::vector<int> RankedPods::all() const {
  std::vector<int> ranks;
  for (int rank = 0; rank < std::ssize(pods); ++rank) {
    if (!sparse || !pods[rank].isNull()) ranks.push_back(rank);
  }
  return ranks;
}

RankedPods orderByRank(const Value& owner, std::vector<Value> pods) {
  const Numbering numbering = numberingOf(owner);
  if (numbering.size > kMaxRanks) refuse("{} has more than {} ranks", podNameOf(owner), kMaxRanks);
  std::erase_if(pods, [](const Value& pod) { return !pod["metadata"]["deletionTimestamp"].isNull(); });
  std::ranges::sort(pods, {}, podNameOf);
  RankedPods ranked{std::vector<Value>(std::max<int64_t>(numbering.size, 0))};
  std::vector<Value> others;
  for (Value& pod : pods) {
    const MaybeRank rank = numbering.rankOf(pod);
    if (!rank || *rank >= kMaxRanks) {
      others.push_back(std::move(pod));
      continue;
    }
    ranked.pods.resize(std::max<size_t>(ranked.pods.size(), *rank + 1));
    Value& holder = ranked.pods[*rank];
    if (!holder.isNull() && owner.isNull()) {
      // Two names for one number are two pods, and not a retry.
      others.push_back(std::move(pod));
    } else if (holder.isNull() || freshnessOf(pod) > freshnessOf(holder)) {
      holder = std::move(pod);
    }
  }
  ranked.sparse = numbering.sparse;
  ranked.numbered = static_cast<int>(ranked.pods.size());
  std::ranges::move(others, std::back_inserter(ranked.pods));
  return ranked;
}

std::vector<int> parseRanks(const std::vector<std::string>& choices, int rankCount) {
  std::set<int> ranks;
  for (const std::string& choice : choices) {
    if (choice.empty()) refuse("--rank is empty");
    for (const std::string_view range : split(choice, ',')) {
      const MaybeRank first = numberIn(range.substr(0, range.find('-')));
      const MaybeRank last = numberIn(range.substr(range.find('-') + 1));
      if (!first || !last || *first > *last) refuse("--rank \"{}\" is not like 3, 0-7 or 1,4-6", choice);
      if (*last >= rankCount) refuse("there is no rank {}: the last is {}", *last, rankCount - 1);
      for (int64_t rank = *first; rank <= *last; ++rank) ranks.insert(static_cast<int>(rank));
    }
  }
  return {ranks.begin(), ranks.end()};
}

std::string describeRanks(const std::vector<int>& sorted) {
  std::vector<std::string> runs;
  for (size_t first = 0, last = 0; first < sorted.size(); first = ++last) {
    while (last + 1 < sorted.size() && sorted[last + 1] == sorted[last] + 1) ++last;
    runs.push_back(last > first ? fmt::format("{}-{}", sorted[first], sorted[last]) : std::to_string(sorted[first]));
  }
  return joined(runs, ", ");
}

std::string stateOfPod(const Value& pod) {
  if (pod.isNull()) return "Missing";
  for (const Value& container : pod["status"]["containerStatuses"].items()) {
    const std::string_view reason = container["state"]["waiting"]["reason"].text();
    if (!reason.empty()) return std::string(reason);
  }
  return std::string(pod["status"]["phase"].text("Pending"));
}

int64_t restartsOfPod(const Value& pod) {
  int64_t restarts = 0;
  for (const Value& container : pod["status"]["containerStatuses"].items())
    restarts += container["restartCount"].integer();
  return restarts;
}

std::string containerOfPod(const Value& pod, const std::string& given) {
  if (!given.empty()) return given;
  const std::span containers = pod["spec"]["containers"].items();
  const Value& preferred = pod["metadata"]["annotations"]["kubectl.kubernetes.io/default-container"];
  const bool exists = std::ranges::any_of(containers, [&](const Value& it) { return it["name"] == preferred; });
  return std::string(exists || containers.empty() ? preferred.text() : containers.front()["name"].text());
}

}  // namespace muster::launch
