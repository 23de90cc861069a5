#include "dialect/jobset/validation.h"

#include <gtest/gtest.h>

#include "base/error.h"
#include "manifest/yaml.h"

namespace muster::dialect::jobset {
namespace {

using manifest::Value;

Value jobSetOf(const std::string& spec, const std::string& podSpec = "", const std::string& metadata = "name: s") {
  Value result;
  manifest::forEachYamlObject(
      "{apiVersion: jobset.x-k8s.io/v1alpha2, kind: JobSet, metadata: {" + metadata + "}, spec: {" + spec +
          " replicatedJobs: [{name: a, replicas: 10, template: {spec: {parallelism: 11, completions: 11, template: "
          "{spec: {" +
          podSpec + " containers: [{name: c}]}}}}}]}}",
      [&](const Value& object) { result = object; });
  return result;
}

std::string refusalBy(const std::function<void()>& check) {
  try {
    check();
  } catch (const InputError& error) {
    return error.what();
  }
  return {};
}

TEST(JobSetValidation, NamesEachFault) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"successPolicy: {operator: Most},", "operator is \"Most\""},
      {"successPolicy: {operator: All, targetReplicatedJobs: [z]},", "\"z\", which is no replicated job"},
      {"network: {subdomain: a.b},", "network.subdomain \"a.b\""},
      {"coordinator: {replicatedJob: a, jobIndex: 10},", "jobIndex is 10"},
      {"coordinator: {replicatedJob: a, podIndex: 11},", "podIndex is 11"},
      {"failurePolicy: {rules: [{action: RestartPod}]},", "action is \"RestartPod\""},
      {"failurePolicy: {restartStrategy: InPlaceRestart},", "InPlaceRestart needs backoffLimit: 2147483647"},
      {"failurePolicy: {rules: [{action: FailJobSet, onJobFailureReasons: [Oom]}]},", "\"Oom\""},
      {"failurePolicy: {rules: [{action: FailJobSet, onJobFailureMessagePatterns: ['(']}]},", "missing )"},
      {"failurePolicy: {rules: [{name: r, action: FailJobSet}, {name: r, action: FailJobSet}]},", "named r"},
      {"volumeClaimPolicies: [{templates: [{metadata: {name: data}}]}],", "no container mounts"},
      {"failurePolicy: {maxRestart: 3},", "spec.failurePolicy.maxRestart is not supported"},
      {"managedBy: me,", "managedBy"},
      {"scheduling: {gang: true},", "spec.scheduling is not supported"}};
  for (const auto& each : cases)
    EXPECT_PRED_FORMAT2(testing::IsSubstring, each.second, refusalBy([&] { validate(jobSetOf(each.first)); }));
}

TEST(JobSetValidation, TheLongestPodNameIsALabel) {
  const auto refusal = [](const std::string& field, size_t length) {
    return refusalBy([&] { validate(jobSetOf("", "", field + ": " + std::string(length, 's'))); });
  };
  // The rest is "-a-9-10-xxxxx".
  EXPECT_EQ(refusal("name", 50), "");
  EXPECT_TRUE(refusal("name", 51).contains("the pod name"));
  EXPECT_EQ(refusal("generateName", 45), "");
  EXPECT_NE(refusal("generateName", 46), "");
}

TEST(JobSetValidation, DefaultsLeaveWhatIsGiven) {
  Value object = jobSetOf("network: {enableDNSHostnames: false}, failurePolicy: {rules: [{action: FailJobSet}]},");
  applyDefaults(object);
  const Value& spec = object["spec"];
  EXPECT_FALSE(spec["network"]["enableDNSHostnames"].boolean(true));
  EXPECT_TRUE(spec["network"]["publishNotReadyAddresses"].boolean());
  EXPECT_EQ(spec["successPolicy"]["operator"].text(), "All");
  EXPECT_EQ(spec["failurePolicy"]["rules"].items()[0]["name"].text(), "failurePolicyRule0");
  const Value& job = spec["replicatedJobs"].items()[0]["template"]["spec"];
  EXPECT_EQ(job["completionMode"].text(), "Indexed");
  EXPECT_EQ(job["template"]["spec"]["restartPolicy"].text(), "OnFailure");
  EXPECT_EQ(refusalBy([&] { validateChange(jobSetOf(""), object); }), "");
}

TEST(JobSetValidation, OnlyPlacementChangesAndOnlyAroundASuspension) {
  const auto refusal = [](const std::string& before, const std::string& podSpec) {
    return refusalBy([&] { validateChange(jobSetOf(before), jobSetOf("", podSpec)); });
  };
  EXPECT_EQ(refusal("suspend: true,", "nodeSelector: {a: b},"), "");
  EXPECT_NE(refusal("", "nodeSelector: {a: b},"), "");
  EXPECT_NE(refusal("suspend: true,", "hostNetwork: true,"), "");
  EXPECT_TRUE(refusal("managedBy: a.b/c,", "").contains("managedBy"));
}

}  // namespace
}  // namespace muster::dialect::jobset
