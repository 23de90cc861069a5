#include "serve/brake_keeper.h"

#include "base/log.h"
#include "control/gang_timers.h"
#include "kube/page.h"

namespace muster::serve {

using control::Pause;
using manifest::Value;

BrakeKeeper::BrakeKeeper(kube::Client& client, control::Controller& controller, std::function<void()> onChange)
    : client_(client), controller_(controller), onChange_(std::move(onChange)) {
  kube::WatchHandlers handlers;
  handlers.onListStart = [this] { inList_ = false; };
  handlers.onListEnd = [this] {
    if (!inList_) take({}, watch_->version());
  };
  handlers.onChanged = [this](const Value& map) {
    inList_ = true;
    take(map, map["metadata"]["resourceVersion"].text());
  };
  handlers.onDeleted = [this](const Value& map) { take({}, map["metadata"]["resourceVersion"].text()); };
  handlers.onFailure = [this](const kube::Response& response) {
    if (response.status == 403 && !watch_->synced() && !std::exchange(watchForbidden_, true))
      log::warn("`muster pause` will be slow to act: {}", response.message);
  };
  watch_ = std::make_unique<kube::Watch>(
      client,
      kube::WatchOptions{.resource = kube::resources::configMaps(),
                         .space = "kube-system",
                         .fieldSelector = fmt::format("metadata.name={}", control::kBrakesMap)},
      std::move(handlers));
}

// A watch can lag or hang unnoticed, and a pause must not. So the leader also asks, first and then every few seconds.
void BrakeKeeper::lead() {
  const auto onResponse = [this, before = version_](const kube::Response& response) {
    if (response.ok()) {
      const Value map = response.value();
      take(map, map["metadata"]["resourceVersion"].text());
    } else if (response.notFound() && version_ == before) {
      take({}, std::to_string(before));
    }
    const bool known = response.ok() || response.notFound();
    if (!known && !ready_ && !std::exchange(warnedOfRead_, true))
      log::warn("cannot tell whether muster is paused: {}", response.message);
    // A role without these rights must still get its pods scheduled. A server that is starting refuses everyone.
    if (!ready_ && (known || (response.status == 403 && watchForbidden_ && !watch_->synced()))) takeOver();
    client_.loop().after(ready_ ? 2 * kSecond : 250, [this] { lead(); });
  };
  client_.send({.path = brakesPath(), .timeout = 10 * kSecond}, onResponse, kube::Priority::High);
}

void BrakeKeeper::takeOver() {
  ready_ = true;
  restoreBrakeState(map_, controller_);
  storedOrder_ = obeyedIn(map_);
  // So that a pause which ended while nobody led is seen to end now.
  controller_.brakes().setPause(storedOrder_.pause);
  obey();
}

void BrakeKeeper::take(Value map, std::string_view version) {
  const uint64_t number = kube::versionNumber(version);
  if (number < version_) return;
  version_ = number;
  map_ = std::move(map);
  if (ready_ && orderIn(map_) != order_) obey();
}

void BrakeKeeper::obey() {
  const Pause before = std::exchange(order_, orderIn(map_)).pause;
  if (order_.pause == Pause::All && before != Pause::All) log::warn("paused: starting and evicting nothing");
  if (order_.pause == Pause::Evictions && before != Pause::Evictions) log::warn("paused: evicting nothing");
  if (order_.pause == Pause::None && before != Pause::None) log::info("resumed");
  controller_.brakes().setPause(order_.pause);
  store();
  onChange_();
}

void BrakeKeeper::store() {
  // Gangs go stale far more often than they are evicted, and a timer that is lost only starts again.
  constexpr Duration kPauseBetweenWrites = kSecond;
  const control::Brakes& brakes = controller_.brakes();
  const control::BrakeStatus status = brakes.status();
  const auto logTrip = [&](control::BrakeAllowance allowance) {
    log::warn("eviction brake: {}", brakes.describeTrip(allowance));
  };
  if (status.general.trips != logged_.general.trips) logTrip(control::BrakeAllowance::General);
  if (status.guarantees.trips != logged_.guarantees.trips) logTrip(control::BrakeAllowance::Guarantees);
  logged_ = status;

  const uint64_t timers = controller_.gangTimers().revision();
  const bool urgent = order_ != storedOrder_ || brakes.revision() != storedBrakes_;
  if (storing_ || (!urgent && timers == storedTimers_)) return;
  const Duration wait = storedAt_ + kPauseBetweenWrites - steadyClock();
  if (wait > 0 && (failing_ || !urgent)) return storeAfter(wait);

  storing_ = true;
  const auto onResponse = [this, order = order_, revision = brakes.revision(), timers](const kube::Response& response) {
    storing_ = false;
    storedAt_ = steadyClock();
    if (response.ok()) {
      storedOrder_ = order;
      storedBrakes_ = revision;
      storedTimers_ = timers;
    } else if (!failing_) {
      log::warn("cannot store the state of the brakes, which a restart would forget: {}", response.message);
    }
    failing_ = !response.ok();
    store();
  };
  client_.send(storeBrakeState(controller_, order_), onResponse, kube::Priority::High);
}

void BrakeKeeper::storeAfter(Duration delay) {
  client_.loop().cancel(timer_);
  timer_ = client_.loop().after(delay, [this] { store(); });
}

}  // namespace muster::serve
