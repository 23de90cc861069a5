#pragma once

#include <functional>
#include <optional>
#include <string>

#include "base/hash_map.h"
#include "fleet/controller.h"
#include "fleet/views.h"
#include "kube/watch.h"

namespace muster::fleet {

// Keeps one controller's nodes alive: their leases, and their status.
class NodeKeeper {
 public:
  struct Handlers {
    std::function<void()> onSynced;
    // The node is new to this controller, or back from a drill.
    std::function<void(const std::string& name)> onUp;
    // Its failsPodsAfter() has changed.
    std::function<void(const std::string& name)> onFaultChange;
  };

  // Unless the port is 0, the nodes tell the API server to find their kubelet there, on 127.0.0.1.
  NodeKeeper(kube::Client& client, const ControllerOptions& options, std::string identity, int kubeletPort,
             Handlers handlers);

  bool serves(std::string_view node) const { return nodes_.contains(node); }
  // Empty unless this controller serves the node, and it is up.
  std::optional<std::string_view> addressOf(std::string_view node) const;
  // From their start. kNever for a sound node.
  Duration failsPodsAfter(std::string_view node) const;
  size_t size() const { return nodes_.size(); }

 private:
  enum class Lease : uint8_t { Missing, Others, Held };
  struct Node {
    std::string uid;
    std::string address;
    kube::EventLoop::Timer renewal;
    Duration failsPodsAfter = kNever;
    Lease lease = Lease::Missing;
    bool renewing = false;
    bool writingStatus = false;
    bool down = false;
    bool healthy = false;
    bool lacksAddress = false;
    bool lacksCapacity = false;
    bool listed = true;
  };

  void onNode(const NodeView& view, bool deleted);
  void forget(std::string_view name);
  Node* find(const std::string& name, const std::string& uid);
  void renew(const std::string& name);
  kube::Request leaseRequest(const std::string& name, const Node& node) const;
  void onRenewed(const std::string& name, Node& node, const kube::Response& response);
  void repairStatus(const std::string& name, Node& node);

  kube::Client& client_;
  const ControllerOptions& options_;
  std::string identity_;
  int kubeletPort_;
  Handlers handlers_;
  TextMap<Node> nodes_;
  kube::Watch watch_;
};

}  // namespace muster::fleet
