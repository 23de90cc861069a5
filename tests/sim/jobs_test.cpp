// `muster jobs`, bare names, and jobs that wait for others.
#include <random>

#include "base/strings.h"
#include "report/table.h"
#include "sim/run.h"

namespace muster::test {
namespace {

using manifest::Value;

struct ListedJob {
  std::string name;
  int pods = 1;
  int gpus = 8;
  std::string queue;
  std::string annotations;
  std::string spec;
  std::string podSpec;
  std::string runFor = "30d";
  int completions = pods;

  std::string text() const {
    return fmt::format(
        "---\n{{apiVersion: batch/v1, kind: Job, metadata: {{name: {}, labels: {{{}}}, annotations: {{{}}}}}, spec: "
        "{{completionMode: Indexed, parallelism: {}, completions: {}, {}, {}}}}}\n",
        name, queue.empty() ? "" : "kueue.x-k8s.io/queue-name: " + queue, annotations, pods, completions,
        podTemplate({.gpus = gpus, .runFor = runFor, .podSpec = podSpec}), spec);
  }
};

Value listedJob(const Value& listing, std::string_view name) {
  for (const Value& job : listing["jobs"].items()) {
    if (job["name"].text() == name) return job;
  }
  return {};
}

std::string limitOf(int hours) { return fmt::format("activeDeadlineSeconds: {}", hours * 3600); }

TEST(JobList, ShowsEveryKindOnceWithItsPlaceAndStart) {
  const std::string jobSet = workload(
      "JobSet", "set",
      "replicatedJobs: [{name: w, replicas: 2, template: {spec: {" + podTemplate({.gpus = 2, .runFor = "9h"}) + "}}}]");
  const std::string input =
      gpuNode("n1", 8, "nvidia.com/gpu.product: NVIDIA-H100") +
      gpuNode("n2", 8, "nvidia.com/gpu.product: NVIDIA-H100") + queueOfGpus(8) + jobSet + barePod("notebook") +
      workload("Deployment", "web", "replicas: 3") +
      ListedJob{.name = "a", .queue = "team", .annotations = "muster.dev/user: ada", .spec = limitOf(2)}.text() +
      ListedJob{.name = "b", .queue = "team", .annotations = "muster.dev/arrive-at: 10m", .spec = limitOf(3)}.text() +
      ListedJob{.name = "c", .queue = "team", .annotations = "muster.dev/arrive-at: 30m"}.text() +
      ListedJob{.name = "d", .queue = "team", .annotations = "muster.dev/arrive-at: 1h"}.text();
  const Value listing = askMuster({"jobs"}, input);
  std::vector<std::string> rows;
  for (const Value& job : listing["jobs"].items()) {
    rows.push_back(fmt::format("{} {} {} {} {} {} {}", job["kind"].text(), job["name"].text(), job["queue"].text(),
                               job["gpus"].integer(), job["state"].text(), job["place"].integer(),
                               job["expectedStartSeconds"].integer(-1)));
  }
  EXPECT_EQ(rows,
            (Arguments{"Job a team 8 Running 0 -1", "Pod notebook default 1 Running 0 -1",
                       "JobSet set default 4 Running 0 -1", "Deployment web default 3 Running 0 -1",
                       "Job b team 8 Waiting 1 3600", "Job c team 8 Waiting 2 14400", "Job d team 8 Waiting 3 -1"}));
  EXPECT_EQ(listedJob(listing, "a")["model"].text(), "NVIDIA-H100");
  EXPECT_EQ(listedJob(listing, "a")["runSeconds"].integer(), 3600);
  EXPECT_EQ(listedJob(listing, "b")["reason"].text(), "quota");
  EXPECT_EQ(askMuster({"jobs", "--user", "ada"}, input)["jobs"].items().size(), 1);
}

TEST(JobList, EndedJobsNeedAll) {
  const std::string input = gpuNode("n1", 16) + ListedJob{.name = "good", .runFor = "10m"}.text() +
                            ListedJob{.name = "late", .spec = limitOf(1)}.text();
  const RunResult plain = runMuster({"jobs", "-f", "-", "--until", "2h"}, input);
  EXPECT_EQ(plain.output, "");
  EXPECT_HAS(plain.errors, "Add --all to see 2 jobs");
  const Value all = askMuster({"jobs", "--all", "--until", "2h"}, input);
  EXPECT_EQ(listedJob(all, "good")["state"].text(), "Succeeded");
  EXPECT_EQ(listedJob(all, "good")["runSeconds"].integer(), 600);
  EXPECT_EQ(listedJob(all, "late")["state"].text(), "Failed");
  EXPECT_EQ(listedJob(all, "late")["reason"].text(), "DeadlineExceeded");
  EXPECT_EQ(listedJob(all, "late")["gpus"].integer(), 8);
}

TEST(JobList, FitsItsColumnsAndCutsNoName) {
  const std::string name(60, 'n');
  const std::string input =
      gpuNode("n1", 8, "nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3-of-a-very-special-kind") +
      ListedJob{.name = name, .annotations = "muster.dev/user: \"Zoë \\e[31m-with-a-very-long-name@example.org\""}
          .text() +
      ListedJob{.name = "other", .podSpec = "nodeSelector: {example.org/a-long-label: absent}"}.text();
  const std::string table = runMuster({"jobs", "-f", "-"}, input).output;
  EXPECT_HAS(table, name);
  EXPECT_FALSE(table.contains('\x1b'));
  for (const std::string_view line : split(table, '\n')) EXPECT_LE(report::displayWidth(line), 120) << line;
}

TEST(JobList, ASweepHoldsItsRoomUntilItsLastTurn) {
  for (const std::string queue : {"", "team"}) {
    const std::string input =
        gpuNode("n1", 8) + queueOfGpus(8) +
        ListedJob{.name = "sweep", .pods = 2, .gpus = 4, .queue = queue, .podSpec = limitOf(1), .completions = 10}
            .text() +
        ListedJob{.name = "next", .queue = queue, .annotations = "muster.dev/arrive-at: 10m"}.text();
    const int64_t start =
        listedJob(askMuster({"jobs", "--actions", "allocate"}, input), "next")["expectedStartSeconds"].integer();
    EXPECT_EQ(start, askMuster({"explain", "next", "--actions", "allocate"}, input)["expectedStartSeconds"].integer())
        << queue;
    EXPECT_EQ(start, (5 * 3600) - 600) << queue;
  }
}

// `jobs` runs the engine alone, and `explain -f` runs the whole simulation.
TEST(JobList, ItsForecastAgreesWithTheSimulation) {
  int compared = 0;
  for (unsigned seed = 1; seed <= 12; ++seed) {
    std::mt19937 random(seed);
    const std::string queue = seed % 2 == 0 ? "team" : "";
    std::string input = gpuNode("n1", 8) + gpuNode("n2", 8) + gpuNode("n3", 8) + queueOfGpus(24);
    for (int number = 0; number < 10; ++number) {
      const int pods = static_cast<int>(1 + (random() % 3));
      const int gpus = 2 << (random() % 3);
      input += ListedJob{.name = fmt::format("j{}", number),
                         .pods = pods,
                         .gpus = gpus,
                         .queue = queue,
                         .annotations = fmt::format("muster.dev/arrive-at: {}m", number),
                         .podSpec = limitOf(static_cast<int>(1 + (random() % 5)))}
                   .text();
    }
    const Value listing = askMuster({"jobs"}, input);
    for (const Value& job : listing["jobs"].items()) {
      if (job["state"].text() != "Waiting") continue;
      const Value answer = askMuster({"explain", std::string(job["name"].text())}, input);
      EXPECT_EQ(job["expectedStartSeconds"].integer(-1), answer["expectedStartSeconds"].integer(-2))
          << "seed " << seed << ", " << job["name"].text();
      EXPECT_EQ(job["place"].integer(), answer["aheadCount"].integer() + 1) << "seed " << seed;
      ++compared;
    }
  }
  EXPECT_GT(compared, 40);
}

TEST(JobList, ABareNameMeansTheJobAndAClashListsTheChoices) {
  const std::string input = gpuNode("n1", 8) + ListedJob{.name = "train", .gpus = 1}.text();
  EXPECT_EQ(askMuster({"explain", "train"}, input)["kind"].text(), "Job");
  const RunResult clash = runMuster({"explain", "train", "-f", "-"}, input + barePod("train"));
  EXPECT_EQ(clash.exitCode, 2);
  EXPECT_HAS(clash.errors, "job/train or pod/train");
  EXPECT_EQ(runMuster({"explain", "absent", "-f", "-"}, input).exitCode, 1);
}

TEST(PriorityAnnotation, CannotNameAClassThatAResourceQuotaRations) {
  const std::string rationing =
      "---\n{apiVersion: v1, kind: ResourceQuota, metadata: {name: q, namespace: other}, spec: {hard: {pods: 1}, "
      "scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: In, values: [top]}]}}}\n";
  for (const std::string queue : {"", "team"}) {
    const auto placeOf = [&](const std::string& named, const std::string& quota) {
      const std::string input =
          gpuNode("n1", 4) + queueOfGpus(8) + quota +
          "---\n{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: top}, value: 9}\n" +
          ListedJob{.name = "first", .queue = queue}.text() +
          ListedJob{.name = "eager",
                    .queue = queue,
                    .annotations = "muster.dev/arrive-at: 1m, muster.dev/priority-class: " + named}
              .text();
      return listedJob(askMuster({"jobs"}, input), "eager")["place"].integer();
    };
    EXPECT_EQ(placeOf("top", ""), 1) << queue;
    EXPECT_EQ(placeOf("top", rationing), 2) << queue;
    EXPECT_EQ(placeOf("system-node-critical", ""), 2) << queue;
  }
}

TEST(After, AJobHoldsNothingUntilAllBeforeItHaveSucceeded) {
  for (const std::string queue : {"", "team"}) {
    for (const std::string spec : {"", "suspend: true"}) {
      const std::string input =
          gpuNode("n1", 8) + queueOfGpus(8) + ListedJob{.name = "short", .gpus = 1, .runFor = "10m"}.text() +
          ListedJob{.name = "long", .gpus = 1, .runFor = "1h"}.text() +
          ListedJob{.name = "eval",
                    .gpus = 6,
                    .queue = queue,
                    .annotations = "muster.dev/after: 'job/short, Job/long'",
                    .spec = spec,
                    .runFor = "1m"}
              .text() +
          ListedJob{
              .name = "other", .gpus = 6, .queue = queue, .annotations = "muster.dev/arrive-at: 1m", .runFor = "5m"}
              .text();
      const Simulated run(input);
      EXPECT_EQ(run.times("bind", "other"), Times{60}) << queue << spec;
      EXPECT_EQ(run.times("bind", "eval"), Times{3600}) << queue << spec;
      EXPECT_EQ(listedJob(askMuster({"jobs", "--until", "20m"}, input), "eval")["reason"].text(), "after long");
      EXPECT_HAS(std::string(askMuster({"explain", "eval", "--until", "20m"}, input)["message"].text()),
                 "it waits for Job long");
    }
  }
}

TEST(After, AJobThatCannotSucceedIsNamed) {
  const auto messageOf = [](const std::string& after) {
    const std::string input =
        gpuNode("n1", 8) + queueOfGpus(8) + ListedJob{.name = "train", .gpus = 1, .spec = limitOf(1)}.text() +
        ListedJob{.name = "eval", .gpus = 1, .queue = "team", .annotations = "muster.dev/after: " + after}.text();
    EXPECT_EQ(Simulated(input, {"--until", "3h"}).times("bind", "eval"), Times{}) << after;
    return std::string(listedJob(askMuster({"jobs", "--until", "3h"}, input), "eval")["message"].text());
  };
  EXPECT_HAS(messageOf("Job/train"), "Job train, which has failed");
  EXPECT_HAS(messageOf("Job/train/another-uid"), "Job train, which does not exist");
  EXPECT_HAS(messageOf("JobSet/train"), "JobSet train, which does not exist");
  EXPECT_HAS(messageOf("train"), "is not the KIND/NAME");
}

}  // namespace
}  // namespace muster::test
