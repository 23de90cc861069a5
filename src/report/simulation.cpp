#include "report/simulation.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "report/section.h"

namespace muster::report {
namespace {

constexpr size_t kMostPodRows = 200;

// Events of one type, with a row for the pods of a group that share a time and a message.
std::string eventSection(sim::Simulation& simulation, sim::Event::Type type, const std::string& title,
                         std::string_view whenEmpty = {}) {
  const bool binds = type == sim::Event::Type::Bind;
  Section section(title, {"AT", "PODS", "QUEUE", "NODES", binds ? "" : "WHY"});
  const std::vector<sim::Event>& events = simulation.cluster().events();
  for (auto first = events.begin(); first != events.end();) {
    if (first->type != type) {
      ++first;
      continue;
    }
    const sim::SimPod& pod = *first->pod;
    const auto end = std::find_if(first, events.end(), [&](const sim::Event& event) {
      return event.type != first->type || event.at != first->at || event.message != first->message ||
             event.pod->group != pod.group || event.pod->pod.namespaceName != pod.pod.namespaceName;
    });
    std::vector<Symbol> nodes;
    for (auto event = first; event != end; ++event) nodes.push_back(event->pod->pod.node);
    std::ranges::sort(nodes);
    nodes.erase(std::unique(nodes.begin(), nodes.end()), nodes.end());
    std::string where = nodes[0].str();
    if (nodes.size() == 2) where += fmt::format(", {}", nodes[1].view());
    if (nodes.size() > 2) where += fmt::format(" and {} more", nodes.size() - 1);
    const std::string_view space = pod.pod.namespaceName.view();
    section.add({roughDuration(first->at - simulation.origin()),
                 end - first == 1 ? fmt::format("{}/{}", space, pod.pod.name)
                                  : fmt::format("{}/{} ({} pods)", space, pod.group.view(), end - first),
                 orDash(pod.queue.view()), where, first->message.str()});
    first = end;
  }
  return section.render(whenEmpty);
}

std::string admissionSection(sim::Simulation& simulation, const std::string& title) {
  Section section(title, {"AT", "WORKLOAD", "QUEUE"});
  for (const sim::Event& event : simulation.cluster().events()) {
    if (event.type != sim::Event::Type::Admit) continue;
    section.add({roughDuration(event.at - simulation.origin()),
                 fmt::format("{}/{}", event.namespaceName.view(), event.workload.view()), event.queue.str()});
  }
  return section.render();
}

std::string waitingSection(const std::vector<sim::PodResult>& pods, const std::string& title) {
  Section section(title, {"GROUP", "PODS", "WHY"});
  for (const WaitingGroup& group : waitingGroups(pods))
    section.add({group.name, std::to_string(group.pods), group.message.str()});
  return section.render();
}

std::string failureSection(const std::vector<sim::PodResult>& pods) {
  Section section("Failed", {"POD", "WHY"});
  for (const sim::PodResult& pod : pods) {
    if (pod.phase != dialect::PodPhase::Failed || pod.message.empty()) continue;
    section.add({fmt::format("{}/{}", pod.namespaceName.view(), pod.name), pod.message.str()});
  }
  return section.render();
}

std::string queueSection(const sim::Summary& summary) {
  Section section("Queues", {"QUEUE", "JOBS", "WAITING", "WAIT P50", "WAIT P90", "EVICTIONS", "GPU HOURS", "LOST"});
  for (const sim::QueueResult& queue : summary.queues) {
    section.add({queue.name.str(), std::to_string(queue.jobs), std::to_string(queue.waiting),
                 roughDuration(sim::percentile(queue.waits, 50)), roughDuration(sim::percentile(queue.waits, 90)),
                 std::to_string(queue.evictions), fmt::format("{:.1f}", queue.gpus.used),
                 fmt::format("{:.1f}", queue.gpus.allLost())});
  }
  return summary.queues.size() > 1 ? section.render() : "";
}

std::string summaryLines(sim::Simulation& simulation, const sim::Summary& summary) {
  std::string text = fmt::format("After {} on {}: {}, {} bound, {} pending, {}.\n", roughDuration(simulation.length()),
                                 counted(summary.nodes, "node"), counted(summary.pods, "pod"), summary.bound,
                                 summary.pending, counted(summary.evictions, "eviction"));
  const auto addDevices = [&](std::string_view name, std::string_view unit, const sim::DeviceSummary& devices) {
    if (devices.count == 0) return;
    text += fmt::format("{}: {:.1f}% of {:.0f} allocated at the end, {:.1f}% over the run.\n", name,
                        100 * devices.allocation, devices.count, 100 * devices.utilization);
    if (simulation.length() > 0 || devices.hours.allLost() > 0)
      text += fmt::format("Useful {} time: {:.1f}%, with {:.1f} {} hours lost.\n", unit, 100 * devices.useful,
                          devices.hours.allLost(), unit);
  };
  addDevices("GPUs", "GPU", summary.gpus);
  addDevices("TPU chips", "TPU", summary.tpus);
  const auto addWaits = [&](std::string_view name, const std::vector<Duration>& waits) {
    if (sim::percentile(waits, 100) == 0) return;
    text += fmt::format("{}: p50 {}, p90 {}, p99 {}.\n", name, roughDuration(sim::percentile(waits, 50)),
                        roughDuration(sim::percentile(waits, 90)), roughDuration(sim::percentile(waits, 99)));
  };
  addWaits("Waits", summary.waits);
  addWaits("Waits by job", summary.jobWaits);
  return text;
}

}  // namespace

std::string roughDuration(Duration duration) {
  constexpr Duration kDay = 24 * kHour;
  if (duration >= 2 * kDay) {
    const Duration hours = duration % kDay / kHour;
    return fmt::format("{}d{}", duration / kDay, hours > 0 ? formatDuration(hours * kHour) : "");
  }
  const Duration unit = duration >= kHour ? kMinute : duration >= kSecond ? kSecond : 1;
  return formatDuration(duration / unit * unit);
}

std::vector<WaitingGroup> waitingGroups(const std::vector<sim::PodResult>& pods) {
  std::vector<WaitingGroup> groups;
  HashMap<std::pair<std::string, Symbol>, size_t> positions;
  for (const sim::PodResult& pod : pods) {
    if (pod.phase != dialect::PodPhase::Pending) continue;
    const std::string name =
        fmt::format("{}/{}", pod.namespaceName.view(), pod.group.empty() ? pod.name : pod.group.view());
    const auto [position, isNew] = positions.try_emplace({name, pod.message}, groups.size());
    if (isNew) groups.push_back({name, pod.queue, pod.message});
    ++groups[position->second].pods;
  }
  return groups;
}

std::string simulationTables(sim::Simulation& simulation, const sim::Summary& summary) {
  const std::vector<sim::PodResult> pods = sim::listPods(simulation);
  std::string text;
  if (!pods.empty() && pods.size() <= kMostPodRows) {
    Table table({"NAMESPACE", "POD", "GROUP", "QUEUE", "PHASE", "NODE", "BOUND AT"});
    for (const sim::PodResult& pod : pods) {
      table.add({pod.namespaceName.str(), pod.name, orDash(pod.group.view()), orDash(pod.queue.view()),
                 std::string(pod.terminating ? "Terminating" : sim::nameOf(pod.phase)), orDash(pod.node.view()),
                 pod.boundAt ? roughDuration(*pod.boundAt) : "-"});
    }
    text = table.render() + "\n";
  }
  text += admissionSection(simulation, "Admitted") + eventSection(simulation, sim::Event::Type::Evict, "Evicted") +
          failureSection(pods) + waitingSection(pods, "Waiting") + queueSection(summary) +
          summaryLines(simulation, summary);
  return pods.size() > kMostPodRows ? text + "-o json lists every pod.\n" : text;
}

std::string whatIfTables(sim::Simulation& simulation, const sim::Summary& summary, std::string_view effect) {
  const std::vector<sim::PodResult> pods = sim::listPods(simulation);
  return admissionSection(simulation, "Would be admitted") +
         eventSection(simulation, sim::Event::Type::Bind, "Would start", "Nothing would start.") +
         eventSection(simulation, sim::Event::Type::Evict, "Would be evicted", "Nothing would be evicted.") +
         failureSection(pods) + waitingSection(pods, "Would still wait") + std::string(effect) +
         summaryLines(simulation, summary);
}

}  // namespace muster::report
