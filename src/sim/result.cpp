#include "sim/result.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "dialect/core/fields.h"
#include "dialect/kueue/names.h"
#include "dialect/kueue/workload_status.h"
#include "sim/job_state.h"
#include "sim/waits.h"

namespace muster::sim {
namespace {

bool isListed(const SimPod& pod) { return !pod.gone || pod.failedWithJob || (pod.deletedAtEnd && pod.pod.finished()); }

dialect::PodPhase phaseOf(const SimPod& pod) { return pod.failedWithJob ? dialect::PodPhase::Failed : pod.pod.phase; }

// A job of a cluster or a snapshot may have been in line before the run began.
class EarlierWaits {
 public:
  explicit EarlierWaits(const Simulation& simulation) {
    if (simulation.origin() == 0) return;
    for (const StoredObject& object : simulation.store().objects()) {
      if (object.kind != &workloadKind() || object.applied() == nullptr) continue;
      if (dialect::isTrue(*object.applied(), dialect::kueue::kAdmitted)) continue;
      const Duration waited = simulation.origin() - inLineSince(simulation.store(), *object.applied());
      if (waited > 0) byWorkload_[{object.namespaceName, object.name}].waited = waited;
    }
  }

  // Call it in the order of the binds. The wait counts for the pods that the job's first admission brought.
  Duration of(const SimPod& pod) {
    // A pod that waits behind a gate has existed all along.
    if (byWorkload_.empty() || pod.object != nullptr) return 0;
    const std::string_view workload = dialect::valueOf(pod.pod.spec->annotations, dialect::kueue::kWorkloadAnnotation);
    const auto found = byWorkload_.find({pod.pod.namespaceName, workload});
    if (found == byWorkload_.end()) return 0;
    Earlier& earlier = found->second;
    earlier.firstPodsMade = std::min(earlier.firstPodsMade, pod.pod.created);
    return pod.pod.created == earlier.firstPodsMade ? earlier.waited : 0;
  }

 private:
  struct Earlier {
    Duration waited = 0;
    Time firstPodsMade = kNever;
  };

  HashMap<std::pair<Symbol, Symbol>, Earlier> byWorkload_;
};

}  // namespace

std::string_view nameOf(Event::Type type) {
  return std::array{"bind", "evict", "finish", "admit"}[static_cast<size_t>(type)];
}

Duration Summary::waitPercentile(int percent) const {
  return waits.empty() ? 0 : waits[(waits.size() * percent + 99) / 100 - 1];
}

std::vector<PodResult> listPods(Simulation& simulation) {
  std::vector<PodResult> results;
  const SimPod* explained = nullptr;
  Symbol explainedGroup;
  Symbol explanation;
  for (const SimPod& each : simulation.cluster().pods()) {
    if (!isListed(each)) continue;
    const SlimPod& pod = each.pod;
    PodResult result{pod.namespaceName, pod.name, each.group, each.queue, pod.node, phaseOf(each)};
    result.terminating = each.live() && pod.terminating();
    result.message = each.message;
    const StalledPod* stall = simulation.observations().stalled(pod.namespaceName, pod.name);
    if (stall != nullptr && stall->faulty && result.message.empty() && each.live()) result.message = stall->message;
    if (each.boundInRun) result.boundAt = pod.started - simulation.origin();
    if (!each.gone && (each.live() || each.group.empty())) {
      const control::Membership membership = simulation.controller().membership(pod.namespaceName, pod.name);
      result.group = membership.group;
      result.queue = membership.queue;
    }
    if (result.phase == dialect::PodPhase::Pending) {
      // An explanation costs a pass over the gang, so a run of pods from one template shares one.
      const bool alike = explained != nullptr && each.seat.workload != nullptr && explained->pod.spec == pod.spec &&
                         explainedGroup == result.group;
      if (!alike) {
        explanation = simulation.controller().explain(pod.namespaceName, pod.name).message;
        explained = &each;
        explainedGroup = result.group;
      }
      result.message = explanation;
      const Wait wait = each.object != nullptr ? waitOf(simulation, *each.object) : Wait();
      if (!wait.message.empty()) std::tie(result.queue, result.message) = std::tie(wait.queue, wait.message);
    }
    results.push_back(std::move(result));
  }
  for (Withheld& job : withheldJobs(simulation)) {
    for (std::string& name : job.pods) {
      results.push_back({.namespaceName = job.namespaceName,
                         .name = std::move(name),
                         .group = job.name,
                         .queue = job.wait.queue,
                         .message = job.wait.message});
    }
  }
  return results;
}

Summary summarise(Simulation& simulation) {
  const Cluster& cluster = simulation.cluster();
  const GpuLedger& ledger = cluster.ledger();
  Summary summary{.nodes = ledger.nodes().size(),
                  .gpus = static_cast<double>(ledger.gpus().capacity) / model::kWholeDevice,
                  .gpuAllocation = ledger.gpus().share(),
                  .gpuUtilization = simulation.gpuUtilization(),
                  .tpus = static_cast<double>(ledger.tpus().capacity) / model::kWholeDevice,
                  .tpuAllocation = ledger.tpus().share(),
                  .tpuUtilization = simulation.tpuUtilization(),
                  .engineSeconds = simulation.controller().engineSeconds()};
  for (const Withheld& job : withheldJobs(simulation)) summary.pending += job.pods.size() + job.unnamedPods;
  summary.pods = summary.pending;
  for (const SimPod& pod : cluster.pods()) {
    if (!isListed(pod)) continue;
    ++summary.pods;
    summary.bound += pod.pod.node.empty() ? 0 : 1;
    summary.pending += phaseOf(pod) == dialect::PodPhase::Pending ? 1 : 0;
  }
  EarlierWaits earlierWaits(simulation);
  for (const Event& event : cluster.events()) {
    summary.makespan = event.at - simulation.origin();
    if (event.type == Event::Type::Evict) ++summary.evictions;
    if (event.type == Event::Type::Bind)
      summary.waits.push_back(event.at - event.pod->pod.created + event.pod->queuedFor + earlierWaits.of(*event.pod));
  }
  std::ranges::sort(summary.waits);
  return summary;
}

}  // namespace muster::sim
