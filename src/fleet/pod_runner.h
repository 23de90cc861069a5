#pragma once

#include <deque>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>

#include "fleet/addresses.h"
#include "fleet/barriers.h"
#include "fleet/node_keeper.h"

namespace muster::fleet {

// Takes the pods on one controller's nodes through their lives.
class PodRunner {
 public:
  PodRunner(kube::Client& client, const ControllerOptions& options, const NodeKeeper& nodes);

  // Call once the nodes are known.
  void start();
  bool synced() const { return watch_ && watch_->synced(); }
  void onNodeUp(const std::string& node);
  void reviewPodsOn(const std::string& node);

 private:
  enum class Action : uint8_t { None, Start, Announce, End, Delete };
  struct Ending {
    // From its start.
    Duration after = kNever;
    int exitCode = 0;
    bool byDeadline = false;
  };
  struct Pod {
    std::string space;
    std::string name;
    std::string node;
    std::string version;
    std::string jobSetUid;
    // Its agent has announced this attempt, or is announcing the second.
    std::optional<int> attempt;
    int announcing = 0;
    PodOutline outline;
    Time started = 0;
    Ending ending;
    kube::EventLoop::Timer timer;
    uint32_t address = 0;
    // Our own writes count before the watch shows them.
    Phase phase = Phase::Pending;
    uint8_t failures = 0;
    bool ready = false;
    bool hostNetwork = false;
    bool reservesGpu = false;
    bool deleting = false;
    bool graceIsOver = false;
    bool hasFinalizers = false;
    // Queued, being written, or waiting to try again.
    bool busy = false;
    bool changedSinceWrite = false;
    bool warned = false;
    bool listed = true;
  };

  void reviewPodsOf(const std::string& jobSetUid);
  void onPod(const PodView& view, bool deleted);
  Ending endingOf(const PodView& view, Pod& pod);
  Ending endingOnNode(const Pod& pod) const;
  void warn(std::string_view uid, Pod& pod, std::string_view reason, const std::string& message);
  void forget(const std::string& uid);
  void setAddress(Pod& pod, uint32_t address);
  Action dueAction(const Pod& pod) const;
  void review(const std::string& uid, Pod& pod);
  void reviewAfter(Duration pause, const std::string& uid, Pod& pod);
  void sendQueued();
  std::optional<kube::Request> requestFor(Action action, const std::string& uid, Pod& pod);
  void onWritten(Action action, const std::string& uid, const kube::Response& response);

  kube::Client& client_;
  const ControllerOptions& options_;
  const NodeKeeper& nodes_;
  AddressPool addresses_;
  Barriers barriers_{client_, [this](const std::string& jobSet) { reviewPodsOf(jobSet); }};
  // By UID. Other nodes' pods are here only while they hold an address of this range.
  std::unordered_map<std::string, Pod> pods_;
  // Nodes whose pods were passed over, and nodes whose pods wait for them to come back.
  std::set<std::string, std::less<>> passedOver_;
  std::set<std::string, std::less<>> awaited_;
  std::deque<std::string> queue_;
  int inFlight_ = 0;
  bool relistPlanned_ = false;
  std::optional<kube::Watch> watch_;
};

}  // namespace muster::fleet
