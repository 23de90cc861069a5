#include "control/controller.h"
#include "dialect/history/attempt.h"
#include "manifest/yaml.h"
#include "sim/run.h"

namespace muster::test {
namespace {

using dialect::Attempt;
using manifest::Value;

constexpr Time kNoon = 1'800'000'000'000;

// A live controller, with the objects and the time supplied by hand. Times are seconds after noon.
class Watcher {
 public:
  explicit Watcher(const std::string& objects = "")
      : controller_({.onAttempt = [this](const Attempt& attempt) { logged.push_back(attempt); }}) {
    apply(gpuNode("n1", 64) + objects);
  }

  void apply(const std::string& yaml) {
    manifest::forEachYamlObject(yaml, [this](const Value& object) {
      controller_.apply(*control::findKind(object["apiVersion"].text(), object["kind"].text()), object, kNoon);
    });
  }
  void removePod(const std::string& name) { controller_.removePod("default", name); }
  void standBy(int at) { EXPECT_TRUE(controller_.catchUp(kNoon + at * kSecond).writes.empty()); }
  // Patches go through, and come back as the Job's annotations.
  void step(int at) {
    for (const control::Write& write : controller_.step(kNoon + at * kSecond).writes) {
      const Value& annotations = std::get<control::Patch>(write.action).patch["metadata"]["annotations"];
      if (const Value& attempts = annotations[dialect::kAttemptsAnnotation]; !attempts.isNull()) {
        ++patches;
        kept = manifest::parseJson(attempts.text());
        apply(job("annotations: " + manifest::toJson(annotations)));
      }
      controller_.settle(write.id, control::WriteOutcome::Done);
    }
  }

  static std::string job(const std::string& metadata = "") {
    return "---\n{apiVersion: batch/v1, kind: Job, metadata: {name: train, uid: u1, " + metadata +
           "}, spec: {completionMode: Indexed, parallelism: 2, completions: 2}}\n";
  }

  std::vector<Attempt> logged;
  int patches = 0;
  Value kept;

 private:
  control::Controller controller_;
};

struct BoundPod {
  std::string name;
  int from = 0;
  // The Job's, if it has one.
  std::optional<int> rank;
  int gpus = 4;
  std::string queue;

  std::string text(const std::string& status = "phase: Running", const std::string& metadata = "") const {
    const std::string owner =
        "ownerReferences: [{apiVersion: batch/v1, kind: Job, name: train, uid: u1, controller: true}], ";
    return fmt::format(
        "---\n{{apiVersion: v1, kind: Pod, metadata: {{name: {0}, uid: {0}, {1}{2} annotations: {{muster.dev/bound-at: "
        "'{3}'}}, labels: {{{4}{5}}}}}, spec: {{nodeName: n1, restartPolicy: Never, containers: [{{resources: "
        "{{limits: "
        "{{cpu: 1, nvidia.com/gpu: {6}}}}}}}]}}, status: {{{7}}}}}\n",
        name, rank ? owner : "", metadata, formatTimestamp(kNoon + from * kSecond),
        rank ? fmt::format("batch.kubernetes.io/job-completion-index: '{}', ", *rank) : "",
        queue.empty() ? "" : "kai.scheduler/queue: " + queue, gpus, status);
  }
  std::string exited(int at, int code = 0, const std::string& metadata = "") const {
    return text(
        fmt::format("phase: {}, containerStatuses: [{{state: {{terminated: {{exitCode: {}, finishedAt: '{}'}}}}}}]",
                    code == 0 ? "Succeeded" : "Failed", code, formatTimestamp(kNoon + at * kSecond)),
        metadata);
  }
};

const std::string kDeleted = "deletionTimestamp: '2030-01-01T00:00:00Z',";

TEST(Attempts, AGangThatSucceedsIsOneRecordAndNoWrite) {
  Watcher watcher(Watcher::job());
  const BoundPod first{"a", 0, 0};
  const BoundPod second{"b", 0, 1};
  watcher.apply(first.text() + second.text());
  watcher.step(0);
  watcher.apply(first.exited(100));
  watcher.step(100);
  EXPECT_TRUE(watcher.logged.empty());
  watcher.apply(second.exited(200));
  watcher.step(200);
  watcher.removePod("a");
  watcher.removePod("b");
  watcher.step(300);
  ASSERT_EQ(watcher.logged.size(), 1);
  const Attempt& attempt = watcher.logged[0];
  EXPECT_EQ(attempt.outcome, Attempt::Ending::Succeeded);
  EXPECT_EQ(attempt.name.view(), "train");
  EXPECT_EQ(attempt.gpus.most, 8);
  EXPECT_EQ(attempt.gpus.seconds, 4 * 100 + 4 * 200);
  EXPECT_EQ(attempt.ended - attempt.started, 200 * kSecond);
  EXPECT_FALSE(attempt.recovered);
  EXPECT_EQ(watcher.patches, 0);
}

TEST(Attempts, TheJobKeepsTheLastTenAndBlamesNoPodThatWasKilled) {
  Watcher watcher(Watcher::job());
  for (int round = 0; round < 12; ++round) {
    const int at = round * 100;
    const BoundPod killed{fmt::format("a{}", round), at, 0, 0};
    const BoundPod crashed{fmt::format("b{}", round), at, 1, 0};
    watcher.apply(killed.text() + crashed.text());
    watcher.step(at);
    watcher.apply(killed.exited(at + 10, 143, kDeleted) + crashed.exited(at + 10, round + 1));
    watcher.step(at + 10);
  }
  EXPECT_EQ(watcher.logged.size(), 12);
  EXPECT_EQ(watcher.patches, 12);
  ASSERT_EQ(watcher.kept.items().size(), 10);
  EXPECT_EQ(watcher.kept.items()[0]["firstFailure"]["exitCode"].integer(), 3);
  EXPECT_EQ(watcher.kept.items()[9]["outcome"].text(), "Failed");
  EXPECT_EQ(manifest::toJson(watcher.kept.items()[9]["firstFailure"]),
            R"({"pod":"b11","node":"n1","rank":1,"exitCode":12})");
}

TEST(Attempts, AGangThatIsRefilledCarriesOn) {
  Watcher watcher(Watcher::job());
  const BoundPod steady{"a", 0, 0};
  const BoundPod crashed{"b", 0, 1};
  const BoundPod replacement{"c", 20, 1};
  watcher.apply(steady.text() + crashed.text());
  watcher.step(0);
  watcher.apply(crashed.exited(10, 7));
  watcher.step(10);
  watcher.apply(replacement.text());
  watcher.step(20);
  watcher.apply(steady.exited(50) + replacement.exited(50));
  watcher.step(50);
  ASSERT_EQ(watcher.logged.size(), 1);
  EXPECT_EQ(watcher.logged[0].outcome, Attempt::Ending::Succeeded);
  EXPECT_EQ(watcher.logged[0].firstFailure.value_or(Attempt::FailedPod()).pod, "b");
  EXPECT_EQ(watcher.logged[0].gpus.seconds, 4 * (50 + 10 + 30));
}

TEST(Attempts, AFailedIndexIsNotMadeUpForByAnother) {
  Watcher watcher(Watcher::job());
  const BoundPod steady{"a", 0, 0};
  const BoundPod crashed{"b", 0, 1};
  const BoundPod next{"c", 20, 2};
  watcher.apply(steady.text() + crashed.text());
  watcher.step(0);
  watcher.apply(crashed.exited(10, 7));
  watcher.step(10);
  watcher.apply(next.text());
  watcher.step(20);
  watcher.apply(steady.exited(50) + next.exited(50));
  watcher.step(50);
  ASSERT_EQ(watcher.logged.size(), 1);
  EXPECT_EQ(watcher.logged[0].outcome, Attempt::Ending::Failed);
  EXPECT_EQ(watcher.logged[0].firstFailure.value_or(Attempt::FailedPod()).rank, 1);
}

TEST(Attempts, TheLastToStartIsTheBorrowerForAsLongAsTheQueueIsOverQuota) {
  Watcher watcher(kaiQueue("team", 6, -1));
  const BoundPod early{.name = "early", .queue = "team"};
  const BoundPod late{.name = "late", .from = 10, .queue = "team"};
  watcher.apply(early.text());
  watcher.step(0);
  watcher.apply(late.text());
  watcher.step(10);
  watcher.apply(kaiQueue("team", 5, -1));
  watcher.step(30);
  watcher.apply(early.exited(40));
  watcher.step(40);
  watcher.apply(late.exited(100));
  watcher.step(100);
  ASSERT_EQ(watcher.logged.size(), 2);
  EXPECT_EQ(watcher.logged[0].gpus.borrowedSeconds, 0);
  EXPECT_EQ(watcher.logged[1].gpus.borrowedSeconds, 2 * 20 + 3 * 10);
}

TEST(Attempts, ANewLeaderLogsWhatEndedInTheLastHourAndCarriesOnWithTheRest) {
  const BoundPod running{"running", 4000};
  Watcher watcher(Watcher::job() + BoundPod{"old"}.exited(10) + running.text() + BoundPod{"a", 4000, 0}.exited(4100) +
                  BoundPod{"b", 4000, 1}.exited(4100, 3));
  watcher.standBy(5000);
  EXPECT_TRUE(watcher.logged.empty());
  watcher.step(5010);
  ASSERT_EQ(watcher.logged.size(), 1);
  EXPECT_TRUE(watcher.logged[0].recovered);
  EXPECT_EQ(watcher.logged[0].gpus.most, 8);
  EXPECT_EQ(watcher.logged[0].gpus.seconds, 800);
  EXPECT_EQ(watcher.patches, 1);
  watcher.apply(running.exited(6000));
  watcher.step(6000);
  ASSERT_EQ(watcher.logged.size(), 2);
  EXPECT_EQ(watcher.logged[1].gpus.seconds, 8000);
}

TEST(Attempts, ARecordIsBoundedHoweverManyPodsPassThrough) {
  Watcher watcher(Watcher::job());
  const auto pod = [](int number) { return BoundPod{fmt::format("p{}", number), number * 10, number, 1}; };
  watcher.apply(pod(0).text());
  for (int number = 1; number <= 100; ++number) {
    watcher.apply(pod(number).text());
    watcher.step(number * 10);
    watcher.apply(pod(number - 1).exited(number * 10 + 5));
    watcher.step(number * 10 + 5);
  }
  watcher.apply(pod(100).exited(1015));
  watcher.step(1015);
  ASSERT_EQ(watcher.logged.size(), 1);
  EXPECT_EQ(watcher.logged[0].gpus.seconds, 101 * 15);
  EXPECT_EQ(watcher.logged[0].pods.size(), 32);
}

TEST(Attempts, ExplainSaysWhyEachEnded) {
  const std::string input = gpuNode("n1", 2) + urgentPod(2, "1m", "2m") +
                            workload("Job", "train", "parallelism: 2, completions: 2, completionMode: Indexed",
                                     {.podSpec = "activeDeadlineSeconds: 300"});
  const Value attempts = askMuster({"explain", "job/train", "--until", "9m"}, input)["attempts"];
  ASSERT_GE(attempts.items().size(), 2);
  EXPECT_EQ(attempts.items()[0]["outcome"].text(), "Evicted");
  EXPECT_HAS(std::string(attempts.items()[0]["message"].text()), "urgent");
  EXPECT_EQ(attempts.items()[1]["outcome"].text(), "Failed");
  const std::string text = runMuster({"explain", "job/train", "-f", "-", "--until", "9m"}, input).output;
  EXPECT_HAS(text, "first to fail was rank 0 (pod train-0-");
  EXPECT_HAS(text, "on node n1 (DeadlineExceeded)");
  EXPECT_EQ(askMuster({"explain", "pod/urgent", "--until", "9m"}, input)["attempts"].items().size(), 1);
}

TEST(Attempts, AnAnnotationThatWasCopiedOrDamagedIsNoHistory) {
  const auto listed = [](const std::string& created, const std::string& annotation) {
    Value metadata = Value::object({{"creationTimestamp", created}});
    metadata.at("annotations").at(dialect::kAttemptsAnnotation) = annotation;
    return dialect::storedAttempts(metadata).size();
  };
  const std::string one = R"([{"started":"2026-01-02T00:00:00Z","ended":"2026-01-02T01:00:00Z","outcome":"Failed"}])";
  EXPECT_EQ(listed("2026-01-01T00:00:00Z", one), 1);
  EXPECT_EQ(listed("2026-01-03T00:00:00Z", one), 0);
  EXPECT_EQ(listed("2026-01-01T00:00:00Z", "[{"), 0);
}

}  // namespace
}  // namespace muster::test
