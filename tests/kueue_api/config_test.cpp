#include "dialect/kueue/config.h"

#include <gtest/gtest.h>

#include "manifest/json.h"
#include "manifest/yaml.h"
#include "support/failures.h"

namespace muster::dialect::kueue {
namespace {

std::string configText(std::string_view settings, std::string_view version = "v1beta2") {
  return fmt::format("apiVersion: config.kueue.x-k8s.io/{}\nkind: Configuration\n{}\n", version, settings);
}

std::string notesOf(const Config& config) {
  std::string notes;
  for (const ConfigNote& note : config.notes)
    notes += fmt::format("{} {};", note.line, note.message.substr(0, note.message.find(' ')));
  return notes;
}

std::string refusalOf(const std::string& text) {
  try {
    parseConfig(text);
  } catch (const InputError& error) {
    return fmt::format("{}: {}", error.line(), error.what());
  }
  return "accepted";
}

TEST(KueueConfig, EachVersionHasItsOwnDefaults) {
  const Config newer = parseConfig(configText("fairSharing: {preemptionStrategies: [LessThanInitialShare]}"));
  EXPECT_EQ(newer.waitForPodsReady.value().timeout, 30 * kMinute);
  EXPECT_FALSE(newer.waitForPodsReady.value().blockAdmission);
  EXPECT_FALSE(newer.fairSharing.value().lessThanOrEqualToFinalShare);
  EXPECT_TRUE(newer.manages("jobset.x-k8s.io/jobset"));

  const Config off =
      parseConfig(configText("fairSharing: {enable: false}\nwaitForPodsReady: {timeout: 1m}", "v1beta1"));
  EXPECT_FALSE(off.waitForPodsReady || off.fairSharing);
  const Config on = parseConfig(configText("fairSharing: {enable: true}\nwaitForPodsReady: {enable: true}", "v1beta1"));
  EXPECT_EQ(on.waitForPodsReady.value().recoveryTimeout, 5 * kMinute);
  EXPECT_TRUE(on.waitForPodsReady.value().blockAdmission);
  EXPECT_TRUE(on.fairSharing.value().lessThanOrEqualToFinalShare && on.fairSharing.value().lessThanInitialShare);
  EXPECT_EQ(notesOf(off) + notesOf(on), "");
  EXPECT_FALSE(parseConfig(configText("featureGates: {DisableWaitForPodsReady: true}")).waitForPodsReady);
}

TEST(KueueConfig, ReadsEverySettingAndReadsItBackFromItsSource) {
  const Config first = parseConfig(configText(R"(namespace: queues
manageJobsWithoutQueueName: true
waitForPodsReady:
  timeout: 10m
  recoveryTimeout: 0s
  requeuingStrategy: {timestamp: Creation, backoffLimitCount: 0, backoffBaseSeconds: 5, backoffMaxSeconds: 50}
admissionFairSharing: {usageHalfLifeTime: 168h, resourceWeights: {cpu: 0.5}}
resources:
  excludeResourcePrefixes: [example.com/]
  transformations:
    - {input: nvidia.com/mig-1g.5gb, strategy: Replace, outputs: {memory: 5Gi, credits: 250u}}
integrations: {frameworks: [batch/job, pod], labelKeysToCopy: [team]}
objectRetentionPolicies: {workloads: {afterFinished: 0s}})"));
  const Config config = decodeConfig(manifest::parseJson(manifest::toJson(first.source)));
  EXPECT_EQ(notesOf(config), "");
  const WaitForPodsReady wait = config.waitForPodsReady.value();
  EXPECT_EQ(std::tuple(wait.timeout, wait.recoveryTimeout, wait.backoffBase, wait.backoffMax),
            std::tuple(10 * kMinute, kNever, 5000, 50000));
  EXPECT_EQ(wait.backoffLimitCount, 0);
  EXPECT_FALSE(wait.requeueByEvictionTime);
  EXPECT_EQ(config.admissionFairSharing.value().usageHalfLife, 168 * kHour);
  EXPECT_EQ(config.admissionFairSharing.value().resourceWeights.at("cpu"), 0.5);
  EXPECT_TRUE(config.transformations.at(0).replace);
  EXPECT_EQ(config.transformations[0].outputs,
            (std::map<std::string, double>{{"credits", 0.00025}, {"memory", 5.0 * (1 << 30)}}));
  EXPECT_TRUE(config.manageJobsWithoutQueueName && config.manages("pod") && !config.manages("ray.io/rayjob"));
  EXPECT_EQ(config.managedNamespaces, Config::allNamespacesBut("queues"));
  EXPECT_EQ(std::pair(config.keepFinished, config.keepDeactivated), std::pair(Duration{0}, kNever));
}

TEST(KueueConfig, NamesWhatHasNoEffect) {
  EXPECT_EQ(notesOf(parseConfig(configText(R"(health: {healthProbeBindAddress: ":8081"}
multiKueue: {origin: here}
waitForPodsReady: {enable: false}
resources: {deviceClassMappings: [], transformations: [{input: a, output: {}}]}
featureGates: {PartialAdmission: false, FlavorFungibility: true, TASBalancedPlacement: true}
integrations: {frameworks: [batch/job, statefulset, workload.codeflare.dev/appwrapper]})"))),
            "3 health;4 multiKueue;5 waitForPodsReady.enable;6 resources.transformations[0].output;"
            "7 featureGates.PartialAdmission;7 featureGates.TASBalancedPlacement;"
            "8 integrations.frameworks:;");
}

TEST(KueueConfig, FindsItInItsConfigMapAndCountsTheFilesLines) {
  const std::string wrapper =
      "apiVersion: v1\nkind: Namespace\n---\napiVersion: v1\nkind: ConfigMap\ndata:\n  "
      "controller_manager_config.yaml: ";
  const std::string block = wrapper + "|\n    apiVersion: config.kueue.x-k8s.io/v1beta2\n    kind: Configuration\n";
  EXPECT_EQ(notesOf(parseConfig(block + "    fairSharng: {}\n")), "10 fairSharng;");
  EXPECT_TRUE(
      test::mentions(refusalOf(block + "    waitForPodsReady: {timeout: soon}\n"), "10: waitForPodsReady.timeout"));
  EXPECT_EQ(notesOf(parseConfig(wrapper + manifest::toJson(configText("fairSharng: {}")))), "7 fairSharng;");
}

TEST(KueueConfig, RefusesBadValuesWithTheirLine) {
  const std::pair<const char*, const char*> cases[] = {
      {"waitForPodsReady: {timeout: -1s}", "3: waitForPodsReady.timeout must not be negative"},
      {"waitForPodsReady: yes", "3: expected a mapping"},
      {"waitForPodsReady: {requeuingStrategy: {timestamp: Now}}", "timestamp must be Eviction or Creation"},
      {"fairSharing: {preemptionStrategies: [LessThanInitialShare, LessThanOrEqualToFinalShare]}", "in that order"},
      {"resources: {transformations: [{input: a}, {input: a}]}", "transformations[1].input repeats a"},
      {"resources: {transformations: [{input: a, outputs: {b: lots}}]}", "outputs.b must be a quantity"},
      {"managedJobsNamespaceSelector: {team: a}", "3: managedJobsNamespaceSelector.team"},
      {"---\napiVersion: config.kueue.x-k8s.io/v1beta1\nkind: Configuration", "4: this is a second Configuration"}};
  for (const auto& [settings, refusal] : cases) EXPECT_TRUE(test::mentions(refusalOf(configText(settings)), refusal));
  EXPECT_TRUE(test::mentions(refusalOf(configText("", "v1alpha1")), "1: apiVersion must be"));
  EXPECT_TRUE(test::mentions(refusalOf(""), "found no Configuration"));
}

TEST(KueueConfig, AnAbsentSettingKeepsItsMeaningInTheReleaseThatIsReplaced) {
  const auto under = [](std::string_view release, std::string_view settings) {
    return parseConfig(withDefaultsOf(release, configText(settings)));
  };
  for (const char* release : {"v0.18.3", "v0.9.0", "", "main"})
    EXPECT_FALSE(under(release, "").waitForPodsReady) << release;
  for (const char* release : {"v0.19.0", "v1.0.0"}) EXPECT_TRUE(under(release, "").waitForPodsReady) << release;
  const auto stated = under("v0.15.1", "waitForPodsReady: {timeout: 5m}").waitForPodsReady;
  ASSERT_TRUE(stated);
  EXPECT_EQ(stated->timeout, 5 * kMinute);
  EXPECT_EQ(stated->recoveryTimeout, kNever);
  EXPECT_EQ(under("v0.19.0", "").frameworks, std::vector<std::string>{"batch/job"});
}

TEST(KueueConfig, NoSelectorQueuesTheSystemsOwnPods) {
  const Config config = parseConfig(configText("managedJobsNamespaceSelector: {}"));
  EXPECT_TRUE(manifest::toJson(config.managedNamespaces).contains("kube-system"));
  EXPECT_EQ(config.notes.size(), 1);
}

}  // namespace
}  // namespace muster::dialect::kueue
