#pragma once

#include <vector>

#include "install/changes.h"

// muster's CRDs in a cluster that may hold other projects' CRDs of the same names.
namespace muster::install {

// Creates those that are missing and updates muster's own. Another project's is left as it is, and gets the conversion
// guard if it needs one. Returns once they are served. One refusal stops no other CRD. Throws Error.
void installCrds(kube::Client& client, const Progress& progress);
// What that would apply.
std::vector<manifest::Value> crdManifestsFor(kube::Client& client);

void applyConversionGuard(const Changes& changes);
// It stays for as long as such a CRD has no conversion.
void removeIdleConversionGuard(const Changes& changes);

// In the version in which it is stored, which takes no conversion.
kube::Resource storedResourceOf(const manifest::Value& definition);

}  // namespace muster::install
