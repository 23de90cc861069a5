#pragma once

#include "control/reconciler.h"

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
  };

  // Takes in the pods on the agenda and the objects that changed, and touches the pods that this concerns.
  virtual void commit(Time now) = 0;
  // Adds to the pod's other needs.
  virtual Resolved resolve(const TrackedPod& record, model::SharedNeeds needs) = 0;
  // Does the same for pods that do not exist yet. With an obstacle, the needs fit no node. The answer stands while
  // version() does.
  virtual Resolved resolveTemplate(const Symbol& namespaceName, const dialect::PodSpec& spec,
                                   model::SharedNeeds needs) = 0;
  virtual uint64_t version() const = 0;
  // Takes a pod that the engine has just bound. If this returns true, its bind is later sent or taken back.
  virtual bool keepBack(TrackedPod& record) = 0;
};

}  // namespace muster::control
