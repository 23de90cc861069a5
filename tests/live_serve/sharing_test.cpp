#include <gtest/gtest.h>

#include <algorithm>
#include <csignal>

#include "manifest/json.h"
#include "scene.h"

namespace muster::test {
namespace {

using manifest::Value;

std::string queueLabel(const std::string& name) { return "kai.scheduler/queue: " + name; }

std::set<std::string> namesOf(const std::vector<Value>& pods, bool (*keep)(const Value&)) {
  std::set<std::string> names;
  for (const Value& pod : pods) {
    if (keep(pod)) names.emplace(pod["metadata"]["name"].text());
  }
  return names;
}

bool isLeaving(const Value& pod) { return !pod["metadata"]["deletionTimestamp"].isNull(); }
bool isRunning(const Value& pod) { return pod["status"]["phase"].text() == "Running" && !isLeaving(pod); }
bool isNominated(const Value& pod) { return !pod["status"]["nominatedNodeName"].text().empty(); }

bool eventuallyRunning(Scene& scene, const std::string& app, size_t count) {
  return scene.eventually([&] { return namesOf(scene.pods("app=" + app), isRunning).size() == count; });
}

// While this lives no fake kubelet finishes a deletion.
class PausedKubelets {
 public:
  explicit PausedKubelets(Scene& scene) : fleet_(*scene.processes().process("fleet-kwok-0")) { fleet_.signal(SIGSTOP); }
  PausedKubelets(const PausedKubelets&) = delete;
  PausedKubelets& operator=(const PausedKubelets&) = delete;
  ~PausedKubelets() { fleet_.signal(SIGCONT); }

 private:
  Process fleet_;
};

// Whom simulate evicts, given the cluster as it is and a change.
std::set<std::string> simulatedVictims(Scene& scene, const std::string& change) {
  const ScratchFolder folder;
  const RunResult snapshot =
      scene.kubectl({"get", "nodes,pods,jobs,priorityclasses,pdb,queues.scheduling.run.ai", "-o", "yaml"});
  const RunResult result = scene.muster({"simulate", "-f", folder.write("now.yaml", snapshot.output), "-f",
                                         folder.write("change.yaml", change), "--until", "2m", "-o", "json"});
  EXPECT_EQ(result.exitCode, 0) << result.errors;
  const Value output = manifest::parseJson(result.output);
  std::set<std::string> victims;
  for (const Value& event : output["events"].items()) {
    if (event["type"].text() == "evict") victims.emplace(event["pod"].text());
  }
  return victims;
}

TEST(LiveSharing, AWholeGangIsReclaimedItsRoomIsKeptAndItRunsAgain) {
  Scene scene(2, 4);
  scene.apply(kaiQueueText("lender", 6) + kaiQueueText("borrower", 2));
  scene.apply(PodText{.app = "modest", .gpus = 2, .labels = queueLabel("borrower")}.pod("modest"));
  ASSERT_TRUE(eventuallyRunning(scene, "modest", 1));
  scene.apply(PodText{.app = "greedy", .gpus = 2, .labels = queueLabel("borrower"), .graceSeconds = 60}.job(3, true));
  ASSERT_TRUE(eventuallyRunning(scene, "greedy", 3));
  EXPECT_TRUE(scene.eventually([&] {
    return scene.client()
               .get("/apis/scheduling.run.ai/v2/queues/borrower")["status"]["allocated"]["nvidia.com/gpu"]
               .text() == "8";
  }));

  const std::string claim = PodText{.app = "owner", .gpus = 2, .labels = queueLabel("lender")}.job(3, true);
  const std::set<std::string> predicted = simulatedVictims(scene, claim);
  {
    const PausedKubelets paused(scene);
    scene.apply(claim);
    ASSERT_TRUE(scene.eventually([&] { return namesOf(scene.pods("app=greedy"), isLeaving).size() == 3; }));
    EXPECT_EQ(namesOf(scene.pods(), isLeaving), predicted);
    EXPECT_TRUE(scene.eventuallyTold(*predicted.begin(), "Reclaimed", "owner"));
    EXPECT_TRUE(scene.eventually([&] { return namesOf(scene.pods("app=owner"), isNominated).size() == 3; }));

    // Across a restart too, room that frees early is kept from a pod that would fit in it.
    scene.startScheduler();
    scene.apply(PodText{.app = "sneak"}.pod("sneak"));
    scene.client().remove(kube::resources::pods().path("default", *predicted.begin()),
                          Value::object({{"gracePeriodSeconds", 0}}));
    scene.apply(PodText{.app = "marker", .gpus = 0}.pod("marker"));
    EXPECT_TRUE(scene.eventuallyBound("marker", 1));
    EXPECT_TRUE(scene.eventuallyTold("sneak", "FailedScheduling"));
    EXPECT_TRUE(scene.nodesOf("sneak").empty());
    EXPECT_TRUE(scene.nodesOf("owner").empty());
    EXPECT_TRUE(scene.job("greedy")["spec"]["suspend"].boolean());
  }
  EXPECT_TRUE(scene.eventuallyBound("owner", 3));
  EXPECT_TRUE(scene.eventually([&] { return !scene.job("greedy")["spec"]["suspend"].boolean(); }));
  EXPECT_EQ(scene.nodesOf("modest").size(), 1);

  EXPECT_EQ(scene.kubectl({"delete", "pod/sneak", "job/owner"}).exitCode, 0);
  EXPECT_TRUE(eventuallyRunning(scene, "greedy", 3));
  EXPECT_EQ(scene.job("greedy")["status"]["failed"].integer(), 0);
}

TEST(LiveSharing, ABudgetHoldsAndAJobSurvivesLosingItsSurplus) {
  Scene scene(1, 4);
  scene.apply(R"(
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 1000}
---
{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: sweep}, spec: {minAvailable: 3, selector: {matchLabels: {app: sweep}}}}
)" + PodText{.app = "sweep"}.job(4, false));
  ASSERT_TRUE(eventuallyRunning(scene, "sweep", 4));
  ASSERT_TRUE(scene.eventually([&] {
    return scene.client()
               .get("/apis/policy/v1/namespaces/default/poddisruptionbudgets/sweep")["status"]["disruptionsAllowed"]
               .integer() == 1;
  }));
  const std::set<std::string> before = namesOf(scene.pods("app=sweep"), isRunning);

  const PodText urgent{.app = "urgent", .spec = "priorityClassName: high"};
  const std::set<std::string> predicted = simulatedVictims(scene, urgent.pod("first") + urgent.pod("second"));
  scene.apply(urgent.pod("first") + urgent.pod("second"));
  EXPECT_TRUE(scene.eventuallyBound("urgent", 1));
  EXPECT_TRUE(scene.eventuallyTold("second", "FailedScheduling"));
  std::set<std::string> lost = before;
  for (const std::string& name : namesOf(scene.pods("app=sweep"), isRunning)) lost.erase(name);
  EXPECT_EQ(lost.size(), 1);
  EXPECT_EQ(lost, predicted);
  EXPECT_EQ(scene.nodesOf("urgent").size(), 1);

  EXPECT_EQ(scene.kubectl({"delete", "pdb", "sweep"}).exitCode, 0);
  EXPECT_TRUE(scene.eventuallyBound("urgent", 2));
  EXPECT_EQ(scene.kubectl({"delete", "pod", "first", "second"}).exitCode, 0);
  EXPECT_TRUE(eventuallyRunning(scene, "sweep", 4));
  EXPECT_EQ(scene.job("sweep")["status"]["failed"].integer(), 0);
}

TEST(LiveSharing, AGangStaysInOneRackAndFaultsAreReportedOnTheirObjects) {
  Scene scene(4, 2);
  scene.apply(
      "{apiVersion: kai.scheduler/v1alpha1, kind: Topology, metadata: {name: hall}, spec: {levels: [{nodeLabel: "
      "muster.dev/rack}]}}\n" +
      kaiQueueText("team", 8) + kaiQueueText("ring-a", 0) + kaiQueueText("ring-b", 0, "parentQueue: ring-a") +
      kaiQueueText("orphan", 0) + kaiQueueText("negative", 0));
  scene.apply(PodText{.app = "tenant", .gpus = 2, .labels = queueLabel("orphan"), .spec = "nodeName: kwok-node-0"}.pod(
      "tenant"));
  const auto inRack = [](const std::string& level) {
    return "kai.scheduler/topology: hall, kai.scheduler/topology-required-placement: " + level;
  };
  scene.apply(PodText{.app = "close", .gpus = 2, .labels = queueLabel("team")}.job(2, true, inRack("muster.dev/rack")));
  ASSERT_TRUE(scene.eventuallyBound("close", 2));
  EXPECT_EQ(scene.nodesOf("close"), (std::multiset<std::string>{"kwok-node-2", "kwok-node-3"}));

  scene.apply(kaiQueueText("ring-a", 0, "parentQueue: ring-b") + kaiQueueText("orphan", 0, "parentQueue: gone") +
              kaiQueueText("negative", -3) +
              PodText{.app = "bad", .gpus = 0, .annotations = "gpu-fraction: '1.5'"}.pod("fraction") +
              PodText{.app = "lost", .labels = queueLabel("team")}.job(1, true, inRack("row")));
  EXPECT_TRUE(scene.eventuallyTold("ring-a", "Invalid", "cycle"));
  EXPECT_TRUE(scene.eventuallyTold("ring-b", "Invalid", "cycle"));
  EXPECT_TRUE(scene.eventuallyTold("orphan", "Invalid", "\"gone\" does not exist"));
  EXPECT_TRUE(scene.eventuallyTold("negative", "Invalid", "negative"));
  EXPECT_TRUE(scene.eventuallyTold("fraction", "Invalid", "gpu-fraction"));
  EXPECT_TRUE(scene.eventuallyTold("lost", "Invalid", "no level \"row\""));
  EXPECT_TRUE(scene.eventually([&] {
    return scene.client().get("/apis/scheduling.run.ai/v2/queues/orphan")["status"]["conditions"].items().size() == 1;
  }));

  // The second of these is within its quota, and could start only by evicting the tenant of the broken queue.
  const PodText more{.app = "more", .gpus = 2, .labels = queueLabel("team")};
  scene.apply(more.pod("more-0") + more.pod("more-1"));
  EXPECT_TRUE(scene.eventuallyBound("more", 1));
  EXPECT_TRUE(scene.eventuallyTold("more-1", "FailedScheduling"));
  EXPECT_EQ(scene.nodesOf("tenant").size(), 1);

  // A record that is one half-life old is halved by the next start, and stored again at its stop.
  const std::string path = kube::resources::configMaps().path("kube-system", "muster-usage");
  Value past = Value::object({{"asOf", formatTimestamp(wallClock() - kHour)}, {"seconds", 1000}});
  past.at("queues").at("kai/team").at("cpu") = 0.5;
  Value map = Value::object({{"apiVersion", "v1"}, {"kind", "ConfigMap"}});
  map.at("metadata").at("name") = "muster-usage";
  map.at("data").at("state.json") = manifest::toJson(past);
  scene.client().call(kube::Request::apply(path, map)).check();
  scene.startScheduler({"--usage-half-life", "1h"});
  EXPECT_EQ(scene.processes().stopProcess("scheduler"), 0);
  const Value stored = manifest::parseJson(scene.client().get(path)["data"]["state.json"].text());
  EXPECT_NEAR(stored["queues"]["kai/team"]["cpu"].number() * stored["seconds"].number(), 250, 5);
}

}  // namespace
}  // namespace muster::test
