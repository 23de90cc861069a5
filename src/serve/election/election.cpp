#include "serve/election/election.h"

#include <algorithm>

#include "base/error.h"
#include "base/log.h"

namespace muster::serve {
namespace {

using kube::Request;
using manifest::Value;

constexpr std::string_view kLeaseNamespace = "kube-system";
constexpr std::string_view kLeaseName = "muster";
constexpr Duration kLookInterval = 500;
constexpr Duration kCatchUpPoll = 10;
// For the last requests of a leader that has died to take effect.
constexpr Duration kDeadLeaderGrace = kSecond;

std::string leasePath() { return kube::resources::leases().path(kLeaseNamespace, kLeaseName); }

Request createLease(Value spec) {
  return Request::post(kube::resources::leases().path(kLeaseNamespace),
                       Value::object({{"metadata", Value::object({{"name", kLeaseName}})}, {"spec", std::move(spec)}}));
}

}  // namespace

Election::Election(kube::EventLoop& loop, const kube::Config& config, Duration leaseDuration)
    : client_(loop, config, {.parallelism = 2}), duration_(leaseDuration) {
  // An empty patch reads the lease, and shows that it may be written.
  const Request touch = Request::patch(leasePath(), Value::object());
  kube::Response response = client_.call(touch);
  if (response.notFound()) response = client_.call(createLease(Value::object()));
  if (response.conflict()) response = client_.call(touch);
  if (response.status == 403) {
    fail(
        "cannot hold an election: {}. Grant get, create and patch on the Lease {}/{}, or run a lone replica with "
        "--leader-elect=false",
        response.message, kLeaseNamespace, kLeaseName);
  }
  observe(response.value());
}

Election::~Election() { client_.loop().cancel(timer_); }

void Election::campaign(CatchUp catchUp, std::function<void()> onChange) {
  catchUp_ = std::move(catchUp);
  onChange_ = std::move(onChange);
  after(0, &Election::await);
}

void Election::after(Duration delay, Step step) {
  timer_ = client_.loop().after(delay, [this, step] { (this->*step)(); });
}

void Election::send(Request request, kube::Client::Callback onResponse) {
  request.timeout = duration_ / 3;
  client_.send(std::move(request), [this, next = std::move(onResponse)](const kube::Response& response) {
    if (released_) return;
    // The others say that the lease has changed.
    const bool failed = !response.ok() && !response.notFound() && !response.conflict() && response.status != 422;
    if (failed && std::exchange(lastFailure_, response.message) != response.message) {
      log::warn("lease {}/{}: {}", kLeaseNamespace, kLeaseName, response.message);
    }
    next(response);
  });
}

void Election::look() {
  send(Request::get(leasePath()), [this](const kube::Response& response) {
    if (!response.ok() && !response.notFound()) return after(kLookInterval, &Election::look);
    observe(response.ok() ? response.value() : Value());
    // No one else writes this identity, so no one else has led in between.
    if (holder() == presence_.identity()) return renew();
    if (!elected_) return await();
    if (lease_.isNull() && mayWrite()) return take();
    writeDeadline_ = 0;
    fail("lost the lease{}{}: start this replica again, as a standby", holder().empty() ? "" : " to ", holder());
  });
}

void Election::observe(Value lease) {
  lookedAt_ = steadyClock();
  if (lease["metadata"]["resourceVersion"] != lease_["metadata"]["resourceVersion"]) {
    const std::string before(holder());
    lease_ = std::move(lease);
    const Duration stated = lease_["spec"]["leaseDurationSeconds"].integer() * kSecond;
    // Whoever held a lease that has been deleted may not know yet.
    const bool free = !lease_.isNull() && holder().empty();
    vacantAt_ = lookedAt_ + (free ? 0 : stated > 0 ? stated : duration_);
    if (!elected_ && !holder().empty() && holder() != before && holder() != presence_.identity()) {
      log::info("standing by: the lease is held by {}", holder());
    }
  }
  if (presence_.hasEnded(holder())) vacantAt_ = std::min(vacantAt_, lookedAt_ + kDeadLeaderGrace);
}

// The watches catch up before the lease is taken, so a replica that cannot see the cluster never leads. Taking it
// fails if it has changed since, so no leader's write can come in between.
void Election::await() {
  const Time now = steadyClock();
  if (now >= vacantAt_ && catchUp_(vacantAt_)) return take();
  const Duration untilLook = lookedAt_ + kLookInterval - now;
  if (untilLook <= 0) return look();
  after(std::min(untilLook, std::max(vacantAt_ - now, kCatchUpPoll)), &Election::await);
}

void Election::take() {
  const std::string now = formatMicroTimestamp(wallClock());
  Value spec = Value::object({{"holderIdentity", presence_.identity()},
                              {"leaseDurationSeconds", (duration_ + kSecond - 1) / kSecond},
                              {"acquireTime", now},
                              {"renewTime", now},
                              {"leaseTransitions", lease_["spec"]["leaseTransitions"].integer(-1) + 1}});
  if (lease_.isNull()) return hold(createLease(std::move(spec)));
  const Value unchanged = Value::object({{"resourceVersion", lease_["metadata"]["resourceVersion"]}});
  hold(Request::patch(leasePath(), Value::object({{"metadata", unchanged}, {"spec", std::move(spec)}})));
}

Request Election::patchIfHeld(std::string_view field, const Value& value) const {
  const Value patch =
      Value::array({Value::object({{"op", "test"}, {"path", "/spec/holderIdentity"}, {"value", presence_.identity()}}),
                    Value::object({{"op", "add"}, {"path", fmt::format("/spec/{}", field)}, {"value", value}})});
  return Request::patch(leasePath(), patch, kube::kJsonPatch);
}

void Election::renew() { hold(patchIfHeld("renewTime", formatMicroTimestamp(wallClock()))); }

void Election::hold(Request request) {
  send(std::move(request), [this, sent = steadyClock()](const kube::Response& response) {
    if (!response.ok()) return after(std::min(kLookInterval, duration_ / 20), &Election::look);
    const bool lapsed = !mayWrite();
    writeDeadline_ = sent + duration_ * 2 / 3;
    lastFailure_.clear();
    after(sent + duration_ / 8 - steadyClock(), &Election::renew);
    const bool wasElected = std::exchange(elected_, true);
    if (!lapsed) return;
    log::info("{} the lease as {}", wasElected ? "regained" : "took", presence_.identity());
    onChange_();
  });
}

void Election::release() {
  released_ = true;
  writeDeadline_ = 0;
  client_.loop().cancel(timer_);
  Request request = patchIfHeld("holderIdentity", "");
  request.timeout = 2 * kSecond;
  const kube::Response response = client_.call(std::move(request));
  if (elected_ && !response.ok()) log::warn("the lease is left to expire: {}", response.message);
}

}  // namespace muster::serve
