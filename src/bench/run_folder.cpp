#include "bench/run_folder.h"

#include <algorithm>
#include <filesystem>
#include <random>

#include "base/error.h"
#include "base/files.h"
#include "manifest/json.h"
#include "manifest/yaml.h"

namespace muster::bench {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kIdCharacters = "bcdfghjklmnpqrstvwxz2456789";
constexpr size_t kIdLength = 8;

std::vector<std::string> filesNamed(const std::string& folder, std::string_view name) {
  std::vector<std::string> found;
  for (const auto& entry : fs::recursive_directory_iterator(folder, fs::directory_options::skip_permission_denied)) {
    if (entry.path().filename() == name) found.push_back(entry.path());
  }
  return found;
}

Result readResult(const std::string& file) {
  const std::string text = readFile(file);
  try {
    manifest::Value last;
    manifest::forEachJsonObject(text, [&](manifest::Value value) { last = std::move(value); });
    return decodeResult(last);
  } catch (const InputError& error) {
    throw error.inFile(file);
  }
}

}  // namespace

void claimResultsFolder(const std::string& path) {
  std::error_code problem;
  fs::create_directories(path, problem);
  if (problem) refuse("cannot make the folder {}: {}", path, problem.message());
  if (!filesNamed(path, "run-id").empty()) refuse("{} holds a run already; choose another --dir", path);
}

void RunFolder::configure(const Scenario& scenario) const {
  claimResultsFolder(path_);
  writeFile(path_ + "/run-scenario.yaml", manifest::toYaml(describe(scenario)));
}

bool RunFolder::configured() const { return fs::exists(path_ + "/run-scenario.yaml"); }

Scenario RunFolder::scenario() const {
  if (!configured()) refuse("{} has no scenario; run `muster bench configure` first", path_);
  return loadScenario(path_ + "/run-scenario.yaml");
}

void RunFolder::beginRun(const std::string& run) const {
  claimResultsFolder(path_);
  writeFile(path_ + "/run-id", run + "\n");
}

std::string RunFolder::runId() const {
  const std::string path = path_ + "/run-id";
  if (!fs::exists(path)) refuse("no run was started in {}", path_);
  std::string run = readFile(path);
  run.erase(run.find_last_not_of("\r\n") + 1);
  // It becomes the selector for what `cleanup` deletes.
  if (run.size() != kIdLength || run.find_first_not_of(kIdCharacters) != std::string::npos) {
    refuse("{} does not hold a run's id", path);
  }
  return run;
}

void RunFolder::save(const Result& result) const {
  writeFile(path_ + "/result.json", manifest::toPrettyJson(encodeResult(result)));
  writeClusterLoaderFiles(result, path_);
}

std::string newRunId() {
  std::random_device random;
  std::string id;
  while (id.size() < kIdLength) id += kIdCharacters[random() % kIdCharacters.size()];
  return id;
}

std::vector<Result> loadResults(const std::vector<std::string>& paths) {
  std::vector<Result> results;
  for (const std::string& path : paths) {
    const auto files = fs::is_directory(path) ? filesNamed(path, "result.json") : std::vector{path};
    if (files.empty()) refuse("there is no result.json in or beneath {}", path);
    for (const std::string& file : files) results.push_back(readResult(file));
  }
  std::ranges::sort(results, {}, [](const Result& result) { return std::tie(result.startedAt, result.run); });
  const auto repeats = std::ranges::unique(results, {}, &Result::run);
  results.erase(repeats.begin(), repeats.end());
  return results;
}

}  // namespace muster::bench
