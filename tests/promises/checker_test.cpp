// Each test writes an honest history, sees the checker accept it, doctors it, and sees the checker complain.
#include "promises/checker.h"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <set>

namespace muster::promises {
namespace {

class Checker : public testing::Test {
 protected:
  Checker() { world.nodes.resize(2); }

  int addQueue(Family family, Allotment gpus) {
    world.queues.push_back({.name = fmt::format("queue-{}", world.queues.size()), .family = family, .flavors = {gpus}});
    return static_cast<int>(world.queues.size()) - 1;
  }

  // Adds a gang whose pods are pending from its arrival.
  int addJob(JobSpec spec, int count, int gpus) {
    const int job = static_cast<int>(world.jobs.size());
    spec.roles = {{.count = count, .minimum = count, .gpus = gpus}};
    world.jobs.push_back(spec);
    for (int pod = 0; pod < count; ++pod)
      pods.push_back(
          {.name = fmt::format("{}-{}", jobName(job), pod), .job = job, .gpus = gpus, .created = spec.arrives});
    return job;
  }

  // The job's last pods run on these nodes, one on each.
  void run(int job, const std::vector<int>& nodes, Time from, Time until = kNever) {
    auto node = nodes.begin();
    for (auto pod = pods.rbegin(); pod != pods.rend() && node != nodes.end(); ++pod) {
      if (pod->job != job) continue;
      pod->node = *node++;
      pod->bound = from;
      pod->stopped = pod->left = until;
      pod->end = until != kNever ? PodLife::End::Succeeded : PodLife::End::None;
      pod->claimant = kAny;
    }
  }

  void evict(int job, int claimant, Time at) {
    for (PodLife& pod : pods) {
      if (pod.job != job || pod.stopped < at) continue;
      pod.stopped = at;
      pod.left = at + 30 * kSecond;
      pod.end = PodLife::End::Displaced;
      pod.claimant = claimant;
    }
  }

  // Adds a frame for each change, with true answers.
  History history() const {
    History made{.pods = pods};
    std::set<Time> times;
    for (const PodLife& pod : pods) times.insert({pod.created, pod.bound, pod.stopped, pod.left});
    for (const Time at : times) {
      if (at > world.ends) break;
      Frame& frame = made.frames.emplace_back(Frame{.at = at, .queues = std::vector<QueueReport>(world.queues.size())});
      for (const PodLife& pod : pods) {
        if (pod.created > at || pod.stopped <= at) continue;
        QueueReport& report = frame.queues[world.jobs[pod.job].queue];
        if (pod.bound <= at) {
          report.used += pod.gpus;
        } else if (frame.answers.try_emplace(pod.job, Answer{Answer::Kind::Other, "it waits"}).second) {
          ++report.pendingGangs;
        }
      }
    }
    return made;
  }

  std::string complaints(const History& judged) const {
    std::set<std::string> rules;
    for (const Breach& breach : judge(world, judged).breaches)
      rules.insert(fmt::format("{}: {}", breach.promise, breach.rule));
    std::string text;
    for (const std::string& rule : rules) text += (text.empty() ? "" : "; ") + rule;
    return text;
  }
  std::string complaints() const { return complaints(history()); }

  // A low job fills each node, and an urgent one evicts the first of them.
  void preemptOne() {
    run(addJob({.priority = 10}, 1, 8), {0}, 0);
    run(addJob({.priority = 10}, 1, 8), {1}, 0);
    run(addJob({.priority = 90, .arrives = kHour}, 1, 8), {0}, kHour + 30 * kSecond);
    evict(0, 2, kHour);
  }

  World world;
  std::vector<PodLife> pods;
};

TEST_F(Checker, FindsAPodOnRoomThatATerminatingPodStillHas) {
  preemptOne();
  EXPECT_EQ(complaints(), "");
  run(2, {0}, kHour + kSecond);
  EXPECT_EQ(complaints(), "1: a node is overcommitted");
}

TEST_F(Checker, FindsEachBrokenConstraint) {
  run(addJob({}, 2, 1), {0, 0}, 0);
  EXPECT_EQ(complaints(), "");
  const std::vector<std::function<void()>> changes{
      [&] { world.nodes[0].tainted = true; }, [&] { world.nodes[0].closes = 0; },
      [&] { world.jobs[0].roles[0].pool = 1; }, [&] { world.jobs[0].onePerNode = true; },
      [&] { world.jobs[0].flaw = JobSpec::Flaw::Unsupported; }};
  for (const auto& change : changes) {
    const World honest = world;
    change();
    EXPECT_EQ(complaints(), "2: a constraint is broken");
    world = honest;
  }
}

TEST_F(Checker, FindsAGangThatStartsInPart) {
  run(addJob({}, 2, 8), {0, 1}, 0);
  EXPECT_EQ(complaints(), "");
  pods[0].bound = kSecond;
  EXPECT_EQ(complaints(), "3: a part of a gang starts");
}

TEST_F(Checker, FindsAGangThatIsEvictedInPart) {
  run(addJob({.priority = 10}, 2, 8), {1, 0}, 0);
  run(addJob({.priority = 90, .arrives = kHour}, 1, 8), {0}, kHour + 30 * kSecond);
  const PodLife spared = pods[1];
  evict(0, 1, kHour);
  EXPECT_EQ(complaints(), "");
  pods[1] = spared;
  EXPECT_EQ(complaints(), "3: an eviction leaves a part of a gang");
}

TEST_F(Checker, FindsAGangThatFitsAndWaits) {
  run(addJob({}, 1, 4), {0}, 0, kHour);
  const int gang = addJob({}, 2, 8);
  run(gang, {0, 1}, kHour);
  EXPECT_EQ(complaints(), "");
  run(gang, {0, 1}, 2 * kHour);
  EXPECT_EQ(complaints(), "4: a gang that fits is not placed");
}

TEST_F(Checker, FindsAVictimThatCouldHaveBeenSpared) {
  preemptOne();
  evict(1, 2, kHour);
  EXPECT_EQ(complaints(), "5: a victim could have been spared");
}

TEST_F(Checker, FindsAClaimantThatLosesItsRoom) {
  preemptOne();
  run(addJob({.arrives = kHour}, 1, 8), {0}, kHour + 30 * kSecond, 2 * kHour);
  run(2, {0}, 2 * kHour);
  EXPECT_EQ(complaints(), "5: the claimant does not start");
}

TEST_F(Checker, FindsWorkThatIsEvictedAtOnce) {
  preemptOne();
  world.jobs[0].arrives = pods[0].created = pods[0].bound = kHour;
  EXPECT_EQ(complaints(), "5: work is started and evicted at once");
}

TEST_F(Checker, FindsABrokenBudget) {
  preemptOne();
  world.jobs[0].budget = world.jobs[1].budget = 0;
  world.budgets = {1};
  EXPECT_EQ(complaints(), "");
  world.budgets = {2};
  EXPECT_EQ(complaints(), "5: a disruption budget is broken");
}

TEST_F(Checker, FindsACycleOfEvictions) {
  preemptOne();
  pods.push_back({.name = "again", .job = 0, .gpus = 8, .created = kHour + 30 * kSecond});
  EXPECT_EQ(complaints(), "");
  evict(2, 0, 2 * kHour);
  run(0, {0}, 2 * kHour + 30 * kSecond);
  EXPECT_EQ(complaints(), "5: evictions form a cycle; 6: work is evicted against its dialect's rules");
}

TEST_F(Checker, FindsAQueueAboveItsLimit) {
  const int queue = addQueue(Family::Volcano, {.limit = 16});
  run(addJob({.queue = queue}, 2, 8), {0, 1}, 0);
  EXPECT_EQ(complaints(), "");
  world.queues[queue].flavors[0].limit = 15;
  EXPECT_EQ(complaints(), "6: a queue passes its limit");
}

TEST_F(Checker, FindsAQueuedPodThatStartsUnadmitted) {
  run(addJob({.queue = addQueue(Family::Kueue, {.guarantee = 8})}, 1, 8), {0}, 0);
  History admitted = history();
  admitted.frames[0].workloads[0] = {WorkloadStatus::Stage::Admitted, {0}, {1, 0}};
  EXPECT_EQ(complaints(admitted), "");
  EXPECT_EQ(complaints(), "6: a queued pod starts without quota");
}

TEST_F(Checker, FindsAGuaranteeThatIsTakenFrom) {
  preemptOne();
  world.jobs[0].queue = world.jobs[1].queue = addQueue(Family::Kai, {.guarantee = 8});
  world.jobs[2].queue = addQueue(Family::Volcano, {.guarantee = 8});
  EXPECT_EQ(complaints(), "");
  world.queues[1].flavors[0].guarantee = 16;
  EXPECT_EQ(complaints(), "6: a queue inside its guarantee loses work");
}

TEST_F(Checker, FindsALargeJobThatAStreamStarves) {
  const int large = addJob({}, 2, 8);
  const int stream = addQueue(Family::Kai, {.guarantee = 4});
  for (Time at = 0; at < world.ends; at += 20 * kMinute)
    run(addJob({.queue = stream, .arrives = at}, 1, 4), {0}, at, at + 20 * kMinute);
  world.ends -= kMinute;
  EXPECT_EQ(complaints(), "") << "a stream inside its guarantee may delay " << jobName(large);
  world.queues[stream].flavors[0].guarantee = 0;
  EXPECT_EQ(complaints(), "7: a large job starves");
}

TEST_F(Checker, FindsAShareForWorkThatCanNeverFit) {
  addJob({.queue = addQueue(Family::Kai, {}), .flaw = JobSpec::Flaw::TooLarge}, 1, 9);
  History doctored = history();
  EXPECT_EQ(complaints(doctored), "");
  doctored.frames[0].queues[1].fairShare = 9;
  EXPECT_EQ(complaints(doctored), "7: work that can never fit takes a share");
}

TEST_F(Checker, FindsRunsThatDiffer) {
  History doctored{.events = {"0s bind a on n0"}, .eventsAgain = {"0s bind a on n0"}};
  EXPECT_EQ(complaints(doctored), "");
  doctored.eventsAgain = {"0s bind a on n1"};
  EXPECT_EQ(complaints(doctored), "8: the same input gives other decisions");
}

TEST_F(Checker, FindsAGuaranteeThatWaitsForAReservation) {
  run(addJob({.form = JobSpec::Form::DaemonPod}, 1, 8), {0}, 0);
  addJob({}, 2, 8);
  const int queue = addQueue(Family::Kai, {.guarantee = 4});
  addJob({.queue = queue, .arrives = kHour}, 1, 8);
  EXPECT_EQ(complaints(), "");
  world.queues[queue].flavors[0].guarantee = 8;
  EXPECT_EQ(complaints(), "9: a guarantee waits for a borrower's reservation");
}

TEST_F(Checker, FindsAGuaranteeThatIsNotTakenBack) {
  const int borrower = addQueue(Family::Volcano, {.guarantee = 8});
  run(addJob({.queue = borrower}, 2, 8), {0, 1}, 0);
  addJob({.queue = addQueue(Family::Kai, {.guarantee = 8}), .arrives = kHour}, 1, 8);
  world.queues[borrower].reclaimable = false;
  EXPECT_EQ(complaints(), "");
  world.queues[borrower].reclaimable = true;
  EXPECT_EQ(complaints(), "9: a guarantee is not taken back");
}

TEST_F(Checker, FindsFalseAnswers) {
  const int queue = addQueue(Family::Kai, {});
  run(addJob({.queue = queue}, 2, 8), {0, 1}, 0);
  const int waiting = addJob({.queue = queue}, 1, 8);
  const auto complaintsAfter = [&](const std::function<void(Frame&)>& change) {
    History doctored = history();
    change(doctored.frames[0]);
    return complaints(doctored);
  };
  EXPECT_EQ(complaints(), "");
  const std::string falseExplanation = "10: an explanation is false";
  EXPECT_EQ(complaintsAfter([&](Frame& frame) { frame.answers[waiting].message = ""; }), falseExplanation);
  EXPECT_EQ(complaintsAfter([&](Frame& frame) { frame.answers[waiting].kind = Answer::Kind::Quota; }),
            falseExplanation);
  const std::string falseState = "10: a queue's state is false";
  EXPECT_EQ(complaintsAfter([&](Frame& frame) { frame.queues[queue].used = 8; }), falseState);
  EXPECT_EQ(complaintsAfter([&](Frame& frame) { frame.queues[queue].used = 24; }), falseState);
  EXPECT_EQ(complaintsAfter([&](Frame& frame) { frame.queues[queue].pendingGangs = 0; }), falseState);
}

}  // namespace
}  // namespace muster::promises
