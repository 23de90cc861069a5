#include "launch/ranks/follow.h"

#include <algorithm>
#include <cstdlib>
#include <map>

#include "kube/transport.h"
#include "launch/cloud/objects.h"
#include "launch/ranks/log_joiner.h"

namespace muster::launch {
namespace {

using manifest::Value;

// A finished array may have thousands of logs to fetch.
constexpr int kMostFetchesAtOnce = 64;

const Value& statusOfContainer(const Value& pod, const std::string& name) {
  static const Value none;
  for (const std::string_view list : {"containerStatuses", "initContainerStatuses"}) {
    for (const Value& status : pod["status"][list].items()) {
      if (status["name"].text() == name) return status;
    }
  }
  return none;
}

const Value& endOfMainContainer(const Value& pod) {
  return statusOfContainer(pod, containerOfPod(pod, ""))["state"]["terminated"];
}

bool hasPhase(const Value& pod, std::string_view phase) { return pod["status"]["phase"].text() == phase; }

// The log of one run of one container. A connection may break, so only a request that is made after the container's end
// is known to have all of it.
struct FollowedLog {
  int rank;
  RankPrinter printer;
  LogJoiner joiner;
  kube::Transport::Exchange* request = nullptr;
  Time nextRequest = 0;
  bool everAnswered = false;
  bool complete = false;
};

class LogFollower {
 public:
  LogFollower(kube::Client& client, const FoundJob& job, const FanOut& fanOut, const LogOptions& options)
      : client_(client), watch_(client, job), fanOut_(fanOut), options_(options) {}
  LogFollower(const LogFollower&) = delete;
  LogFollower& operator=(const LogFollower&) = delete;
  ~LogFollower() { cancelRequests(); }

  Followed follow() {
    const Time deadline = steadyClock() + fanOut_.timeout;
    bool saidWaiting = false;
    while (!watch_.ending() && !podsAreDone() && steadyClock() < deadline) {
      const bool changed = watch_.advance(100);
      if (changed) ranked_ = rankedJob(watch_.job(), watch_.pods());
      requestLogs(false);
      if (!changed || watch_.ending()) continue;
      if (logs_.empty() && !std::exchange(saidWaiting, true)) tell("Waiting for " + watch_.job().name() + " to start.");
      reporter_.report(ranked_.pods);
    }
    if (steadyClock() >= deadline) {
      for (const int rank : chosenRanks()) {
        if (!hasPhase(ranked_.pods[rank], "Succeeded")) failures_[rank] = stillRunning(fanOut_);
      }
    } else {
      fetchTheRest();
    }
    for (auto& [key, log] : logs_) log.printer.finish();
    return {watch_.ending(), ranked_, failures_};
  }

 private:
  std::vector<int> chosenRanks() const {
    std::vector<int> ranks = fanOut_.ranks.empty() ? ranked_.all() : fanOut_.ranks;
    std::erase_if(ranks, [&](int rank) { return rank >= std::ssize(ranked_.pods); });
    return ranks;
  }

  // Where the job has an end of its own, a pod that has failed may yet be replaced.
  bool podsAreDone() const {
    const bool ownEnd = statesItsEnd(watch_.job());
    if (ownEnd && fanOut_.ranks.empty()) return false;
    const std::vector<int> ranks = chosenRanks();
    return !ranks.empty() && std::ranges::all_of(ranks, [&](int rank) {
      return hasPhase(ranked_.pods[rank], "Succeeded") || (!ownEnd && hasPhase(ranked_.pods[rank], "Failed"));
    });
  }

  // Some pods outlast their job, so their logs are cut off.
  void fetchTheRest() {
    client_.loop().runUntil([&] { return requests_ == 0; }, 2 * kSecond);
    cancelRequests();
    ranked_ = rankedJob(watch_.job(), listPodsOf(client_, watch_.job()));
    while (requestLogs(true) || requests_ > 0) client_.loop().runFor(10);
  }

  void cancelRequests() {
    for (auto& [key, log] : logs_) {
      if (log.request != nullptr) client_.transport().cancel(std::exchange(log.request, nullptr));
    }
    requests_ = 0;
    lastRequests_ = 0;
  }

  std::string prefixOf(int rank) const {
    if (!fanOut_.ranks.empty()) return fanOut_.prefixOf(rank);
    const bool alone = ranked_.pods.size() == 1 && !ranked_.sparse;
    FanOut all = fanOut_;
    all.ranks = {alone ? 0 : static_cast<int>(ranked_.pods.size()) - 1};
    all.bareIfAlone &= alone;
    return all.prefixOf(rank);
  }

  // Returns whether any log is incomplete.
  bool requestLogs(bool atTheEnd) {
    bool incomplete = false;
    for (const int rank : chosenRanks()) {
      const Value& pod = ranked_.pods[rank];
      const std::string container = containerOfPod(pod, fanOut_.container);
      const Value& status = statusOfContainer(pod, container);
      const bool ended = !status["state"]["terminated"].isNull();
      if (status.isNull() && hasPhase(pod, "Running")) failures_[rank] = "the pod has no container " + container;
      if (!ended && status["state"]["running"].isNull()) continue;
      const std::string key = fmt::format("{}/{}", pod["metadata"]["uid"].text(), status["restartCount"].integer());
      if (!logs_.contains(key))
        logs_.emplace(key, FollowedLog{rank, {stdout, prefixOf(rank)}, LogJoiner(options_.timestamps)});
      FollowedLog& log = logs_.at(key);
      incomplete |= !log.complete;
      const bool last = ended || atTheEnd;
      const bool due = last ? lastRequests_ < kMostFetchesAtOnce : steadyClock() >= log.nextRequest;
      if (!log.complete && log.request == nullptr && due) request(log, pod, container, last);
    }
    return incomplete;
  }

  void request(FollowedLog& log, const Value& pod, const std::string& container, bool last) {
    std::string path = kube::resources::pods().path(watch_.job().space(), objectName(pod), "log");
    path = kube::withQuery(path, "container", container) + fmt::format("&timestamps=true&follow={}", !last);
    const std::string since = log.joiner.begin();
    path = kube::withQuery(path, "sinceTime", since);
    if (since.empty() && options_.tail >= 0) path += fmt::format("&tailLines={}", options_.tail);
    ++requests_;
    if (last) ++lastRequests_;
    const auto onDone = [this, &log, last](const kube::Transport::Result& result) {
      --requests_;
      if (last) --lastRequests_;
      log.request = nullptr;
      log.nextRequest = steadyClock() + kSecond;
      log.everAnswered |= result.response.ok();
      if (result.response.status == 403) result.response.check();
      log.complete = last && !result.retryAfter;
      if (log.complete) log.printer.finish();
      if (log.complete && !log.everAnswered) failures_[log.rank] = result.response.message;
    };
    log.request =
        client_.transport().start({.path = path, .accept = "application/json, */*", .timeout = kNever}, onDone,
                                  [&log](std::string& received) { log.printer.take(log.joiner.take(received)); });
  }

  kube::Client& client_;
  JobWatch watch_;
  const FanOut& fanOut_;
  const LogOptions& options_;
  RankedPods ranked_;
  std::map<std::string, FollowedLog> logs_;
  int requests_ = 0;
  int lastRequests_ = 0;
  RankFailures failures_;
  StartReporter reporter_;
};

// The wrapper leaves the time of its end in its message, since the kubelet reports only whole seconds.
double endTimeOf(const Value& terminated) {
  constexpr std::string_view kMark = "muster.dev/ended-at=";
  const std::string message(terminated["message"].text());
  if (message.starts_with(kMark)) return std::strtod(message.c_str() + kMark.size(), nullptr);
  return toSeconds(parseTimestamp(terminated["finishedAt"].text()).value_or(kNever));
}

}  // namespace

Followed followLogs(kube::Client& client, const FoundJob& job, const FanOut& fanOut, const LogOptions& options) {
  allowManyDescriptors();
  return LogFollower(client, job, fanOut, options).follow();
}

RankFailures exitsOf(const RankedPods& ranked) {
  RankFailures exits;
  for (const int rank : ranked.all()) {
    const Value& pod = ranked.pods[rank];
    if (!hasPhase(pod, "Failed")) continue;
    const Value& end = endOfMainContainer(pod);
    // A reason such as OOMKilled or DeadlineExceeded says more than the code.
    const std::string_view reason = pod["status"]["reason"].text(end["reason"].text("Error"));
    exits[rank] = end.isNull() ? std::string(reason) : fmt::format("exit code {}", end["exitCode"].integer());
    if (!end.isNull() && reason != "Error") exits[rank] += fmt::format(" ({})", reason);
  }
  return exits;
}

void reportBadEnd(const std::string& name, const Followed& followed) {
  const RankFailures exits = exitsOf(followed.ranked);
  if (followed.ending && (followed.ending->how != JobEnding::How::Failed || exits.empty()))
    return tell(fmt::format("{} {}", name, followed.ending->phrase));
  for (const std::string& line : linesOf(describeFailures(exits))) tell(fmt::format("{} failed: {}", name, line));
}

int exitCodeOfFailure(const std::vector<Value>& pods) {
  std::map<double, int> codes;
  for (const Value& pod : pods) {
    const Value& terminated = endOfMainContainer(pod);
    const int64_t code = terminated["exitCode"].integer();
    if (code > 0 && code < 256) codes.emplace(endTimeOf(terminated), static_cast<int>(code));
  }
  return codes.empty() ? 1 : codes.begin()->second;
}

void StartReporter::report(const std::vector<Value>& pods) {
  for (const Value& pod : pods) {
    for (const Value& container : pod["status"]["containerStatuses"].items()) {
      const Value& waiting = container["state"]["waiting"];
      if (waiting["message"].isNull() || !told_.emplace(waiting["reason"].text()).second) continue;
      tell(fmt::format("{} cannot start: {}", objectName(pod), waiting["message"].text()));
    }
  }
}

}  // namespace muster::launch
