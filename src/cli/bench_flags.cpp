#include "cli/bench_flags.h"

#include <algorithm>

#include "base/strings.h"

namespace muster::cli {
namespace {

// Telescope's pipelines spell flags with underscores.
std::string bothSpellings(std::string_view key) {
  std::string dashed(key);
  std::ranges::replace(dashed, '_', '-');
  return "--" + dashed + (dashed == key ? "" : ",--" + std::string(key));
}

}  // namespace

void BenchScenarioFlags::addTo(Command& command) {
  const std::string help = "A scenario file, or one of: " + joined(bench::shippedScenarios(), " ");
  command.option("-f,--scenario", source_, help).valueName("FILE");
  for (const bench::SettingName& setting : bench::settingNames()) {
    Override& one = overrides_.emplace_back();
    one.key = setting.key;
    one.flag = command.option(bothSpellings(setting.key), one.text, std::string(setting.help)).valueName("VALUE");
  }
}

bench::Scenario BenchScenarioFlags::load(const bench::Scenario& fallback) const {
  bench::Scenario scenario = source_.empty() ? fallback : bench::loadScenario(source_);
  for (const Override& one : overrides_) {
    if (one.flag->given()) bench::overrideSetting(scenario, one.key, one.text);
  }
  return scenario;
}

void addRecordFlags(Command& command, bench::RecordOptions& options) {
  command.option(bothSpellings("cloud_info"), options.cloudInfo, "For the records: JSON with a \"cloud\" key");
  command.option(bothSpellings("run_id"), options.runId, "For the records: the pipeline run's id");
  command.option(bothSpellings("run_url"), options.runUrl, "For the records: its address");
  command.option(bothSpellings("test_type"), options.testType, "For the records: the kind of test");
}

}  // namespace muster::cli
