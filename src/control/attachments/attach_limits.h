#pragma once

#include "control/attachments/host.h"
#include "dialect/core/volumes.h"

namespace muster::control::attachments {

// Keeps the engine told how many volumes each node has room for: its drivers' limits, less what is attached there for
// no pod.
class AttachLimits {
 public:
  // Returns whether a VolumeAttachment needs no slot of its own: a pod there uses the volume, or it is no CSI volume.
  using Accounted = std::function<bool(const Symbol& volume, const Symbol& node)>;

  AttachLimits(Host& host, Accounted accounted) : host_(host), accounted_(std::move(accounted)) {}

  // With null these remove the object. They throw InputError.
  void setCsiNode(const Symbol& name, const manifest::Value* object);
  void setAttachment(const Symbol& name, const manifest::Value* object);
  // A pod that uses the volume came to the node, or left it. One that ended leaves a slot that is about to be free.
  void noteUse(const Symbol& volume, const Symbol& node, bool ended);
  // Returns whether a driver had a limit for the first time.
  bool commit();
  Time nextStep() const { return deadlines_.next(); }

  bool limits(const Symbol& driver) const { return limitedDrivers_.contains(driver); }

 private:
  struct Attachment {
    Symbol driver;
    Symbol volume;
    Time detachingUntil = 0;
  };
  struct NodeSlots {
    model::Resources limits;
    HashMap<Symbol, Attachment> attachments;
    model::Resources told;
  };

  Host& host_;
  Accounted accounted_;
  HashMap<Symbol, NodeSlots> nodes_;
  HashMap<Symbol, Symbol> nodeOfAttachment_;
  std::set<Symbol> limitedDrivers_;
  bool newDriver_ = false;
  std::set<Symbol> changed_;
  Deadlines<Symbol> deadlines_;
};

}  // namespace muster::control::attachments
