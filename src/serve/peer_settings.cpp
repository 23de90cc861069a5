#include "serve/peer_settings.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/strings.h"
#include "manifest/yaml.h"
#include "serve/stored_state.h"

namespace muster::serve {
namespace {

using manifest::Value;

std::vector<std::string> shardComplaints(const Value& shard) {
  const Value advice = Value::object({{"placementStrategy", "use --policy"},
                                      {"actions", "use --actions"},
                                      {"usageDBConfig", "use --usage-half-life"},
                                      {"minRuntime", "set it on the queues"},
                                      {"partitionLabelValue", "pools are kept apart, but share one set of shares"}});
  std::vector<std::string> complaints;
  for (const auto& [field, value] : shard["spec"].members()) {
    if (value.isNull() || value == "" || value == Value::object()) continue;
    const std::string_view instead = advice[field].text();
    complaints.push_back(fmt::format("spec.{} is not read{}{}", field, instead.empty() ? "" : ": ", instead));
  }
  return complaints;
}

constexpr std::string_view kVolcanoMap = "volcano-scheduler-configmap";

Value volcanoConfigurationIn(const Value& map) {
  return manifest::parseYaml(map["data"]["volcano-scheduler.conf"].text());
}

std::vector<std::string_view> volcanoActionsIn(const Value& configuration) {
  std::vector<std::string_view> actions = split(configuration["actions"].text(), ',');
  for (std::string_view& action : actions) action = trimmed(action);
  return actions;
}

std::vector<std::string> volcanoComplaints(const Value& configuration, const model::Settings& settings) {
  constexpr std::array kActions{"enqueue", "allocate", "backfill", "preempt", "reclaim"};
  constexpr std::array kPlugins{"priority",   "gang",       "conformance", "drf",
                                "predicates", "proportion", "capacity",    "nodeorder",
                                "binpack",    "nodegroup",  "pdb",         "network-topology-aware"};
  std::vector<std::string> complaints;
  const std::vector<std::string_view> actions = volcanoActionsIn(configuration);
  for (const std::string_view action : actions) {
    if (!action.empty() && std::ranges::count(kActions, action) == 0)
      complaints.push_back(fmt::format("the action {} is not supported", action));
  }
  for (const auto& [action, allowed] :
       {std::pair("preempt", settings.preempt), std::pair("reclaim", settings.reclaim)}) {
    if (allowed && std::ranges::count(actions, std::string_view(action)) == 0)
      complaints.push_back(
          fmt::format("Volcano does not {0} here, and muster would: leave {0} out of --actions", action));
  }
  for (const Value& tier : configuration["tiers"].items()) {
    for (const Value& plugin : tier["plugins"].items()) {
      const std::string_view name = plugin["name"].text();
      if (std::ranges::count(kPlugins, name) == 0) {
        complaints.push_back(fmt::format("the plugin {} is not supported", name));
        continue;
      }
      for (const auto& [option, value] : plugin.members()) {
        if (option != "name") complaints.push_back(fmt::format("{} of the plugin {} is not read", option, name));
      }
    }
  }
  if (!configuration["configurations"].isNull()) complaints.emplace_back("the actions' configurations are not read");
  return complaints;
}

}  // namespace

std::string followVolcanoActions(kube::Client& client, control::Options& options) {
  model::Settings& settings = options.settings;
  const kube::Response response = client.call(kube::Request::get(kube::withQuery(
      kube::resources::configMaps().path(), "fieldSelector", fmt::format("metadata.name={}", kVolcanoMap))));
  const Value list = response.status == 403 ? Value() : response.value();
  for (const Value& map : list["items"].items()) {
    options.followsVolcano = true;
    Value configuration;
    try {
      configuration = volcanoConfigurationIn(map);
    } catch (const InputError&) {
      // Volcano falls back on its defaults, which evict nothing.
      configuration = {};
    }
    const std::vector<std::string_view> actions = volcanoActionsIn(configuration);
    settings.preempt &= std::ranges::count(actions, std::string_view("preempt")) > 0;
    settings.reclaim &= std::ranges::count(actions, std::string_view("reclaim")) > 0;
  }
  const auto before = options.followsVolcano ? std::nullopt : settingsIn(readStoredState(client));
  if (before && before->followsVolcano) {
    options.followsVolcano = true;
    settings.preempt = before->settings.preempt;
    settings.reclaim = before->settings.reclaim;
  }
  if (!options.followsVolcano || (settings.preempt && settings.reclaim)) return {};
  const std::string_view left = settings.preempt ? "reclaim" : settings.reclaim ? "preempt" : "preempt or reclaim";
  return fmt::format("Volcano's configuration does not {}, so muster does not; --actions changes that", left);
}

std::vector<sim::Finding> unsupportedPeerSettings(kube::Client& client, const model::Settings& settings,
                                                  std::vector<std::string>& warnings) {
  std::vector<sim::Finding> findings;
  const auto examine = [&](const kube::Resource& resource, std::string_view name, const auto& complaintsOf) {
    const kube::Response response = client.call(kube::Request::get(
        kube::withQuery(resource.path(), "fieldSelector", name.empty() ? "" : fmt::format("metadata.name={}", name))));
    if (response.status == 403)
      warnings.push_back(fmt::format("may not list {}, so the settings in them are not checked", resource.plural));
    if (response.status == 403 || response.notFound()) return;
    Value list = response.value();
    for (Value& object : list.at("items").editItems()) {
      object.at("kind") = resource.kind;
      try {
        for (const std::string& complaint : complaintsOf(object))
          findings.push_back(sim::Finding::about(object, complaint));
      } catch (const InputError& error) {
        findings.push_back(sim::Finding::about(object, fmt::format("cannot be read: {}", error.what())));
      }
    }
  };
  if (const auto shards = client.resourceFor("kai.scheduler/v1", "SchedulingShard"))
    examine(*shards, "", shardComplaints);
  if (const auto quotas = client.resourceFor("scheduling.x-k8s.io/v1alpha1", "ElasticQuota")) {
    examine(*quotas, "",
            [](const Value& /*quota*/) { return std::vector<std::string>{"it is not read: use a queue"}; });
  }
  if (client.resourceFor("scheduling.volcano.sh/v1beta1", "Queue")) {
    examine(kube::resources::configMaps(), kVolcanoMap,
            [&](const Value& map) { return volcanoComplaints(volcanoConfigurationIn(map), settings); });
  }
  return findings;
}

}  // namespace muster::serve
