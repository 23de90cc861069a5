// What users' questions cost, with a long line of queued Jobs: the asker's wait, and the scheduler's admissions.
#include <unistd.h>

#include <algorithm>
#include <set>
#include <thread>

#include "base/error.h"
#include "base/signals.h"
#include "kube/watch.h"
#include "local/cluster.h"
#include "manifest/json.h"
#include "manifest/yaml.h"

namespace muster {
namespace {

using manifest::Value;
using Words = std::vector<std::string>;

constexpr size_t kTeams = 10;
constexpr size_t kRunningEach = 16;
constexpr size_t kJobsEachRound = 1500;
constexpr int kRounds = 4;
constexpr int kTimings = 7;
// This is how often `jobs --watch` asks.
constexpr auto kAskersPause = std::chrono::seconds(2);
constexpr Duration kPatience = 15 * kMinute;

double medianOf(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

// No Job controller runs, so admitted Jobs hold their quota for their declared time, and make no pods.
class Bench {
 public:
  Bench(const std::string& folder, std::string muster, size_t waiting)
      : muster_(std::move(muster)), waiting_(waiting), cluster_(folder, Process::Lifetime::EndsWithParent, muster_) {
    const size_t gpus = (kTeams * kRunningEach) + (kJobsEachRound * ((2 * kRounds) + 1));
    cluster_.start(
        {.fleet = {.nodeCount = static_cast<int>((gpus / 8) + 1), .gpus = 8, .controller = fleet::ControllerKind::None},
         .controllerManager = false});
    client_.emplace(loop_, kube::loadConfig(cluster_.kubeconfig()), kube::ClientOptions{.parallelism = 16});
  }

  int run() {
    fillQueues();
    const Words jobs{muster_, "jobs"};
    const Words explain{muster_, "explain", fmt::format("job-{}", waiting_ - 1)};
    checkAnswers(jobs, explain);
    const double kubectl = secondsOf({"kubectl", "get", "jobs"});
    fmt::print("{} waiting Jobs in {} ClusterQueues\n{:20}{:>10}{:>18}\n", waiting_, kTeams, "COMMAND", "SECONDS",
               "TIMES KUBECTL'S");
    fmt::print("{:20}{:10.2f}\n", "kubectl get jobs", kubectl);
    bool met = true;
    for (const Words& command : {jobs, explain}) {
      const double seconds = secondsOf(command);
      met &= seconds <= 2 * kubectl;
      fmt::print("{:20}{:10.2f}{:18.2f}\n", "muster " + command[1], seconds, seconds / kubectl);
    }
    fflush(stdout);
    met &= compareAdmissions({jobs, explain});
    if (!met) fmt::print("MISSED a goal: twice kubectl's time at most, and admissions slower by less than 10%\n");
    return met ? 0 : 1;
  }

 private:
  std::string output(const Words& command) const {
    RunResult result = runProgram(command, {.environment = {"KUBECONFIG=" + cluster_.kubeconfig()}});
    if (result.exitCode != 0) fail("{} failed: {}", command[1], result.errors);
    return std::move(result.output);
  }

  double secondsOf(const Words& command) const {
    std::vector<double> seconds;
    for (int run = 0; run < kTimings; ++run) {
      const Time start = steadyClock();
      output(command);
      seconds.push_back(toSeconds(steadyClock() - start));
    }
    return medianOf(seconds);
  }

  void addQueue(const std::string& name, const std::string& space, size_t gpus) {
    const auto create = [&](const std::string& fields) {
      client_->create(manifest::parseYaml(fmt::format("{{apiVersion: kueue.x-k8s.io/v1beta2, {}}}", fields)));
    };
    create(
        fmt::format("kind: ClusterQueue, metadata: {{name: {}}}, spec: {{namespaceSelector: {{}}, resourceGroups: [{{"
                    "coveredResources: [nvidia.com/gpu], flavors: [{{name: gpu, resources: [{{name: nvidia.com/gpu, "
                    "nominalQuota: {}}}]}}]}}]}}",
                    name, gpus));
    create(fmt::format("kind: LocalQueue, metadata: {{name: {0}, namespace: {1}}}, spec: {{clusterQueue: {0}}}", name,
                       space));
  }

  // Each has its own time limit, so that a forecast has the most to do.
  static kube::Request newJob(const std::string& space, size_t number, const std::string& queue) {
    return kube::Request::post(
        kube::resources::jobs().path(space),
        manifest::parseYaml(fmt::format(
            "{{metadata: {{name: job-{}, labels: {{kueue.x-k8s.io/queue-name: {}}}}}, spec: {{activeDeadlineSeconds: "
            "{}, template: {{spec: {{restartPolicy: Never, containers: [{{name: main, image: none, resources: "
            "{{limits: {{nvidia.com/gpu: 1}}}}}}]}}}}}}}}",
            number, queue, 3600 + (number % 24 * 600))));
  }

  void fillQueues() {
    client_->create(
        manifest::parseYaml("{apiVersion: kueue.x-k8s.io/v1beta2, kind: ResourceFlavor, metadata: {name: gpu}}"));
    client_->create(manifest::parseYaml("{apiVersion: v1, kind: Namespace, metadata: {name: open}}"));
    addQueue("open", "open", kJobsEachRound * ((2 * kRounds) + 1));
    for (size_t team = 0; team < kTeams; ++team) addQueue(fmt::format("team-{}", team), "default", kRunningEach);
    const size_t total = waiting_ + (kTeams * kRunningEach);
    std::set<std::string> explained;
    const auto onChanged = [&](const Value& workload) {
      if (!workload["status"]["conditions"].isNull()) explained.emplace(workload["metadata"]["name"].text());
    };
    const kube::Watch workloads(*client_, {.resource = {"kueue.x-k8s.io/v1beta2", "Workload", "workloads"}},
                                {.onChanged = onChanged});
    client_->sendAll(total,
                     [](size_t index) { return newJob("default", index, fmt::format("team-{}", index % kTeams)); });
    if (!loop_.runUntil([&] { return explained.size() == total; }, kPatience))
      fail("only {} Workloads have a status:\n{}", explained.size(), cluster_.logTail("scheduler"));
    // Their events are still being written.
    loop_.runFor(20 * kSecond);
  }

  // A quick answer is worth nothing unless it is whole.
  void checkAnswers(Words jobs, Words explain) const {
    jobs.insert(jobs.end(), {"-o", "json"});
    explain.insert(explain.end(), {"-o", "json"});
    const Value listing = manifest::parseJson(output(jobs));
    const auto having = [&](std::string_view key) {
      return std::ranges::count_if(listing["jobs"].items(), [&](const Value& job) { return !job[key].isNull(); });
    };
    const Value answer = manifest::parseJson(output(explain));
    if (std::cmp_not_equal(having("place"), waiting_) || answer["aheadCount"].integer() == 0)
      fail("{} jobs have a place in line, and explain says {}", having("place"), manifest::toJson(answer));
    fmt::print("The forecast reaches the start of {} jobs.\n", having("expectedStartSeconds"));
  }

  // This counts from the first creation until the last Job is resumed.
  double admissionsPerSecond(const std::set<std::string>& admitted) {
    const size_t before = admitted.size();
    const Time start = steadyClock();
    client_->sendAll(kJobsEachRound, [&](size_t index) { return newJob("open", before + index, "open"); });
    if (!loop_.runUntil([&] { return admitted.size() == before + kJobsEachRound; }, kPatience))
      fail("only {} Jobs were admitted:\n{}", admitted.size() - before, cluster_.logTail("scheduler"));
    return kJobsEachRound / toSeconds(steadyClock() - start);
  }

  bool compareAdmissions(const std::vector<Words>& commands) {
    std::set<std::string> admitted;
    const auto onChanged = [&](const Value& job) {
      if (!job["spec"]["suspend"].boolean()) admitted.emplace(job["metadata"]["name"].text());
    };
    const kube::Watch jobs(*client_, {.resource = kube::resources::jobs(), .space = "open"}, {.onChanged = onChanged});
    admissionsPerSecond(admitted);
    std::vector<double> quiet;
    std::vector<double> asked;
    int answers = 0;
    const auto keepAsking = [&](const std::stop_token& stop) {
      for (; !stop.stop_requested(); std::this_thread::sleep_for(kAskersPause))
        output(commands[answers++ % commands.size()]);
    };
    // The order is quiet, asked, asked, quiet, so that the cluster's growth favours neither.
    for (int round = 0; round < 2 * kRounds; ++round) {
      loop_.runFor(8 * kSecond);
      const bool asks = round % 4 == 1 || round % 4 == 2;
      const std::jthread asker = asks ? std::jthread(keepAsking) : std::jthread();
      (asks ? asked : quiet).push_back(admissionsPerSecond(admitted));
    }
    const double slowdown = 1 - (medianOf(asked) / medianOf(quiet));
    fmt::print(
        "Admissions a second: {:.1f} with no questions ({:.1f} to {:.1f}), and {:.1f} beside {} ({:.1f} to {:.1f})\n",
        medianOf(quiet), std::ranges::min(quiet), std::ranges::max(quiet), medianOf(asked), answers,
        std::ranges::min(asked), std::ranges::max(asked));
    fmt::print("That is a change of {:+.1f}%.\n", -100 * slowdown);
    return slowdown < 0.1;
  }

  std::string muster_;
  size_t waiting_;
  local::Cluster cluster_;
  kube::EventLoop loop_;
  std::optional<kube::Client> client_;
};

}  // namespace
}  // namespace muster

int main(int count, char** arguments) {
  try {
    if (count != 3) muster::fail("usage: questions_benchmark MUSTER JOBS");
    muster::catchStopSignals();
    std::string folder = "/tmp/muster-questions-XXXXXX";
    if (mkdtemp(folder.data()) == nullptr) muster::fail("cannot make a folder in /tmp");
    return muster::Bench(folder, arguments[1], std::max(std::stoul(arguments[2]), 500UL)).run();
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
}
