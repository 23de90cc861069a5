#pragma once

#include <string>
#include <vector>

namespace muster::test {

// Why gcloud's own parser cannot be asked here, or empty.
std::string gcloudParserProblem();
// Those of the gcloud commands that it refuses, each with its reason. It runs none, and has no network.
std::vector<std::string> refusedByGcloud(const std::vector<std::vector<std::string>>& commands);

}  // namespace muster::test
