#include <csignal>
#include <map>

#include "kube/watch.h"
#include "manifest/json.h"
#include "replicas.h"
#include "support/failures.h"

namespace muster::test {
namespace {

using manifest::Value;

// This follows every pod by a watch of its own, so it shares nothing with the history.
class PodTimes {
 public:
  explicit PodTimes(kube::Client& client)
      : watch_(client, {.resource = kube::resources::pods(), .wholeObjects = true},
               {.onChanged = [this](const Value& pod) { note(pod, kNever); },
                .onDeleted = [this](const Value& pod) { note(pod, wallClock()); }}) {}

  bool allEnded() const {
    return std::ranges::all_of(pods_, [](const auto& entry) { return entry.second.ended != kNever; });
  }
  // These are by job.
  std::map<std::string, double> gpuSeconds() const {
    std::map<std::string, double> seconds;
    for (const auto& [uid, pod] : pods_) seconds[pod.job] += pod.gpus * toSeconds(pod.ended - pod.bound);
    return seconds;
  }

 private:
  struct Times {
    std::string job;
    int gpus = 0;
    Time bound = 0;
    Time ended = kNever;
  };

  void note(const Value& pod, Time gone) {
    const Value& metadata = pod["metadata"];
    const auto bound = parseTimestamp(metadata["annotations"]["muster.dev/bound-at"].text());
    if (!bound) return;
    const std::string gpus(pod["spec"]["containers"].items()[0]["resources"]["limits"]["nvidia.com/gpu"].text());
    const Times first{"default/" + std::string(metadata["labels"]["gang"].text()), std::stoi(gpus), *bound};
    Times& times = pods_.try_emplace(std::string(metadata["uid"].text()), first).first->second;
    times.ended = std::min(times.ended, gone);
    for (const Value& container : pod["status"]["containerStatuses"].items()) {
      // A kubelet writes whole seconds, and this clock says when in that second.
      if (const auto finished = parseTimestamp(container["state"]["terminated"]["finishedAt"].text()))
        times.ended = std::min({times.ended, *finished + 999, wallClock()});
    }
  }

  std::map<std::string, Times> pods_;
  kube::Watch watch_;
};

// Every third is deleted with its pods as soon as it ends.
std::string jobOfSeconds(int serial, Duration runFor) {
  std::string text =
      GangText{.name = fmt::format("job-{}", serial), .pods = 1 + serial % 3, .gpusEach = 1 + serial % 2}.yaml();
  text.replace(text.find("run-for: 24h"), 12, fmt::format("run-for: {}ms", runFor));
  if (serial % 3 == 1) text.replace(text.find("backoffLimit"), 0, "ttlSecondsAfterFinished: 0\n  ");
  return text;
}

Value usageBy(LiveCluster& cluster, const std::string& by) {
  const RunResult result = cluster.muster({"usage", "--by", by, "-o", "json"});
  EXPECT_EQ(result.exitCode, 0) << result.errors;
  return manifest::parseJson(result.output);
}

// A standby takes over from the first ten. After that nothing watches until the one replica is back.
TEST(LiveFailover, TwentyKillsLeaveUsageWithinAHundredthOfThePodsOwnTimes) {
  constexpr int kKills = 20;
  constexpr int kJobsBetweenKills = 3;
  ReplicatedCluster cluster(12);
  const PodTimes pods(cluster.client());
  cluster.start("a");
  cluster.start("b");
  int jobs = 0;
  for (int kill = 0; kill < kKills; ++kill) {
    std::string leader;
    ASSERT_TRUE(cluster.eventually([&] {
      leader = cluster.leader();
      return !leader.empty();
    }));
    if (kill == kKills / 2) cluster.processes().stopProcess(leader == "a" ? "b" : "a", 0);
    for (int added = 0; added < kJobsBetweenKills; ++added, ++jobs)
      cluster.apply(jobOfSeconds(jobs, 14 * kSecond + jobs * 3701 % (14 * kSecond)));
    cluster.loop().runFor(1500 + kill * 677 % 2500);
    cluster.replica(leader).signal(SIGKILL);
    // This one began two kills ago, and is likely to be running.
    if (kill >= 2) {
      cluster.client().remove(
          kube::resources::jobs().path("default", fmt::format("job-{}", jobs - 3 * kJobsBetweenKills)),
          Value::object({{"propagationPolicy", "Background"}}));
    }
    cluster.loop().runFor(1200);
    cluster.start(leader);
  }
  ASSERT_TRUE(cluster.eventually([&] { return pods.allEnded() && std::ssize(pods.gpuSeconds()) == jobs; }, kMinute));
  ASSERT_TRUE(cluster.eventually([&] { return usageBy(cluster, "queue")["running"] == 0; }));

  const std::map<std::string, double> own = pods.gpuSeconds();
  double expected = 0;
  for (const auto& [job, seconds] : own) expected += seconds;
  const Value total = usageBy(cluster, "queue")["total"];
  const double counted = total["gpuHours"].number() * 3600;
  fmt::print("{} jobs: the pods had {:.1f} GPU seconds, and usage says {:.1f}\n", jobs, expected, counted);
  EXPECT_NEAR(counted, expected, expected / 100);
  EXPECT_EQ(total["attempts"].integer(), jobs);
  const Value byJob = usageBy(cluster, "job");
  EXPECT_NEAR(byJob["total"]["gpuHours"].number() * 3600, counted, 0.1);
  for (const Value& row : byJob["rows"].items()) {
    // A job has at most six GPUs, and a guessed end is off by at most three seconds or so.
    EXPECT_NEAR(row["gpuHours"].number() * 3600, own.at(std::string(row["job"].text())), 6 * 4) << row["job"].text();
    EXPECT_EQ(row["attempts"].integer(), 1) << row["job"].text();
  }
  EXPECT_TRUE(mentions(manifest::toJson(byJob["warnings"]), "a stretch is missing"));
}

}  // namespace
}  // namespace muster::test
