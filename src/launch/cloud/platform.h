#pragma once

#include <optional>
#include <string_view>

#include "launch/cloud/record.h"
#include "launch/cloud/session.h"

namespace muster::launch {

// Empty if the user may not list nodes.
std::optional<bool> anyNode(kube::Client& client, std::string_view selector);

// Whether the cluster's nodes carry GKE's labels, or will once it has some. Those of a local cluster do.
bool isLikeGke(Session& session, kube::Client& client, const std::optional<ClusterRecord>& record);

}  // namespace muster::launch
