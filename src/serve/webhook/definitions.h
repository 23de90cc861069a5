#pragma once

#include <array>
#include <vector>

#include "kube/request.h"

namespace muster::serve {

kube::Resource definitionResource();
// The CRDs under assets/crds. They name no conversion webhook: serve adds its own while it runs one.
std::vector<manifest::Value> ownDefinitions();
// Whether a CRD in a cluster is one of those, and so muster's to change.
bool isOwnDefinition(const manifest::Value& definition);

// An admission policy and its bindings. They refuse a write that would lose fields because a CRD has no conversion.
std::vector<manifest::Value> conversionGuard();
// The CRDs that it covers.
inline constexpr std::array<std::string_view, 2> kGuardedDefinitions{"clusterqueues.kueue.x-k8s.io",
                                                                     "workloads.kueue.x-k8s.io"};
// Whether one of those loses fields unless a webhook converts it. muster's own hold the fields of both versions.
bool needsConversion(const manifest::Value& definition);
// The apply of one object of the guard.
kube::Request guardRequest(const manifest::Value& object);

// On a peer's CRD, by `install --take-over`: muster's webhook stands in for that peer's, even while the peer runs.
inline constexpr std::string_view kTakenOverLabel = "muster.dev/taken-over";
bool isTakenOver(const manifest::Value& definition);
// The CRDs that get that label, and that the webhook follows.
inline constexpr std::array<std::string_view, 6> kFollowedDefinitions{
    "clusterqueues.kueue.x-k8s.io", "localqueues.kueue.x-k8s.io",        "workloads.kueue.x-k8s.io",
    "cohorts.kueue.x-k8s.io",       "multikueueclusters.kueue.x-k8s.io", "jobsets.jobset.x-k8s.io"};

bool convertsByWebhook(const manifest::Value& definition);
// Empty for null.
std::string storageVersionOf(const manifest::Value& definition);
// Whether some objects may still be stored in an older version, so that reading them takes a conversion.
bool storesSeveralVersions(const manifest::Value& definition);

}  // namespace muster::serve
