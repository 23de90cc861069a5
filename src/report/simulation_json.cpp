#include "report/simulation_json.h"

#include <fmt/core.h>

#include "manifest/json.h"

namespace muster::report {
namespace {

using manifest::Value;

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

Value percentilesValue(const std::vector<Duration>& ascending) {
  return Value::object({{"p50", secondsValue(sim::percentile(ascending, 50))},
                        {"p90", secondsValue(sim::percentile(ascending, 90))},
                        {"p99", secondsValue(sim::percentile(ascending, 99))}});
}

Value jobValue(const sim::JobResult& job) {
  return Value::object({{"namespace", job.namespaceName.view()},
                        {"name", job.name.view()},
                        {"queue", job.queue.view()},
                        {"state", sim::nameOf(job.state)},
                        {"startedAt", job.startedAt ? secondsValue(*job.startedAt) : Value()},
                        {"waitSeconds", job.wait ? secondsValue(*job.wait) : Value()},
                        {"evictions", job.evictions},
                        {"gpuHours", job.gpus.used},
                        {"gpuHoursLost", job.gpus.allLost()}});
}

Value changeValue(const sim::JobChange& change) {
  return Value::object({{"namespace", change.either().namespaceName.view()},
                        {"name", change.either().name.view()},
                        {"before", change.before ? jobValue(*change.before) : Value()},
                        {"after", change.after ? jobValue(*change.after) : Value()}});
}

}  // namespace

Value summaryValue(const sim::Summary& summary) {
  Value queues = Value::array();
  for (const sim::QueueResult& queue : summary.queues) {
    queues.push(Value::object({{"name", queue.name.view()},
                               {"jobs", queue.jobs},
                               {"waiting", queue.waiting},
                               {"evictions", queue.evictions},
                               {"gpuHours", queue.gpus.used},
                               {"gpuHoursLost", queue.gpus.allLost()},
                               {"jobWaitSeconds", percentilesValue(queue.waits)}}));
  }
  return Value::object({{"nodes", summary.nodes},
                        {"pods", summary.pods},
                        {"bound", summary.bound},
                        {"pending", summary.pending},
                        {"evictions", summary.evictions},
                        {"gpuAllocation", summary.gpus.allocation},
                        {"gpuUtilization", summary.gpus.utilization},
                        {"gpuUseful", summary.gpus.useful},
                        {"gpuHoursLost", summary.gpus.hours.allLost()},
                        {"tpuAllocation", summary.tpus.allocation},
                        {"tpuUtilization", summary.tpus.utilization},
                        {"tpuUseful", summary.tpus.useful},
                        {"tpuHoursLost", summary.tpus.hours.allLost()},
                        {"makespanSeconds", secondsValue(summary.makespan)},
                        {"waitSeconds", percentilesValue(summary.waits)},
                        {"jobs", summary.jobs.size()},
                        {"jobWaitSeconds", percentilesValue(summary.jobWaits)},
                        {"queues", std::move(queues)},
                        {"engineSeconds", summary.engineSeconds}});
}

Value changesValue(const std::vector<sim::JobChange>& changes) {
  Value values = Value::array();
  for (const sim::JobChange& change : changes) values.push(changeValue(change));
  return values;
}

void printSimulationJson(FILE* out, sim::Simulation& simulation, const sim::Summary& summary,
                         const std::optional<std::vector<sim::JobChange>>& changes) {
  const std::vector<sim::PodResult> pods = sim::listPods(simulation);
  fmt::print(out, "{{\n");
  printJsonLines(out, "pods", pods, podValue);
  printJsonLines(out, "events", simulation.cluster().events(),
                 [&](const sim::Event& event) { return eventValue(event, simulation.origin()); });
  printJsonLines(out, "jobs", summary.jobs, jobValue);
  if (changes) printJsonLines(out, "changedJobs", *changes, changeValue);
  fmt::print(out, "  \"summary\": {}\n}}\n", manifest::toJson(summaryValue(summary)));
}

}  // namespace muster::report
