#pragma once

#include <string>
#include <vector>

#include "launch/cloud/session.h"
#include "launch/storage/storage.h"
#include "launch/workload/request.h"

namespace muster::launch {

// What a workload takes from the cluster that it is sent to.
struct Site {
  std::string space = "default";
  // Each is empty where the cluster has none.
  std::string queue;
  std::string priority;
  std::string scheduler = "default-scheduler";

  // Its nodes carry GKE's labels, as those of a local cluster do.
  bool likeGke = true;
  // No container will run, so no image is needed.
  bool fakeNodes = false;
  // The launcher made its pools to grow on demand.
  bool elastic = false;
  // Its flavor has a topology for GPUs to gather in.
  bool topologyAware = false;
  std::string gpuPool;
  // Beyond the device's. An object, or null.
  manifest::Value nodeLabels;
  bool needsPlacementPolicy = false;
  std::vector<std::string> networks;
  std::vector<Storage> storages;
  std::vector<Variable> environment;

  std::vector<std::string> notes;
};

// Whether the user can see that muster is installed.
bool showsMuster(kube::Client& client);

// Reads the cluster, and throws if it lacks something that the request names. A dry run that cannot read it assumes
// what `cluster create` makes.
Site surveySite(Session& session, const WorkloadRequest& request);

}  // namespace muster::launch
