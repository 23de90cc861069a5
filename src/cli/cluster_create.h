#pragma once

#include <string>

#include "cli/command.h"

namespace muster::cli {

// What a local cluster is called unless --cluster says otherwise.
inline constexpr std::string_view kUsualLocalCluster = "local";

// create, create-pathways, create-ray and adapt.
void addClusterMakers(Command cluster);

void addStateBucketFlag(Command& command, std::string& bucket);
// The flag, else `muster config`'s value, without gs://.
std::string stateBucketOf(const std::string& flag);

}  // namespace muster::cli
