#pragma once

#include <optional>
#include <span>

#include "dialect/owners/owner.h"

// The groups of pods that name none.
namespace muster::dialect {

// The pod's controller first, the top owner last. One that cannot be read has only `self` and `kind`.
using OwnerChain = std::span<const Owner* const>;

// The next owner to look at after this one: a LeaderWorkerSet's workers reach it past their leader pod.
OwnerReference nextOwner(const Pod& pod, const OwnerReference& reference);
// Whether the pod or an owner has opted out, so that the pod must name a group.
bool skipsGrouping(const Pod& pod, OwnerChain owners);

struct AutomaticGroup {
  // Null if the pod is a group of its own.
  const Owner* owner = nullptr;
  std::string name;
};

AutomaticGroup automaticGroup(const Pod& pod, OwnerChain owners);
GroupSpec automaticGroupSpec(const Pod& pod, OwnerChain owners, const AutomaticGroup& group);
// To evict a gang, muster suspends this one of its owners, which is the job that its user made. There is none if
// another controller or a queue decides when that is suspended.
// A job that is `admitted` keeps its quota meanwhile.
std::optional<size_t> ownerToSuspend(OwnerChain owners, bool admitted = false);
// Only its queue may let this job run.
bool namesKueuesQueue(const Owner& owner);
// KubeRay makes this pod from the head's template, once the cluster's own pods have gone. It is no member of theirs.
bool cleansUpAfter(const Pod& pod, OwnerChain owners);

// Whether the pod's own labels or annotations name a queue.
bool namesQueue(const Pod& pod);
// False if the pod or an owner has opted out.
bool allowsEviction(const Pod& pod, OwnerChain owners);

}  // namespace muster::dialect
