#include "bench/execute.h"

#include <algorithm>
#include <deque>
#include <thread>

#include "base/log.h"
#include "base/signals.h"
#include "bench/cluster_steps.h"
#include "bench/submitter.h"
#include "kube/watch.h"

namespace muster::bench {
namespace {

using manifest::Value;

constexpr Duration kServerLostAfter = 5 * kSecond;
// A scheduler may drop events, so the wait for them ends when none has come for this long.
constexpr Duration kEventsQuietAfter = 10 * kSecond;
constexpr Duration kProgressEvery = 10 * kSecond;

// Empty if there is none, or one has ended.
std::optional<ProcessUsage> usageOfAll(const std::vector<Process>& processes) {
  if (processes.empty()) return std::nullopt;
  ProcessUsage total;
  for (const Process& process : processes) {
    const auto usage = process.usage();
    if (!usage) return std::nullopt;
    total.cpuSeconds += usage->cpuSeconds;
    total.peakMemoryBytes += usage->peakMemoryBytes;
  }
  return total;
}

class Execution {
 public:
  Execution(const kube::Config& config, const Workload& workload, const ExecuteOptions& options)
      : workload_(workload),
        options_(options),
        client_(loop_, config, {.parallelism = 16}),
        recorder_(workload),
        scheduler_(options.scheduler) {}

  Result run() {
    result_.run = result_.batch = options_.run;
    result_.scheduler = workload_.schedulerName();
    result_.startedAt = wallClock();
    result_.scenario = describe(workload_.scenario());
    result_.cores = static_cast<int>(std::thread::hardware_concurrency());
    try {
      prepare();
      applyLoad();
    } catch (const Error& error) {
      result_.partial = error.what();
    }
    const Time end = steadyClock();
    sampleUsage();
    recorder_.summarise(result_, std::min(origin_, end), end);
    if (watchesEvents()) recorder_.summariseEvents(result_, origin_);
    return result_;
  }

 private:
  bool watchesEvents() const { return options_.expectEvents && (!scheduler_.empty() || options_.startScheduler); }

  void prepare() {
    result_.serverVersion = client_.get("/version")["gitVersion"].text();
    createNamespaces(client_, workload_, options_.run);
    submitter_.emplace(loop_, client_.config(), workload_, recorder_, options_.run);
    follow(kube::resources::pods(), &Recorder::seePod);
    if (workload_.usesJobs()) follow(kube::resources::jobs(), &Recorder::seeJob);
    if (watchesEvents()) followEvents();
    probeServer();
    const auto synced = [&] { return std::ranges::all_of(watches_, &kube::Watch::synced); };
    if (!loop_.runUntil(synced, kMinute)) fail("the watches did not start; the warnings above say why");
  }

  void follow(const kube::Resource& resource, void (Recorder::*see)(const Value&, bool, Time)) {
    kube::WatchHandlers handlers;
    handlers.onChanged = [this, see](const Value& object) { (recorder_.*see)(object, false, steadyClock()); };
    handlers.onDeleted = [this, see](const Value& object) { (recorder_.*see)(object, true, steadyClock()); };
    const kube::WatchOptions what{.resource = resource, .labelSelector = fmt::format("{}={}", kRunLabel, options_.run)};
    watches_.emplace_back(client_, what, handlers);
  }

  void followEvents() {
    kube::WatchHandlers handlers;
    handlers.onChanged = [this](const Value& event) {
      recorder_.seeScheduledEvent(event["involvedObject"]["uid"].text(), steadyClock());
    };
    const kube::WatchOptions what{.resource = {"v1", "Event", "events"}, .fieldSelector = "reason=Scheduled"};
    watches_.emplace_back(client_, what, handlers);
  }

  void applyLoad() {
    if (const auto usage = usageOfAll(scheduler_)) cpuBefore_ = usage->cpuSeconds;
    origin_ = lastProgress_ = steadyClock();
    deadline_ = origin_ + workload_.scenario().operationTimeout;
    submitter_->start(origin_);
    if (options_.startScheduler) {
      await([&] { return recorder_.podsCreated() >= podCount_ || recorder_.anyRejected(); });
      if (recorder_.anyRejected()) fail("the backlog could not be made");
      loop_.runFor(kSecond);
      origin_ = steadyClock();
      scheduler_ = options_.startScheduler();
    }
    awaitJobs();
    const Time patience = steadyClock() + 10 * kSecond;
    while (recorder_.watchesLag() && steadyClock() < patience) loop_.runFor(20);
    if (watchesEvents()) awaitEvents();
  }

  void awaitJobs() {
    const auto over = [&] { return recorder_.settled() == workload_.scenario().jobCount; };
    await([&] { return recorder_.podsScheduled() > 0 || over(); });
    const auto before = usageOfAll(options_.controlPlane);
    await([&] { return recorder_.podsScheduled() >= podCount_ || over(); });
    const auto after = usageOfAll(options_.controlPlane);
    if (before && after) result_.controlPlaneCpuSeconds = after->cpuSeconds - before->cpuSeconds;
    await(over);
  }

  void awaitEvents() {
    while (recorder_.podsWithEvent() < recorder_.podsScheduled()) {
      const int64_t before = recorder_.podsWithEvent();
      const Time quiet = steadyClock() + kEventsQuietAfter;
      await([&] { return recorder_.podsWithEvent() > before || steadyClock() >= quiet; });
      if (recorder_.podsWithEvent() == before) return;
    }
  }

  void await(const std::function<bool()>& done) {
    do {
      checkHealth();
    } while (!loop_.runUntil(done, std::min<Duration>(250, deadline_ - steadyClock())));
  }

  void checkHealth() {
    const Time now = steadyClock();
    if (!serverProblem_.empty() && now - serverSeen_ >= kServerLostAfter) {
      fail("the API server was lost: {}", serverProblem_);
    }
    if (now >= deadline_) fail("timed out after {}", formatDuration(workload_.scenario().operationTimeout));
    if (now - lastSample_ < kSecond) return;
    lastSample_ = now;
    if (!sampleUsage()) fail("the scheduler's process ended");
    if (now - lastProgress_ < kProgressEvery) return;
    lastProgress_ = now;
    log::info("{} of {} jobs over; {} pods made, {} scheduled", recorder_.settled(), workload_.scenario().jobCount,
              recorder_.podsCreated(), recorder_.podsScheduled());
  }

  // A quiet watch cannot tell a lost server from a stuck scheduler.
  void probeServer() {
    kube::Request request = kube::Request::get("/version");
    request.timeout = 30 * kSecond;
    client_.send(std::move(request), [this](const kube::Response& response) {
      serverProblem_ = response.ok() || response.status == 429 ? "" : response.message;
      if (serverProblem_.empty()) serverSeen_ = steadyClock();
      loop_.after(kSecond, [this] { probeServer(); });
    });
  }

  // False once the process has ended.
  bool sampleUsage() {
    if (scheduler_.empty()) return true;
    const auto usage = usageOfAll(scheduler_);
    if (!usage) return false;
    result_.cpuSeconds = usage->cpuSeconds - cpuBefore_;
    result_.peakMemoryMib = static_cast<double>(usage->peakMemoryBytes) / (1 << 20);
    return true;
  }

  const Workload& workload_;
  const ExecuteOptions& options_;
  const int64_t podCount_ = workload_.podCount();
  kube::EventLoop loop_;
  kube::Client client_;
  Recorder recorder_;
  std::optional<Submitter> submitter_;
  std::deque<kube::Watch> watches_;
  std::vector<Process> scheduler_;
  Result result_;
  double cpuBefore_ = 0;
  Time origin_ = kNever;
  Time deadline_ = kNever;
  Time lastSample_ = 0;
  Time lastProgress_ = kNever;
  Time serverSeen_ = steadyClock();
  std::string serverProblem_;
};

}  // namespace

Result execute(const kube::Config& config, const Workload& workload, const ExecuteOptions& options) {
  return Execution(config, workload, options).run();
}

}  // namespace muster::bench
