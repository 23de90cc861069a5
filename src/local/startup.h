#pragma once

#include "local/cluster.h"

// The programs of a local cluster, their flags, and the order in which they start.
namespace muster::local {

// In the folder `config`, where the scheduler has an account of its own.
inline constexpr std::string_view kSchedulerKubeconfig = "scheduler.kubeconfig";

// Throws before anything is started: for bad options, or a program that is not installed.
void checkOptions(const Cluster& cluster, const ClusterOptions& options);
void startEverything(Cluster& cluster, const ClusterOptions& options);
std::vector<std::string> schedulerCommand(const Cluster& cluster, Scheduler scheduler);

}  // namespace muster::local
