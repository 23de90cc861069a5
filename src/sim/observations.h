#pragma once

#include <optional>
#include <string>

#include "base/hash_map.h"
#include "dialect/core/pod.h"

namespace muster::sim {

// The API server would not let an object's controller create a pod, or a JobSet's Job.
struct Refusal {
  Symbol namespaceName;
  dialect::OwnerReference owner;
  Time at = 0;
  // This is empty where the API server's words could quote the pod.
  std::string cause;
};

// A pod that has a node, and a container that does not run.
struct StalledPod {
  // This is false while the kubelet is only getting it ready.
  bool faulty = false;
  std::string message;
};

// If the Event reports a refusal, this returns it with only the cause as its message, so that it quotes no image,
// command or environment and can go into a snapshot.
std::optional<manifest::Value> asRefusalEvent(manifest::Value event);

// What a cluster shows and a simulation does not reproduce, since its API server and its kubelets never fail.
class Observations {
 public:
  // Takes any object of a cluster. An Event must come from asRefusalEvent. Throws InputError.
  void note(const manifest::Value& object);

  const std::vector<Refusal>& refusals() const { return refusals_; }
  // Returns null if the pod's containers run, or it has no node.
  const StalledPod* stalled(const Symbol& namespaceName, std::string_view pod) const;

 private:
  std::vector<Refusal> refusals_;
  // The keys are "namespace/name".
  TextMap<StalledPod> stalled_;
};

}  // namespace muster::sim
