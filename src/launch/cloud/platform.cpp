#include "launch/cloud/platform.h"

namespace muster::launch {

std::optional<bool> anyNode(kube::Client& client, std::string_view selector) {
  const std::string path = kube::withQuery(kube::resources::nodes().path(), "labelSelector", selector);
  const kube::Response response = client.call(kube::Request::get(kube::withQuery(path, "limit", "1")));
  if (response.status == 403) return std::nullopt;
  return !response.value()["items"].items().empty();
}

bool isLikeGke(Session& session, kube::Client& client, const std::optional<ClusterRecord>& record) {
  if (session.isGke()) return true;
  if (anyNode(client, "").value_or(false)) {
    return anyNode(client, kNodePoolLabel) == true || anyNode(client, kGpuAcceleratorLabel) == true ||
           anyNode(client, kTpuAcceleratorLabel) == true;
  }
  if (record) return !record->outsideGke;
  // Any user may read the version, and GKE's is like v1.33.5-gke.100.
  return client.get("/version")["gitVersion"].text().contains("-gke");
}

}  // namespace muster::launch
