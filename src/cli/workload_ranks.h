#pragma once

#include <string>

#include "cli/cluster_target.h"
#include "launch/jobs/find.h"

namespace muster::cli {

// Adds pods, exec, logs and ssh-config to `muster workload`.
void addRankCommands(Command workload);

// The same two commands, for the top level.
void addLogsAndExec(Command root);
// As `workload ssh-config` does, for a job that has yet to start. Returns a sentence on how to use them.
std::string writeSshAliases(const TargetFlags& target, const launch::FoundJob& job, const std::string& sshFolder);

}  // namespace muster::cli
