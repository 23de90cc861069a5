#pragma once

#include <functional>

#include "control/controller.h"
#include "serve/sign_watch.h"

namespace muster::serve {

// Of a Deployment that bears Kueue's or JobSet's name.
bool isPeerController(const manifest::Value& deployment);

// Whether Kueue's or JobSet's own controller is at work in the cluster: it holds its lease, or its Deployment has
// replicas. One that is only restarting counts, since two controllers would hand out the same quota twice.
// And whether a cluster autoscaler is.
class PeerWatch {
 public:
  // An active peer at the start counts as a change.
  enum class Log { Changes, Nothing };

  // Blocks until it knows.
  explicit PeerWatch(kube::Client& client, Log log = Log::Changes);
  PeerWatch(const PeerWatch&) = delete;
  PeerWatch& operator=(const PeerWatch&) = delete;

  control::Peers active() const { return active_; }
  // Calls it now, and from the loop at each change.
  void subscribe(std::function<void(control::Peers)> listener);

 private:
  struct Sighting {
    bool control::Peers::* peer = nullptr;
    // "Kind namespace/name".
    std::string object;
    Time renewed = 0;
  };
  using Signs = SignWatch<Sighting>;

  static Signs::Sign signIn(const manifest::Value& object, const Sighting* before);
  std::optional<Signs::Sign> noteFailure(const kube::Response& response);
  void judge(const std::vector<Sighting>& sightings);

  Log log_;
  std::vector<std::function<void(control::Peers)>> listeners_;
  control::Peers active_;
  bool warned_ = false;
  Signs signs_;
};

}  // namespace muster::serve
