#pragma once

#include <optional>
#include <string>

#include "fleet/spec.h"
#include "kube/config.h"
#include "kube/request.h"

namespace muster::fleet {

struct ControllerOptions {
  std::string fleet{kDefaultFleet};
  // Without one, it serves every group.
  std::optional<int> group;
  Settings settings;
  // Whose pools it grows. Only one controller of a fleet has this.
  std::optional<Spec> growing;
  // PEM. With it, logs and exec are served to the holder of its key.
  std::string kubeletClientCertificate;
};

// Plays the kubelet for a fleet's fake nodes, until a stop signal.
void runController(const kube::Config& config, const ControllerOptions& options);

// Logs a failed write, but not each of thousands.
void warnNowAndThen(std::string_view action, std::string_view subject, const kube::Response& response);

}  // namespace muster::fleet
