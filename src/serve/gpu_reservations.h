#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/time.h"
#include "manifest/value.h"

namespace muster::serve {

// On reservation pods and on the pods that share their devices.
inline constexpr std::string_view kGpuShareLabel = "muster.dev/gpu-share";
// Each names a sharer's reservation. KAI's binder deletes a running pod that has its label and no reservation of KAI's,
// so where KAI is installed, muster's sharers get the other.
inline constexpr std::string_view kKaiGpuGroupLabel = "runai-gpu-group";
inline constexpr std::string_view kOwnGpuGroupLabel = "muster.dev/gpu-group";
// Where a reservation pod reports its device's UUID.
inline constexpr std::string_view kDeviceAnnotation = "run.ai/reserve_for_gpu_index";

struct PodIdentity {
  std::string space;
  std::string name;
  std::string uid;

  bool operator==(const PodIdentity&) const = default;
};

// The kubelet knows nothing of shares, so each shared device is held by a reservation pod that asks for one whole GPU.
// This decides when those pods come and go, and when a pod's devices are ready for it.
class GpuReservations {
 public:
  static constexpr Duration kPatience = 45 * kSecond;

  struct NewReservation {
    std::string name;
    std::string node;
    int device = 0;
  };

  struct Answer {
    std::string uid;
    // Empty if the pod may be bound.
    std::string refusal;
    std::vector<std::string> reservations;
    std::vector<std::string> deviceIds;
  };

  struct Actions {
    std::vector<NewReservation> create;
    // Reservations by name. A request is repeated until the pod is gone.
    std::vector<std::string> release;
    // Pods whose reservation vanished: the kubelet may give their device to another.
    std::vector<PodIdentity> stranded;
    std::vector<Answer> answers;
  };

  // The pods with kGpuShareLabel. Nothing is decided while they are being listed.
  void beginList();
  void endList();
  void seePod(const manifest::Value& pod, bool deleted);

  bool hasReservations(std::string_view node) const { return nodes_.contains(node); }
  // Asks for the devices under a share, numbered as the engine does. With none, it waits only for idle reservations to
  // go, as a pod that takes whole GPUs must. Each claim gets one answer.
  void claim(const PodIdentity& pod, const std::string& node, const std::vector<int>& devices, Time now);
  // The pod was not bound after all.
  void withdraw(const std::string& uid, const std::string& node);
  // The scheduler may learn of a pod's end first, and give away its device.
  void dropEnded(const std::string& node, const std::function<bool(const PodIdentity&)>& hasEnded);
  // It could not be made, or was not there to be deleted.
  void reservationMissing(const std::string& name, const std::string& why);

  // Looks at the nodes where something changed.
  Actions step(Time now);
  // Has the next step look at every node, for timeouts and repeats.
  void review();

  static manifest::Value reservationPod(const NewReservation& reservation, const std::string& image);
  // A merge patch that records the answer on the pod, given as it is now.
  static manifest::Value sharerPatch(const manifest::Value& pod, const Answer& answer, bool besideKai = false);

 private:
  struct Reservation {
    int device = 0;
    std::string deviceId;
    // Why it holds no device any more.
    std::string failure;
    bool terminating = false;
    Time releasedAt = kNever;
    // The list in which it was last seen; 0 until the watch shows it.
    int list = 0;
  };

  struct Sharer {
    PodIdentity pod;
    std::vector<std::string> reservations;
    bool terminating = false;
    Time strandedAt = kNever;
    int list = 0;
  };

  struct Claim {
    PodIdentity pod;
    std::vector<int> devices;
    Time deadline = 0;
    // For each device; empty until it has one.
    std::vector<std::string> reservations;
    std::string refusal;
    bool granted = false;
  };

  struct Node {
    // By name.
    std::map<std::string, Reservation> reservations;
    // By UID. A claim becomes a sharer once the pod is seen to be bound.
    std::map<std::string, Sharer> sharers;
    std::map<std::string, Claim> claims;

    bool holds(const std::string& reservation) const;
    std::set<std::string> inUse() const;
    void attach(Claim& claim) const;
  };

  Node& touch(const std::string& node);
  void seeReservation(const manifest::Value& pod, bool deleted);
  static bool releaseIdle(Node& node, Time now, Actions& actions);
  void reserve(const std::string& nodeName, Node& node, Claim& claim, Time now, Actions& actions);
  static std::optional<Answer> answerFor(const Node& node, const Claim& claim, bool releasing, Time now);
  void stepNode(const std::string& name, Node& node, Time now, Actions& actions);

  std::map<std::string, Node, std::less<>> nodes_;
  std::set<std::string> changed_;
  int list_ = 0;
  bool listing_ = true;
  int64_t made_ = 0;
};

}  // namespace muster::serve
