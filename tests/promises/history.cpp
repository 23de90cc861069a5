// Plays a world through the simulator, and notes what a user could see.
#include "promises/history.h"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "sim/loader.h"
#include "sim/result.h"

namespace muster::promises {
namespace {

// Returns the first job that the text names, other than `except`.
int jobIn(std::string_view text, int except = kAny) {
  for (size_t at = text.find('j'); at != std::string_view::npos; at = text.find('j', at + 1)) {
    const std::string digits(text.substr(at + 1, 3));
    if (digits.size() < 3 || digits.find_first_not_of("0123456789") != std::string::npos) continue;
    if (std::stoi(digits) != except) return std::stoi(digits);
  }
  return kAny;
}

bool conditionHolds(const manifest::Value& status, std::string_view type) {
  return std::ranges::any_of(status["conditions"].items(), [&](const manifest::Value& condition) {
    return condition["type"].text() == type && condition["status"].text() == "True";
  });
}

WorkloadStatus statusOf(const manifest::Value& workload) {
  using Stage = WorkloadStatus::Stage;
  const manifest::Value& status = workload["status"];
  if (conditionHolds(status, "Finished")) return {};
  if (!conditionHolds(status, "QuotaReserved")) {
    if (!workload["spec"]["active"].boolean(true)) return {};
    return {status["requeueState"].isNull() ? Stage::Waiting : Stage::MayBackOff};
  }
  WorkloadStatus result{conditionHolds(status, "Evicted") ? Stage::Evicting : Stage::Admitted};
  for (const manifest::Value& podSet : status["admission"]["podSetAssignments"].items()) {
    // An admission never changes, so a Workload shrinks by its spec.
    const int64_t asked = workload["spec"]["podSets"].items()[result.flavors.size()]["count"].integer(1);
    result.flavors.push_back(podSet["flavors"]["nvidia.com/gpu"].text().ends_with('1') ? 1 : 0);
    result.podsGranted[result.flavors.back()] += static_cast<int>(std::min(podSet["count"].integer(), asked));
  }
  return result;
}

// The whole is at the furthest stage of its parts.
void addPart(WorkloadStatus& whole, const WorkloadStatus& part) {
  whole.stage = std::max(whole.stage, part.stage);
  whole.partWaits |= part.wantsQuota();
  if (whole.flavors.empty()) whole.flavors = part.flavors;
  for (const int flavor : {0, 1}) whole.podsGranted[flavor] += part.podsGranted[flavor];
}

Answer answerOf(const model::Explanation& explanation) {
  switch (explanation.blocker) {
    case model::Blocker::None:
      return {Answer::Kind::None, explanation.message};
    case model::Blocker::Quota:
      return {Answer::Kind::Quota, explanation.message};
    case model::Blocker::Capacity:
    case model::Blocker::Fragmentation:
      return {Answer::Kind::Room, explanation.message};
    case model::Blocker::HeldRoom:
      return {Answer::Kind::HeldRoom, explanation.message};
    default:
      return {Answer::Kind::Other, explanation.message};
  }
}

PodLife::End endFor(std::string_view reason) {
  if (reason == "Preempted" || reason == "Reclaimed") return PodLife::End::Displaced;
  if (reason == "Drained" || reason == "NodeFailures") return PodLife::End::Drained;
  if (reason == "StaleGang" || reason == "HalfBoundGang" || reason == "Overcommitted") return PodLife::End::Released;
  return reason == "Completed" ? PodLife::End::Succeeded : PodLife::End::Other;
}

// Runs the simulation, with the restarts and lost nodes that manifests cannot express.
class Player {
 public:
  Player(const World& world, const sim::Scenario& scenario)
      : world_(world), nodes_(scenario.nodes), simulation_(scenario, control::Options()) {}

  sim::Simulation& simulation() { return simulation_; }

  void run(const std::function<void()>& afterInstant) {
    std::map<Time, int> lostNodes;
    for (const Time at : world_.restarts) lostNodes[at] = kAny;
    for (int node = 0; node < std::ssize(world_.nodes); ++node) {
      if (world_.nodes[node].mishap == NodeSpec::Mishap::Loss) lostNodes[world_.nodes[node].closes] = node;
    }
    const auto observe = [&] {
      afterInstant();
      return false;
    };
    for (const auto& [at, node] : lostNodes) {
      simulation_.run(at, observe);
      if (node == kAny) {
        simulation_.restartController(currentNodes());
        afterInstant();
      } else {
        lose(nodeName(node));
      }
    }
    simulation_.run(world_.ends, observe);
  }

  std::vector<std::string> events() {
    std::vector<std::string> lines;
    for (const sim::Event& event : simulation_.cluster().events()) {
      const std::string subject = event.pod != nullptr
                                      ? fmt::format("{} on {}", event.pod->pod.name, event.pod->pod.node.view())
                                      : event.workload.str();
      lines.push_back(fmt::format("{} {} {} {} {}", formatDuration(event.at), sim::nameOf(event.type), subject,
                                  event.reason.view(), event.message.view()));
    }
    return lines;
  }

 private:
  std::vector<model::Node> currentNodes() const {
    std::vector<model::Node> current;
    for (const sim::NodePlan& plan : nodes_) {
      if (plan.arrival > simulation_.elapsed()) continue;
      std::erase_if(current, [&](const model::Node& node) { return node.name == plan.node.name; });
      current.push_back(plan.node);
      if (plan.drainAfter) current.back().drainBy = *plan.drainAfter;
    }
    return current;
  }

  void lose(const Symbol& node) {
    sim::Cluster& cluster = simulation_.cluster();
    const auto isThere = [&](const sim::SimPod& pod) { return pod.holdsNode() && pod.pod.node == node; };
    for (const sim::SimPod& pod : cluster.pods()) {
      if (isThere(pod)) cluster.remove(*cluster.find(pod.pod.namespaceName, pod.pod.name), 0);
    }
    cluster.advanceTo(cluster.now());
    std::erase_if(nodes_, [&](const sim::NodePlan& plan) { return plan.node.name == node; });
    cluster.removeNode(node);
  }

  const World& world_;
  std::vector<sim::NodePlan> nodes_;
  sim::Simulation simulation_;
};

class Observer {
 public:
  Observer(const World& world, sim::Simulation& simulation) : world_(world), simulation_(simulation) {}

  void observe() {
    const Time now = simulation_.elapsed();
    if (!history_.frames.empty() && history_.frames.back().at == now) history_.frames.pop_back();
    Frame& frame = history_.frames.emplace_back(Frame{now});
    noteWorkloads(frame);
    for (const sim::SimPod& pod : simulation_.cluster().pods()) notePod(pod, frame);
    noteQueues(frame);
  }

  History finish() {
    for (const sim::Event& event : simulation_.cluster().events()) {
      if (event.type == sim::Event::Type::Admit)
        std::ranges::lower_bound(history_.frames, event.at, {}, &Frame::at)
            ->admitted.insert(jobIn(event.workload.view()));
      if (event.type != sim::Event::Type::Evict && event.type != sim::Event::Type::Finish) continue;
      PodLife& pod = history_.pods[event.pod->serial];
      pod.message = event.message.str();
      pod.end = pod.message.starts_with("given up") ? PodLife::End::GivenUp : endFor(event.reason.view());
      if (pod.end == PodLife::End::Displaced) pod.claimant = claimantOf(pod);
    }
    return std::move(history_);
  }

 private:
  // A stray may evict or be evicted as unqueued work, and so not by its job's rules.
  int claimantOf(const PodLife& victim) const {
    const int job = jobIn(victim.message, victim.job);
    if (job == kAny || victim.stray || victim.message.contains("-stray")) return kAny;
    return world_.jobs[job].form == JobSpec::Form::BareWorkload ? kAny : job;
  }

  void notePod(const sim::SimPod& pod, Frame& frame) {
    if (pod.serial == history_.pods.size()) history_.pods.push_back(newLife(pod.pod.name, frame.at));
    PodLife& life = history_.pods[pod.serial];
    if (life.left != kNever) return;
    if (life.node == kAny && !pod.pod.node.empty()) {
      life.node = std::stoi(pod.pod.node.str().substr(1));
      life.bound = frame.at;
      life.unqueued = life.stray && pod.queue.view() == "default" && !keepsItsQuota(life.job);
    }
    if (life.stopped == kNever && (!pod.live() || pod.pod.terminating())) {
      life.stopped = frame.at;
      life.end = PodLife::End::Other;
    }
    if (!pod.live()) life.left = frame.at;
    const bool waits = pod.live() && life.node == kAny && world_.queueOf(life.job).family != Family::Kueue;
    if (waits && !frame.answers.contains(life.job))
      frame.answers[life.job] = answerOf(simulation_.controller().explain(pod.pod.namespaceName, pod.pod.name));
  }

  // Says whether the job's Workload had quota both before and after this instant.
  bool keepsItsQuota(int job) const {
    const auto hasQuota = [&](const Frame& frame) {
      return frame.workloads.contains(job) && !frame.workloads.at(job).flavors.empty();
    };
    return history_.frames.size() > 1 && hasQuota(history_.frames.back()) && hasQuota(history_.frames.end()[-2]);
  }

  PodLife newLife(const std::string& name, Time now) const {
    PodLife life{.name = name, .job = jobIn(name), .role = name.contains("-r1-") ? 1 : 0, .created = now};
    const JobSpec& job = world_.jobs.at(life.job);
    const bool extra = job.strays > 0 && name.substr(0, name.size() - 1).ends_with("-stray");
    life.stray = extra || job.form == JobSpec::Form::BareWorkload;
    life.gpus = extra ? job.strayGpus : job.roles[life.role].gpus;
    return life;
  }

  void noteWorkloads(Frame& frame) {
    for (const sim::StoredObject& object : simulation_.store().objects()) {
      if (object.gone || object.kind->name != "Workload") continue;
      const int job = jobIn(object.name);
      const WorkloadStatus status = statusOf(object.value());
      addPart(frame.workloads[job], status);
      if (status.stage != WorkloadStatus::Stage::Waiting) continue;
      frame.answers[job] =
          answerOf(simulation_.controller().explainWaiting(*object.kind, object.namespaceName, object.name));
    }
  }

  void noteQueues(Frame& frame) {
    frame.queues.resize(world_.queues.size());
    for (const model::QueueState& state : simulation_.controller().queues()) {
      const auto queue = std::ranges::find(world_.queues, state.id.empty() ? "default" : state.name, &QueueSpec::name);
      if (queue == world_.queues.end()) continue;
      QueueReport& report = frame.queues[queue - world_.queues.begin()];
      report.pendingGangs = state.pendingGangs;
      for (const model::QueueAmounts& amounts : state.amounts) {
        if (amounts.resource.view() != "nvidia.com/gpu") continue;
        report.used += amounts.used;
        report.fairShare += amounts.fairShare;
      }
    }
  }

  const World& world_;
  sim::Simulation& simulation_;
  History history_;
};

}  // namespace

History play(const World& world, const std::string& file) {
  const sim::Scenario scenario = sim::Loader({.paths = {file}}).finish();
  Player first(world, scenario);
  Observer observer(world, first.simulation());
  first.simulation().checkEachDecision();
  try {
    first.run([&] { observer.observe(); });
  } catch (const std::exception& error) {
    throw std::runtime_error(fmt::format("at {}: {}", formatDuration(first.simulation().elapsed()), error.what()));
  }
  // A warning that points into the file means that muster has not understood the world as the checker does.
  for (const std::string& remark : first.simulation().remarks()) {
    if (remark.contains(file)) throw std::runtime_error(remark);
  }
  History history = observer.finish();
  history.events = first.events();
  Player second(world, scenario);
  second.run([] {});
  history.eventsAgain = second.events();
  return history;
}

}  // namespace muster::promises
