#include "bench/clusterloader.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <numeric>
#include <pugixml.hpp>
#include <set>
#include <sstream>

#include "base/error.h"
#include "base/files.h"
#include "base/strings.h"
#include "manifest/json.h"

namespace muster::bench {
namespace {

using manifest::Value;

Value latencyItem(const Result& result, const Latency& latency) {
  // The format has no way to say "never", so such a percentile is as long as the run.
  const auto at = [&](int percent) { return latency.distribution.at(percent).value_or(result.elapsed); };
  Value labels = Value::object({{"Metric", latency.metric}});
  if (latency.distribution.unfinished > 0) labels.at("Unfinished") = std::to_string(latency.distribution.unfinished);
  if (!result.partial.empty()) labels.at("Partial") = "true";
  return Value::object({{"data", Value::object({{"Perc50", at(50)}, {"Perc90", at(90)}, {"Perc99", at(99)}})},
                        {"unit", "ms"},
                        {"labels", labels}});
}

// ClusterLoader2 samples every 5 s, idle or not, and leaves out the unfinished last interval.
Value throughputSummary(const Result& result) {
  constexpr int kSampleSeconds = 5;
  std::vector<double> samples;
  for (int64_t end = kSampleSeconds; end * kSecond <= result.elapsed; end += kSampleSeconds) {
    const auto last = result.bindsEachSecond.begin() + end;
    samples.push_back(std::accumulate(last - kSampleSeconds, last, 0.0) / kSampleSeconds);
  }
  std::ranges::sort(samples);
  const auto at = [&](int percent) { return samples.empty() ? 0 : samples[percentileIndex(samples.size(), percent)]; };
  Value summary = Value::object({{"perc50", at(50)}, {"perc90", at(90)}, {"perc99", at(99)}, {"max", at(100)}});
  if (!result.partial.empty()) summary.at("partial") = true;
  return summary;
}

std::string junitOf(const Result& result) {
  std::string failures;
  for (const std::string& failure : result.failures) failures += failure + "\n";
  const std::string partial = result.partial.empty() ? "" : "partial results: " + result.partial + "\n";
  const std::string name(result.scenario["name"].text());
  const std::vector<std::pair<std::string, std::string>> cases = {
      {fmt::format("{} overall ({})", name, result.scheduler), partial + failures},
      {name + ": [step: 01] Run to the end", partial},
      {name + ": [step: 02] Finish every job in time", failures}};

  pugi::xml_document document;
  pugi::xml_node suite = document.append_child("testsuite");
  const std::string seconds = fmt::format("{:.3f}", toSeconds(result.elapsed));
  suite.append_attribute("name") = "ClusterLoaderV2";
  suite.append_attribute("tests") = cases.size();
  suite.append_attribute("failures") =
      std::ranges::count_if(cases, [](const auto& one) { return !one.second.empty(); });
  suite.append_attribute("errors") = 0;
  suite.append_attribute("time") = seconds.c_str();
  for (const auto& [title, problem] : cases) {
    pugi::xml_node test = suite.append_child("testcase");
    test.append_attribute("name") = title.c_str();
    test.append_attribute("classname") = "ClusterLoaderV2";
    test.append_attribute("time") = seconds.c_str();
    if (problem.empty()) continue;
    pugi::xml_node failure = test.append_child("failure");
    failure.append_attribute("type") = "Failure";
    failure.text() = problem.c_str();
  }
  std::ostringstream text;
  document.save(text, "  ");
  return text.str();
}

bool junitPassed(const std::string& path) {
  const std::string text = readFile(path);
  pugi::xml_document document;
  if (const pugi::xml_parse_result parsed = document.load_buffer(text.data(), text.size()); !parsed) {
    const auto before = std::string_view(text).substr(0, parsed.offset);
    refuse("{}:{}: {}", path, std::ranges::count(before, '\n') + 1, parsed.description());
  }
  const pugi::xml_node suite = document.select_node("//testsuite").node();
  if (!suite.attribute("failures")) refuse("{}: there is no testsuite with a count of failures", path);
  return suite.attribute("failures").as_int(1) == 0 && suite.attribute("errors").as_int() == 0;
}

struct RecordKind {
  std::string measurement;
  std::string group;
};

// A file is named <summary>_<scenario>_<time>.json, and a summary is <method> or <method>_<identifier>.
std::optional<RecordKind> recordKindOf(const std::string& stem) {
  const std::vector<std::string_view> pieces = split(stem, '_');
  std::vector<std::string> parts(pieces.begin(), pieces.end());
  parts.resize(std::max<size_t>(parts.size(), 3));
  const std::string& method = parts[0];
  if (method == "SchedulingThroughput" || method == "JobLifecycleLatency" || method == "GangLatency" ||
      method == "SubmissionLatency") {
    return RecordKind{method, parts[1]};
  }
  if (method.ends_with("PodStartupLatency")) return RecordKind{method + "_" + parts[1], parts[2]};
  return std::nullopt;
}

std::vector<Value> dataItemsOf(const std::string& path) {
  const std::string text = readFile(path);
  try {
    std::vector<Value> items;
    bool empty = true;
    manifest::forEachJsonObject(text, [&](const Value& file) {
      empty = false;
      const bool listed = std::ranges::count(file.members(), "dataItems", &manifest::Member::key) > 0;
      for (const Value& item : listed ? file["dataItems"].items() : std::span(&file, 1)) items.push_back(item);
    });
    if (empty) refuse("the file is empty");
    return items;
  } catch (const InputError& error) {
    throw error.inFile(path);
  }
}

}  // namespace

void writeClusterLoaderFiles(const Result& result, const std::string& folder) {
  // Some file systems and CI artifact stores refuse a colon.
  std::string time = formatTimestamp(result.startedAt);
  std::ranges::replace(time, ':', '-');
  std::map<std::string, Value> summaries = {{"SchedulingThroughput", throughputSummary(result)}};
  for (const Latency& latency : result.latencies) {
    Value& summary = summaries[fmt::format("{0}_{0}", latency.measurement)];
    summary.at("version") = "1.0";
    summary.at("dataItems").push(latencyItem(result, latency));
  }
  for (const auto& [name, summary] : summaries) {
    writeFile(fmt::format("{}/{}_{}_{}.json", folder, name, result.scenario["name"].text(), time),
              manifest::toPrettyJson(summary));
  }
  writeFile(folder + "/junit.xml", junitOf(result));
}

std::string providerOf(const RecordOptions& options) {
  try {
    return std::string(manifest::parseJson(options.cloudInfo)["cloud"].text());
  } catch (const InputError& error) {
    refuse("--cloud-info: {}", error.what());
  }
}

std::string collectRecords(const std::string& folder, const Scenario& scenario, const RecordOptions& options,
                           Time now) {
  Value record = Value::object({
      {"timestamp", formatTimestamp(now)},
      {"node_count", scenario.nodeCount},
      {"status", junitPassed(folder + "/junit.xml") ? "success" : "failure"},
      {"group", ""},
      {"measurement", ""},
      {"result", ""},
      {"cloud_info", options.cloudInfo},
      {"run_id", options.runId},
      {"run_url", options.runUrl},
      {"test_type", options.testType},
      {"job_count", scenario.jobCount},
      {"job_throughput", scenario.jobThroughput},
      {"job_template_path", joined(scenario.jobTemplates, ",")},
      {"job_gpu", scenario.jobGpu},
      {"dra_enabled", scenario.draEnabled},
      {"ray_enabled", false},
      {"provider", providerOf(options)},
  });

  std::set<std::filesystem::path> files;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) files.insert(entry.path());
  std::string lines;
  for (const std::filesystem::path& file : files) {
    const auto kind = recordKindOf(file.stem());
    if (!kind || file.extension() != ".json") continue;
    record.at("group") = kind->group;
    record.at("measurement") = kind->measurement;
    for (Value& item : dataItemsOf(file)) {
      record.at("result") = std::move(item);
      lines += manifest::toJson(record) + "\n";
    }
  }
  return lines;
}

}  // namespace muster::bench
