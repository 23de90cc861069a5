#include "fleet/node_keeper.h"

#include "base/log.h"
#include "fleet/node_maker.h"

namespace muster::fleet {

using manifest::Value;

// The API server prefers a node's Hostname to its other addresses.
constexpr std::string_view kKubeletHost = "127.0.0.1";

NodeKeeper::NodeKeeper(kube::Client& client, const ControllerOptions& options, std::string identity, int kubeletPort,
                       Handlers handlers)
    : client_(client),
      options_(options),
      identity_(std::move(identity)),
      kubeletPort_(kubeletPort),
      handlers_(std::move(handlers)),
      watch_(client,
             {.resource = kube::resources::nodes(),
              .labelSelector = options.group ? GroupLabel(*options.group).selector() : "",
              .pageSize = 250},
             {.onListStart =
                  [this] {
                    for (auto& [name, node] : nodes_) node.listed = false;
                  },
              .onListEnd =
                  [this] {
                    std::vector<std::string> gone;
                    for (const auto& [name, node] : nodes_) {
                      if (!node.listed) gone.push_back(name);
                    }
                    for (const std::string& name : gone) forget(name);
                    handlers_.onSynced();
                  },
              .onMessage = [this](std::string_view message, bool deleted) { onNode(viewNode(message), deleted); }}) {}

std::optional<std::string_view> NodeKeeper::addressOf(std::string_view node) const {
  const auto found = nodes_.find(node);
  if (found == nodes_.end() || found->second.down) return std::nullopt;
  return found->second.address;
}

Duration NodeKeeper::failsPodsAfter(std::string_view node) const {
  const auto found = nodes_.find(node);
  return found == nodes_.end() ? kNever : found->second.failsPodsAfter;
}

void NodeKeeper::onNode(const NodeView& view, bool deleted) {
  if (deleted || !view.fake || view.servedBy != options_.fleet) return forget(view.name);
  const std::string name(view.name);
  if (const auto known = nodes_.find(name); known != nodes_.end() && known->second.uid != view.uid) forget(name);
  const auto [entry, isNew] = nodes_.try_emplace(name, Node{.uid = std::string(view.uid)});
  Node& node = entry->second;
  const bool cameUp = (isNew || node.down) && !view.down;
  const std::string& usualAddress = options_.settings.nodeIp;
  node.address = !view.address.empty()  ? view.address
                 : usualAddress.empty() ? "127.0.0.1"
                                        : std::string_view(usualAddress);
  node.down = view.down;
  node.lacksAddress = view.address.empty();
  node.lacksCapacity = !view.hasCapacity;
  const bool reachable = kubeletPort_ == 0 || (view.kubeletPort == kubeletPort_ && view.hostname == kKubeletHost);
  node.healthy = view.ready && reachable && !node.lacksAddress && !node.lacksCapacity;
  node.listed = true;
  if (cameUp) renew(name);
  repairStatus(name, node);
  const Duration fault = view.failAfter.empty() ? kNever : parseDuration(view.failAfter).value_or(-1);
  if (fault < 0)
    log::warn("node {}: muster.dev/fail-after \"{:.60}\" is not a duration such as 90s", name, view.failAfter);
  const Duration before = std::exchange(node.failsPodsAfter, fault < 0 ? kNever : fault);
  if (before != node.failsPodsAfter) handlers_.onFaultChange(name);
  if (cameUp) handlers_.onUp(name);
}

void NodeKeeper::forget(std::string_view name) {
  const auto found = nodes_.find(name);
  if (found == nodes_.end()) return;
  client_.loop().cancel(found->second.renewal);
  nodes_.erase(found);
}

NodeKeeper::Node* NodeKeeper::find(const std::string& name, const std::string& uid) {
  const auto found = nodes_.find(name);
  return found != nodes_.end() && found->second.uid == uid ? &found->second : nullptr;
}

void NodeKeeper::renew(const std::string& name) {
  Node& node = nodes_.at(name);
  client_.loop().cancel(node.renewal);
  if (node.down || std::exchange(node.renewing, true)) return;
  client_.send(
      leaseRequest(name, node),
      [this, name, uid = node.uid](const kube::Response& response) {
        if (Node* same = find(name, uid)) onRenewed(name, *same, response);
      },
      kube::Priority::High);
}

// A patch needs no resource version, so leases are neither watched nor read.
kube::Request NodeKeeper::leaseRequest(const std::string& name, const Node& node) const {
  Value lease;
  lease.at("spec").add("renewTime", formatMicroTimestamp(wallClock()));
  if (node.lease != Lease::Held) {
    lease.at("spec").add("holderIdentity", identity_);
    lease.at("spec").add("leaseDurationSeconds", options_.settings.leaseSecondsOrDefault());
    const Value owner = Value::object({{"apiVersion", "v1"}, {"kind", "Node"}, {"name", name}, {"uid", node.uid}});
    lease.add("metadata", Value::object({{"name", name}, {"ownerReferences", Value::array({owner})}}));
  }
  const kube::Resource leases = kube::resources::leases();
  kube::Request request = node.lease == Lease::Missing
                              ? kube::Request::post(leases.path(kNodeLeaseNamespace), lease)
                              : kube::Request::patch(leases.path(kNodeLeaseNamespace, name), lease);
  request.discardReply = true;
  return request;
}

void NodeKeeper::onRenewed(const std::string& name, Node& node, const kube::Response& response) {
  node.renewing = false;
  const Duration interval = options_.settings.leaseSecondsOrDefault() * kSecond / 4;
  Duration pause = 0;
  if (response.ok()) {
    // Nodes that are created together should not renew together ever after.
    const bool first = std::exchange(node.lease, Lease::Held) != Lease::Held;
    pause = first ? interval / 4 + static_cast<Duration>(TextHash{}(name) % interval) : interval;
    // Small batches cost less than waking for each node.
    pause -= (steadyClock() + pause) % (interval / 32);
  } else if (response.conflict() && node.lease == Lease::Missing) {
    node.lease = Lease::Others;
  } else if (response.notFound() && node.lease != Lease::Missing) {
    node.lease = Lease::Missing;
  } else {
    warnNowAndThen("renew the lease of", name, response);
    pause = std::min(interval, 5 * kSecond);
  }
  node.renewal = client_.loop().after(pause, [this, name] { renew(name); });
  if (response.ok()) repairStatus(name, node);
}

void NodeKeeper::repairStatus(const std::string& name, Node& node) {
  if (node.down || node.healthy || std::exchange(node.writingStatus, true)) return;
  Value patch = Value::object({{"metadata", Value::object({{"uid", node.uid}})}});
  Value& status = patch.at("status");
  status.add("conditions", healthyConditions(wallClock()));
  if (node.lacksAddress)
    status.at("addresses").push(Value::object({{"type", "InternalIP"}, {"address", node.address}}));
  if (kubeletPort_ != 0) {
    status.at("addresses").push(Value::object({{"type", "Hostname"}, {"address", kKubeletHost}}));
    status.at("daemonEndpoints").at("kubeletEndpoint").add("Port", kubeletPort_);
  }
  if (node.lacksCapacity) {
    // What KWOK gives a node that states none.
    const Value plenty = Value::object({{"cpu", "1k"}, {"memory", "1Ti"}, {"pods", "1M"}});
    status.add("capacity", plenty);
    status.add("allocatable", plenty);
  }
  kube::Request request =
      kube::Request::patch(kube::resources::nodes().path({}, name, "status"), patch, kube::kStrategicPatch);
  request.discardReply = true;
  // If this fails, or the node turns unhealthy again meanwhile, its next renewal tries again.
  client_.send(std::move(request), [this, name, uid = node.uid](const kube::Response& response) {
    Node* same = find(name, uid);
    if (same == nullptr) return;
    same->writingStatus = false;
    if (!response.ok()) warnNowAndThen("write the status of", name, response);
  });
}

}  // namespace muster::fleet
