#pragma once

#include "dialect/dra/claim.h"

// A pod asks for an extended resource, such as nvidia.com/gpu, and a node has it through a class of devices. The
// scheduler then makes a claim for the pod.
namespace muster::dialect::dra {

// Every class answers to this, followed by its name.
inline constexpr std::string_view kImplicitResourcePrefix = "deviceclass.resource.kubernetes.io/";

// One request of that claim, and the containers that get its devices.
struct ExtendedRequest {
  Option option;
  Symbol resource;
  std::vector<Symbol> containers;
};

// An init container runs before the others, so it shares a request of its own size where there is one.
std::vector<ExtendedRequest> extendedRequestsOf(const PodSpec& pod, const Symbol& resource, const Symbol& className);
ClaimSpec claimSpecOf(std::span<const ExtendedRequest> requests);
// The pod's status says which claim is its own. Until it does, the name follows from its uid, so none is made twice.
Symbol extendedClaimNameOf(const Pod& pod);
manifest::Value extendedClaimFor(const Pod& pod, std::span<const ExtendedRequest> requests);
// This is a merge patch for the pod's status. With no requests, it says that the pod has no such claim.
manifest::Value extendedStatusPatch(const Pod& pod, std::span<const ExtendedRequest> requests);

}  // namespace muster::dialect::dra
