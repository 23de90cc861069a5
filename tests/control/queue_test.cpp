#include <fmt/core.h>
#include <gtest/gtest.h>

#include "world.h"

namespace muster::control {
namespace {

std::string inQueue(const std::string& name) { return "labels: {kai.scheduler/queue: " + name + "}"; }

TEST(QueueFaults, AreReportedOnceEvictNothingAndLeaveOtherQueuesWorking) {
  for (const auto& [broken, problem] : std::initializer_list<std::pair<std::string, std::string>>{
           {kaiQueue("bad", 0, "parentQueue: bad"), "bad: its parents form a cycle: bad -> bad"},
           {kaiQueue("bad", 0, "parentQueue: gone"), "bad: its parent queue \"gone\" does not exist"},
           {kaiQueue("bad", -4),
            "bad: spec.resources.gpu.quota is negative (-4); only -1, for unlimited, is allowed"}}) {
    World world;
    world.addNode("n1", 2);
    world.apply(kaiQueue("bad", 0));
    world.apply(kaiQueue("good", 2));
    world.setPod("borrower", inQueue("bad"), "nodeName: n1");
    world.step();
    world.apply(broken);
    for (const char* name : {"a", "b"}) world.setPod(name, inQueue("good"));
    world.setPod("late", inQueue("bad"));
    EXPECT_EQ(world.step(), "bind a");
    world.apply(broken);
    EXPECT_EQ(world.step(kHour), "");
    EXPECT_EQ(world.problems, std::vector{problem});
    EXPECT_TRUE(world.why("late").starts_with("queue \"bad\" is invalid"));
    world.apply(kaiQueue("bad", 0));
    EXPECT_EQ(world.step(), "evict borrower");
  }
}

TEST(QueueNames, OnlyADialectsDefaultQueueMayBeMissing) {
  World world;
  world.addNode("n1", 8);
  world.setPod("a", inQueue("default-queue"));
  world.setPod("b", inQueue("team"));
  world.setPod("c", "labels: {project: unrelated}");
  EXPECT_EQ(world.step(), "bind a, bind c");
  EXPECT_EQ(world.why("b"), "queue \"team\" does not exist");
  world.apply(kaiQueue("team", 1));
  EXPECT_EQ(world.step(), "bind b");
}

TEST(NodePools, KeepKaiWorkToItsOwn) {
  World world;
  world.addNode("pooled", 8, "kai.scheduler/node-pool: fast");
  world.apply(kaiQueue("team", 8));
  world.setPod("a", inQueue("team"));
  world.setPod("b", "labels: {kai.scheduler/queue: team, kai.scheduler/node-pool: fast}");
  world.setPod("c");
  EXPECT_EQ(world.step(), "bind b, bind c");
}

TEST(Topologies, AnUnknownLevelIsReportedAndAnAliasIsHonoured) {
  World world;
  world.addNode("n1", 1, "rack: a");
  world.addNode("n2", 1, "rack: b");
  world.apply(
      "{apiVersion: kai.scheduler/v1alpha1, kind: Topology, metadata: {name: t}, spec: {levels: [{nodeLabel: rack, "
      "alias: r}]}}");
  world.apply(kaiGroup("g", "minMember: 2, topologyConstraint: {topology: t, requiredTopologyLevel: row}"));
  for (const char* name : {"a", "b"}) world.setPod(name, inKaiGroup("g"));
  EXPECT_EQ(world.step(), "");
  EXPECT_EQ(world.problems, std::vector<std::string>{"g: the topology has no level \"row\"; its levels are rack"});
  world.apply(kaiGroup("g", "minMember: 2, topologyConstraint: {topology: t, requiredTopologyLevel: r}"));
  EXPECT_EQ(world.step(), "");
  world.addNode("n3", 1, "rack: b");
  EXPECT_EQ(world.step(), "bind a, bind b");
}

TEST(Topologies, HyperNodesBoundAVolcanoGang) {
  World world;
  for (const char* name : {"a1", "b1", "b2"}) world.addNode(name, 1);
  world.step();
  for (const char* rack : {"a", "b"}) {
    world.apply(fmt::format(R"(
apiVersion: topology.volcano.sh/v1alpha1
kind: HyperNode
metadata: {{name: {0}}}
spec: {{tier: 1, members: [{{type: Node, selector: {{regexMatch: {{pattern: ^{0}}}}}}}]}})",
                            rack));
  }
  world.apply(R"({apiVersion: scheduling.volcano.sh/v1beta1, kind: PodGroup, metadata: {name: g},
                  spec: {minMember: 2, networkTopology: {highestTierAllowed: 1}}})");
  for (const char* name : {"p", "q"}) world.setPod(name, "annotations: {scheduling.k8s.io/group-name: g}");
  ASSERT_EQ(world.step(), "bind p, bind q");
  for (const char* name : {"p", "q"}) EXPECT_EQ(world.controller.findPod("default", name)->node.view()[0], 'b');
}

template <typename Kind>
std::vector<Kind> only(const std::vector<Report>& reports) {
  std::vector<Kind> found;
  for (const Report& report : reports) {
    if (const auto* match = std::get_if<Kind>(&report)) found.push_back(*match);
  }
  return found;
}

TEST(Reports, SayEachReasonOnceAndAgainAfterAFailure) {
  World world;
  world.addNode("n1", 0);
  world.setPod("a");
  const std::vector<Report> first = world.reports(kSecond);
  ASSERT_EQ(only<MarkUnschedulable>(first).size(), 1);
  EXPECT_EQ(only<MarkUnschedulable>(first)[0].reason, "Unschedulable");
  EXPECT_EQ(only<Event>(first).at(0).reason, "FailedScheduling");
  world.addNode("n1", 0, "unrelated: change");
  EXPECT_TRUE(world.reports(kMinute).empty());
  world.controller.reportFailed(only<MarkUnschedulable>(first)[0]);
  const std::vector<Report> again = world.reports(kMinute);
  EXPECT_EQ(again.size(), 1);
  EXPECT_EQ(only<MarkUnschedulable>(again).size(), 1);
}

TEST(Reports, MarkUnschedulableFalseLeavesOnlyTheEvent) {
  World world;
  world.apply(kaiGroup("g", "markUnschedulable: false"));
  world.setPod("a", inKaiGroup("g") + ", labels: {kai.scheduler/subgroup-name: extra}");
  const std::vector<Report> reports = world.reports(kSecond);
  EXPECT_TRUE(only<MarkUnschedulable>(reports).empty());
  EXPECT_TRUE(only<Event>(reports).at(0).message.contains("\"extra\""));
}

TEST(Reports, AVolcanoGroupWithNoPodsIsInqueueOnceItsQueueAdmitsIt) {
  World world;
  const auto setCapability = [&](const std::string& cpus) {
    world.apply(
        "{apiVersion: scheduling.volcano.sh/v1beta1, kind: Queue, metadata: {name: q}, spec: {capability: {cpu: " +
        cpus + "}}}");
  };
  const auto phase = [&] {
    for (const PatchStatus& status : only<PatchStatus>(world.reports(kMinute))) {
      if (status.object.name == "g") return std::string(status.patch["status"]["phase"].text());
    }
    return std::string();
  };
  setCapability("2");
  world.apply(
      "{apiVersion: scheduling.volcano.sh/v1beta1, kind: PodGroup, metadata: {name: g}, spec: {minMember: 2, queue: q, "
      "minResources: {cpu: 4}}}");
  EXPECT_EQ(phase(), "Pending");
  setCapability("4");
  EXPECT_EQ(phase(), "Inqueue");
}

}  // namespace
}  // namespace muster::control
