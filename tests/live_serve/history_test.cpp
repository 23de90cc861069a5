#include <fmt/core.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <map>

#include "base/files.h"
#include "manifest/json.h"
#include "scene.h"

namespace muster::test {
namespace {

using manifest::Value;

std::string timedJob(const std::string& name, int pods, int gpus, const std::string& queue, const std::string& runFor) {
  std::string text = PodText{.app = name, .gpus = gpus, .labels = "kai.scheduler/queue: " + queue}.job(pods, true);
  return text.replace(text.find("run-for: 1h"), 11, "run-for: " + runFor);
}

Value answerOf(Scene& scene, std::vector<std::string> arguments) {
  arguments.insert(arguments.end(), {"-o", "json"});
  const RunResult result = scene.muster(arguments);
  EXPECT_EQ(result.exitCode, 0) << result.errors;
  return manifest::parseJson(result.output);
}

Time timeOf(const Value& stamp) { return parseTimestamp(stamp.text()).value_or(0); }

// On 2 nodes with 8 GPUs each, of which no two of these jobs fit together.
void expectUsageAndReplayToMatch(Scene& scene) {
  const std::string queues =
      kaiQueueText("red", 12, "preemptMinRuntime: 1h, reclaimMinRuntime: 1h") + kaiQueueText("blue", 16);
  scene.apply(queues + timedJob("zulu", 2, 8, "red", "1h"));
  ASSERT_TRUE(scene.eventuallyBound("zulu", 2));
  scene.apply(timedJob("mike", 2, 5, "red", "2s"));
  ASSERT_TRUE(scene.eventually([&] { return scene.pods("app=mike").size() == 2; }));
  scene.apply(timedJob("alfa", 4, 3, "blue", "2s"));
  ASSERT_TRUE(scene.eventually([&] { return scene.pods("app=alfa").size() == 4; }));
  for (const Value& pod : scene.pods("app in (alfa, mike)"))
    ASSERT_TRUE(scene.eventuallyTold(std::string(pod["metadata"]["name"].text()), "FailedScheduling"));
  ASSERT_EQ(scene.kubectl({"annotate", "pods", "-l", "app=zulu", "--overwrite", "muster.dev/run-for=2s"}).exitCode, 0);
  const std::string log = scene.processes().logPath("scheduler");
  ASSERT_TRUE(
      scene.eventually([&] { return answerOf(scene, {"usage", "-f", log})["total"]["attempts"] == 3; }, 2 * kMinute));

  std::map<std::string, double> gpuSeconds;
  std::map<Time, std::string> starts;
  for (const Value& pod : scene.pods()) {
    const Time bound = timeOf(pod["metadata"]["annotations"]["muster.dev/bound-at"]);
    const Time finished = timeOf(pod["status"]["containerStatuses"].items()[0]["state"]["terminated"]["finishedAt"]);
    const std::string gpus(pod["spec"]["containers"].items()[0]["resources"]["limits"]["nvidia.com/gpu"].text());
    // A kubelet writes whole seconds.
    gpuSeconds[std::string(pod["metadata"]["labels"]["app"].text())] +=
        std::stod(gpus) * (toSeconds(finished - bound) + 0.5);
    starts[bound] = pod["metadata"]["labels"]["app"].text();
  }
  const Value usage = answerOf(scene, {"usage", "-f", log, "--by", "job"});
  for (const auto& [row, name, gpus] : {std::tuple(0, "alfa", 12), {1, "mike", 10}, {2, "zulu", 16}})
    EXPECT_NEAR(usage["rows"].items()[row]["gpuHours"].number() * 3600, gpuSeconds[name], gpus * 0.51) << name;
  EXPECT_EQ(usage["rows"].items()[0]["borrowedGpuHours"].number(), 0);
  EXPECT_GT(usage["rows"].items()[2]["borrowedGpuHours"].number(), 0);

  const std::string cluster = scene.processes().folder() + "/cluster.yaml";
  writeFile(cluster, scene.kubectl({"get", "nodes", "-o", "yaml"}).output + queues);
  const Value replay = answerOf(scene, {"simulate", "-f", log, "-f", cluster});
  std::vector<std::string> replayed;
  for (const Value& event : replay["events"].items()) {
    const std::string job(event["pod"].text().substr(0, 4));
    if (event["type"] == "bind" && std::ranges::count(replayed, job) == 0) replayed.push_back(job);
  }
  std::vector<std::string> happened;
  happened.reserve(starts.size());
  for (const auto& [time, job] : starts) happened.push_back(job);
  EXPECT_EQ(replayed, happened);

  // The next leader finds the same pods, and logs them again.
  const std::string firstLog = scene.processes().folder() + "/first.log";
  writeFile(firstLog, readFile(log));
  scene.processes().stopProcess("scheduler");
  writeFile(log, "");
  scene.processes().startScheduler(local::Scheduler::Muster, {"--log-format=json"});
  ASSERT_TRUE(scene.eventually([&] { return answerOf(scene, {"usage", "-f", log})["total"]["attempts"] == 3; }));
  EXPECT_EQ(answerOf(scene, {"usage", "-f", log, "-f", firstLog, "--by", "job"}), usage);
  EXPECT_TRUE(scene.job("zulu")["metadata"]["annotations"]["muster.dev/attempts"].isNull());
}

void expectARestartToBeExplainedOnceItsPodsAreGone(Scene& scene) {
  scene.apply(R"(
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata: {name: train}
spec:
  failurePolicy: {maxRestarts: 3}
  replicatedJobs:
    - name: w
      replicas: 2
      template:
        spec:
          {parallelism: 2, completions: 2, completionMode: Indexed, backoffLimit: 0,
           template: {metadata: {labels: {app: train}, annotations: {muster.dev/run-for: 1h}},
                      spec: {schedulerName: muster, restartPolicy: Never, terminationGracePeriodSeconds: 1,
                             containers: [{name: main, image: work, resources: {limits: {nvidia.com/gpu: 1}}}]}}}
)");
  ASSERT_TRUE(scene.eventuallyBound("train", 4));
  const Value victim =
      scene.pods("app=train,jobset.sigs.k8s.io/job-index=1,batch.kubernetes.io/job-completion-index=1").at(0);
  const std::string name(victim["metadata"]["name"].text());
  ASSERT_EQ(scene.kubectl({"annotate", "pod", name, "muster.dev/exit-code=42", "muster.dev/fail-after=0s"}).exitCode,
            0);
  Value attempts;
  ASSERT_TRUE(scene.eventually(
      [&] {
        if (!scene.pod(name).isNull()) return false;
        attempts = answerOf(scene, {"explain", "jobset/train"})["attempts"];
        return attempts.items().size() == 2 && attempts.items()[1]["outcome"] == "Running";
      },
      2 * kMinute))
      << manifest::toJson(attempts);
  EXPECT_EQ(attempts.items()[0]["outcome"].text(), "Failed");
  const std::string text = scene.muster({"explain", "jobset/train"}).output;
  const std::string blame =
      fmt::format("rank 3 (pod {}) on node {}, with exit code 42", name, victim["spec"]["nodeName"].text());
  EXPECT_TRUE(text.contains(blame)) << text;
}

TEST(History, UsageReplayAndExplainAgreeWithWhatThePodsDid) {
  Scene scene(2, 8);
  expectUsageAndReplayToMatch(scene);
  expectARestartToBeExplainedOnceItsPodsAreGone(scene);
}

}  // namespace
}  // namespace muster::test
