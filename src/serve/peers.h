#pragma once

#include <functional>
#include <map>
#include <memory>

#include "control/controller.h"
#include "kube/watch.h"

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
  ~PeerWatch();

  control::Peers active() const { return active_; }
  // Calls it now, and from the loop at each change.
  void subscribe(std::function<void(control::Peers)> listener);

 private:
  struct Sign {
    bool control::Peers::* peer = nullptr;
    Time until = 0;
    Time renewed = 0;
    bool listedAgain = true;
  };
  struct Source {
    // By "Kind namespace/name".
    std::map<std::string, Sign> signs;
    bool known = false;
    std::unique_ptr<kube::Watch> watch;
  };

  void follow(kube::WatchOptions options);
  void judge();

  kube::Client& client_;
  Log log_;
  std::vector<std::unique_ptr<Source>> sources_;
  std::vector<std::function<void(control::Peers)>> listeners_;
  control::Peers active_;
  kube::EventLoop::Timer expiry_;
  bool warned_ = false;
};

}  // namespace muster::serve
