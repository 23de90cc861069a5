#include "sim/result.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "sim/earlier_waits.h"
#include "sim/waits.h"

namespace muster::sim {
namespace {

bool isListed(const SimPod& pod) { return !pod.gone || pod.failedWithJob || (pod.deletedAtEnd && pod.pod.finished()); }

dialect::PodPhase phaseOf(const SimPod& pod) { return pod.failedWithJob ? dialect::PodPhase::Failed : pod.pod.phase; }

DeviceSummary summariseDevices(const GpuLedger::Count& count, double utilization, double hoursOffered,
                               const DeviceHours& hours) {
  return {.count = static_cast<double>(count.capacity) / model::kWholeDevice,
          .allocation = count.share(),
          .utilization = utilization,
          .useful = std::max(utilization - (hoursOffered > 0 ? hours.lost / hoursOffered : 0), 0.0),
          .hours = hours};
}

}  // namespace

std::string_view nameOf(Event::Type type) {
  return std::array{"bind", "evict", "finish", "admit"}[static_cast<size_t>(type)];
}

Duration percentile(const std::vector<Duration>& ascending, int percent) {
  return ascending.empty() ? 0 : ascending[(ascending.size() * percent + 99) / 100 - 1];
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
                  .jobs = listJobs(simulation),
                  .engineSeconds = simulation.controller().engineSeconds()};
  DeviceHours gpus;
  DeviceHours tpus;
  for (const JobResult& job : summary.jobs) {
    gpus += job.gpus;
    tpus += job.tpus;
    if (job.wait) summary.jobWaits.push_back(*job.wait);
  }
  std::ranges::sort(summary.jobWaits);
  summary.queues = sumByQueue(summary.jobs);
  summary.gpus = summariseDevices(ledger.gpus(), simulation.gpuUtilization(), simulation.gpuHoursOffered(), gpus);
  summary.tpus = summariseDevices(ledger.tpus(), simulation.tpuUtilization(), simulation.tpuHoursOffered(), tpus);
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
