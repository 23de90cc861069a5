#include <gtest/gtest.h>

#include "engine/admission_world.h"
#include "engine/generator.h"

namespace muster::test {
namespace {

std::vector<model::Queue> drawAdmittingQueues(Generator& draw) {
  std::vector queues{cohort("top"), cohort("inner", "top")};
  for (int index = 0; index < 4; ++index) {
    const std::string parent = index == 0 ? "inner" : draw.oneIn(5) ? "" : draw.oneIn(2) ? "top" : "inner";
    model::Queue queue =
        flavorQueue("q" + std::to_string(index), {{"a", draw.between(0, 10)}, {"b", draw.between(0, 10)}}, parent);
    model::AdmissionRules& rules = *queue.admission;
    for (model::FlavorQuota& quota : rules.quotas) {
      if (!parent.empty() && draw.oneIn(4)) quota.borrowingLimit = draw.between(0, 6);
      if (!parent.empty() && draw.oneIn(4)) quota.lendingLimit = draw.between(0, static_cast<int>(quota.nominal));
    }
    rules.weight = draw.between(0, 3);
    rules.strictOrder = draw.oneIn(5);
    rules.tryNextBeforeBorrowing = draw.oneIn(2);
    rules.tryNextBeforePreempting = draw.oneIn(2);
    rules.withinQueue = static_cast<model::PreemptionPolicy>(draw.between(0, 2));
    rules.reclaim = std::array{model::PreemptionPolicy::None, model::PreemptionPolicy::LowerPriority,
                               model::PreemptionPolicy::Any}[draw.between(0, 2)];
    rules.preemptsWhileBorrowing = rules.reclaim != model::PreemptionPolicy::None && draw.oneIn(3);
    queues.push_back(std::move(queue));
  }
  return queues;
}

// Jobs that all end, on nodes that stay.
std::unique_ptr<AdmissionWorld> playAdmissions(unsigned seed, bool asksWhy) {
  Generator draw(seed);
  auto world = std::make_unique<AdmissionWorld>(
      model::Settings{.reserveAfter = 10 * kMinute, .admission = {.fairSharing = draw.oneIn(3)}});
  world->setFlavors({"a", "b"}, {"rack"});
  for (int index = 0, nodes = draw.between(4, 8); index < nodes; ++index) {
    const model::Labels labels{{"flavor", index % 2 == 0 ? "a" : "b"}, {"rack", std::to_string(draw.between(0, 2))}};
    world->setNode(gpuNode("n" + std::to_string(index), draw.between(2, 8), labels));
  }
  world->setQueues(drawAdmittingQueues(draw));
  for (int index = 0; index < 30; ++index) {
    std::vector podSets{gpuPodSet(draw.between(1, 4), draw.between(1, 3))};
    if (draw.oneIn(4)) podSets[0].topology.required = "rack";
    if (draw.oneIn(8)) podSets[0].exclusiveLabel = "rack";
    if (draw.oneIn(6)) podSets[0].minCount = 1;
    if (draw.oneIn(4)) podSets.push_back(gpuPodSet(1, draw.between(1, 4), "side"));
    world
        ->submit("j" + std::to_string(index), "q" + std::to_string(draw.between(0, 3)), podSets, draw.between(0, 2),
                 draw.between(1, 30) * kMinute)
        .stagger = draw.oneIn(3) ? 20 * kSecond : 0;
    if (!draw.oneIn(3)) world->runFor(draw.between(0, 120) * kSecond);
    for (const auto& [name, job] : world->jobs) {
      if (asksWhy && !job.finished) world->engine.explain(job.id);
    }
  }
  if (!world->runFor(100 * kHour)) world->faults.emplace_back("it never comes to rest");
  return world;
}

// Whether the job, alone in the same cluster, is admitted.
bool startsAlone(const AdmissionWorld& like, const model::Workload& workload) {
  AdmissionWorld world;
  world.setFlavors({"a", "b"}, {"rack"});
  for (const auto& [name, node] : like.state.nodes) world.setNode(node);
  world.setQueues(like.state.queues);
  world.submit(workload.name, workload.queue.str(), workload.podSets);
  world.runFor(kSecond);
  return !world.admitted().empty();
}

TEST(AdmissionPromises, QuotaAndHeldRoomHoldAndAllThatCanRunDoes) {
  int preemptions = 0;
  for (unsigned seed = 0; seed < seedCount(150); ++seed) {
    const auto world = playAdmissions(seed, false);
    ASSERT_TRUE(world->faults.empty()) << world->faults[0] << " at seed " << seed;
    preemptions += static_cast<int>(world->preemptions.size());
    for (const auto& [name, job] : world->jobs) {
      if (job.finished || world->engine.explain(job.id).message.starts_with("its queue is strictly")) continue;
      ASSERT_FALSE(startsAlone(*world, job.spec))
          << name << " at seed " << seed << ": " << world->engine.explain(job.id).message;
    }
    for (const model::Queue& queue : world->state.queues) {
      for (const model::FlavorUse& use : world->engine.quotaState(queue.id).uses) ASSERT_EQ(use.used, 0) << seed;
    }
  }
  EXPECT_GT(preemptions, coverageFloor(100));
}

TEST(AdmissionPromises, AskingWhyChangesNoAdmission) {
  const auto admissionsOf = [](const AdmissionWorld& world) {
    std::vector<std::string> lines = world.log;
    std::erase_if(lines, [](const std::string& line) { return line.contains(" bind "); });
    return lines;
  };
  for (unsigned seed = 0; seed < seedCount(15); ++seed) {
    const auto plain = playAdmissions(seed, false);
    ASSERT_EQ(plain->log, playAdmissions(seed, false)->log) << "seed " << seed;
    ASSERT_EQ(admissionsOf(*plain), admissionsOf(*playAdmissions(seed, true))) << "seed " << seed;
  }
}

}  // namespace
}  // namespace muster::test
