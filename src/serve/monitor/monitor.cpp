#include "serve/monitor/monitor.h"

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <mutex>

#include "base/hash_map.h"
#include "base/log_format.h"
#include "manifest/json.h"
#include "serve/http/http_server.h"
#include "serve/monitor/samples.h"

namespace muster::serve {
namespace {

using control::WriteOutcome;
using model::EvictionCause;
using Stopwatch = std::chrono::steady_clock;

// Far longer than the largest decision takes.
constexpr Duration kLongestSilence = 2 * kMinute;
constexpr Duration kSampleInterval = 2 * kSecond;

double secondsSince(Stopwatch::time_point start) {
  return std::chrono::duration<double>(Stopwatch::now() - start).count();
}

prometheus::Histogram& addHistogram(prometheus::Registry& registry, const std::string& name, const std::string& help,
                                    double smallest) {
  prometheus::Histogram::BucketBoundaries bounds;
  for (int doublings = 0; doublings < 18; ++doublings) bounds.push_back(smallest * (1 << doublings));
  return prometheus::BuildHistogram().Name(name).Help(help).Register(registry).Add({}, bounds);
}

prometheus::Gauge& addGauge(prometheus::Registry& registry, const std::string& name, const std::string& help) {
  return prometheus::BuildGauge().Name(name).Help(help).Register(registry).Add({});
}

auto& addCounters(prometheus::Registry& registry, const std::string& name, const std::string& help) {
  return prometheus::BuildCounter().Name(name).Help(help).Register(registry);
}

}  // namespace

struct Monitor::Parts {
  struct Pending {
    Stopwatch::time_point decided;
    // Null for a bind.
    prometheus::Counter* eviction = nullptr;
  };

  prometheus::Counter& outcomes(WriteOutcome outcome) {
    static constexpr std::array kNames{"done", "obsolete", "refused"};
    return writes.Add({{"outcome", kNames[static_cast<size_t>(outcome)]}});
  }

  prometheus::Counter& evicted(const char* unit, std::string_view reason) {
    return evictions.Add({{"unit", unit}, {"reason", std::string(reason)}});
  }

  HttpServer::Reply answer(std::string_view path) {
    const bool alive = steadyClock() - lastBeat < kLongestSilence;
    if (path == "/healthz" || path == "/readyz") {
      if (!alive) return {503, "the deciding thread is stuck\n"};
      if (path == "/readyz" && ready.Value() == 0) return {503, "reading the cluster, or stopping\n"};
      return {200, "ok\n"};
    }
    if (path != "/metrics") return {404, "there are /healthz, /readyz and /metrics\n"};
    std::vector<prometheus::MetricFamily> families = registry.Collect();
    if (const std::lock_guard lock(samplesMutex); leader.Value() > 0) {
      families.insert(families.end(), samples.begin(), samples.end());
    }
    return {200, prometheus::TextSerializer().Serialize(families)};
  }

  prometheus::Registry registry;
  prometheus::Gauge& ready = addGauge(registry, "muster_ready", "1 once this replica has read the whole cluster.");
  prometheus::Gauge& leader = addGauge(registry, "muster_leader", "1 while this replica decides.");
  prometheus::Gauge& unsettled =
      addGauge(registry, "muster_unsettled_writes", "Writes that are decided, and whose outcome is not yet known.");
  prometheus::Histogram& decisionSeconds = addHistogram(registry, "muster_decision_duration_seconds",
                                                        "Time to take in a batch of changes and decide.", 0.0001);
  prometheus::Histogram& bindSeconds =
      addHistogram(registry, "muster_bind_duration_seconds",
                   "Time from the decision until the API server has bound the pod.", 0.001);
  prometheus::Family<prometheus::Counter>& writes =
      addCounters(registry, "muster_writes_total", "Binds, evictions and other writes, apart from events and status.");
  prometheus::Family<prometheus::Counter>& evictions =
      addCounters(registry, "muster_evictions_total", "Pods evicted, and jobs or workloads evicted whole.");
  prometheus::Counter& engineSeconds =
      addCounters(registry, "muster_engine_seconds_total", "Time spent inside the engine.").Add({});
  std::array<prometheus::Counter*, 3> byOutcome{&outcomes(WriteOutcome::Done), &outcomes(WriteOutcome::Obsolete),
                                                &outcomes(WriteOutcome::Refused)};

  std::atomic<Time> lastBeat = steadyClock();
  std::mutex samplesMutex;
  std::vector<prometheus::MetricFamily> samples;
  // On the steady clock. The controller counts waits up to its last step.
  Time nextSample = 0;
  Time lastStep = steadyClock();
  HashMap<control::WriteId, Pending> pending;
  // Last, so that its thread is the first to end.
  std::unique_ptr<HttpServer> server;
};

Monitor::Monitor(const std::string& address) : parts_(std::make_unique<Parts>()) {
  // A series that is born at 1 shows no increase.
  for (const EvictionCause cause :
       {EvictionCause::Preempted, EvictionCause::Reclaimed, EvictionCause::Consolidated, EvictionCause::StaleGang,
        EvictionCause::HalfBoundGang, EvictionCause::Overcommitted, EvictionCause::Drained, EvictionCause::NodeFailures,
        EvictionCause::StuckGang, EvictionCause::SpareNeeded}) {
    for (const char* unit : {"pod", "job"}) parts_->evicted(unit, model::nameOf(cause));
  }
  parts_->evicted("workload", "Preempted");
  parts_->server = std::make_unique<HttpServer>(
      parseEndpoint(address), HttpServer::Security::None, [parts = parts_.get()](const HttpServer::Request& request) {
        HttpServer::Reply reply =
            request.method == "GET" ? parts->answer(request.path) : HttpServer::Reply{405, "only GET\n"};
        // Prometheus goes by this version.
        reply.contentType = "text/plain; version=0.0.4; charset=utf-8";
        return reply;
      });
  log::info("serving probes and metrics on port {}", parts_->server->port());
}

Monitor::~Monitor() = default;

void Monitor::setStatus(const Status& status) {
  parts_->lastBeat = steadyClock();
  parts_->ready.Set(status.ready ? 1 : 0);
  parts_->leader.Set(status.leading ? 1 : 0);
  parts_->unsettled.Set(static_cast<double>(status.unsettledWrites));
}

control::Step Monitor::step(control::Controller& controller, Time now) {
  parts_->lastStep = steadyClock();
  const auto began = Stopwatch::now();
  control::Step step = controller.step(now);
  parts_->decisionSeconds.Observe(secondsSince(began));
  return step;
}

void Monitor::noteWrites(const std::vector<control::Write>& writes, Time now) {
  const auto decided = Stopwatch::now();
  for (const control::Write& write : writes) {
    if (const auto* bind = std::get_if<control::Bind>(&write.action)) {
      // It may have waited behind others.
      parts_->pending[write.id] = {decided - std::chrono::milliseconds(now - bind->at)};
    } else if (const auto* evict = std::get_if<control::Evict>(&write.action)) {
      parts_->pending[write.id] = {decided, &parts_->evicted("pod", model::nameOf(evict->cause))};
    } else if (const auto* suspend = std::get_if<control::Suspend>(&write.action)) {
      parts_->pending[write.id] = {decided, &parts_->evicted("job", model::nameOf(suspend->cause))};
    }
  }
}

void Monitor::noteOutcome(control::WriteId id, WriteOutcome outcome) {
  parts_->byOutcome[static_cast<size_t>(outcome)]->Increment();
  const auto found = parts_->pending.find(id);
  if (found == parts_->pending.end()) return;
  const auto [decided, eviction] = found->second;
  parts_->pending.erase(found);
  if (outcome != WriteOutcome::Done) return;
  eviction != nullptr ? eviction->Increment() : parts_->bindSeconds.Observe(secondsSince(decided));
}

void Monitor::sample(control::Controller& controller) {
  const Time began = steadyClock();
  parts_->engineSeconds.Increment(controller.engineSeconds() - parts_->engineSeconds.Value());
  if (began < parts_->nextSample) return;
  for (const auto& [reason, count] : controller.workloadEvictions()) {
    prometheus::Counter& counter = parts_->evicted("workload", reason);
    counter.Increment(static_cast<double>(count) - counter.Value());
  }
  std::vector<model::QueueState> queues = controller.queues();
  for (model::QueueState& queue : queues) queue.longestWait += queue.pendingPods > 0 ? began - parts_->lastStep : 0;
  std::vector<prometheus::MetricFamily> samples =
      sampleCluster(queues, controller.gpuCounts(), controller.brakes().status());
  // However large the cluster, this takes no more than a hundredth of the thread's time.
  parts_->nextSample = began + std::max(kSampleInterval, 100 * (steadyClock() - began));
  const std::lock_guard lock(parts_->samplesMutex);
  parts_->samples.swap(samples);
}

void logAsJson() {
  log::useFormatter([](log::Level level, std::string_view message) {
    static constexpr std::array kLevels{"info", "warning", "error"};
    return manifest::toJson(manifest::Value::object({{"time", formatMicroTimestamp(wallClock())},
                                                     {"level", kLevels[static_cast<size_t>(level)]},
                                                     {"message", message}}));
  });
}

}  // namespace muster::serve
