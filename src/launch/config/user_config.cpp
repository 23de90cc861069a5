#include "launch/config/user_config.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>

#include "base/error.h"
#include "base/files.h"
#include "base/strings.h"
#include "manifest/yaml.h"

namespace muster::launch {
namespace {

using manifest::Value;

constexpr std::array<ConfigKey, 11> kKeys{{{kClusterNameKey, "--cluster"},
                                           {kProjectKey, "--project"},
                                           {kZoneKey, "--zone"},
                                           {kStateBucketKey, "--cluster-state-gcs-bucket"},
                                           {"gke-endpoint", ""},
                                           {"deps-verified-version", ""},
                                           {"batch-image", ""},
                                           {"batch-working-directory", ""},
                                           {"shell-image", ""},
                                           {"shell-interactive-command", ""},
                                           {"shell-working-directory", ""}}};

void requireKnown(std::string_view key) {
  if (std::ranges::count(kKeys, key, &ConfigKey::name) > 0) return;
  refuse("\"{}\" is not a setting; choose one of {}", key, joined(kKeys, ", ", &ConfigKey::name));
}

Value readConfig(const std::string& path) {
  if (path.empty() || !std::filesystem::exists(path)) return {};
  const std::string text = readFile(path);
  try {
    Value config = manifest::parseYaml(text);
    for (const manifest::Member& setting : config["configs"].members()) setting.value.text();
    return config;
  } catch (const InputError& error) {
    throw error.inFile(path);
  }
}

}  // namespace

std::span<const ConfigKey> configKeys() { return kKeys; }

std::string configPath() {
  const char* folder = std::getenv("XDG_CONFIG_HOME");
  if (folder != nullptr && *folder != 0) return fmt::format("{}/muster/config.yaml", folder);
  const char* home = std::getenv("HOME");
  return home == nullptr ? "" : fmt::format("{}/.config/muster/config.yaml", home);
}

std::optional<std::string> configValue(std::string_view key) {
  requireKnown(key);
  const Value config = readConfig(configPath());
  const std::string_view value = config["configs"][key].text();
  return value.empty() ? std::nullopt : std::optional<std::string>(value);
}

void setConfigValue(std::string_view key, std::optional<std::string_view> value) {
  requireKnown(key);
  const std::string path = configPath();
  if (path.empty()) fail("there is nowhere to keep settings: neither XDG_CONFIG_HOME nor HOME is set");
  Value config = readConfig(path);
  config.at("version") = "v1";
  if (value) {
    config.at("configs").at(key) = *value;
  } else if (config["configs"].isObject()) {
    config.at("configs").erase(key);
  }
  std::filesystem::create_directories(std::filesystem::path(path).parent_path());
  writeFile(path, manifest::toYaml(config));
}

}  // namespace muster::launch
