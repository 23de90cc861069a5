// Plays seeded worlds that mix every dialect, and holds each history to the ten promises.
// MUSTER_SEED=N plays that seed alone, and prints its story.
#include <fmt/core.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <filesystem>
#include <span>

#include "base/files.h"
#include "base/process.h"
#include "manifest/json.h"
#include "promises/checker.h"
#include "support/paths.h"
#include "support/seeds.h"

namespace muster::promises {
namespace {

constexpr unsigned kSeeds = 300;
constexpr unsigned kResizingSeeds = 200;
constexpr int kExamplesOfEachRule = 3;

// The usual seeds do each of these several times as often.
constexpr auto kFloors = std::to_array<std::pair<const char*, int>>({
    {"reclaims across dialects", 15},
    {"reclaims by fair share", 20},
    {"reclaims in a cohort", 5},
    {"preemptions in a ClusterQueue", 20},
    {"other preemptions", 60},
    {"evictions by unqueued work", 5},
    {"evictions of unqueued work", 40},
    {"evictions of surplus", 30},
    {"evictions under a budget", 20},
    {"drained gangs", 15},
    {"released gangs", 2},
    {"histories with a reservation", 30},
    {"starts with a limit beside a reservation", 50},
    {"starts with surplus", 100},
    {"starts in the second flavor", 80},
    {"starts after a setback", 100},
    {"strays", 50},
    {"pods lost with their node", 100},
    {"restarts of the scheduler", 100},
    {"claimants that start", 150},
    {"patient claimants", 30},
    {"plans searched for a spare victim", 40},
    {"reclaims checked against a guarantee", 40},
    {"waits searched for free room", 3000},
    {"waits behind a stream", 100},
    {"waits beside a borrower's reservation", 1000},
    {"guarantees searched for borrowers", 100},
    {"queues with only hopeless work", 100},
});

constexpr auto kResizingFloors = std::to_array<std::pair<const char*, int>>({
    {"growths", 400},
    {"running jobs that ask to grow", 300},
    {"running jobs that shrink", 150},
    {"evictions of a part of a service or elastic job", 70},
    {"growths searched for free room", 150},
});

// Prints the jobs, and then the events, with each change in what muster says about a waiting job.
void printStory(const World& world, const History& history) {
  for (int job = 0; job < std::ssize(world.jobs); ++job)
    fmt::print("{} arrives at {}\n", describe(world, job), formatDuration(world.jobs[job].arrives));
  auto event = history.events.begin();
  std::map<int, std::string> said;
  for (const Frame& frame : history.frames) {
    const std::string time = formatDuration(frame.at);
    for (; event != history.events.end() && event->starts_with(time + " "); ++event) fmt::print("{}\n", *event);
    for (const auto& [job, answer] : frame.answers) {
      if (said[job] != answer.message) fmt::print("{}   {} waits: {}\n", time, jobName(job), answer.message);
      said[job] = answer.message;
    }
  }
}

Verdict playAndJudge(const World& world, const test::ScratchFolder& scratch, bool printsStory) {
  try {
    const History history = play(world, scratch.write("world.yaml", manifestsOf(world)));
    if (printsStory) printStory(world, history);
    return judge(world, history);
  } catch (const std::exception& error) {
    return {{{.rule = "the run fails", .facts = error.what()}}};
  }
}

// Saves the manifests, and says how to play them again.
std::string replayOf(const World& world, unsigned seed) {
  const std::filesystem::path folder = std::filesystem::path(test::musterBinary()).parent_path() / "broken-promises";
  std::filesystem::create_directories(folder);
  const std::string file = folder / fmt::format("seed-{}.yaml", seed);
  writeFile(file, manifestsOf(world));
  std::string text = fmt::format("MUSTER_SEED={} plays it alone, as does: muster simulate -f {}", seed, file);
  for (const Time at : world.restarts) text += fmt::format("; it omits a restart at {}", formatDuration(at));
  for (int node = 0; node < std::ssize(world.nodes); ++node) {
    if (world.nodes[node].mishap != NodeSpec::Mishap::Loss) continue;
    text += fmt::format("; it omits the loss of {} at {}", nodeName(node), formatDuration(world.nodes[node].closes));
  }
  return text;
}

class Tally {
 public:
  void add(const World& world, unsigned seed, const Verdict& verdict) {
    for (const auto& [what, count] : verdict.coverage) coverage_[what] += count;
    for (const Breach& breach : verdict.breaches) {
      const std::string rule =
          breach.promise > 0 ? fmt::format("promise {}: {}", breach.promise, breach.rule) : breach.rule;
      std::vector<unsigned>& seeds = seedsByRule_[rule];
      if (!seeds.empty() && seeds.back() == seed) continue;
      seeds.push_back(seed);
      if (seeds.size() > kExamplesOfEachRule) continue;
      const std::string when = breach.promise > 0 ? fmt::format("at {}: ", formatDuration(breach.at)) : "";
      ADD_FAILURE() << fmt::format("seed {}, {}\n  {}{}\n  {}", seed, rule, when, breach.facts, replayOf(world, seed));
    }
  }

  void print() const {
    constexpr size_t kSeedsListed = 12;
    for (const auto& [what, count] : coverage_) fmt::print("{:8} {}\n", count, what);
    for (const auto& [rule, seeds] : seedsByRule_) {
      fmt::print("BROKEN in {} seeds, {}:", seeds.size(), rule);
      for (size_t index = 0; index < std::min(seeds.size(), kSeedsListed); ++index) fmt::print(" {}", seeds[index]);
      fmt::print("\n");
    }
  }

  int covered(const std::string& what) { return coverage_[what]; }

 private:
  std::map<std::string, int> coverage_;
  std::map<std::string, std::vector<unsigned>> seedsByRule_;
};

void playListedSeeds(World (*generator)(unsigned), std::initializer_list<unsigned> seeds) {
  const test::ScratchFolder scratch;
  Tally tally;
  for (const unsigned seed : seeds) {
    const World world = generator(seed);
    tally.add(world, seed, playAndJudge(world, scratch, false));
  }
  tally.print();
}

// In these, a claimant's wait ends just after a start in its way: with a shield, its patience or a restart.
TEST(AllDialects, SpareAStartThatPassedWhileItsEvictorWasPutOff) {
  playListedSeeds(generate, {1302, 1746, 2058, 2850, 19507, 23618});
}

void playSeeds(World (*generator)(unsigned), unsigned seeds, std::span<const std::pair<const char*, int>> floors) {
  const test::ScratchFolder scratch;
  const char* only = std::getenv("MUSTER_SEED");
  const unsigned first = only != nullptr ? std::stoul(only) : 1;
  const unsigned last = only != nullptr ? first : test::seedCount(seeds);
  Tally tally;
  for (unsigned seed = first; seed <= last; ++seed) {
    const World world = generator(seed);
    tally.add(world, seed, playAndJudge(world, scratch, only != nullptr));
  }
  tally.print();
  if (only != nullptr) return;
  for (const auto& [what, floor] : floors) EXPECT_GT(tally.covered(what), test::coverageFloor(floor)) << what;
}

TEST(AllDialects, KeepTheTenPromises) { playSeeds(generate, kSeeds, kFloors); }

TEST(AllDialects, KeepThePromisesBesideServicesAndElasticJobs) {
  playSeeds(generateWithResizing, kResizingSeeds, kResizingFloors);
}

// Each of these found a fault that the first seeds miss.
TEST(AllDialects, KeepThePromisesOnSeedsThatOnceBrokeThem) {
  playListedSeeds(generate,
                  {306,  326,  379,  407,  482,  522,  525,  593,  621,  677,  902,   1081,  1363,  1369, 1396, 1451,
                   1465, 1511, 1713, 1790, 1877, 1902, 2203, 2272, 2414, 2603, 3416,  3907,  4197,  4266, 4528, 4689,
                   4734, 4858, 5240, 5495, 7063, 7190, 8241, 8680, 8883, 9525, 11335, 13304, 14225, 20591});
}

TEST(AllDialects, KeepThePromisesOnSeedsWithResizingThatOnceBrokeThem) {
  playListedSeeds(generateWithResizing, {257, 289, 307, 325, 445, 489, 605, 653, 681, 702, 739, 766, 858, 1043, 1153,
                                         1214, 1237, 1305, 1457});
}

// The saved manifests are only of use if the program plays them as the test does. Another process also has other
// addresses, so this shows that no decision depends on one.
TEST(AllDialects, SimulateReplaysAHistory) {
  constexpr int kReplays = 8;
  const test::ScratchFolder scratch;
  int replayed = 0;
  for (unsigned seed = 1; replayed < kReplays; ++seed) {
    const World world = generate(seed);
    if (!world.restarts.empty() || std::ranges::count(world.nodes, NodeSpec::Mishap::Loss, &NodeSpec::mishap) > 0)
      continue;
    ++replayed;
    const std::string file = scratch.write("world.yaml", manifestsOf(world));
    const RunResult run =
        runProgram({test::musterBinary(), "simulate", "-f", file, "--until", formatDuration(world.ends), "-o", "json"});
    ASSERT_EQ(run.exitCode, 0) << run.errors;
    const manifest::Value result = manifest::parseJson(run.output);
    std::vector<std::string> events;
    for (const manifest::Value& event : result["events"].items()) {
      const std::string subject = event["pod"].text().empty()
                                      ? std::string(event["workload"].text())
                                      : fmt::format("{} on {}", event["pod"].text(), event["node"].text());
      events.push_back(fmt::format("{} {} {} {} {}", formatDuration(std::llround(event["t"].number() * kSecond)),
                                   event["type"].text(), subject, event["reason"].text(), event["message"].text()));
    }
    EXPECT_FALSE(events.empty());
    EXPECT_EQ(events, play(world, file).eventsAgain) << "seed " << seed;
  }
}

}  // namespace
}  // namespace muster::promises
