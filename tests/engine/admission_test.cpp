#include <gtest/gtest.h>

#include "engine/admission_world.h"

namespace muster::test {
namespace {

using model::PreemptionPolicy;
using model::WaitReason;
using Texts = std::vector<std::string>;

class Admitting : public testing::Test {
 protected:
  void start(const model::Settings& settings = {}) {
    world_.emplace(settings);
    world().setFlavors({"a", "b"});
  }
  void SetUp() override { start(); }
  void TearDown() override { EXPECT_EQ(world().faults, Texts()); }

  AdmissionWorld& world() { return *world_; }
  void addNodes(const std::string& flavor, int count, int gpus, const std::string& rack = "r") {
    for (int index = 0; index < count; ++index) {
      const std::string name = flavor + std::to_string(world().state.nodes.size());
      world().setNode(gpuNode(name, gpus, {{"flavor", flavor}, {"rack", rack}}));
    }
  }
  // Submits it and lets a minute pass.
  AdmissionWorld::Job& run(const std::string& name, const std::string& queue, model::PodSet podSet, int priority = 0,
                           Duration runFor = kNever) {
    AdmissionWorld::Job& job = world().submit(name, queue, {std::move(podSet)}, priority, runFor);
    world().runFor(kMinute);
    return job;
  }
  model::Explanation waitOf(const std::string& name) { return world().engine.explain(world().jobs.at(name).id); }

 private:
  std::optional<AdmissionWorld> world_;
};

model::Queue preempting(model::Queue queue, PreemptionPolicy within,
                        PreemptionPolicy reclaim = PreemptionPolicy::None) {
  queue.admission->withinQueue = within;
  queue.admission->reclaim = reclaim;
  return queue;
}

TEST_F(Admitting, LendingAndBorrowingLimitsBindThroughATree) {
  addNodes("a", 8, 8);
  model::Queue prod = flavorQueue("prod", {{"a", 16}}, "org");
  prod.admission->quotas[0].lendingLimit = 6;
  model::Queue lab = flavorQueue("lab", {{"a", 8}}, "research");
  lab.admission->quotas[0].borrowingLimit = 10;
  model::Queue research = cohort("research", "org");
  research.admission->quotas = {{"a", model::kGpu, 4}};
  world().setQueues({cohort("org"), research, prod, lab, flavorQueue("guests", {{"a", 4}}, "research")});
  run("l2", "lab", gpuPodSet(2, 1));
  run("g9", "guests", gpuPodSet(9, 1));
  run("p12", "prod", gpuPodSet(12, 1));
  run("l19", "lab", gpuPodSet(19, 1));
  run("l10", "lab", gpuPodSet(10, 1));
  EXPECT_EQ(waitOf("l19").reason, WaitReason::ExceedsMaxQuota);
  EXPECT_EQ(waitOf("l10").message, "insufficient unused quota for nvidia.com/gpu in flavor a, 1 more needed");
  run("l9", "lab", gpuPodSet(9, 1));
  EXPECT_EQ(world().admitted(), "g9:a l2:a l9:a p12:a");
  const model::QuotaState guests = world().engine.quotaState("guests");
  EXPECT_EQ(guests.uses.at(0).borrowed, 5);
  EXPECT_EQ(guests.weightedShare, 228);
}

TEST_F(Admitting, QuotaWithoutRoomAdmitsNothingAndBlocksNobody) {
  addNodes("a", 2, 4);
  world().setQueues({flavorQueue("q", {{"a", 8}})});
  run("wide", "q", gpuPodSet(1, 8));
  EXPECT_EQ(waitOf("wide").reason, WaitReason::Placement);
  EXPECT_NE(waitOf("wide").message.find("nvidia.com/gpu"), std::string::npos);
  world().runFor(2 * kHour);
  run("slim", "q", gpuPodSet(2, 4), 0, kHour);
  EXPECT_EQ(world().admitted(), "slim:a");
  addNodes("a", 1, 8);
  world().runFor(kHour);
  EXPECT_EQ(world().admitted(), "wide:a");
}

TEST_F(Admitting, QuotaAloneDecidesWhenAskedOrWhenAFlavorHasNoNodes) {
  world().expectsHeldRoom = false;
  world().setQueues({flavorQueue("q", {{"a", 8}})});
  const auto& job = run("early", "q", gpuPodSet(2, 4));
  EXPECT_EQ(world().admitted(), "early:a");
  addNodes("a", 1, 4);
  world().runFor(kMinute);
  EXPECT_EQ(world().nodesOf(job), "");
  addNodes("a", 1, 4);
  world().runFor(kMinute);
  EXPECT_EQ(world().nodesOf(job).size(), 5);

  start({.admission = {.onPlacement = false}});
  world().expectsHeldRoom = false;
  addNodes("a", 2, 4);
  world().setQueues({flavorQueue("q", {{"a", 8}})});
  run("wide", "q", gpuPodSet(1, 8));
  EXPECT_EQ(world().admitted(), "wide:a");
}

TEST_F(Admitting, AFlavorWhoseNodesAreFullIsPassedOverBeforeAnyoneIsPreempted) {
  addNodes("a", 1, 8);
  addNodes("b", 1, 8);
  world().setQueues({preempting(flavorQueue("q", {{"a", 99}, {"b", 99}}), PreemptionPolicy::LowerPriority)});
  run("first", "q", gpuPodSet(1, 8));
  run("second", "q", gpuPodSet(1, 8), 5);
  EXPECT_EQ(world().admitted(), "first:a second:b");
  run("third", "q", gpuPodSet(1, 8), 3);
  EXPECT_EQ(world().admitted(), "second:b third:a");
}

TEST_F(Admitting, FungibilityChoosesBetweenBorrowingAndTheNextFlavor) {
  addNodes("a", 2, 8);
  addNodes("b", 2, 8);
  model::Queue careful = flavorQueue("careful", {{"a", 0}, {"b", 4}}, "all");
  careful.admission->tryNextBeforeBorrowing = true;
  world().setQueues({cohort("all"), careful, flavorQueue("eager", {{"a", 0}, {"b", 4}}, "all"),
                     flavorQueue("lender", {{"a", 8}}, "all")});
  run("careful", "careful", gpuPodSet(1, 4));
  run("eager", "eager", gpuPodSet(1, 4));
  EXPECT_EQ(world().admitted(), "careful:b eager:a");
}

TEST_F(Admitting, StrictOrderBlocksAndBestEffortDoesNot) {
  addNodes("a", 4, 8);
  model::Queue strict = flavorQueue("strict", {{"a", 8}});
  strict.admission->strictOrder = true;
  world().setQueues({strict, flavorQueue("loose", {{"a", 8}})});
  for (const std::string queue : {"strict", "loose"}) {
    run(queue + "1", queue, gpuPodSet(1, 4));
    run(queue + "2", queue, gpuPodSet(1, 8));
    run(queue + "3", queue, gpuPodSet(1, 4));
  }
  EXPECT_EQ(world().admitted(), "loose1:a loose3:a strict1:a");
  EXPECT_EQ(waitOf("strict3").message, "its queue is strictly in order, and default/strict2 is first");
}

TEST_F(Admitting, BorrowingInOneFlavorCostsNoWorkInAnother) {
  addNodes("a", 2, 8);
  addNodes("b", 1, 8);
  world().setQueues(
      {cohort("all"), flavorQueue("guest", {{"a", 0}, {"b", 8}}, "all"),
       preempting(flavorQueue("owner", {{"a", 16}, {"b", 8}}, "all"), PreemptionPolicy::None, PreemptionPolicy::Any)});
  run("borrowed", "guest", gpuPodSet(2, 8));
  run("own", "guest", gpuPodSet(1, 8));
  ASSERT_EQ(world().admitted(), "borrowed:a own:b");
  world().submit("wide", "owner", {gpuPodSet(2, 8), gpuPodSet(1, 8, "side")});
  world().runFor(10 * kSecond);
  EXPECT_EQ(world().preemptions, Texts());
}

TEST_F(Admitting, AnOwnerReclaimsOnlyWhatItNeedsAndItsRoomIsHeld) {
  addNodes("a", 2, 8);
  world().setQueues(
      {cohort("all"),
       preempting(flavorQueue("owner", {{"a", 16}}, "all"), PreemptionPolicy::None, PreemptionPolicy::Any),
       flavorQueue("guest", {{"a", 0}}, "all")});
  run("big", "guest", gpuPodSet(1, 8));
  run("small", "guest", gpuPodSet(1, 2));
  world().submit("mine", "owner", {gpuPodSet(1, 8), gpuPodSet(1, 6, "side")});
  world().runFor(10 * kSecond);
  EXPECT_EQ(waitOf("mine").reason, WaitReason::Victims);
  run("sneak", "guest", gpuPodSet(1, 4), 100);
  EXPECT_EQ(world().preemptions, Texts{"big>mine"});
  EXPECT_EQ(world().admitted(), "mine:a small:a");
}

TEST_F(Admitting, NobodyIsPreemptedForQuotaThatWouldBeScattered) {
  addNodes("a", 2, 4);
  world().setQueues({preempting(flavorQueue("q", {{"a", 8}}), PreemptionPolicy::LowerPriority)});
  run("low", "q", gpuPodSet(2, 3));
  run("high", "q", gpuPodSet(1, 6), 9);
  EXPECT_EQ(world().preemptions, Texts());
  EXPECT_NE(waitOf("high").message.find("no preemption"), std::string::npos);
}

TEST_F(Admitting, QuotaKeptForAStrictHeadAddsNoVictim) {
  addNodes("a", 4, 8);
  model::Queue strict = flavorQueue("strict", {{"a", 2}}, "all");
  strict.admission->strictOrder = true;
  world().setQueues(
      {cohort("all"), strict, preempting(flavorQueue("busy", {{"a", 3}}, "all"), PreemptionPolicy::LowerPriority)});
  run("big", "busy", gpuPodSet(1, 4), 1);
  run("small", "busy", gpuPodSet(1, 1), 0);
  run("blocked", "strict", gpuPodSet(1, 2), 9);
  run("late", "busy", gpuPodSet(1, 1), 2);
  EXPECT_EQ(world().preemptions, Texts());
}

TEST_F(Admitting, ADisruptionBudgetProtectsAWorkload) {
  addNodes("a", 2, 4);
  world().setQueues({preempting(flavorQueue("q", {{"a", 8}}), PreemptionPolicy::LowerPriority)});
  world().engine.setBudget(model::BudgetId{0}, 1);
  world().pattern.budget = model::BudgetId{0};
  run("guarded", "q", gpuPodSet(2, 4));
  run("high", "q", gpuPodSet(1, 4), 9);
  EXPECT_EQ(world().preemptions, Texts());
  world().engine.setBudget(model::BudgetId{0}, 2);
  world().runFor(kMinute);
  EXPECT_EQ(world().admitted(), "high:a");
}

TEST_F(Admitting, FairSharingEvensOutTheBorrowersAndThenStops) {
  start({.admission = {.fairSharing = true}});
  addNodes("a", 1, 8);
  const auto team = [](const std::string& name) {
    return preempting(flavorQueue(name, {{"a", 0}}, "all"), PreemptionPolicy::None, PreemptionPolicy::Any);
  };
  world().setQueues({cohort("all"), team("x"), team("y"), flavorQueue("pool", {{"a", 8}}, "all")});
  for (const std::string name : {"x1", "x2", "x3", "x4", "y1", "y2", "y3"})
    run(name, name.substr(0, 1), gpuPodSet(1, 2));
  EXPECT_EQ(world().admitted(), "x1:a x2:a y1:a y2:a");
  EXPECT_EQ(world().preemptions.size(), 2);
}

TEST_F(Admitting, PartialAdmissionTakesTheLargestCountThatHasRoom) {
  addNodes("a", 5, 2);
  world().setQueues({flavorQueue("q", {{"a", 14}})});
  model::PodSet elastic = gpuPodSet(9, 2);
  elastic.minCount = 2;
  run("elastic", "q", elastic);
  EXPECT_EQ(world().admitted(), "elastic:a*5");
}

TEST_F(Admitting, SlicesStayInTheirRacksAndTheGrantRecordsThem) {
  world().setFlavors({"a"}, {"rack"});
  addNodes("a", 3, 4, "r1");
  addNodes("a", 1, 4, "r2");
  world().setQueues({flavorQueue("q", {{"a", 99}})});
  model::PodSet sliced = gpuPodSet(4, 4);
  sliced.topology.slices = {{"rack", 2}};
  const auto& job = run("sliced", "q", sliced);
  EXPECT_EQ(waitOf("sliced").reason, WaitReason::Placement);
  addNodes("a", 1, 4, "r2");
  world().runFor(kMinute);
  ASSERT_EQ(world().admitted(), "sliced:a");
  EXPECT_EQ(job.spec.grant->podSets[0].domains, (std::vector<model::DomainCount>{{{"r1"}, 2}, {{"r2"}, 2}}));
}

TEST_F(Admitting, TheGrantListsHostsInTheOrderOfTheirRacks) {
  world().setFlavors({"a"}, {"rack", "kubernetes.io/hostname"});
  addNodes("a", 1, 4, "r2");
  addNodes("a", 1, 4, "r1");
  world().setQueues({flavorQueue("q", {{"a", 8}})});
  const auto& job = run("pair", "q", gpuPodSet(2, 4));
  ASSERT_EQ(world().admitted(), "pair:a");
  EXPECT_EQ(job.spec.grant->podSets[0].domains, (std::vector<model::DomainCount>{{{"a1"}, 1}, {{"a0"}, 1}}));
}

TEST_F(Admitting, AnExclusiveJobSharesItsDomainWithNoOther) {
  addNodes("a", 2, 8, "r1");
  addNodes("a", 2, 8, "r2");
  world().setQueues({preempting(flavorQueue("q", {{"a", 99}}), PreemptionPolicy::LowerPriority)});
  model::PodSet slices = gpuPodSet(4, 1);
  slices.jobSize = 2;
  slices.exclusiveLabel = "rack";
  const auto& job = run("two", "q", slices);
  EXPECT_TRUE(world().nodesOf(job) == "a0 a0 a2 a2" || world().nodesOf(job) == "a2 a2 a0 a0") << world().nodesOf(job);
  slices.count = 2;
  run("late", "q", slices);
  EXPECT_EQ(world().admitted(), "two:a");
  run("urgent", "q", slices, 9);
  EXPECT_EQ(world().admitted(), "late:a urgent:a");
}

TEST_F(Admitting, RoomStaysHeldForPodsThatComeLateOrComeAgain) {
  addNodes("a", 3, 8);
  world().setQueues({flavorQueue("q", {{"a", 99}})});
  auto& job = world().submit("slow", "q", {gpuPodSet(3, 8)});
  job.stagger = 10 * kMinute;
  world().runFor(kMinute);
  run("rival", "q", gpuPodSet(1, 8), 9);
  world().runFor(kHour);
  world().restart(job);
  world().runFor(kHour);
  EXPECT_EQ(world().admitted(), "slow:a");
  EXPECT_EQ(job.pods.size(), 3);
}

TEST_F(Admitting, AJobThatLosesANodeRestartsWholeInAnotherDomain) {
  addNodes("a", 2, 8, "r1");
  world().setQueues({flavorQueue("q", {{"a", 99}})});
  model::PodSet slice = gpuPodSet(2, 8);
  slice.exclusiveLabel = "rack";
  auto& job = run("slice", "q", slice);
  addNodes("a", 2, 8, "r2");
  world().removeNode("a0");
  world().restart(job);
  world().runFor(5 * kMinute);
  EXPECT_TRUE(world().nodesOf(job) == "a2 a3" || world().nodesOf(job) == "a3 a2") << world().nodesOf(job);
}

TEST_F(Admitting, AStreamOfSmallJobsDoesNotStarveALargeOne) {
  for (const int quota : {8, 99}) {
    start();
    addNodes("a", 1, 8);
    world().setQueues({flavorQueue("q", {{"a", quota}})});
    run("small0", "q", gpuPodSet(1, 1), 0, 3 * kMinute);
    const auto& large = run("large", "q", gpuPodSet(1, 8), 0, kMinute);
    for (int index = 1; index < 60; ++index) run("small" + std::to_string(index), "q", gpuPodSet(1, 1), 0, 3 * kMinute);
    EXPECT_GT(large.admittedAt, 30 * kMinute) << quota;
    EXPECT_LT(large.admittedAt, 36 * kMinute) << quota;
    EXPECT_EQ(world().faults, Texts());
  }
}

TEST_F(Admitting, ABorrowerThatWouldLoseItsGrantAtOnceIsNeverToldOfIt) {
  addNodes("a", 1, 8);
  world().setQueues({cohort("all"),
                     preempting(flavorQueue("owner", {{"a", 8}}, "all"), PreemptionPolicy::None, PreemptionPolicy::Any),
                     flavorQueue("guest", {{"a", 0}}, "all")});
  world().submit("guest", "guest", {gpuPodSet(1, 4)});
  world().submit("one", "owner", {gpuPodSet(1, 4)});
  run("two", "owner", gpuPodSet(1, 4));
  EXPECT_EQ(world().admitted(), "one:a two:a");
  EXPECT_EQ(world().preemptions, Texts());
}

}  // namespace
}  // namespace muster::test
