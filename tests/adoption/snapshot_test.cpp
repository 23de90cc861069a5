#include <filesystem>

#include "base/files.h"
#include "base/strings.h"
#include "manifest/reader.h"
#include "manifest/yaml.h"
#include "sim/loader.h"
#include "sim/snapshot_file.h"
#include "sim/takeover.h"
#include "support/queue_texts.h"
#include "texts.h"

namespace muster::test {
namespace {

using manifest::Value;

std::string snapshotOf(const std::string& manifests, const Value& stored = {}) {
  sim::SnapshotFile file;
  manifest::forEachObject(manifests, [&](const Value& object) { file.add(object); });
  return file.text(kHour, stored);
}

// The same objects, with nothing left out.
std::string wholeSnapshotOf(const std::string& manifests) {
  Value list = manifest::parseJson(snapshotOf(""));
  manifest::forEachObject(manifests, [&](const Value& object) { list.at("items").push(object); });
  return manifest::toJson(list);
}

// As manifests rather than as a snapshot, so that jobs arrive and make their pods. Returns how many things happened.
size_t expectSameAnswer(const std::string& manifests) {
  std::string reduced;
  manifest::forEachObject(
      manifests, [&](const Value& object) { reduced += manifest::toJson(sim::schedulingFields(object)) + "\n"; });
  const Value whole = simulated(manifests, {"--until", "1h"});
  EXPECT_EQ(manifest::toJson(simulated(reduced, {"--until", "1h"})), manifest::toJson(whole));
  return whole["events"].items().size();
}

std::string unsupportedInText(const std::string& yaml) {
  std::string text;
  manifest::forEachYamlObject(yaml, [&](const Value& object) {
    EXPECT_EQ(sim::unsupportedIn(sim::schedulingFields(object)), sim::unsupportedIn(object));
    for (const sim::Finding& finding : sim::unsupportedIn(object))
      text += finding.title() + ": " + finding.message + "\n";
  });
  return text;
}

TEST(Snapshot, HoldsNoSecretAndGivesTheSameAnswer) {
  const std::string manifests = readFile(sourcePath("tests/adoption/secrets.yaml"));
  const std::string snapshot = snapshotOf(manifests);
  for (const std::string_view line : split(snapshot, '\n')) EXPECT_FALSE(line.contains("SECRET")) << line;
  const Value answer = simulated(snapshot);
  EXPECT_GE(answer["events"].items().size(), 3);
  EXPECT_EQ(manifest::toJson(answer), manifest::toJson(simulated(wholeSnapshotOf(manifests))));
}

TEST(Snapshot, KeepsSomethingOfEveryKindThatMusterReads) {
  const Value rules = manifest::parseYaml(readFile(sourcePath("assets/snapshot-fields.yaml")))["kinds"];
  for (const control::Kind& kind : control::kinds()) {
    const auto hasRule = [&](std::string_view name) { return !rules[fmt::format("{}/{}", kind.group, name)].isNull(); };
    EXPECT_TRUE(kind.name == "Namespace" || hasRule(kind.name) || hasRule("*")) << kind.name;
  }
}

TEST(Snapshot, KeepsAllThatDecidesEachExample) {
  size_t events = 0;
  for (const char* example : {"devices.yaml", "gpu-sharing.yaml", "two-slices.yaml", "two-teams.yaml", "volumes.yaml",
                              "admission", "gangs"}) {
    SCOPED_TRACE(example);
    std::string manifests = nodeText("spare");
    for (const std::string& file : manifest::listInputFiles(sourcePath(fmt::format("examples/{}", example))))
      manifests += "\n---\n" + readFile(file);
    events += expectSameAnswer(manifests);
  }
  EXPECT_GT(events, 10);
}

TEST(Snapshot, KeepsAllThatDecidesEachSharedCase) {
  const std::string cases = sharedPath("cases");
  if (cases.empty()) GTEST_SKIP() << "../shared is absent";
  size_t events = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(cases)) {
    if (entry.path().filename() != "input.yaml") continue;
    SCOPED_TRACE(entry.path().string());
    events += expectSameAnswer(readFile(entry.path()));
  }
  EXPECT_GT(events, 10);
}

TEST(Snapshot, CarriesTheSettingsAndTakesChanges) {
  Value stored;
  stored.at("muster-settings").at("data").at("state.json") =
      R"({"schedulerNames": ["muster"], "actions": {"preempt": false}})";
  const std::string snapshot =
      snapshotOf(nodeText("n1") + podText("a", "low", "nodeName: n1") + podText("a", "high", "priority: 9"), stored);
  EXPECT_EQ(eventsOf(simulated(snapshot)), "");
  EXPECT_EQ(eventsOf(simulated(snapshot, {"--actions", "allocate,preempt"})), "evict a/low on n1; bind a/high on n1; ");

  const ScratchFolder folder;
  const std::string change = folder.write(
      "change.yaml", "{apiVersion: v1, kind: Node, metadata: {name: n1}, status: {allocatable: {nvidia.com/gpu: 16}}}");
  EXPECT_EQ(eventsOf(simulated("\xEF\xBB\xBF" + snapshot, {"-f", change})), "bind a/high on n1; ");
  EXPECT_EQ(runSimulate(snapshot, {"-f", folder.write("second.json", snapshot)}).exitCode, 2);
  EXPECT_EQ(runSimulate(snapshot.substr(0, snapshot.size() - 40)).exitCode, 2);
}

TEST(Takeover, AJobOfAnotherSchedulerIsAdmittedOnQuotaAlone) {
  const auto firstMove = [](const std::vector<std::string>& schedulerNames) {
    sim::Loader loader({}, true);
    manifest::forEachYamlObject(flavorAndClassesText() + clusterQueueText("team", 100) + nodeText("n1") +
                                    QueuedJobText{.name = "wide", .pods = 65}.text(),
                                [&](const Value& object) { loader.addLive(object); });
    return sim::movesOf(*sim::rehearseTakeover(loader.finish(), {.schedulerNames = schedulerNames})).at(0).action;
  };
  EXPECT_EQ(firstMove({"muster"}), "admit");
  EXPECT_EQ(firstMove({"muster", "default-scheduler"}), "leave waiting");
}

TEST(Unsupported, NamesEachFieldOfEachDialect) {
  const std::string disk = "volumes: [{name: d, gcePersistentDisk: {pdName: x}}]";
  const std::string text = unsupportedInText(
      podText("a", "bare", "workloadRef: {name: w}") +
      podText("a", "owned", disk, "ownerReferences: [{apiVersion: batch/v1, kind: Job, name: parent}]") +
      QueuedJobText{.name = "elastic", .annotations = "kueue.x-k8s.io/priority-boost: '5'", .podSpec = disk}.text() +
      clusterQueueText("team", 1, "first: 1, second: 2") +
      kueueObjectText("AdmissionCheck", "far", "spec: {controllerName: kueue.x-k8s.io/multikueue}") + R"(---
{apiVersion: scheduling.volcano.sh/v1beta1, kind: Queue, metadata: {name: v}, spec: {extendClusters: [{name: b}]}}
---
{apiVersion: scheduling.run.ai/v2alpha2, kind: PodGroup, metadata: {name: k, namespace: a}, spec: {minMember: 1, novel: true}}
---
{apiVersion: resource.k8s.io/v1, kind: ResourceClaim, metadata: {name: c, namespace: a},
 spec: {devices: {requests: [{name: r, exactly: {deviceClassName: d, adminAccess: true}}]}}}
)");
  for (const char* line :
       {"Pod a/bare: spec.workloadRef is not", "Job a/parent: spec.volumes[d].gcePersistentDisk is not",
        "Job default/elastic: spec.volumes[d]", "Job default/elastic: annotation kueue.x-k8s.io/priority-boost is not",
        "ClusterQueue team: spec.first is not", "ClusterQueue team: spec.second is not",
        "AdmissionCheck far: MultiKueue", "Queue v: spec.extendClusters has no effect",
        "PodGroup a/k: spec.novel is not", "ResourceClaim a/c: requests[r].adminAccess is not"}) {
    EXPECT_HAS(text, line);
  }
  EXPECT_EQ(unsupportedInText(podText("a", "gated", "schedulingGates: [{name: g}]") + clusterQueueText("team", 1) +
                              QueuedJobText{.name = "plain"}.text() + nodeText("n1")),
            "");
}

}  // namespace
}  // namespace muster::test
