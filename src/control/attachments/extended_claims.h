#pragma once

#include "control/attachments/device_claims.h"
#include "dialect/dra/extended.h"

namespace muster::control::attachments {

// Makes the claim through which a pod gets an extended resource, such as nvidia.com/gpu, on a node that has that
// resource from a class of devices. On a node with a device plugin the pod needs none.
class ExtendedClaims {
 public:
  using ResourceClaim = DeviceClaims::ResourceClaim;

  ExtendedClaims(Host& host, DeviceClaims& claims) : host_(host), claims_(claims), inventory_(claims.inventory()) {}

  // Says whether such a pod may need a claim on some node.
  bool concerns(const dialect::PodSpec& spec) const;
  ResourceClaim& entryFor(const dialect::Pod& pod);

  void addTemplateNeeds(const dialect::PodSpec& spec, model::Needs& needs);
  // This returns why the pod must wait, if it must.
  std::string addNeeds(ResourceClaim& entry, const TrackedPod& record, model::Needs& needs);
  // Call this for a pod that has a node, so that the node has what the pod takes.
  void offerResourcesOf(const dialect::PodSpec& spec);

  // These are for a pod that has just been given a node.
  void begin(ResourceClaim& entry, const TrackedPod& record, const model::Pod& placed);
  Progress advance(ResourceClaim& entry, const TrackedPod& record);
  void forget(const TrackedPod& record) { drafts_.erase(record.serial); }

 private:
  // This lasts from the choice of a node until the pod's bind is sent or taken back.
  struct Draft {
    std::vector<dialect::dra::ExtendedRequest> requests;
    bool created = false;
    bool shownInStatus = false;
  };

  std::vector<Symbol> servedResourcesOf(const dialect::PodSpec& spec) const;

  Host& host_;
  DeviceClaims& claims_;
  dialect::dra::Inventory& inventory_;
  std::map<Symbol, std::vector<Stock::KindHandle>> kinds_;
  // These are by the serials of their pods.
  HashMap<uint64_t, Draft> drafts_;
};

}  // namespace muster::control::attachments
