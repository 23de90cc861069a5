#include "bench/submitter.h"

#include <cmath>

#include "base/error.h"

namespace muster::bench {
namespace {

constexpr int kRequestsInFlight = 128;
constexpr int kMostTries = 3;

}  // namespace

Submitter::Submitter(kube::EventLoop& loop, const kube::Config& config, const Workload& workload, Recorder& recorder,
                     std::string run)
    : client_(loop, config, {.parallelism = kRequestsInFlight}),
      workload_(workload),
      recorder_(recorder),
      run_(std::move(run)) {
  for (const manifest::Value& object : workload.objectsOf(0, run_, "default")) {
    const std::string kind(object["kind"].text());
    const auto resource = client_.resourceFor(object["apiVersion"].text(), kind);
    if (!resource) fail("the cluster serves no {} {}", object["apiVersion"].text(), kind);
    resources_[kind] = *resource;
  }
}

Submitter::~Submitter() { client_.loop().cancel(timer_); }

void Submitter::start(Time now) {
  start_ = now;
  pump();
}

Time Submitter::dueTime(int job) const {
  const double rate = workload_.scenario().jobThroughput;
  return start_ + (rate > 0 ? std::llround(static_cast<double>(job) * kSecond / rate) : 0);
}

void Submitter::pump() {
  const Time now = steadyClock();
  while (!retries_.empty() && retries_.begin()->first <= now) send(retries_.extract(retries_.begin()).mapped());
  const int count = workload_.scenario().jobCount;
  // The bound only saves memory: a job that leaves late still counts from when it was due.
  for (; next_ < count && dueTime(next_) <= now && client_.unanswered() < 2 * kRequestsInFlight; ++next_) {
    recorder_.submitted(next_, dueTime(next_));
    const std::string space = namespaceOf(run_, next_ % workload_.namespaceCount());
    for (const manifest::Value& object : workload_.objectsOf(next_, run_, space)) {
      Attempt attempt{next_, kube::Request::post(resources_.find(object["kind"].text())->second.path(space), object)};
      attempt.request.discardReply = true;
      send(attempt);
    }
  }
  constexpr Duration kIdle = 200;
  const Duration untilNext = next_ < count ? dueTime(next_) - now : kIdle;
  timer_ = client_.loop().after(untilNext > 0 ? std::min(untilNext, kIdle) : 5, [this] { pump(); });
}

void Submitter::send(const Attempt& attempt) {
  client_.send(attempt.request, [this, attempt](const kube::Response& response) {
    // The namespaces are the run's own, so a name that is taken was taken by an earlier try.
    if (response.ok() || (response.conflict() && attempt.tries > 1)) return;
    if (response.outcome == kube::Outcome::Refused || attempt.tries == kMostTries) {
      return recorder_.rejected(attempt.job, response.message);
    }
    retries_.emplace(steadyClock() + attempt.tries * 2 * kSecond,
                     Attempt{attempt.job, attempt.request, attempt.tries + 1});
  });
}

}  // namespace muster::bench
