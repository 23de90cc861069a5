#include <algorithm>

#include "base/error.h"
#include "cli/command.h"
#include "launch/cloud/names.h"
#include "launch/cloud/objects.h"
#include "launch/config/user_config.h"
#include "report/table.h"

namespace muster::cli {
namespace {

struct ConfigFlags {
  std::string key;
  std::string value;
  bool dryRun = false;
  // xpk takes --project and --zone here too, and has no use for them either.
  std::string unused;

  void addTo(Command& command) {
    command.toggle("--dry-run,!--no-dry-run", dryRun, "Change nothing");
    command.option("--project,--zone", unused, "Accepted for xpk's sake").valueName("IGNORED");
  }
};

int changeSetting(const ConfigFlags& flags, std::optional<std::string_view> value) {
  launch::configValue(flags.key);
  if (flags.key == launch::kProjectKey && !flags.value.empty()) launch::checkProject(flags.value);
  if (flags.key == launch::kZoneKey && !flags.value.empty()) launch::checkZone(flags.value);
  if (value && std::ranges::find(launch::configKeys(), flags.key, &launch::ConfigKey::name)->flag.empty())
    launch::tell(fmt::format("note: {} is a setting of xpk's that muster keeps and does not use", flags.key));
  if (!flags.dryRun) launch::setConfigValue(flags.key, value);
  return 0;
}

int showSetting(const ConfigFlags& flags) {
  const std::optional<std::string> value = launch::configValue(flags.key);
  value ? fmt::print("{}\n", *value) : launch::tell(flags.key + " is not set");
  return 0;
}

int showSettings() {
  report::Table table({"KEY", "VALUE", "DEFAULT FOR"});
  for (const launch::ConfigKey& key : launch::configKeys()) {
    const std::optional<std::string> value = launch::configValue(key.name);
    if (value || !key.flag.empty()) table.add({std::string(key.name), value.value_or("<none>"), std::string(key.flag)});
  }
  fmt::print("{}", table.render());
  return 0;
}

void addConfigCommands(Command root) {
  auto flags = std::make_shared<ConfigFlags>();
  Command config = root.subcommand("config", "Keep defaults for --cluster, --project and --zone");
  flags->addTo(config);
  const auto withKey = [&](const std::string& name, const std::string& summary) {
    Command command = config.subcommand(name, summary);
    command.option("KEY", flags->key, "One that `muster config list` shows").required().valueName("");
    flags->addTo(command);
    return command;
  };
  Command set = withKey("set", "Set a default");
  set.option("VALUE", flags->value, "Its value").required().valueName("");
  set.run([flags] { return changeSetting(*flags, flags->value); });
  withKey("get", "Print a default").run([flags] { return showSetting(*flags); });
  withKey("unset", "Remove a default").run([flags] { return changeSetting(*flags, std::nullopt); });
  config.subcommand("list", "Print all defaults").run(showSettings);
}

const Registration kConfigCommands(86, addConfigCommands);

}  // namespace
}  // namespace muster::cli
