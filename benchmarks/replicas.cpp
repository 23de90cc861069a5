// Two replicas of serve under the chart's account: how soon the standby takes over, and whether their memory is flat.
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "base/files.h"
#include "base/signals.h"
#include "fleet/views.h"
#include "install/install.h"
#include "kube/watch.h"
#include "local/cluster.h"
#include "manifest/yaml.h"

namespace muster {
namespace {

using kube::Request;
using manifest::Value;

constexpr Duration kPatience = 10 * kMinute;

std::string newFolder() {
  std::string folder = "/tmp/muster-replicas-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) fail("cannot make a folder in /tmp");
  return folder;
}

class Pair {
 public:
  Pair(const std::string& muster, int nodes) : cluster_(newFolder(), Process::Lifetime::EndsWithParent, muster) {
    cluster_.start({.scheduler = local::Scheduler::None,
                    .fleet = {.nodeCount = nodes, .cpu = "64", .gpus = 8, .controller = fleet::ControllerKind::None},
                    .controllerManager = false});
    client_.emplace(loop_, kube::loadConfig(cluster_.kubeconfig()));
    Value account = manifest::parseYaml(readFile(cluster_.kubeconfig()));
    account.at("users").editItems()[0].at("user").at("token") = install::grantAccess(*client_);
    writeFile(accountPath(), manifest::toYaml(account), 0600);
    // Without a kubelet, a pod changes only when it is bound, and as it is deleted.
    const auto onBound = [this](std::string_view pod, bool deleted) {
      if (deleted || fleet::viewPod(pod).deleting) return;
      ++bound_;
      firstBind_ = std::min(firstBind_, wallClock());
    };
    pods_.emplace(*client_, kube::WatchOptions{.resource = kube::resources::pods(), .fieldSelector = "spec.nodeName!="},
                  kube::WatchHandlers{.onMessage = onBound});
    start(leader_, " ready");
    start(standby_, "standing by");
  }

  // Every fourth asks for a GPU. Labels and requests keep changing, as they do from job to job.
  void createPods(size_t count) {
    client_->sendAll(count, [&](size_t /*index*/) {
      const size_t number = created_++;
      Request request = Request::post(
          kube::resources::pods().path("default"),
          manifest::parseYaml(fmt::format(
              "{{metadata: {{name: pod-{0}, labels: {{job: job-{1}}}}}, spec: {{schedulerName: muster, containers: "
              "[{{name: "
              "main, image: none, resources: {{limits: {{cpu: 1, memory: {2}Mi, nvidia.com/gpu: {3}}}}}}}]}}}}",
              number, number / 8, 1000 + number / 100, number % 4 == 0 ? 1 : 0)));
      request.discardReply = true;
      return request;
    });
  }

  void awaitBinds() {
    if (!loop_.runUntil([&] { return bound_ >= created_; }, kPatience)) {
      fail("only {} of {} pods were bound:\n{}", bound_, created_, cluster_.logTail(leader_));
    }
  }

  void deleteLastPods(size_t count) {
    client_->sendAll(count, [&](size_t index) {
      Request request =
          Request::remove(kube::resources::pods().path("default", fmt::format("pod-{}", created_ - 1 - index)),
                          Value::object({{"gracePeriodSeconds", 0}}));
      request.discardReply = true;
      return request;
    });
  }

  // Returns the time from the signal to the taking of the lease, and from there until a bind is seen.
  std::pair<Duration, Duration> failOver(int signal) {
    awaitRest();
    const Process old = cluster_.process(leader_).value();
    const Time signalled = wallClock();
    old.signal(signal);
    if (signal == SIGTERM) waitForLog(leader_, "stopping");
    firstBind_ = kNever;
    createPods(100);
    awaitBinds();
    const Value lease = client_->get(kube::resources::leases().path("kube-system", "muster"));
    const Time taken = parseTimestamp(lease["spec"]["acquireTime"].text()).value();
    if (taken < signalled || firstBind_ < taken) fail("the old leader bound the pods");
    std::swap(leader_, standby_);
    start(standby_, "standing by");
    return {taken - signalled, firstBind_ - taken};
  }

  // Resident MiB of the leader and the standby.
  std::array<double, 2> memory() {
    awaitRest();
    const auto resident = [&](const std::string& name) {
      const std::string status = readFile(fmt::format("/proc/{}/status", running(name).pid()));
      return std::stod(status.substr(status.find("VmRSS:") + 6)) / 1024;
    };
    return {resident(leader_), resident(standby_)};
  }

 private:
  std::string accountPath() const { return cluster_.folder() + "/config/account.kubeconfig"; }

  Process running(const std::string& name) const {
    const std::optional<Process> process = cluster_.process(name);
    if (!process) fail("replica {} stopped:\n{}", name, cluster_.logTail(name));
    return *process;
  }

  void start(const std::string& name, std::string_view sign) {
    cluster_.stopProcess(name, 0);
    writeFile(cluster_.logPath(name), "");
    cluster_.startProcess(name, {cluster_.musterBinary(), "serve", "--kubeconfig", accountPath(), "--leader-elect",
                                 "--metrics-address=127.0.0.1:0"});
    waitForLog(name, sign);
  }

  void waitForLog(const std::string& name, std::string_view text) {
    while (!readFile(cluster_.logPath(name)).contains(text)) {
      running(name);
      loop_.runFor(5);
    }
  }

  // Until the events are written and the standby has read the cluster.
  void awaitRest() {
    const auto cpu = [&] { return running(leader_).usage()->cpuSeconds + running(standby_).usage()->cpuSeconds; };
    for (double before = -1; cpu() - before > 0.035;) {
      before = cpu();
      loop_.runFor(2 * kSecond);
    }
  }

  local::Cluster cluster_;
  kube::EventLoop loop_;
  std::optional<kube::Client> client_;
  std::optional<kube::Watch> pods_;
  std::string leader_ = "a";
  std::string standby_ = "b";
  size_t created_ = 0;
  size_t bound_ = 0;
  Time firstBind_ = kNever;
};

int measureFailover(Pair& pair, size_t pods) {
  pair.createPods(pods);
  pair.awaitBinds();
  fmt::print("{:16}{:>22}{:>26}\n", "THE LEADER IS", "LEASE TAKEN AFTER (S)", "FIRST BIND AFTER THAT (S)");
  Duration slowest = 0;
  for (const auto& [how, signal] : {std::pair("stopped", SIGTERM), {"killed", SIGKILL}, {"frozen", SIGSTOP}}) {
    for (int round = 0; round < 2; ++round) {
      const auto [toLease, toBind] = pair.failOver(signal);
      fmt::print("{:16}{:22.2f}{:26.3f}\n", how, toSeconds(toLease), toSeconds(toBind));
      fflush(stdout);
      slowest = std::max(slowest, toBind);
    }
  }
  fmt::print("the slowest first bind came {:.3f} s after the lease (the goal is 1 s)\n", toSeconds(slowest));
  return slowest <= kSecond ? 0 : 1;
}

int measureMemory(Pair& pair, size_t pods) {
  constexpr size_t kRows = 10;
  const size_t wave = std::clamp<size_t>(pods / kRows, 1, 1000);
  fmt::print("{:>10}{:>14}{:>14}\n", "PODS", "LEADER MIB", "STANDBY MIB");
  std::vector<std::array<double, 2>> rows;
  for (size_t done = 0; rows.size() < kRows;) {
    for (; done < pods * (rows.size() + 1) / kRows; done += wave) {
      pair.createPods(wave);
      pair.awaitBinds();
      pair.deleteLastPods(wave);
    }
    rows.push_back(pair.memory());
    fmt::print("{:10}{:14.1f}{:14.1f}\n", done, rows.back()[0], rows.back()[1]);
    fflush(stdout);
  }
  // The first fifth fills the pools of connections and buffers.
  const double growth = std::max(rows.back()[0] / rows[1][0], rows.back()[1] / rows[1][1]) - 1;
  fmt::print("after the first fifth, memory grew by {:.1f}% at most (flat is under 10%)\n", 100 * growth);
  return growth < 0.1 ? 0 : 1;
}

}  // namespace
}  // namespace muster

int main(int count, char** arguments) {
  try {
    if (count != 5) muster::fail("usage: replicas_benchmark MUSTER failover|memory NODES PODS");
    muster::catchStopSignals();
    fmt::print("{} nodes, {} pods\n", arguments[3], arguments[4]);
    muster::Pair pair(arguments[1], std::stoi(arguments[3]));
    const auto measure = std::string_view(arguments[2]) == "memory" ? muster::measureMemory : muster::measureFailover;
    return measure(pair, std::stoul(arguments[4]));
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
}
