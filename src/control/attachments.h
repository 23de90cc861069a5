#pragma once

#include "control/reconciler.h"
#include "dialect/kueue/config.h"
#include "model/queue.h"

namespace muster::control {

struct TrackedPod;

// This adds volumes and claimed devices to what pods need, and keeps back a gang's binds until every member's are
// ready. Meanwhile the engine counts the gang as bound, which holds its room.
class Attachments : public Reconciler {
 public:
  struct Resolved {
    model::SharedNeeds needs;
    // This says why a pending pod cannot be placed anywhere, naming the field.
    std::string obstacle;
    // A template names a PersistentVolumeClaim that does not exist, and may yet be made for its pods.
    std::string missingClaim;
    // A placed pod has these.
    std::vector<model::DevicePick> devices;
    // The engine cannot tell where else a placed pod would fit.
    bool tiedToNode = false;
    // It claims a channel to the GPUs of other nodes, so its gang should share a clique.
    bool usesChannel = false;
  };

  // Takes in the pods on the agenda and the objects that changed, and touches the pods that this concerns.
  virtual void commit(Time now) = 0;
  // This holds for a pod with volumes or claims, and for one that may get an extended resource through a claim.
  virtual bool concerns(const dialect::PodSpec& spec) const = 0;
  // Adds to the pod's other needs.
  virtual Resolved resolve(const TrackedPod& record, model::SharedNeeds needs) = 0;
  // Does the same for pods that do not exist yet. With an obstacle, the needs fit no node. The answer stands while
  // version() does.
  virtual Resolved resolveTemplate(const Symbol& namespaceName, const dialect::PodSpec& spec,
                                   model::SharedNeeds needs) = 0;
  // Adds what such a pod's devices cost a ClusterQueue. It throws InputError where that cannot be told.
  virtual void addQuotaCharge(const Symbol& namespaceName, const dialect::PodSpec& spec,
                              const dialect::kueue::Config& config, model::Resources& charge) = 0;
  // Names a volume that the pod's replacement would share, and that only one node may write. It is empty if none is.
  virtual Symbol singleWriterVolumeOf(const dialect::Pod& pod) const = 0;
  virtual uint64_t version() const = 0;
  // Call this after a change to the queues, some of which may count classes of devices.
  virtual void setQueues(const std::vector<model::Queue>& queues) = 0;
  // Takes a pod that the engine has just bound. If this returns true, its bind is later sent or taken back.
  virtual bool keepBack(TrackedPod& record) = 0;
};

}  // namespace muster::control
