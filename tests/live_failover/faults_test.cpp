#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>

#include "base/error.h"
#include "base/files.h"
#include "manifest/json.h"
#include "traffic.h"

namespace muster::test {
namespace {

using kube::Request;
using manifest::Value;

int numberInEnvironment(const char* name, int fallback) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::stoi(text) : fallback;
}

// Two replicas and their traffic, and the faults that can befall them. Each fault returns only once it has struck.
class Ordeal {
 public:
  explicit Ordeal(unsigned seed) : random_(seed), traffic_(cluster_, seed) {
    for (const std::string& name : kReplicas) cluster_.start(name, {"--leader-elect"});
  }
  Ordeal(const Ordeal&) = delete;
  Ordeal& operator=(const Ordeal&) = delete;
  ~Ordeal() { cluster_.proxy().setRule({}); }

  Traffic& traffic() { return traffic_; }

  // Plays the users, and the kubelet that restarts a replica, until then.
  void until(std::string_view what, const std::function<bool()>& condition, Duration timeout = 3 * kMinute) {
    const bool met = cluster_.eventually(
        [&] {
          traffic_.tend();
          removeOrphans();
          for (const std::string& name : kReplicas) restartIfEnded(name);
          if (const auto& violations = traffic_.checker().violations(); !violations.empty())
            fail("{}:\n{}", *violations.begin(), describeCluster());
          return condition();
        },
        timeout);
    if (!met) fail("gave up waiting for {}:\n{}", what, describeCluster());
  }

  void killLeaderMidBind() { strikeAtBind(SIGKILL, Treatment::Pass); }

  // Its last bind reaches the API server only after the next leader has been at work.
  void killLeaderAndDelayItsBind() {
    strikeAtBind(SIGKILL, Treatment::Hold);
    mistreat(Treatment::Pass, 1, isBind);
    cluster_.proxy().releaseHeld();
  }

  void pauseLeaderPastItsLease() {
    const std::string paused = strikeAtBind(SIGSTOP, Treatment::Pass);
    until("the standby to take over", [&] {
      const std::string leader = cluster_.leader();
      return !leader.empty() && leader != paused;
    });
    cluster_.replica(paused).signal(SIGCONT);
  }

  void restartApiServer() {
    mistreat(Treatment::Pass, 1, isBind);
    const std::vector<std::string> arguments = cluster_.processes().argumentsOf("kube-apiserver");
    traffic_.checker().setOutage(true);
    cluster_.processes().stopProcess("kube-apiserver", 0);
    const auto isBack = [&] {
      // Starved of CPU, it gives up on its own start-up checks. A kubelet would start it again.
      if (!cluster_.processes().process("kube-apiserver"))
        cluster_.processes().startProcess("kube-apiserver", arguments);
      return cluster_.client().call(Request::get("/readyz")).ok();
    };
    until("the API server", isBack, 10 * kMinute);
    traffic_.checker().setOutage(false);
  }

  // The API server's cache would hide that from a watch, so the watches are also cut, and some told that they are too
  // old.
  void compactEtcd() {
    std::map<std::string, std::string> flags;
    for (const std::string& flag : cluster_.processes().argumentsOf("etcd")) {
      flags[flag.substr(0, flag.find('='))] = flag.substr(flag.find('=') + 1);
    }
    kube::Client etcd(cluster_.loop(), {.server = flags["--advertise-client-urls"],
                                        .certificateAuthority = readFile(flags["--trusted-ca-file"]),
                                        .clientCertificate = readFile(flags["--cert-file"]),
                                        .clientKey = readFile(flags["--key-file"])});
    until("etcd to be compacted", [&] {
      const Value status = etcd.call(Request::post("/v3/maintenance/status", Value::object())).value();
      return etcd.call(Request::post("/v3/kv/compaction", Value::object({{"revision", status["header"]["revision"]}})))
          .ok();
    });
    mistreat(Treatment::Expire, 4, isBusyWatch, [&] { cluster_.proxy().cutWatches(); });
  }

  void forbidWatches() {
    mistreat(Treatment::Forbid, 20, isBusyWatch, [&] { cluster_.proxy().cutWatches(); });
  }

  // Another takes its place. Its pods are removed here, as Kubernetes would after a minute.
  void deleteNode() {
    kube::Client& client = cluster_.client();
    const std::vector<Value> nodes = client.list(kube::resources::nodes().path());
    const Value& node = nodes[random_() % nodes.size()];
    const std::string name(node["metadata"]["name"].text());
    client.remove(kube::resources::nodes().path({}, name));
    deletedNodes_.push_back(name);
    Value spare = Value::object({{"apiVersion", "v1"}, {"kind", "Node"}, {"status", node["status"]}});
    spare.at("metadata").at("name") = fmt::format("spare-{}", deletedNodes_.size());
    spare.at("metadata").at("annotations").at("kwok.x-k8s.io/node") = "fake";
    client.create(spare);
  }

  // It stops answering under a gang, and comes back once muster has ended that gang's pods there.
  void silenceNode() {
    std::string node;
    until("a node with pods", [&] {
      const std::vector<Value> nodes = cluster_.client().list(kube::resources::nodes().path());
      node = nodes[random_() % nodes.size()]["metadata"]["name"].text();
      if (traffic_.checker().unfinishedOn(node) == 0) return false;
      return cluster_.muster({"fleet", "fail", node}).exitCode == 0;
    });
    until("the pods of " + node + " to be given up", [&] { return traffic_.checker().unfinishedOn(node) == 0; });
    until("that node to come back", [&] { return cluster_.muster({"fleet", "recover", node}).exitCode == 0; });
  }

  void throttle() { mistreat(Treatment::Throttle, 8, isNoWatch); }
  void failRequests() { mistreat(Treatment::FailEarly, 8, isNoWatch); }
  void failWritesThatTookEffect() { mistreat(Treatment::FailLate, 8, isDecision); }
  void loseReplies() { mistreat(Treatment::LoseReply, 8, isDecision); }

 private:
  static inline const std::array<std::string, 2> kReplicas{"a", "b"};

  static bool isNoWatch(const Request& request) { return !isWatch(request) && !request.path.ends_with("/apis"); }
  static bool isBusyWatch(const Request& request) {
    return isWatch(request) && (request.path.contains("/pods?") || request.path.contains("/jobs?") ||
                                request.path.contains("/workloads?") || request.path.contains("/nodes?"));
  }
  static bool isDecision(const Request& request) {
    return request.method != kube::Method::Get && !request.path.ends_with("/events");
  }

  std::string describeCluster() {
    return cluster_.kubectl({"get", "jobs,workloads,pods", "-o", "wide"}).output + cluster_.muster({"queues"}).output;
  }

  void removeOrphans() {
    for (const std::string& node : deletedNodes_) {
      for (const std::string& pod : traffic_.checker().podsOn(node)) {
        cluster_.client().call(
            Request::remove(kube::resources::pods().path("default", pod), Value::object({{"gracePeriodSeconds", 0}})));
      }
    }
  }

  void restartIfEnded(const std::string& name) {
    const std::optional<int> exitCode = cluster_.replica(name).wait(0);
    if (!exitCode) return;
    // It may give up on a lost lease, or on an API server that fails it as it starts. It may not crash.
    const bool gaveUp =
        *exitCode == 1 && (cluster_.log(name).contains("lost the lease") || !cluster_.log(name).contains(" ready"));
    if (!gaveUp && *exitCode != 128 + SIGKILL) fail("{} exited with {}:\n{}", name, *exitCode, cluster_.log(name));
    cluster_.start(name, {"--leader-elect"});
  }

  // Gives that treatment to about half of the requests that match, or all that are provoked, until `count` have had it.
  void mistreat(Treatment treatment, int count, bool (*matches)(const Request&),
                const std::function<void()>& provoke = {}) {
    const auto left = std::make_shared<std::atomic<int>>(count);
    cluster_.proxy().setRule([=, coin = std::mt19937(random_())](const std::string&, const Request& request) mutable {
      return matches(request) && (provoke || coin() % 2 == 0) && (*left)-- > 0 ? treatment : Treatment::Pass;
    });
    Time provokeAt = 0;
    until("requests to mistreat", [&] {
      if (provoke && *left > 0 && steadyClock() >= provokeAt) {
        provoke();
        provokeAt = steadyClock() + 5 * kSecond;
      }
      return *left <= 0;
    });
    cluster_.proxy().setRule({});
  }

  // Sends the signal to whichever replica is sending one of the next few binds, and returns its name. Of the binds
  // that it has sent by then, the later ones never arrive.
  std::string strikeAtBind(int signal, Treatment treatment) {
    struct Trap {
      std::mutex mutex;
      std::map<std::string, Process> replicas;
      int bindsToGo = 0;
      std::string struck;
    };
    const auto trap = std::make_shared<Trap>();
    trap->bindsToGo = static_cast<int>(random_() % 4);
    cluster_.proxy().setRule([=](const std::string& client, const Request& request) {
      const std::lock_guard lock(trap->mutex);
      if (!isBind(request) || !trap->replicas.contains(client)) return Treatment::Pass;
      if (!trap->struck.empty()) return client == trap->struck ? Treatment::FailEarly : Treatment::Pass;
      if (trap->bindsToGo-- > 0 || !trap->replicas.at(client).running()) return Treatment::Pass;
      trap->replicas.at(client).signal(signal);
      trap->struck = client;
      return treatment;
    });
    until("a bind", [&] {
      const std::lock_guard lock(trap->mutex);
      for (const std::string& name : kReplicas) trap->replicas.insert_or_assign(name, cluster_.replica(name));
      return !trap->struck.empty();
    });
    cluster_.proxy().setRule({});
    return trap->struck;
  }

  ReplicatedCluster cluster_{Traffic::kNodes};
  std::mt19937 random_;
  Traffic traffic_;
  std::vector<std::string> deletedNodes_;
};

struct Fault {
  const char* name;
  void (Ordeal::*strike)();
};

// MUSTER_FAULTS and MUSTER_SEED make it longer or different: see benchmarks/faults.sh.
TEST(LiveFaults, EveryGangRunsWholeAndNothingLeaks) {
  std::array<Fault, 12> faults{{{"kill the leader mid-bind", &Ordeal::killLeaderMidBind},
                                {"kill the leader and delay its bind", &Ordeal::killLeaderAndDelayItsBind},
                                {"pause the leader past its lease", &Ordeal::pauseLeaderPastItsLease},
                                {"restart the API server", &Ordeal::restartApiServer},
                                {"compact etcd", &Ordeal::compactEtcd},
                                {"delete a node", &Ordeal::deleteNode},
                                {"silence a node", &Ordeal::silenceNode},
                                {"403s", &Ordeal::forbidWatches},
                                {"429s", &Ordeal::throttle},
                                {"500s", &Ordeal::failRequests},
                                {"500s after the write", &Ordeal::failWritesThatTookEffect},
                                {"lost replies", &Ordeal::loseReplies}}};
  const int count = numberInEnvironment("MUSTER_FAULTS", faults.size());
  const int seed = numberInEnvironment("MUSTER_SEED", 1);
  std::mt19937 order(seed);
  Ordeal ordeal(seed);
  Traffic& traffic = ordeal.traffic();
  const Time began = steadyClock();
  for (int i = 0; i < count; ++i) {
    if (i % faults.size() == 0) std::ranges::shuffle(faults, order);
    const Fault& fault = faults[i % faults.size()];
    fmt::print(stderr, "{:6.1f}s  fault {}: {}\n", toSeconds(steadyClock() - began), i + 1, fault.name);
    (ordeal.*fault.strike)();
  }

  traffic.stopSubmitting();
  ordeal.until("every gang to run", [&] { return traffic.open().empty(); });
  const int gangs = traffic.ended();
  // Quota that had leaked inside the scheduler would keep one of these from starting.
  for (size_t queue = 0; traffic.fillQueue(queue); ++queue) {
  }
  ordeal.until("each queue to use its whole limit", [&] { return traffic.open().empty(); });
  ordeal.until("the queues to report no use", [&] { return traffic.reportedUse().empty(); }, kMinute);

  fmt::print("seed {}: {} gangs ran whole through {} faults in {:.0f} s\n", seed, gangs, count,
             toSeconds(steadyClock() - began));
  for (const auto& [wrong, spells] : traffic.checker().spells()) {
    fmt::print("{}: seen {} times, for {:.1f} s at most\n", wrong, spells.count, toSeconds(spells.longest));
  }
  EXPECT_GT(gangs, count);
}

}  // namespace
}  // namespace muster::test
