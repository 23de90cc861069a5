#include "serve/stored_brakes.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/log.h"
#include "base/strings.h"
#include "control/gang_timers.h"
#include "manifest/json.h"

namespace muster::serve {
namespace {

using control::Pause;
using manifest::Value;

// In the order of control::Pause.
constexpr std::array<std::string_view, 3> kPauseWords{"none", "evictions", "all"};

Value encodeOrder(const PauseOrder& order) {
  return Value::object({{"pause", kPauseWords[static_cast<size_t>(order.pause)]}, {"givenAt", order.givenAt}});
}

PauseOrder decodeOrder(const Value& fields) {
  const auto* word = std::ranges::find(kPauseWords, trimmed(fields["pause"].text("none")));
  return {word == kPauseWords.end() ? Pause::All : static_cast<Pause>(word - kPauseWords.begin()),
          std::string(fields["givenAt"].text())};
}

// Each manager owns its keys, and leaves the other's alone.
kube::Request applyToBrakes(Value data, std::string_view manager) {
  const Value map = Value::object({{"apiVersion", "v1"},
                                   {"kind", "ConfigMap"},
                                   {"metadata", Value::object({{"name", control::kBrakesMap}})},
                                   {"data", std::move(data)}});
  return kube::Request::apply(brakesPath(), map, manager);
}

Value brakeStateIn(const Value& map) { return manifest::parseJson(map["data"]["state.json"].text("{}")); }

}  // namespace

std::string brakesPath() { return kube::resources::configMaps().path("kube-system", control::kBrakesMap); }

PauseOrder orderIn(const Value& map) { return decodeOrder(map["data"]); }

PauseOrder obeyedIn(const Value& map) {
  try {
    return decodeOrder(brakeStateIn(map)["obeyed"]);
  } catch (const InputError&) {
    return {};
  }
}

kube::Request storeOrder(const PauseOrder& order) { return applyToBrakes(encodeOrder(order), "muster-pause"); }

kube::Request storeBrakeState(control::Controller& controller, const PauseOrder& obeyed) {
  Value state = Value::object({{"obeyed", encodeOrder(obeyed)}});
  controller.brakes().saveTo(state);
  controller.gangTimers().saveTo(state);
  return applyToBrakes(Value::object({{"state.json", manifest::toJson(state)}}), "muster");
}

void restoreBrakeState(const Value& map, control::Controller& controller) {
  try {
    const Value state = brakeStateIn(map);
    controller.brakes().restore(state);
    controller.gangTimers().restore(state);
  } catch (const InputError& error) {
    log::warn("ignoring state.json in ConfigMap kube-system/{}: {}", control::kBrakesMap, error.what());
  }
}

}  // namespace muster::serve
