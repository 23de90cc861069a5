#pragma once

#include "bench/clusterloader.h"

namespace muster::bench {

// The folder that carries one run from each phase to the next.
class RunFolder {
 public:
  explicit RunFolder(std::string path) : path_(std::move(path)) {}

  const std::string& path() const { return path_; }

  // Makes the folder. One that a run has used is refused, so that no result or run id is lost.
  void configure(const Scenario& scenario) const;
  bool configured() const;
  Scenario scenario() const;

  // Keeps the id before anything is created, so that `cleanup` works however the run ends.
  void beginRun(const std::string& run) const;
  std::string runId() const;

  void save(const Result& result) const;

 private:
  std::string path_;
};

std::string newRunId();
// Makes the folder, and refuses one that holds a run at any depth.
void claimResultsFolder(const std::string& path);
// Every result in these files or beneath these folders, once each, oldest first. A path with none is refused.
std::vector<Result> loadResults(const std::vector<std::string>& paths);

}  // namespace muster::bench
