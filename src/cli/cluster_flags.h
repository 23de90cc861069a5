#pragma once

#include <string>

#include "cli/command.h"
#include "kube/config.h"

namespace muster::cli {

// --kubeconfig and --context.
struct ClusterFlags {
  std::string kubeconfig;
  std::string context;

  void addTo(Command& command) {
    command.option("--kubeconfig", kubeconfig, "Instead of KUBECONFIG or ~/.kube/config").valueName("FILE");
    command.option("--context", context, "Instead of the kubeconfig's current context").valueName("NAME");
  }
  kube::Config load() const { return kube::loadConfig(kubeconfig, context); }
};

}  // namespace muster::cli
