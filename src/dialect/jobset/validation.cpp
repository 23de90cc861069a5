#include "dialect/jobset/validation.h"

#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <climits>
#include <set>

#include "base/error.h"
#include "dialect/core/fields.h"
#include "dialect/jobset/children.h"

namespace muster::dialect::jobset {
namespace {

using manifest::Value;

constexpr size_t kLongestLabel = 63;

void fillIn(Value& parent, std::string_view field, Value fallback) {
  if (parent[field].isNull() || parent[field] == Value("")) parent.at(field) = std::move(fallback);
}

std::span<Value> editList(Value& parent, std::string_view field) {
  return parent[field].isNull() ? std::span<Value>() : parent.at(field).editItems();
}

void requireLabel(const std::string& name, std::string_view what, int line) {
  static const RE2 kLabel("[a-z]([-a-z0-9]*[a-z0-9])?");
  if (name.size() > kLongestLabel)
    refuseAt(line, "{} \"{:.100}\" has {} characters, and may have {}", what, name, name.size(), kLongestLabel);
  if (!RE2::FullMatch(name, kLabel))
    refuseAt(line, "{} \"{}\" must be of a-z, 0-9 and -, start with a letter and not end with -", what, name);
}

// 0 unless its pods have indexes, and so host names.
int indexedPods(const Value& replicated) {
  const Value& job = replicated["template"]["spec"];
  if (job["completionMode"].text("Indexed") != "Indexed") return 0;
  return decodeCount(job["completions"], "completions", decodeCount(job["parallelism"], "parallelism", 1));
}

void validateRestarts(const Value& replicated, const FailurePolicy& policy, int replicas) {
  constexpr int kMostSingleJobs = 1024;
  if (policy.restartsSingleJobs() && replicas > kMostSingleJobs)
    refuseAt(replicated.line(), "with a rule that restarts one Job, replicas may be at most {}", kMostSingleJobs);
  if (!policy.inPlace) return;
  const Value& job = replicated["template"]["spec"];
  if (job["backoffLimit"].integer() != INT_MAX) refuseAt(job.line(), "InPlaceRestart needs backoffLimit: {}", INT_MAX);
  if (job["podReplacementPolicy"].text() != "Failed")
    refuseAt(job.line(), "InPlaceRestart needs podReplacementPolicy: Failed");
  if (job["completions"].isNull() || job["completions"] != job["parallelism"])
    refuseAt(job.line(), "InPlaceRestart needs completions and parallelism, both set and equal");
}

void validateRole(const Value& replicated, const JobSet& set, int role) {
  const int replicas = set.roles[role].replicas;
  if (int64_t{replicas} * decodeCount(replicated["template"]["spec"]["parallelism"], "parallelism", 1) > INT_MAX)
    refuseAt(replicated.line(), "replicas times parallelism is more than {}", INT_MAX);
  if (set.failurePolicy) validateRestarts(replicated, *set.failurePolicy, replicas);
  requireLabel(set.roles[role].group, "groupName", replicated.line());
  const std::string lastJob = set.jobName(role, std::max(replicas - 1, 0));
  requireLabel(lastJob, "the Job name", replicated.line());
  if (const int pods = indexedPods(replicated); pods > 0)
    requireLabel(fmt::format("{}-{}-xxxxx", lastJob, pods - 1), "the pod name", replicated.line());
}

void validateRules(const Value& rules, const FailurePolicy& policy) {
  static const RE2 kRuleName("[A-Za-z]([A-Za-z0-9_,:]{0,126}[A-Za-z0-9_])?");
  constexpr std::array kReasons{"BackoffLimitExceeded", "DeadlineExceeded", "FailedIndexes", "MaxFailedIndexesExceeded",
                                "PodFailurePolicy"};
  for (size_t index = 0; index < policy.rules.size(); ++index) {
    const FailureRule& rule = policy.rules[index];
    const int line = rules.items()[index].line();
    if (!RE2::FullMatch(rule.name, kRuleName))
      refuseAt(line,
               "rule name \"{:.60}\" must start with a letter, and be up to 128 of letters, digits and _,:", rule.name);
    if (std::ranges::count(policy.rules, rule.name, &FailureRule::name) > 1)
      refuseAt(line, "two failure rules are named {}", rule.name);
    for (const std::string& reason : rule.reasons) {
      if (std::ranges::count(kReasons, reason) == 0)
        refuseAt(line, "onJobFailureReasons has \"{:.60}\", which is no reason that a Job fails for", reason);
    }
    for (const std::string& pattern : rule.messagePatterns) {
      if (const RE2 compiled(pattern, RE2::Quiet); !compiled.ok())
        refuseAt(line, "onJobFailureMessagePatterns has \"{:.60}\": {}", pattern, compiled.error());
    }
  }
}

void validateCoordinator(const Value& spec, const JobSet& set) {
  const Value& coordinator = spec["coordinator"];
  const auto role = std::ranges::find(set.roles, coordinator["replicatedJob"].text(), &ReplicatedJob::name);
  const int pods = indexedPods(spec["replicatedJobs"].items()[role - set.roles.begin()]);
  if (coordinator["podIndex"].integer() >= pods) {
    refuseAt(coordinator.line(), "coordinator.podIndex is {}, but a Job of {} has {} indexed pods",
             coordinator["podIndex"].integer(), role->name, pods);
  }
  if (set.coordinator.size() > kLongestLabel)
    refuseAt(coordinator.line(), "the coordinator's host name \"{}\" is too long for a label", set.coordinator);
}

void validateClaim(const Value& claim, const Value& spec, const JobSet& set) {
  const std::string_view name = claim["metadata"]["name"].text();
  if (name.empty() || name.size() + 1 + set.name.size() > kLongestLabel)
    refuseAt(claim.line(), "a volume claim needs a name that, with the JobSet's, has at most {} characters",
             kLongestLabel);
  bool mounted = false;
  for (const Value& replicated : spec["replicatedJobs"].items()) {
    const Value& podSpec = replicated["template"]["spec"]["template"]["spec"];
    mounted |= mountsVolume(podSpec, name);
    for (const Value& volume : podSpec["volumes"].items()) {
      if (volume["name"].text() == name) refuseAt(volume.line(), "volume {} is in volumeClaimPolicies too", name);
    }
  }
  if (!mounted) refuseAt(claim.line(), "no container mounts the volume claim {}", name);
}

Value frozenPart(Value object, bool suspended) {
  applyDefaults(object);
  for (Value& replicated : editList(object.at("spec"), "replicatedJobs")) {
    fillIn(replicated, "replicas", 1);
    fillIn(replicated, "groupName", "default");
    if (!suspended) continue;
    Value& podTemplate = replicated.at("template").at("spec").at("template");
    podTemplate.erase("metadata");
    for (const std::string_view field : {"nodeSelector", "tolerations", "schedulingGates"})
      podTemplate.at("spec").erase(field);
  }
  return object["spec"]["replicatedJobs"];
}

}  // namespace

void applyDefaults(Value& object) {
  Value& spec = object.at("spec");
  fillIn(spec.at("successPolicy"), "operator", "All");
  fillIn(spec.at("startupPolicy"), "startupPolicyOrder", "AnyOrder");
  fillIn(spec.at("network"), "enableDNSHostnames", true);
  fillIn(spec.at("network"), "publishNotReadyAddresses", true);
  for (Value& replicated : editList(spec, "replicatedJobs")) {
    Value& job = replicated.at("template").at("spec");
    fillIn(job, "completionMode", "Indexed");
    fillIn(job.at("template").at("spec"), "restartPolicy", "OnFailure");
  }
  for (Value& policy : editList(spec, "volumeClaimPolicies"))
    fillIn(policy.at("retentionPolicy"), "whenDeleted", "Delete");
  if (spec["failurePolicy"].isNull()) return;
  int index = 0;
  for (Value& rule : editList(spec.at("failurePolicy"), "rules"))
    fillIn(rule, "name", fmt::format("failurePolicyRule{}", index++));
}

void validate(const Value& object) {
  const JobSet set = decode(object);
  const Value& spec = object["spec"];
  if (!set.unsupported.empty() && set.foreignManager.empty()) refuseAt(spec.line(), "{}", set.unsupported);
  if (!set.foreignManager.empty() && (!set.foreignManager.contains('/') || set.foreignManager.size() > kLongestLabel))
    refuseAt(spec["managedBy"].line(), "managedBy must be like example.com/name, in at most {} characters",
             kLongestLabel);
  for (int role = 0; role < std::ssize(set.roles); ++role)
    validateRole(spec["replicatedJobs"].items()[role], set, role);
  if (set.hasHostNames) requireLabel(set.subdomain, "network.subdomain", spec["network"].line());
  if (set.failurePolicy) validateRules(spec["failurePolicy"]["rules"], *set.failurePolicy);
  if (!set.coordinator.empty()) validateCoordinator(spec, set);
  std::set<std::string_view> claims;
  for (const Value& policy : spec["volumeClaimPolicies"].items()) {
    for (const Value& claim : policy["templates"].items()) {
      validateClaim(claim, spec, set);
      if (!claims.insert(claim["metadata"]["name"].text()).second)
        refuseAt(claim.line(), "two volume claims are named {}", claim["metadata"]["name"].text());
    }
  }
}

void validateChange(const Value& before, const Value& after) {
  const Value& spec = after["spec"];
  if (before["spec"]["managedBy"] != spec["managedBy"]) refuseAt(spec.line(), "spec.managedBy cannot be changed");
  const bool suspended = before["spec"]["suspend"].boolean() || spec["suspend"].boolean();
  if (frozenPart(before, suspended) == frozenPart(after, suspended)) return;
  refuseAt(spec["replicatedJobs"].line(),
           "spec.replicatedJobs cannot be changed, except for the labels, annotations, node selector, tolerations and "
           "scheduling gates of a suspended JobSet's pods");
}

}  // namespace muster::dialect::jobset
