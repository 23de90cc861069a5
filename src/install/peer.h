#pragma once

#include <string>
#include <vector>

#include "kube/client.h"

namespace muster::install {

// Kueue's or JobSet's own controller, as the cluster shows it now.
struct Peer {
  // "kueue", and "Kueue".
  std::string_view id;
  std::string_view name;
  // As serve judges it.
  bool active = false;
  std::vector<manifest::Value> deployments;

  // Active, and not merely on its way out after being scaled to zero.
  bool runs() const;
  // Ends a sentence that says to start or stop it: empty without a Deployment.
  std::string howToScale(int replicas) const;
};

// Kueue, then JobSet.
std::vector<Peer> findPeers(kube::Client& client);
std::vector<manifest::Value> controllersOf(kube::Client& client, std::string_view peer);

}  // namespace muster::install
