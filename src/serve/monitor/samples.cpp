#include "serve/monitor/samples.h"

#include <cmath>

namespace muster::serve {
namespace {

using model::QueueAmounts;
using model::QueueState;
using prometheus::MetricFamily;
using MetricLabels = std::vector<prometheus::ClientMetric::Label>;

void addSample(MetricFamily& family, MetricLabels labels, double value) {
  if (std::isfinite(value)) family.metric.push_back({.label = std::move(labels), .gauge = {value}});
}

}  // namespace

std::vector<MetricFamily> sampleCluster(const std::vector<QueueState>& queues, const model::GpuCounts& gpus,
                                        const control::BrakeStatus& brakes) {
  std::vector<MetricFamily> families;
  const auto gauge = [&](const std::string& name, const char* help) -> MetricFamily& {
    return families.emplace_back(MetricFamily{"muster_" + name, help, prometheus::MetricType::Gauge});
  };
  addSample(gauge("gpus", "GPUs in the cluster."), {}, gpus.total);
  addSample(gauge("gpus_allocated", "GPUs that pods have."), {}, gpus.allocated);
  addSample(gauge("gpus_stranded", "Free GPUs that the commonest pods cannot use where they are."), {}, gpus.stranded);

  MetricFamily& paused = gauge("paused", "1 during `muster pause`, or `muster pause --evictions`.");
  addSample(paused, {{"scope", "all"}}, brakes.pause == control::Pause::All ? 1 : 0);
  addSample(paused, {{"scope", "evictions"}}, brakes.pause == control::Pause::Evictions ? 1 : 0);
  const auto ofBrake = [&](const std::string& name, const char* help, int64_t value) {
    MetricFamily& family = gauge("eviction_brake_" + name, help);
    if (value != control::kNoEvictionLimit) addSample(family, {}, static_cast<double>(value));
  };
  ofBrake("tripped", "1 while evictions have reached --max-evicted.", brakes.general.tripped ? 1 : 0);
  ofBrake("evicted", "Accelerators that evictions took in the last 10 minutes.", brakes.general.evicted);
  ofBrake("guarantee_tripped", "1 while evictions for stated guarantees have used up their own allowance.",
          brakes.guarantees.tripped ? 1 : 0);
  ofBrake("guarantee_evicted", "Accelerators drawn on that allowance in the last 10 minutes.",
          brakes.guarantees.evicted);
  ofBrake("limit", "--max-evicted, in accelerators.", brakes.limit);
  ofBrake("plans_held", "Plans to evict that wait for the brake or a pause.", brakes.plansHeld);

  double pendingPods = 0;
  for (const QueueState& queue : queues) pendingPods += queue.depth == 0 ? queue.pendingPods : 0;
  addSample(gauge("pending_pods", "Pods that wait in any queue."), {}, pendingPods);

  // Names repeat across dialects; ids do not.
  const auto labelsOf = [](const QueueState& queue) {
    return MetricLabels{{"queue", queue.id.empty() ? "default" : queue.id.str()}, {"parent", queue.parent.str()}};
  };
  const auto ofQueues = [&](const std::string& name, const char* help, double (*read)(const QueueState&)) {
    MetricFamily& family = gauge("queue_" + name, help);
    for (const QueueState& queue : queues) addSample(family, labelsOf(queue), read(queue));
  };
  ofQueues("running_pods", "Pods that run.", [](const QueueState& q) -> double { return q.runningPods; });
  ofQueues("pending_pods", "Pods that wait.", [](const QueueState& q) -> double { return q.pendingPods; });
  ofQueues("pending_gangs", "Gangs that wait.", [](const QueueState& q) -> double { return q.pendingGangs; });
  ofQueues("longest_wait_seconds", "How long its oldest gang has waited.",
           [](const QueueState& q) { return toSeconds(q.longestWait); });

  const auto ofResources = [&](const std::string& name, const char* help, double QueueAmounts::* field) {
    MetricFamily& family = gauge("queue_" + name, help);
    for (const QueueState& queue : queues) {
      for (const QueueAmounts& amounts : queue.amounts) {
        MetricLabels labels = labelsOf(queue);
        labels.push_back({"resource", amounts.resource.str()});
        if (!amounts.flavor.empty()) labels.push_back({"flavor", amounts.flavor.str()});
        addSample(family, std::move(labels), amounts.*field / (amounts.resource.view() == model::kCpu ? 1000 : 1));
      }
    }
  };
  ofResources("quota", "What the queue is guaranteed.", &QueueAmounts::quota);
  ofResources("limit", "The most that the queue may use.", &QueueAmounts::limit);
  ofResources("fair_share", "What the queue is due, given every queue's demand.", &QueueAmounts::fairShare);
  ofResources("used", "What the queue's pods have.", &QueueAmounts::used);
  ofResources("pending", "What the queue's waiting pods ask for.", &QueueAmounts::pending);
  return families;
}

}  // namespace muster::serve
