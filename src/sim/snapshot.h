#pragma once

#include <set>

#include "kube/client.h"
#include "sim/loader.h"

namespace muster::sim {

// In the usual version, else in the one that the server prefers. Empty if it does not have the kind.
std::optional<kube::Resource> servedResource(kube::Client& client, const control::Kind& kind);

// Which of the kinds that bear on scheduling the cluster has, and the user may list.
struct KindSurvey {
  // Empty for the whole cluster.
  std::string onlyNamespace;
  std::vector<kube::Resource> readable;
  // Those that a decision needs, such as "nodes".
  std::vector<std::string> forbidden;
  // About the others.
  std::vector<std::string> remarks;

  // Owners of any kind can carry a queue or a priority.
  void addOwner(kube::Client& client, std::string_view apiVersion, std::string_view kind);
};

KindSurvey surveyKinds(kube::Client& client, std::string_view onlyNamespace = {});
// Throws Error unless there is none.
void requireRights(const std::vector<std::string>& forbidden);

// By apiVersion and kind.
using OwnerKinds = std::set<std::pair<std::string, std::string>>;
// Adds the kinds of the object's owners that the controller does not list.
void noteOtherOwners(const manifest::Value& object, OwnerKinds& kinds);

// Only an event says that the API server refuses an object's pods. This returns the latest for each object, as
// asRefusalEvent gives it, and none if the user may not list events.
std::vector<manifest::Value> listRefusals(kube::Client& client, std::string_view onlyNamespace);

// Lists everything that bears on scheduling, and writes nothing. With a namespace, only that namespace's objects.
// Returns the forbidden kinds. Without those of a whole cluster it stops early. `observe` sees each object too.
std::vector<std::string> takeSnapshot(kube::Client& client, Loader& loader, std::string_view onlyNamespace = {},
                                      const std::function<void(const manifest::Value&)>& observe = {});

// The message of the pod's latest FailedScheduling event; empty if there is none, or it may not be read.
std::string latestSchedulingEvent(kube::Client& client, const dialect::Pod& pod);

}  // namespace muster::sim
