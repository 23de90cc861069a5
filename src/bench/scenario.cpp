#include "bench/scenario.h"

#include <algorithm>
#include <filesystem>
#include <set>
#include <variant>

#include "base/assets.h"
#include "base/error.h"
#include "base/files.h"
#include "base/limits.h"
#include "base/quantity.h"
#include "base/strings.h"
#include "manifest/reader.h"
#include "manifest/yaml.h"

namespace muster::bench {
namespace {

using manifest::Value;

constexpr std::string_view kScenarioAssets = "bench/scenarios/";

// A flag's text is read as YAML. So is a quoted number, as in ClusterLoader2, which pastes values into its config.
Value unquoted(const Value& value) {
  const Value parsed = value.isText() ? manifest::parseYaml(value.text()) : value;
  return parsed.isNumber() || parsed.isBool() ? parsed : value;
}

// Each kind of setting knows how to read and write its member. `folder` is where relative paths start.

struct CountField {
  int Scenario::* member;
  int64_t least;
  int64_t most;

  void read(Scenario& into, const Value& value, const std::string& /*folder*/) const {
    const int64_t count = unquoted(value).integer();
    if (count < least || count > most) refuse("{} is not between {} and {}", count, least, most);
    into.*member = static_cast<int>(count);
  }
  Value write(const Scenario& from) const { return from.*member; }
};

struct RateField {
  double Scenario::* member;

  void read(Scenario& into, const Value& value, const std::string& /*folder*/) const {
    // Telescope writes -1 for "all at once".
    const double rate = unquoted(value).number() == -1 ? 0 : unquoted(value).number();
    const bool paced = rate >= 0.001 && rate <= 1e6;
    if (rate != 0 && !paced) {
      refuse("{} is neither a rate between 0.001 and 1000000, nor 0 for no pacing", rate);
    }
    into.*member = rate;
  }
  Value write(const Scenario& from) const { return from.*member; }
};

struct SwitchField {
  bool Scenario::* member;

  void read(Scenario& into, const Value& value, const std::string& /*folder*/) const {
    into.*member = unquoted(value).boolean();
  }
  Value write(const Scenario& from) const { return from.*member; }
};

struct DurationField {
  Duration Scenario::* member;
  Duration least;

  void read(Scenario& into, const Value& value, const std::string& /*folder*/) const {
    const std::string text = value.isNumber() ? fmt::format("{}", value.number()) : std::string(value.text());
    const Duration duration = parseDuration(text).value_or(-1);
    if (duration < least) refuse("\"{}\" is not a duration such as 90s or 1h30m", text);
    into.*member = duration;
  }
  Value write(const Scenario& from) const { return fmt::format("{}s", toSeconds(from.*member)); }
};

struct QuantityField {
  std::string Scenario::* member;

  void read(Scenario& into, const Value& value, const std::string& /*folder*/) const {
    const std::string text = value.isNumber() ? fmt::format("{}", value.number()) : std::string(value.text());
    if (parseMilliQuantity(text).value_or(0) <= 0) refuse("\"{}\" is not a quantity such as 32 or 256Gi", text);
    into.*member = text;
  }
  Value write(const Scenario& from) const { return from.*member; }
};

// Names become parts of file names and of objects.
struct NameField {
  std::string Scenario::* member;

  void read(Scenario& into, const Value& value, const std::string& /*folder*/) const {
    const std::string_view text = value.text();
    if (text.empty() || text.size() > 63 || text.front() == '.' || text.front() == '-' ||
        text.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-.") != std::string_view::npos) {
      refuse("\"{:.70}\" is not a name of up to 63 lower-case letters, digits, dashes and dots", text);
    }
    into.*member = text;
  }
  Value write(const Scenario& from) const { return (from.*member).empty() ? Value() : Value(from.*member); }
};

struct ChoiceField {
  std::string Scenario::* member;
  std::vector<std::string_view> choices;

  void read(Scenario& into, const Value& value, const std::string& /*folder*/) const {
    if (std::ranges::find(choices, value.text()) == choices.end()) {
      refuse("\"{:.70}\" is not one of {}", value.text(), joined(choices, ", "));
    }
    into.*member = value.text();
  }
  Value write(const Scenario& from) const { return (from.*member).empty() ? Value() : Value(from.*member); }
};

std::string locateTemplate(std::string_view reference, const std::string& folder) {
  if (reference.starts_with(kBuiltIn)) return std::string(reference);
  const auto path = std::filesystem::absolute(std::filesystem::path(folder) / reference).lexically_normal();
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) refuse("there is no file {}", path.string());
  return path;
}

struct TemplateField {
  std::string Scenario::* member;

  void read(Scenario& into, const Value& value, const std::string& folder) const {
    into.*member = locateTemplate(value.text(), folder);
  }
  Value write(const Scenario& from) const { return (from.*member).empty() ? Value() : Value(from.*member); }
};

struct TemplateListField {
  std::vector<std::string> Scenario::* member;

  void read(Scenario& into, const Value& value, const std::string& folder) const {
    (into.*member).clear();
    for (const Value& item : value.isArray() ? value.items() : std::span(&value, 1)) {
      (into.*member).push_back(locateTemplate(item.text(), folder));
    }
  }
  Value write(const Scenario& from) const {
    Value list;
    for (const std::string& path : from.*member) list.push(path);
    return list;
  }
};

struct Setting {
  SettingName name;
  std::variant<CountField, RateField, SwitchField, DurationField, QuantityField, NameField, ChoiceField, TemplateField,
               TemplateListField>
      field;
};

const std::vector<Setting>& allSettings() {
  using S = Scenario;
  static const std::vector<Setting> all = {
      {{"name", "", "Names the results"}, NameField{&S::name}},
      {{"node_count", "CL2_NODES", "Ready nodes that the run needs"}, CountField{&S::nodeCount, 1, kMaxNodes}},
      {{"node_cpu", "", "CPUs of each node of a local cluster"}, QuantityField{&S::nodeCpu}},
      {{"node_memory", "", "Memory of each"}, QuantityField{&S::nodeMemory}},
      {{"node_pods", "", "Pod slots of each"}, CountField{&S::nodePods, 1, 1'000'000}},
      {{"node_gpu", "", "GPUs of each"}, CountField{&S::nodeGpu, 0, 1024}},
      {{"workload_type", "", "job or pod"}, ChoiceField{&S::workloadType, {"job", "pod"}}},
      {{"job_count", "CL2_JOBS", "Jobs, or gangs of bare pods"}, CountField{&S::jobCount, 1, kMaxPods}},
      {{"job_throughput", "CL2_LOAD_TEST_THROUGHPUT", "Submitted a second; 0 for no pacing"},
       RateField{&S::jobThroughput}},
      {{"namespaces", "CL2_NAMESPACES", "Namespaces to spread them over"}, CountField{&S::namespaces, 1, 10'000}},
      {{"job_template_path", "CL2_JOB_TEMPLATE_PATH", "A Job or Pod template"}, TemplateListField{&S::jobTemplates}},
      {{"job_gpu", "CL2_JOB_GPU", "Fills {{.JobGPU}}: GPUs for each pod"}, CountField{&S::jobGpu, 0, 1024}},
      {{"gang_size", "", "Pods in each job"}, CountField{&S::gangSize, 1, 100'000}},
      {{"pod_group", "", "A PodGroup for each job: none, kai, volcano or coscheduling"},
       ChoiceField{&S::podGroup, {"none", "kai", "volcano", "coscheduling"}}},
      {{"queue", "", "The queue of a KAI or Volcano PodGroup"}, NameField{&S::queue}},
      {{"run_for", "", "How long each pod runs on a fake node"}, DurationField{&S::runFor, 0}},
      {{"dra_enabled", "CL2_ENABLE_RESOURCE_CLAIMS", "true makes the claim template gpu-0 in each namespace"},
       SwitchField{&S::draEnabled}},
      {{"resource_claim_template_path", "CL2_RESOURCE_CLAIM_TEMPLATE_PATH", "The template for gpu-0"},
       TemplateField{&S::claimTemplate}},
      {{"scheduler_name", "", "The pods' schedulerName"}, NameField{&S::schedulerName}},
      {{"backlog", "", "true makes every pod before the scheduler starts"}, SwitchField{&S::backlog}},
      {{"wait_for", "", "When a job is done: scheduled, running or finished"},
       ChoiceField{&S::waitFor, {"scheduled", "running", "finished"}}},
      {{"operation_timeout", "CL2_OPERATION_TIMEOUT", "For the whole load"}, DurationField{&S::operationTimeout, 1}},
      {{"pod_startup_latency_threshold", "CL2_POD_STARTUP_LATENCY_THRESHOLD", "A p99 above this fails the run"},
       DurationField{&S::podStartupThreshold, 0}},
  };
  return all;
}

const Setting& settingCalled(std::string_view key) {
  for (const Setting& setting : allSettings()) {
    if (key == setting.name.key || (!key.empty() && key == setting.name.parameter)) return setting;
  }
  refuse("no such setting; `muster bench configure --help` lists them");
}

// Telescope's override files size a Prometheus too, which muster does not need.
bool configuresPrometheus(std::string_view key) { return key.starts_with("CL2_PROMETHEUS_"); }

}  // namespace

std::vector<SettingName> settingNames() {
  std::vector<SettingName> names;
  for (const Setting& setting : allSettings()) names.push_back(setting.name);
  return names;
}

std::vector<std::string> shippedScenarios() {
  std::vector<std::string> names;
  for (const Asset& file : assets()) {
    if (file.name.starts_with(kScenarioAssets)) names.push_back(std::filesystem::path(file.name).stem());
  }
  return names;
}

Scenario parseScenario(std::string_view yaml, const std::string& folder) {
  const Value document = manifest::parseYaml(yaml);
  if (document.members().empty()) refuse("the scenario is empty");
  Scenario scenario;
  std::set<std::string_view> given;
  for (const auto& [key, value] : document.members()) {
    if (configuresPrometheus(key)) continue;
    try {
      const Setting& setting = settingCalled(key);
      if (!given.insert(setting.name.key).second) refuse("{} is set twice", setting.name.key);
      if (value.isNull()) refuse("it has no value");
      std::visit([&](const auto& field) { field.read(scenario, value, folder); }, setting.field);
    } catch (const InputError& error) {
      refuseAt(value.line(), "{:.70}: {}", key, error.what());
    }
  }
  return scenario;
}

Scenario loadScenario(const std::string& source) {
  const std::vector<std::string> shipped = shippedScenarios();
  std::error_code ignored;
  if (source != "-" && !std::filesystem::is_regular_file(source, ignored) && !source.contains('/')) {
    if (std::ranges::find(shipped, source) != shipped.end()) {
      return parseScenario(asset(fmt::format("{}{}.yaml", kScenarioAssets, source)), ".");
    }
    refuse("{} is neither a file nor a shipped scenario: {}", source, joined(shipped, " "));
  }
  const std::string text = readFile(source);
  try {
    return parseScenario(text, std::filesystem::absolute(source).parent_path());
  } catch (const InputError& error) {
    throw error.inFile(manifest::displayName(source));
  }
}

void overrideSetting(Scenario& scenario, std::string_view key, const std::string& text) {
  try {
    std::visit([&](const auto& field) { field.read(scenario, text, "."); }, settingCalled(key).field);
  } catch (const InputError& error) {
    std::string flag(key);
    std::ranges::replace(flag, '_', '-');
    refuse("--{}: {}", flag, error.what());
  }
}

Value describe(const Scenario& scenario) {
  Value settings;
  for (const Setting& setting : allSettings()) {
    Value value = std::visit([&](const auto& field) { return field.write(scenario); }, setting.field);
    if (!value.isNull()) settings.add(std::string(setting.name.key), std::move(value));
  }
  return settings;
}

}  // namespace muster::bench
