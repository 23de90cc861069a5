#pragma once

#include <vector>

#include "install/uninstall.h"

// What muster leaves on users' objects, and what they still expect of it.
namespace muster::install {

// Gates and finalizers bear Kueue's names, and so are Kueue's to lift if it runs.
enum class Lift {
  Nothing,
  // Kueue will be back, and deletes a pod that has lost its gate unadmitted. It copes without its finalizers.
  AllButOthersGates,
  All,
};

std::vector<GatedPod> podsLosingGates(kube::Client& client, Lift lift);
// Also resumes the jobs that an eviction had suspended. Call it once serve has stopped.
void releaseUsersObjects(const Changes& changes, Lift lift);
std::vector<Dependent> findDependents(kube::Client& client);
// Has the API server store each object of this CRD anew, in its storage version.
void rewriteStored(kube::Client& client, const manifest::Value& definition);

}  // namespace muster::install
