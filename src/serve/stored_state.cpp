#include "serve/stored_state.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/log.h"
#include "control/brakes.h"
#include "dialect/kueue/config.h"
#include "manifest/json.h"

namespace muster::serve {
namespace {

using manifest::Value;

constexpr std::string_view kSettingsMap = "muster-settings";
constexpr std::string_view kUsageMap = "muster-usage";
constexpr std::string_view kStateKey = "state.json";
constexpr std::array<std::string_view, 3> kPolicyNames{"fragmentation", "pack", "spread"};
constexpr std::array<std::pair<std::string_view, bool model::Settings::*>, 5> kActionFlags{{
    {"allocate", &model::Settings::allocate},
    {"reserve", &model::Settings::reserve},
    {"preempt", &model::Settings::preempt},
    {"reclaim", &model::Settings::reclaim},
    {"consolidate", &model::Settings::consolidate},
}};

std::string statePath(std::string_view name) { return kube::resources::configMaps().path("kube-system", name); }

kube::Request storeState(std::string_view name, const Value& state) {
  Value map = Value::object({{"apiVersion", "v1"}, {"kind", "ConfigMap"}});
  map.at("metadata").at("name") = name;
  map.at("data").at(kStateKey) = manifest::toJson(state);
  return kube::Request::apply(statePath(name), map);
}

Value stateIn(const Value& map) { return manifest::parseJson(map["data"][kStateKey].text()); }

}  // namespace

Value readStoredState(kube::Client& client) {
  Value stored = Value::object();
  for (const std::string_view name : {kSettingsMap, kUsageMap, control::kBrakesMap}) {
    const kube::Response response = client.call(kube::Request::get(statePath(name)));
    if (response.ok()) stored.at(name).at("data") = response.value()["data"];
  }
  return stored;
}

kube::Request storeSettings(const control::Options& options) {
  const model::Settings& settings = options.settings;
  Value state = Value::object({{"policy", kPolicyNames[static_cast<size_t>(settings.policy)]},
                               {"reserveAfterMilliseconds", settings.reserveAfter},
                               {"patienceMilliseconds", settings.patience},
                               {"usageHalfLifeMilliseconds", settings.usageHalfLife},
                               {"admitOnPlacement", settings.admission.onPlacement}});
  if (!options.nodeSelector.empty()) state.at("nodeSelector") = options.nodeSelector;
  if (!options.namespaceSelector.empty()) state.at("namespaceSelector") = options.namespaceSelector;
  state.at("maxEvicted") = control::evictionLimitOf(options);
  state.at("requireQueue") = options.requireQueue;
  if (options.followsVolcano) state.at("followsVolcano") = true;
  if (options.kueue) state.at("kueueConfiguration") = options.kueue->source;
  for (const auto& [name, flag] : kActionFlags) state.at("actions").at(name) = settings.*flag;
  for (const std::string& name : options.schedulerNames) state.at("schedulerNames").push(name);
  return storeState(kSettingsMap, state);
}

std::optional<control::Options> settingsIn(const Value& stored) {
  if (stored[kSettingsMap].isNull()) return std::nullopt;
  control::Options options;
  try {
    const Value state = stateIn(stored[kSettingsMap]);
    model::Settings& settings = options.settings;
    const auto* policy = std::ranges::find(kPolicyNames, state["policy"].text());
    if (policy != kPolicyNames.end()) settings.policy = static_cast<model::ScorePolicy>(policy - kPolicyNames.begin());
    settings.reserveAfter = state["reserveAfterMilliseconds"].integer(settings.reserveAfter);
    settings.patience = state["patienceMilliseconds"].integer(settings.patience);
    settings.usageHalfLife = state["usageHalfLifeMilliseconds"].integer();
    for (const auto& [name, flag] : kActionFlags) settings.*flag = state["actions"][name].boolean(settings.*flag);
    settings.admission.onPlacement = state["admitOnPlacement"].boolean(true);
    options.maxEvicted = state["maxEvicted"].integer(control::kNoEvictionLimit);
    options.requireQueue = state["requireQueue"].boolean();
    options.followsVolcano = state["followsVolcano"].boolean();
    options.nodeSelector = state["nodeSelector"].text();
    options.namespaceSelector = state["namespaceSelector"].text();
    if (const Value& source = state["kueueConfiguration"]; !source.isNull()) {
      options.kueue = std::make_shared<const dialect::kueue::Config>(dialect::kueue::decodeConfig(source));
    }
    for (const Value& name : state["schedulerNames"].items()) options.schedulerNames.emplace_back(name.text());
  } catch (const InputError& error) {
    fail("ConfigMap kube-system/{}: {}", kSettingsMap, error.what());
  }
  return options;
}

kube::Request storeUsage(const control::Controller& controller) {
  return storeState(kUsageMap, controller.usageHistory());
}

void restoreUsage(kube::Client& client, control::Controller& controller) {
  if (const auto map = client.find(statePath(kUsageMap)))
    restoreUsage(Value::object({{std::string(kUsageMap), *map}}), controller);
}

void restoreUsage(const Value& stored, control::Controller& controller) {
  if (stored[kUsageMap].isNull()) return;
  try {
    controller.restoreUsageHistory(stateIn(stored[kUsageMap]));
  } catch (const InputError& error) {
    log::warn("starting without past use: ConfigMap kube-system/{}: {}", kUsageMap, error.what());
  }
}

}  // namespace muster::serve
