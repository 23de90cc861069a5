#include "install/peer.h"

#include <algorithm>

#include "base/error.h"
#include "serve/peers.h"

namespace muster::install {

using manifest::Value;

bool Peer::runs() const {
  const auto isWanted = [](const Value& deployment) { return deployment["spec"]["replicas"].integer(1) > 0; };
  return active && (deployments.empty() || std::ranges::any_of(deployments, isWanted));
}

std::string Peer::howToScale(int replicas) const {
  if (deployments.empty()) return "";
  const Value& metadata = deployments[0]["metadata"];
  return fmt::format(" (kubectl -n {} scale deployment/{} --replicas={})", metadata["namespace"].text(),
                     metadata["name"].text(), replicas);
}

std::vector<Value> controllersOf(kube::Client& client, std::string_view peer) {
  const std::string all = kube::resources::deployments().path();
  std::vector<Value> found =
      client.list(kube::withQuery(all, "labelSelector", fmt::format("app.kubernetes.io/name={}", peer)));
  std::erase_if(found, [](const Value& deployment) { return !serve::isPeerController(deployment); });
  if (!found.empty()) return found;
  return client.list(kube::withQuery(all, "fieldSelector", fmt::format("metadata.name={}-controller-manager", peer)));
}

std::vector<Peer> findPeers(kube::Client& client) {
  const control::Peers active = serve::PeerWatch(client, serve::PeerWatch::Log::Nothing).active();
  return {{"kueue", "Kueue", active.kueue, controllersOf(client, "kueue")},
          {"jobset", "JobSet", active.jobSet, controllersOf(client, "jobset")}};
}

}  // namespace muster::install
