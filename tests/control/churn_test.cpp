// Random objects come and go in any order, while writes are answered late and often refused.
#include <fmt/core.h>
#include <gtest/gtest.h>

#include <random>
#include <set>

#include "support/seeds.h"
#include "world.h"

namespace muster::control {
namespace {

constexpr int kChurnNodes = 3;
constexpr int kChurnGpus = 2;

// The API server's side, which knows nothing of the controller but its writes.
class Churn {
 public:
  explicit Churn(unsigned seed)
      : random_(seed),
        world_(Options{.schedulerNames = {"default-scheduler"}, .mostBindsUnderWay = seed % 3 == 0 ? 1 : SIZE_MAX}) {
    for (int node = 0; node < kChurnNodes; ++node) world_.addNode(fmt::format("n{}", node), kChurnGpus);
    world_.apply("{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 10}");
  }

  void run() {
    for (int turn = 0; turn < 300; ++turn) {
      for (int changes = below(3); changes > 0; --changes) change();
      advance(below(3) * kSecond, false);
    }
    for (int turn = 0; turn < 100; ++turn) advance(kMinute, true);
    EXPECT_TRUE(suspended_.empty());
    EXPECT_TRUE(unanswered_.empty());
    EXPECT_EQ(world_.controller.nextStep(), kNever);
  }

  int binds = 0;
  int evictions = 0;
  int suspensions = 0;

 private:
  struct StoredPod {
    std::string metadata;
    std::string spec;
    std::string job;
    std::string node;
    bool doomed = false;
  };

  int below(int limit) { return static_cast<int>(random_() % limit); }

  void publish(const std::string& name) {
    const StoredPod& pod = pods_.at(name);
    world_.setPod(name, pod.metadata, pod.spec + (pod.node.empty() ? "" : "nodeName: " + pod.node),
                  pod.node.empty() ? "" : "phase: Running");
  }

  void publishJob(const std::string& name) {
    const bool suspended = suspended_.contains(name);
    world_.apply(fmt::format("apiVersion: batch/v1\nkind: Job\nmetadata: {{name: {}, {}}}\nspec: {{suspend: {}, {}}}",
                             name, suspended ? "annotations: {muster.dev/suspended-for-eviction: x}" : "", suspended,
                             name == "j0" ? "completionMode: Indexed, parallelism: 2, completions: 2" : ""));
  }

  void addPod() {
    StoredPod pod{.metadata = fmt::format("labels: {{kai.scheduler/queue: q{}}}, ", below(2)),
                  .spec = below(3) == 0 ? "priorityClassName: high, " : ""};
    if (below(3) == 0) pod.metadata += inKaiGroup(fmt::format("g{}", below(2))) + ", ";
    if (below(2) == 0) pod.job = fmt::format("j{}", below(3));
    if (!pod.job.empty()) pod.metadata += ownedBy("Job", pod.job);
    const std::string name = fmt::format("p{}", ++lastPod_);
    pods_[name] = pod;
    publish(name);
  }

  void removeAnyPod() {
    if (pods_.empty()) return;
    const auto pod = std::next(pods_.begin(), below(static_cast<int>(pods_.size())));
    if (!pod->second.node.empty() && below(2) == 0) {
      world_.setPod(pod->first, pod->second.metadata, pod->second.spec + "nodeName: " + pod->second.node,
                    "phase: Succeeded");
    }
    world_.removePod(pod->first);
    pods_.erase(pod);
  }

  void change() {
    Controller& controller = world_.controller;
    const std::string group = fmt::format("g{}", below(2));
    const std::string queue = fmt::format("q{}", below(2));
    const std::string job = fmt::format("j{}", below(3));
    switch (below(20)) {
      case 0:
        return world_.apply(kaiGroup(group, fmt::format("minMember: {}, queue: {}", below(4), queue)));
      case 1:
        return world_.apply(kaiGroup(group, "subGroups: [{name: spare, minMember: 0}, {name: default, minMember: 2}]"));
      case 2:
        return controller.remove(*findKind("scheduling.run.ai/v2alpha2", "PodGroup"), "default", group);
      case 3:
      case 4:
        return world_.apply(kaiQueue(queue, below(7)));
      case 5:
        return controller.remove(*findKind("scheduling.run.ai/v2", "Queue"), "", queue);
      case 6:
      case 7:
        return publishJob(job);
      case 8:
        suspended_.erase(job);
        return controller.remove(*findKind("batch/v1", "Job"), "default", job);
      case 9:
        return world_.apply(R"({apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: b},
                                spec: {minAvailable: 1, selector: {}}, status: {disruptionsAllowed: 2}})");
      case 10:
        return controller.remove(kindFor(Role::DisruptionBudget), "default", "b");
      default:
        return below(14) >= std::ssize(pods_) ? addPod() : removeAnyPod();
    }
  }

  WriteOutcome carryOut(const Bind& bind) {
    const auto pod = pods_.find(bind.pod.name);
    if (pod == pods_.end()) return WriteOutcome::Obsolete;
    EXPECT_EQ(pod->second.node, "") << pod->first << " was bound twice";
    pod->second.node = bind.node.str();
    int neighbours = 0;
    for (const auto& [name, other] : pods_) neighbours += other.node == pod->second.node ? 1 : 0;
    EXPECT_LE(neighbours, kChurnGpus);
    ++binds;
    if (below(2) == 0) publish(pod->first);
    return WriteOutcome::Done;
  }

  WriteOutcome carryOut(const Evict& evict) {
    if (!pods_.contains(evict.pod.name)) return WriteOutcome::Obsolete;
    pods_[evict.pod.name].doomed = true;
    ++evictions;
    return WriteOutcome::Done;
  }

  WriteOutcome carryOut(const Suspend& suspend) {
    suspended_.insert(suspend.workload.name);
    for (auto& [name, pod] : pods_) pod.doomed |= pod.job == suspend.workload.name;
    publishJob(suspend.workload.name);
    ++suspensions;
    return WriteOutcome::Done;
  }

  WriteOutcome carryOut(const Resume& resume) {
    if (suspended_.erase(resume.workload.name) == 0) return WriteOutcome::Obsolete;
    publishJob(resume.workload.name);
    return WriteOutcome::Done;
  }

  static WriteOutcome carryOut(const auto& /*other*/) { return WriteOutcome::Done; }

  void advance(Duration later, bool calm) {
    Controller& controller = world_.controller;
    std::erase_if(pods_, [&](const auto& entry) {
      if (!entry.second.doomed || (!calm && below(3) > 0)) return false;
      world_.removePod(entry.first);
      return true;
    });
    Step step = controller.step(world_.now += later);
    for (const OwnerRequest& request : step.wantedOwners) controller.ownerUnreadable(request);
    for (const Report& report : controller.takeReports(world_.now, 5)) {
      if (!calm && below(4) == 0) controller.reportFailed(report);
    }
    for (Write& write : step.writes) unanswered_.push_back(std::move(write));
    std::erase_if(unanswered_, [&](const Write& write) {
      if (!calm && below(2) == 0) return false;
      const bool refused = !calm && below(6) == 0;
      controller.settle(write.id,
                        refused ? WriteOutcome::Refused
                                : std::visit([this](const auto& it) { return this->carryOut(it); }, write.action));
      return true;
    });
  }

  std::mt19937 random_;
  World world_;
  std::map<std::string, StoredPod> pods_;
  std::set<std::string> suspended_;
  std::vector<Write> unanswered_;
  int lastPod_ = 0;
};

TEST(Churn, OverfillsNoNodeLeavesNoJobSuspendedAndComesToRest) {
  int binds = 0;
  int evictions = 0;
  int suspensions = 0;
  for (unsigned seed = 0; seed < test::seedCount(60) && !HasFailure(); ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    Churn churn(seed);
    churn.run();
    binds += churn.binds;
    evictions += churn.evictions;
    suspensions += churn.suspensions;
  }
  EXPECT_GT(binds, test::coverageFloor(500));
  EXPECT_GT(evictions, test::coverageFloor(20));
  EXPECT_GT(suspensions, test::coverageFloor(5));
}

}  // namespace
}  // namespace muster::control
