#include "dialect/jobset/children.h"

#include <fmt/core.h>

#include "base/sha1.h"
#include "model/gang.h"

namespace muster::dialect::jobset {
namespace {

using manifest::Value;

Value childOf(const Value& object, std::string_view apiVersion, std::string_view kind, const std::string& name,
              const Value& templateMetadata) {
  const Value& owner = object["metadata"];
  const Value reference = Value::object({{"apiVersion", kApiVersion},
                                         {"kind", "JobSet"},
                                         {"name", owner["name"].text()},
                                         {"uid", owner["uid"].text()},
                                         {"controller", true},
                                         {"blockOwnerDeletion", true}});
  Value metadata = Value::object({{"name", name},
                                  {"namespace", owner["namespace"].text("default")},
                                  {"ownerReferences", Value::array({reference})}});
  for (const std::string_view field : {"labels", "annotations"}) {
    if (!templateMetadata[field].isNull()) metadata.at(field) = templateMetadata[field];
  }
  Value child = Value::object({{"apiVersion", apiVersion}, {"kind", kind}});
  child.add("metadata", std::move(metadata));
  return child;
}

// Containers read these from labels and from annotations alike.
Value identityOf(const Value& object, const JobSet& set, int role, int index, int attempt) {
  const Value& metadata = object["metadata"];
  const ReplicatedJob& replicated = set.roles[role];
  Value identity;
  const auto put = [&](std::string_view key, const auto& value) {
    identity.add(fmt::format("jobset.sigs.k8s.io/{}", key), fmt::format("{}", value));
  };
  put("jobset-name", set.name);
  put("jobset-uid", metadata["uid"].text());
  put("replicatedjob-name", replicated.name);
  put("replicatedjob-replicas", replicated.replicas);
  put("global-replicas", set.jobs);
  put("job-index", index);
  put("job-global-index", replicated.firstJob + index);
  put("group-name", replicated.group);
  put("group-replicas", replicated.jobsInGroup);
  put("job-group-index", replicated.firstInGroup + index);
  put("restart-attempt", attempt);
  const int jobAttempt = jobAttemptOf(object["status"], replicated.name, index);
  if (jobAttempt > 0 || (set.failurePolicy && set.failurePolicy->restartsSingleJobs()))
    put("job-restart-attempt", jobAttempt);
  put("job-key", sha1Hex(fmt::format("{}/{}", metadata["namespace"].text("default"), set.jobName(role, index))));
  if (!set.coordinator.empty()) put("coordinator", set.coordinator);
  return identity;
}

std::string claimName(const Value& claim, const JobSet& set) {
  return fmt::format("{}-{}", claim["metadata"]["name"].text(), set.name);
}

void addClaimedVolumes(Value& podSpec, const Value& object, const JobSet& set) {
  for (const Value& policy : object["spec"]["volumeClaimPolicies"].items()) {
    for (const Value& claim : policy["templates"].items()) {
      const std::string_view name = claim["metadata"]["name"].text();
      if (!mountsVolume(podSpec, name)) continue;
      podSpec.at("volumes").push(Value::object(
          {{"name", name}, {"persistentVolumeClaim", Value::object({{"claimName", claimName(claim, set)}})}}));
    }
  }
}

bool comesFromAdmission(std::string_view key) {
  return key.starts_with("kueue.x-k8s.io/") || key.starts_with("autoscaling.x-k8s.io/");
}

}  // namespace

std::string exclusionClassOf(const Value& podTemplate) {
  const std::string_view name = podTemplate["spec"]["priorityClassName"].text();
  return name.size() > 63 ? sha1Hex(name) : std::string(name.empty() ? "default" : name);
}

bool needsOwnDomain(const Value& job) {
  const Value& annotations = job["metadata"]["annotations"];
  return !annotations[kExclusiveAnnotation].isNull() && annotations[kNodeSelectorAnnotation].isNull();
}

bool mountsVolume(const Value& podSpec, std::string_view name) {
  for (const std::string_view list : {"containers", "initContainers"}) {
    for (const Value& container : podSpec[list].items()) {
      for (const Value& mount : container["volumeMounts"].items()) {
        if (mount["name"].text() == name) return true;
      }
    }
  }
  return false;
}

Value childJob(const Value& object, const JobSet& set, int role, int index, int attempt) {
  const Value& jobTemplate = object["spec"]["replicatedJobs"].items()[role]["template"];
  const std::string name = set.jobName(role, index);
  Value job = childOf(object, "batch/v1", "Job", name, jobTemplate["metadata"]);
  job.setLine(jobTemplate.line());
  Value& spec = job.add("spec", jobTemplate["spec"]);
  spec.at("suspend") = set.suspended;
  if (spec["completionMode"].isNull()) spec.at("completionMode") = "Indexed";
  // The API server would refuse the Job without it.
  if (spec["completionMode"].text() == "Indexed" && spec["completions"].isNull() && !spec["parallelism"].isNull())
    spec.at("completions") = jobTemplate["spec"]["parallelism"];

  const Value identity = identityOf(object, set, role, index, attempt);
  for (Value* metadata : {&job.at("metadata"), &spec.at("template").at("metadata")}) {
    for (const auto& [key, value] : identity.members()) {
      metadata->at("labels").at(key) = value;
      metadata->at("annotations").at(key) = value;
    }
    for (const Value* source : {&object["metadata"]["annotations"], &jobTemplate["metadata"]["annotations"]}) {
      if ((*source)[kExclusiveAnnotation].isNull()) continue;
      for (const std::string_view key : {kExclusiveAnnotation, kNodeSelectorAnnotation}) {
        if (!(*source)[key].isNull()) metadata->at("annotations").at(key) = (*source)[key];
      }
    }
  }

  spec.at("template").at("metadata").at("labels").at(model::kExclusionClassLabel) =
      exclusionClassOf(jobTemplate["spec"]["template"]);
  Value& podSpec = spec.at("template").at("spec");
  if (podSpec["restartPolicy"].text().empty()) podSpec.at("restartPolicy") = "OnFailure";
  if (set.hasHostNames) podSpec.at("subdomain") = set.subdomain;
  const Value& annotations = job["metadata"]["annotations"];
  if (!annotations[kExclusiveAnnotation].isNull() && !annotations[kNodeSelectorAnnotation].isNull()) {
    podSpec.at("nodeSelector").at(kNamespacedJobLabel) =
        fmt::format("{}_{}", job["metadata"]["namespace"].text(), name);
    podSpec.at("tolerations")
        .push(Value::object(
            {{"key", "alpha.jobset.sigs.k8s.io/no-schedule"}, {"operator", "Exists"}, {"effect", "NoSchedule"}}));
  }
  addClaimedVolumes(podSpec, object, set);
  return job;
}

std::vector<Value> companions(const Value& object, const JobSet& set) {
  std::vector<Value> made;
  if (set.hasHostNames) {
    const bool publishes = object["spec"]["network"]["publishNotReadyAddresses"].boolean(true);
    made.emplace_back(childOf(object, "v1", "Service", set.subdomain, {}))
        .add("spec", Value::object({{"clusterIP", "None"},
                                    {"selector", Value::object({{std::string(kNameLabel), set.name}})},
                                    {"publishNotReadyAddresses", publishes}}));
  }
  for (const Value& policy : object["spec"]["volumeClaimPolicies"].items()) {
    for (const Value& claim : policy["templates"].items()) {
      Value& child =
          made.emplace_back(childOf(object, "v1", "PersistentVolumeClaim", claimName(claim, set), claim["metadata"]));
      child.at("metadata").at("labels").at(kNameLabel) = set.name;
      if (policy["retentionPolicy"]["whenDeleted"].text() == "Retain") child.at("metadata").erase("ownerReferences");
      child.add("spec", claim["spec"]);
    }
  }
  return made;
}

Value schedulingFields(const Value& job) {
  const Value& podTemplate = job["spec"]["template"];
  Value fields = Value::object({{"nodeSelector", podTemplate["spec"]["nodeSelector"]}});
  for (const std::string_view map : {"labels", "annotations"}) {
    for (const auto& [key, value] : podTemplate["metadata"][map].members()) {
      if (comesFromAdmission(key)) fields.at(map).add(key, value);
    }
  }
  return fields;
}

// What an earlier admission added is taken away, or its flavor would bind the pods for ever.
Value templatePatch(const Value& fields, const Value& wanted) {
  const Value& podTemplate = wanted["spec"]["template"];
  const auto replacing = [&](std::string_view part, std::string_view map) {
    Value patch = podTemplate[part][map];
    for (const auto& [key, value] : fields[map].members()) patch.at(key);
    return patch;
  };
  Value patch;
  patch.at("spec").at("template") =
      Value::object({{"metadata", Value::object({{"labels", replacing("metadata", "labels")},
                                                 {"annotations", replacing("metadata", "annotations")}})},
                     {"spec", Value::object({{"nodeSelector", replacing("spec", "nodeSelector")},
                                             {"tolerations", podTemplate["spec"]["tolerations"]},
                                             {"schedulingGates", podTemplate["spec"]["schedulingGates"]}})}});
  return patch;
}

}  // namespace muster::dialect::jobset
