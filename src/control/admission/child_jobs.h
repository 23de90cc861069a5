#pragma once

#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "control/admission/chores.h"
#include "control/admission/workload_index.h"

namespace muster::control::admission {

// The JobSets of TrainJobs, and the RayClusters of RayJobs and RayServices. A change to one touches its owner.
class ChildJobs {
 public:
  ChildJobs(WorkloadIndex& index, StoredObject::Recent& recent) : index_(index), recent_(recent) {}

  void observe(const ObjectRef& ref, const manifest::Value& object, Time arrival);
  void forget(const ObjectRef& ref);
  // The newest comes first, and those that are being deleted are left out.
  std::vector<manifest::Value> of(const ObjectRef& owner) const;
  // These writes make the children stop or start with their owner, where its operator does not see to that.
  std::vector<Chores::Action> follow(const ObjectRef& owner, bool ownerRuns) const;

 private:
  WorkloadIndex& index_;
  StoredObject::Recent& recent_;
  std::map<std::tuple<const Kind*, Symbol, std::string>, ObjectRef> ownerOf_;
  // These are by the owner's uid, and then by name.
  std::map<std::string, std::map<std::string, StoredObject>> byOwner_;
};

}  // namespace muster::control::admission
