#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

// What `muster config` keeps: defaults for the launcher's flags.
namespace muster::launch {

inline constexpr std::string_view kClusterNameKey = "cluster-name";
inline constexpr std::string_view kProjectKey = "project-id";
inline constexpr std::string_view kZoneKey = "zone";
inline constexpr std::string_view kStateBucketKey = "cluster-state-gcs-bucket";

struct ConfigKey {
  std::string_view name;
  // The flag that it stands in for; empty for a key of xpk's that muster keeps but has no use for.
  std::string_view flag;
};
std::span<const ConfigKey> configKeys();

// $XDG_CONFIG_HOME/muster/config.yaml, else under ~/.config.
std::string configPath();

// These throw InputError for an unknown key or a damaged file. Call them while a command runs, not while its flags are
// declared, so that other commands do not pay for the read.
std::optional<std::string> configValue(std::string_view key);
// Without a value, removes the key.
void setConfigValue(std::string_view key, std::optional<std::string_view> value);

}  // namespace muster::launch
