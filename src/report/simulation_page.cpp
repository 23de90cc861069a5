#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "base/assets.h"
#include "base/text.h"
#include "report/page.h"
#include "report/simulation.h"

namespace muster::report {
namespace {

using manifest::Value;

constexpr size_t kMostPageRows = 200;
constexpr size_t kMostQueueCharts = 24;
constexpr size_t kMostMappedNodes = 20'000;

Value point(Duration at, double value) { return Value::array({toSeconds(at), std::round(value * 1000) / 1000}); }

Value timelines(const std::vector<sim::Sample>& samples) {
  Value lines = Value::object();
  for (const sim::Sample& sample : samples) {
    int running = 0;
    int waiting = 0;
    for (const model::QueueState& queue : sample.queues) {
      running += queue.depth == 0 ? queue.runningPods : 0;
      waiting += queue.depth == 0 ? queue.pendingPods : 0;
    }
    lines.at("gpus").push(point(sample.at, sample.gpus));
    lines.at("allocated").push(point(sample.at, sample.gpusAllocated));
    lines.at("running").push(point(sample.at, running));
    lines.at("waiting").push(point(sample.at, waiting));
  }
  return lines;
}

// A ClusterQueue gets a chart for each flavor. The busiest come first. Returns how many had any demand.
size_t addQueueCharts(Value& charts, const std::vector<sim::Sample>& samples, const Symbol& resource) {
  using QueueAndFlavor = std::pair<Symbol, Symbol>;
  const double unit = resource.view() == model::kCpu ? 1000 : 1;
  const auto amountsOf = [&](const model::QueueState& queue, const Symbol& flavor) {
    const auto found = std::ranges::find_if(queue.amounts, [&](const model::QueueAmounts& amounts) {
      return amounts.resource == resource && amounts.flavor == flavor;
    });
    return found == queue.amounts.end() ? model::QueueAmounts() : *found;
  };
  std::map<QueueAndFlavor, double> peakDemand;
  for (const sim::Sample& sample : samples) {
    for (const model::QueueState& queue : sample.queues) {
      for (const model::QueueAmounts& amounts : queue.amounts) {
        const double demand = amounts.used + amounts.pending;
        if (amounts.resource != resource || demand <= 0) continue;
        double& peak = peakDemand[{queue.id, amounts.flavor}];
        peak = std::max(peak, demand);
      }
    }
  }
  std::vector<std::pair<QueueAndFlavor, double>> busiest(peakDemand.begin(), peakDemand.end());
  std::ranges::sort(busiest, {}, [](const auto& queue) { return std::pair(-queue.second, queue.first); });
  busiest.resize(std::min(busiest.size(), kMostQueueCharts));
  charts = Value::array();
  for (const auto& [key, peak] : busiest) {
    const auto& [id, flavor] = key;
    const std::string suffix = flavor.empty() ? "" : fmt::format(" ({})", flavor.view());
    Value& chart = charts.push(Value::object());
    for (const sim::Sample& sample : samples) {
      const auto queue = std::ranges::find(sample.queues, id, &model::QueueState::id);
      const bool exists = queue != sample.queues.end();
      const model::QueueAmounts amounts = exists ? amountsOf(*queue, flavor) : model::QueueAmounts();
      if (exists) chart.at("name") = queue->name + suffix;
      chart.at("used").push(point(sample.at, amounts.used / unit));
      chart.at("share").push(point(sample.at, amounts.fairShare / unit));
      if (amounts.quota > 0 && std::isfinite(amounts.quota))
        chart.at("quota").push(point(sample.at, amounts.quota / unit));
    }
  }
  return peakDemand.size();
}

Value waitHistogram(const std::vector<Duration>& waits) {
  static constexpr std::array<std::pair<std::string_view, Duration>, 8> kBuckets{{{"none", 0},
                                                                                  {"≤ 10s", 10 * kSecond},
                                                                                  {"≤ 1m", kMinute},
                                                                                  {"≤ 10m", 10 * kMinute},
                                                                                  {"≤ 1h", kHour},
                                                                                  {"≤ 6h", 6 * kHour},
                                                                                  {"≤ 1d", 24 * kHour},
                                                                                  {"longer", kNever}}};
  Value histogram;
  auto from = waits.begin();
  for (const auto& [label, most] : kBuckets) {
    const auto to = std::upper_bound(from, waits.end(), most);
    histogram.at("labels").push(label);
    histogram.at("counts").push(to - from);
    from = to;
  }
  return histogram;
}

// No label for racks is standard, so this takes the nearest thing that the nodes have.
Symbol rackLabelOf(const std::vector<const sim::GpuLedger::NodeUse*>& nodes) {
  for (const std::string_view word : {"rack", "subblock", "block", "zone", "gpu.product"}) {
    for (const auto* use : nodes) {
      for (const model::Label& label : use->node.labels) {
        if (label.key.view().contains(word)) return label.key;
      }
    }
  }
  return {};
}

// Each node is [name, allocated at the end, allocated over the run, capacity, unit].
Value rackMap(sim::Simulation& simulation, const std::vector<const sim::GpuLedger::NodeUse*>& nodes,
              const Symbol& rackLabel) {
  struct Use {
    double atEnd = 0;
    double overRun = 0;
  };
  // A node is shown in the first of these that it has.
  static constexpr std::array kUnits{"GPUs", "TPU chips", "CPUs"};
  HashMap<Symbol, std::array<Use, 3>> uses;
  const Time now = simulation.origin() + simulation.length();
  for (const sim::SimPod& pod : simulation.cluster().pods()) {
    if (pod.leftAt == 0) continue;
    const double atEnd = pod.leftAt == kNever ? 1 : 0;
    const Duration held = std::min(pod.leftAt, now) - std::max(pod.pod.started, simulation.origin());
    const double overRun = simulation.length() > 0 ? toSeconds(held) / toSeconds(simulation.length()) : atEnd;
    const std::array<int64_t, 3> thousandths{pod.gpus.thousandths, pod.gpus.tpus,
                                             model::amountOf(pod.pod.spec->needs->requests, model::kCpu)};
    for (size_t unit = 0; unit < thousandths.size(); ++unit) {
      uses[pod.pod.node][unit].atEnd += atEnd * thousandths[unit];
      uses[pod.pod.node][unit].overRun += overRun * thousandths[unit];
    }
  }
  std::map<std::pair<size_t, std::string_view>, Value> racks;
  for (const auto* entry : nodes) {
    const model::Node& node = entry->node;
    const Symbol* rack = model::findLabel(node.labels, rackLabel);
    const std::string_view name = rack != nullptr ? rack->view() : "";
    const std::array capacities{entry->gpus.capacity, entry->tpus.capacity,
                                model::amountOf(node.allocatable, model::kCpu)};
    const size_t unit = capacities[0] > 0 ? 0 : capacities[1] > 0 ? 1 : 2;
    const Use use = uses[node.name][unit];
    const auto capacity = static_cast<double>(capacities[unit]);
    racks[{name.size(), name}].push(Value::array({node.name.view(), std::round(use.atEnd) / 1000,
                                                  std::round(use.overRun / 10) / 100, capacity / 1000, kUnits[unit]}));
  }
  Value map = Value::array();
  for (auto& [key, members] : racks) map.push(Value::object({{"name", key.second}, {"nodes", std::move(members)}}));
  return map;
}

Value evictionRows(sim::Simulation& simulation) {
  Value rows = Value::array();
  for (const sim::Event& event : simulation.cluster().events()) {
    if (event.type != sim::Event::Type::Evict || rows.items().size() == kMostPageRows) continue;
    const sim::SlimPod& pod = event.pod->pod;
    rows.push(Value::object({{"at", roughDuration(event.at - simulation.origin())},
                             {"pod", fmt::format("{}/{}", pod.namespaceName.view(), pod.name)},
                             {"queue", event.pod->queue.view()},
                             {"node", pod.node.view()},
                             {"ran", roughDuration(event.at - pod.started)},
                             {"message", event.message.view()}}));
  }
  return rows;
}

Value summaryTiles(const sim::Summary& summary) {
  Value tiles;
  const auto tile = [&](std::string figure, std::string_view caption) {
    tiles.push(Value::object({{"figure", std::move(figure)}, {"caption", caption}}));
  };
  const auto addDevices = [&](std::string_view name, std::string_view unit, const sim::DeviceSummary& devices) {
    if (devices.count == 0) return;
    tile(fmt::format("{:.1f}%", 100 * devices.useful), fmt::format("useful {} time", unit));
    tile(fmt::format("{:.1f}", devices.hours.allLost()), fmt::format("{} hours lost", unit));
    tile(fmt::format("{:.1f}%", 100 * devices.utilization), fmt::format("{} allocated over the run", name));
    tile(fmt::format("{:.1f}%", 100 * devices.allocation), fmt::format("{} allocated at the end", name));
  };
  addDevices("GPUs", "GPU", summary.gpus);
  addDevices("TPU chips", "TPU", summary.tpus);
  tile(std::to_string(summary.bound), "pods bound");
  tile(std::to_string(summary.pending), "pods still waiting");
  tile(std::to_string(summary.evictions), "evictions");
  tile(roughDuration(sim::percentile(summary.waits, 90)), "wait at the 90th percentile");
  return tiles;
}

Value cutNote(size_t shown, size_t all) {
  return all > shown ? Value(fmt::format("Showing {} of {}.", shown, all)) : Value();
}

void addQueueAndJobRows(Value& view, const sim::Summary& summary) {
  const auto hours = [](double value) { return fmt::format("{:.1f}", value); };
  for (const sim::QueueResult& queue :
       std::span(summary.queues).first(std::min(summary.queues.size(), kMostPageRows))) {
    view.at("queueRows")
        .push(Value::object({{"name", queue.name.view()},
                             {"jobs", queue.jobs},
                             {"waiting", std::to_string(queue.waiting)},
                             {"p50", roughDuration(sim::percentile(queue.waits, 50))},
                             {"p90", roughDuration(sim::percentile(queue.waits, 90))},
                             {"evictions", std::to_string(queue.evictions)},
                             {"hours", hours(queue.gpus.used)},
                             {"lost", hours(queue.gpus.allLost())}}));
  }
  view.at("anyQueueRows") = !summary.queues.empty();
  view.at("queueRowsCut") = cutNote(kMostPageRows, summary.queues.size());
  std::vector<const sim::JobResult*> jobs;
  for (const sim::JobResult& job : summary.jobs) {
    if (job.wait.value_or(0) > 0 || job.evictions > 0) jobs.push_back(&job);
  }
  std::ranges::stable_sort(jobs, std::greater(), [](const sim::JobResult* job) { return job->wait.value_or(0); });
  for (const sim::JobResult* job : std::span(jobs).first(std::min(jobs.size(), kMostPageRows))) {
    view.at("jobRows").push(Value::object({{"name", fmt::format("{}/{}", job->namespaceName.view(), job->name.view())},
                                           {"queue", job->queue.view()},
                                           {"state", sim::nameOf(job->state)},
                                           {"wait", job->wait ? roughDuration(*job->wait) : "-"},
                                           {"evictions", std::to_string(job->evictions)},
                                           {"lost", hours(job->gpus.allLost())}}));
  }
  view.at("anyJobRows") = !jobs.empty();
  view.at("jobRowsCut") = cutNote(kMostPageRows, jobs.size());
}

// The comparison is null for a lone run.
std::string pageOf(sim::Simulation& simulation, const sim::Summary& summary, Value comparison) {
  const bool hasGpus = summary.gpus.count > 0;
  auto nodes = simulation.cluster().ledger().nodes();
  nodes.resize(std::min(nodes.size(), kMostMappedNodes));
  const Symbol rackLabel = rackLabelOf(nodes);

  Value data = timelines(simulation.samples());
  data.at("seconds") = toSeconds(simulation.length());
  data.at("unit") = hasGpus ? "GPUs" : "CPUs";
  data.at("waits") = waitHistogram(summary.waits);
  data.at("racks") = rackMap(simulation, nodes, rackLabel);
  const size_t queues = addQueueCharts(data.at("queues"), simulation.samples(), hasGpus ? model::kGpu : model::kCpu);

  const std::vector<WaitingGroup> waiting = waitingGroups(sim::listPods(simulation));
  Value view = Value::object(
      {{"scope", fmt::format("{} on {} with {}, over {} of simulated time", counted(summary.pods, "pod"),
                             counted(summary.nodes, "node"), counted(std::llround(summary.gpus.count), "GPU"),
                             roughDuration(simulation.length()))},
       {"tiles", summaryTiles(summary)},
       {"hasGpus", hasGpus},
       {"queuesCut", cutNote(kMostQueueCharts, queues)},
       {"anyWaiting", !waiting.empty()},
       {"waitingCut", cutNote(kMostPageRows, waiting.size())},
       {"anyEvictions", summary.evictions > 0},
       {"evictions", evictionRows(simulation)},
       {"evictionsCut", cutNote(kMostPageRows, summary.evictions)},
       {"rackLabel", rackLabel.empty() ? Value() : Value(rackLabel.view())},
       {"nodesCut", cutNote(kMostMappedNodes, summary.nodes)}});
  view.at("comparison") = std::move(comparison);
  addQueueAndJobRows(view, summary);
  for (const Value& queue : data["queues"].items()) view.at("queues").push(Value::object({{"name", queue["name"]}}));
  for (const std::string& remark : simulation.remarks()) view.at("remarks").push(remark);
  for (const WaitingGroup& group : std::span(waiting).first(std::min(waiting.size(), kMostPageRows))) {
    view.at("waiting").push(Value::object({{"name", group.name},
                                           {"queue", group.queue.view()},
                                           {"pods", group.pods},
                                           {"message", group.message.view()}}));
  }
  return renderPage({.title = "muster simulation",
                     .body = renderTemplate(asset("report/simulation.html"), view),
                     .data = std::move(data),
                     .script = asset("report/simulation.js")});
}

}  // namespace

std::string simulationPage(sim::Simulation& simulation, const sim::Summary& summary) {
  return pageOf(simulation, summary, {});
}

std::string simulationPage(sim::Simulation& simulation, const ComparedRun& first, const ComparedRun& second) {
  Value comparison =
      Value::object({{"first", first.flags.empty() ? "As given" : first.flags}, {"second", second.flags}});
  for (const std::vector<std::string>& row : comparedFigures(first.summary, second.summary))
    comparison.at("rows").push(
        Value::object({{"name", row[0]}, {"one", row[1]}, {"other", row[2]}, {"change", row[3]}}));
  return pageOf(simulation, second.summary, std::move(comparison));
}

}  // namespace muster::report
