#pragma once

#include "bench/result.h"
#include "bench/scenario.h"

// The files that ClusterLoader2 writes, and the records that Telescope makes of them.
namespace muster::bench {

// The measurements' JSON files and junit.xml.
void writeClusterLoaderFiles(const Result& result, const std::string& folder);

struct RecordOptions {
  // JSON with a "cloud" key.
  std::string cloudInfo = "{}";
  std::string runId;
  std::string runUrl;
  std::string testType = "default-config";
};

// Throws InputError if cloudInfo is malformed.
std::string providerOf(const RecordOptions& options);

// JSON Lines, from a folder that muster or ClusterLoader2 wrote. Throws InputError, naming the file.
std::string collectRecords(const std::string& folder, const Scenario& scenario, const RecordOptions& options, Time now);

}  // namespace muster::bench
