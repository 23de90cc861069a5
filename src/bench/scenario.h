#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/time.h"
#include "manifest/value.h"

namespace muster::bench {

// A template of this name is one that muster ships.
inline constexpr std::string_view kBuiltIn = "builtin:";

// The load of one benchmark. An empty text leaves the choice to the template: see Workload.
struct Scenario {
  std::string name = "job-scheduling";

  int nodeCount = 100;
  std::string nodeCpu = "32";
  std::string nodeMemory = "256Gi";
  int nodePods = 110;
  int nodeGpu = 0;

  std::string workloadType;
  int jobCount = 1000;
  // Jobs a second; 0 is as fast as the server takes them.
  double jobThroughput = 100;
  int namespaces = 10;
  // Used in turn. Absolute, or built in.
  std::vector<std::string> jobTemplates;
  int jobGpu = 0;
  int gangSize = 1;
  std::string podGroup = "none";
  std::string queue;
  Duration runFor = 0;
  bool draEnabled = false;
  std::string claimTemplate;

  std::string schedulerName;
  bool backlog = false;
  std::string waitFor;
  Duration operationTimeout = 30 * kMinute;
  // 0 is none.
  Duration podStartupThreshold = 0;

  bool operator==(const Scenario&) const = default;
};

struct SettingName {
  std::string_view key;
  // What Telescope's ClusterLoader2 config calls it, if it has it.
  std::string_view parameter;
  std::string_view help;
};

std::vector<SettingName> settingNames();
std::vector<std::string> shippedScenarios();

// A file, or the name of a shipped scenario. Throws InputError with file and line.
Scenario loadScenario(const std::string& source);
// Relative template paths start at `folder`. Throws InputError with a line.
Scenario parseScenario(std::string_view yaml, const std::string& folder);
// Sets one setting from the text of a flag. Throws InputError.
void overrideSetting(Scenario& scenario, std::string_view key, const std::string& text);

// Every setting, in the form that parseScenario reads.
manifest::Value describe(const Scenario& scenario);

}  // namespace muster::bench
