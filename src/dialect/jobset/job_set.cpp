#include "dialect/jobset/job_set.h"

#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <map>

#include "base/error.h"
#include "base/strings.h"
#include "dialect/core/fields.h"
#include "dialect/schema.h"

namespace muster::dialect::jobset {
namespace {

using manifest::Value;

// These are in the order of FailureRule::Action.
constexpr std::array<std::string_view, 5> kActionNames{
    "FailJobSet", "RestartJobSet", "RestartJobSetAndIgnoreMaxRestarts", "RestartJob", "RestartJobAndIgnoreMaxRestarts"};

// The first choice is the default.
std::string_view choiceOf(const Value& parent, std::string_view field,
                          std::initializer_list<std::string_view> choices) {
  const std::string_view chosen = parent[field].text(*choices.begin());
  if (std::ranges::count(choices, chosen) > 0) return chosen;
  refuseAt(parent[field].line(), "{} is \"{:.60}\", and must be one of {}", field, chosen, joined(choices, ", "));
}

int roleNamed(const JobSet& set, const Value& name, std::string_view field) {
  const auto found = std::ranges::find(set.roles, name.text(), &ReplicatedJob::name);
  if (found != set.roles.end()) return static_cast<int>(found - set.roles.begin());
  refuseAt(name.line(), "{} names \"{:.60}\", which is no {}replicated job", field, name.text(),
           field == "dependsOn" ? "earlier " : "");
}

std::vector<int> targetsOf(const JobSet& set, const Value& policy) {
  std::vector<int> roles;
  for (const Value& name : policy["targetReplicatedJobs"].items())
    roles.push_back(roleNamed(set, name, "targetReplicatedJobs"));
  return roles;
}

void readRoles(const Value& replicatedJobs, JobSet& set) {
  std::map<std::string, int> jobsByGroup;
  for (const Value& replicated : replicatedJobs.items()) {
    ReplicatedJob role{.name = std::string(replicated["name"].text()),
                       .group = std::string(replicated["groupName"].text("default")),
                       .replicas = decodeCount(replicated["replicas"], "replicas", 1),
                       .firstJob = set.jobs,
                       .parallelism = decodeCount(replicated["template"]["spec"]["parallelism"], "parallelism", 1)};
    if (role.name.empty() || std::ranges::count(set.roles, role.name, &ReplicatedJob::name) > 0)
      refuseAt(replicated.line(), "each replicated job needs a name of its own");
    if (role.replicas > kMaxJobs - set.jobs) refuseAt(replicated.line(), "more than {} Jobs", kMaxJobs);
    if (!replicated["template"]["spec"]["template"]["spec"].isObject())
      refuseAt(replicated.line(), "replicated job {} has no pod template", role.name);
    for (const Value& dependency : replicated["dependsOn"].items()) {
      if (set.startsInOrder) refuseAt(dependency.line(), "dependsOn cannot be used with startupPolicyOrder InOrder");
      role.dependencies.push_back({roleNamed(set, dependency["name"], "dependsOn"),
                                   choiceOf(dependency, "status", {"Ready", "Complete"}) == "Complete"});
    }
    set.jobs += role.replicas;
    role.firstInGroup = jobsByGroup[role.group];
    jobsByGroup[role.group] += role.replicas;
    set.roles.push_back(std::move(role));
  }
  for (ReplicatedJob& role : set.roles) role.jobsInGroup = jobsByGroup[role.group];
}

FailureRule readRule(const Value& rule, size_t index, const JobSet& set) {
  const std::string_view action = choiceOf(rule, "action",
                                           {"RestartJobSet", "RestartJobSetAndIgnoreMaxRestarts", "FailJobSet",
                                            "RestartJob", "RestartJobAndIgnoreMaxRestarts"});
  FailureRule decoded{
      .name = std::string(rule["name"].text()),
      .action = static_cast<FailureRule::Action>(std::ranges::find(kActionNames, action) - kActionNames.begin()),
      .roles = targetsOf(set, rule)};
  if (decoded.name.empty()) decoded.name = fmt::format("failurePolicyRule{}", index);
  for (const Value& reason : rule["onJobFailureReasons"].items()) decoded.reasons.emplace_back(reason.text());
  for (const Value& pattern : rule["onJobFailureMessagePatterns"].items())
    decoded.messagePatterns.emplace_back(pattern.text());
  return decoded;
}

FailurePolicy readFailurePolicy(const Value& policy, const JobSet& set) {
  const std::string_view strategy =
      choiceOf(policy, "restartStrategy", {"Recreate", "BlockingRecreate", "InPlaceRestart"});
  FailurePolicy decoded{decodeCount(policy["maxRestarts"], "maxRestarts", 0), strategy == "BlockingRecreate",
                        strategy == "InPlaceRestart"};
  for (const Value& rule : policy["rules"].items()) decoded.rules.push_back(readRule(rule, decoded.rules.size(), set));
  return decoded;
}

std::string readCoordinator(const Value& coordinator, const JobSet& set) {
  const int role = roleNamed(set, coordinator["replicatedJob"], "coordinator.replicatedJob");
  const int job = decodeCount(coordinator["jobIndex"], "jobIndex", 0);
  if (job >= set.roles[role].replicas) {
    refuseAt(coordinator.line(), "coordinator.jobIndex is {}, but {} has only {} replicas", job, set.roles[role].name,
             set.roles[role].replicas);
  }
  return fmt::format("{}-{}.{}", set.jobName(role, job), decodeCount(coordinator["podIndex"], "podIndex", 0),
                     set.subdomain);
}

}  // namespace

bool FailureRule::matches(int role, std::string_view reason, const std::string& message) const {
  const auto isFound = [&](const std::string& pattern) { return RE2::PartialMatch(message, RE2(pattern, RE2::Quiet)); };
  return (roles.empty() || std::ranges::count(roles, role) > 0) &&
         (reasons.empty() || std::ranges::count(reasons, reason) > 0) &&
         (messagePatterns.empty() || std::ranges::any_of(messagePatterns, isFound));
}

bool FailurePolicy::restartsSingleJobs() const {
  return std::ranges::any_of(rules,
                             [](const FailureRule& rule) { return rule.action >= FailureRule::Action::RestartJob; });
}

std::string_view nameOf(FailureRule::Action action) { return kActionNames[static_cast<size_t>(action)]; }

int jobAttemptOf(const Value& status, std::string_view role, int index) {
  for (const Value& counts : status["replicatedJobsStatus"].items()) {
    const auto restarts = counts["jobRestarts"].items();
    if (counts["name"].text() == role && index >= 0 && index < std::ssize(restarts))
      return decodeCount(restarts[index], "jobRestarts", 0);
  }
  return 0;
}

std::string JobSet::jobName(int role, int index) const {
  return fmt::format("{}-{}-{}", name, roles[role].name, index);
}

JobSet decode(const Value& object) {
  static const Schema kSchema("jobset", "JobSet");
  const Value& spec = object["spec"];
  JobSet set{
      .name = std::string(object["metadata"]["name"].text()),
      .suspended = spec["suspend"].boolean(),
      .startsInOrder = choiceOf(spec["startupPolicy"], "startupPolicyOrder", {"AnyOrder", "InOrder"}) == "InOrder",
      .anySuccessSuffices = choiceOf(spec["successPolicy"], "operator", {"All", "Any"}) == "Any",
      .subdomain = std::string(spec["network"]["subdomain"].text()),
      .hasHostNames = spec["network"]["enableDNSHostnames"].boolean(true),
      .timeToLive = decodeSeconds(spec["ttlSecondsAfterFinished"], "ttlSecondsAfterFinished", kNever),
      .foreignManager = std::string(spec["managedBy"].text())};
  // Before the API server has named it.
  if (set.name.empty()) set.name = fmt::format("{:.58}xxxxx", object["metadata"]["generateName"].text());
  if (set.subdomain.empty()) set.subdomain = set.name;
  if (set.foreignManager == "jobset.sigs.k8s.io/jobset-controller") set.foreignManager.clear();
  set.unsupported = kSchema.unknownField(object);
  readRoles(spec["replicatedJobs"], set);
  set.successRoles = targetsOf(set, spec["successPolicy"]);
  if (!spec["failurePolicy"].isNull()) set.failurePolicy = readFailurePolicy(spec["failurePolicy"], set);
  if (!spec["coordinator"].isNull()) set.coordinator = readCoordinator(spec["coordinator"], set);
  for (const Value& policy : spec["volumeClaimPolicies"].items())
    choiceOf(policy["retentionPolicy"], "whenDeleted", {"Delete", "Retain"});
  return set;
}

}  // namespace muster::dialect::jobset
