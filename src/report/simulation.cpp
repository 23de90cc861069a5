#include "report/simulation.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "manifest/json.h"
#include "report/table.h"

namespace muster::report {
namespace {

using manifest::Value;

constexpr size_t kMostPodRows = 200;
constexpr size_t kMostRows = 40;

Value secondsValue(Duration duration) {
  return duration % kSecond == 0 ? Value(duration / kSecond) : Value(toSeconds(duration));
}

Value podValue(const sim::PodResult& pod) {
  Value value = Value::object({{"namespace", pod.namespaceName.view()},
                               {"name", pod.name},
                               {"group", pod.group.view()},
                               {"queue", pod.queue.view()},
                               {"node", pod.node.view()},
                               {"phase", sim::nameOf(pod.phase)},
                               {"message", pod.message.view()}});
  if (pod.terminating) value.add("terminating", true);
  return value;
}

Value eventValue(const sim::Event& event, Time origin) {
  Value gpus = Value::array();
  if (event.type == sim::Event::Type::Admit) {
    return Value::object({{"t", secondsValue(event.at - origin)},
                          {"type", sim::nameOf(event.type)},
                          {"namespace", event.namespaceName.view()},
                          {"pod", ""},
                          {"node", ""},
                          {"gpus", std::move(gpus)},
                          {"reason", event.reason.view()},
                          {"workload", event.workload.view()},
                          {"queue", event.queue.view()}});
  }
  const sim::SlimPod& pod = event.pod->pod;
  for (const int device : event.pod->gpus.devices) gpus.push(device);
  Value value = Value::object({{"t", secondsValue(event.at - origin)},
                               {"type", sim::nameOf(event.type)},
                               {"namespace", pod.namespaceName.view()},
                               {"pod", pod.name},
                               {"node", pod.node.view()},
                               {"gpus", std::move(gpus)},
                               {"reason", event.reason.view()}});
  if (!event.message.empty()) value.add("message", event.message.view());
  return value;
}

template <typename Items, typename ToValue>
void printJsonLines(FILE* out, std::string_view name, const Items& items, const ToValue& toValue) {
  fmt::print(out, "  \"{}\": [", name);
  std::string line;
  for (const auto& item : items) {
    line = line.empty() ? "\n    " : ",\n    ";
    manifest::appendJson(line, toValue(item));
    fwrite(line.data(), 1, line.size(), out);
  }
  fmt::print(out, "{}],\n", items.empty() ? "" : "\n  ");
}

std::string orDash(std::string_view text) { return std::string(text.empty() ? "-" : text); }

// A titled table of bounded length; nothing at all if it has no rows.
class Section {
 public:
  Section(std::string title, std::vector<std::string> headings)
      : title_(std::move(title)), table_(std::move(headings)) {}

  void add(std::vector<std::string> row) {
    if (++rows_ <= kMostRows) table_.add(std::move(row));
  }
  std::string render(std::string_view whenEmpty = {}) const {
    if (rows_ == 0) return whenEmpty.empty() ? "" : fmt::format("{}\n\n", whenEmpty);
    const std::string rest =
        rows_ > kMostRows ? fmt::format("  and {} more; -o json lists all\n", rows_ - kMostRows) : "";
    return fmt::format("{}:\n{}{}\n", title_, table_.render("  "), rest);
  }

 private:
  std::string title_;
  Table table_;
  size_t rows_ = 0;
};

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

std::string summaryLines(sim::Simulation& simulation) {
  const sim::Summary summary = sim::summarise(simulation);
  std::string text = fmt::format("After {} on {}: {}, {} bound, {} pending, {}.\n", roughDuration(simulation.length()),
                                 counted(summary.nodes, "node"), counted(summary.pods, "pod"), summary.bound,
                                 summary.pending, counted(summary.evictions, "eviction"));
  const auto addDevices = [&](std::string_view name, double count, double atEnd, double overRun) {
    if (count > 0)
      text += fmt::format("{}: {:.1f}% of {:.0f} allocated at the end, {:.1f}% over the run.\n", name, 100 * atEnd,
                          count, 100 * overRun);
  };
  addDevices("GPUs", summary.gpus, summary.gpuAllocation, summary.gpuUtilization);
  addDevices("TPU chips", summary.tpus, summary.tpuAllocation, summary.tpuUtilization);
  if (summary.waitPercentile(100) > 0) {
    text += fmt::format("Waits: p50 {}, p90 {}, p99 {}.\n", roughDuration(summary.waitPercentile(50)),
                        roughDuration(summary.waitPercentile(90)), roughDuration(summary.waitPercentile(99)));
  }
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

Value summaryValue(const sim::Summary& summary) {
  return Value::object({{"nodes", summary.nodes},
                        {"pods", summary.pods},
                        {"bound", summary.bound},
                        {"pending", summary.pending},
                        {"evictions", summary.evictions},
                        {"gpuAllocation", summary.gpuAllocation},
                        {"gpuUtilization", summary.gpuUtilization},
                        {"tpuAllocation", summary.tpuAllocation},
                        {"tpuUtilization", summary.tpuUtilization},
                        {"makespanSeconds", secondsValue(summary.makespan)},
                        {"waitSeconds", Value::object({{"p50", secondsValue(summary.waitPercentile(50))},
                                                       {"p90", secondsValue(summary.waitPercentile(90))},
                                                       {"p99", secondsValue(summary.waitPercentile(99))}})},
                        {"engineSeconds", summary.engineSeconds}});
}

void printSimulationJson(FILE* out, sim::Simulation& simulation) {
  const Value summary = summaryValue(sim::summarise(simulation));
  const std::vector<sim::PodResult> pods = sim::listPods(simulation);
  fmt::print(out, "{{\n");
  printJsonLines(out, "pods", pods, podValue);
  printJsonLines(out, "events", simulation.cluster().events(),
                 [&](const sim::Event& event) { return eventValue(event, simulation.origin()); });
  fmt::print(out, "  \"summary\": {}\n}}\n", manifest::toJson(summary));
}

std::string simulationTables(sim::Simulation& simulation) {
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
          failureSection(pods) + waitingSection(pods, "Waiting") + summaryLines(simulation);
  return pods.size() > kMostPodRows ? text + "-o json lists every pod.\n" : text;
}

std::string whatIfTables(sim::Simulation& simulation) {
  const std::vector<sim::PodResult> pods = sim::listPods(simulation);
  return admissionSection(simulation, "Would be admitted") +
         eventSection(simulation, sim::Event::Type::Bind, "Would start", "Nothing would start.") +
         eventSection(simulation, sim::Event::Type::Evict, "Would be evicted", "Nothing would be evicted.") +
         failureSection(pods) + waitingSection(pods, "Would still wait") + summaryLines(simulation);
}

}  // namespace muster::report
