#pragma once

#include "base/error.h"
#include "sim/simulation.h"

// The object that `muster explain` is asked about.
namespace muster::sim {

struct Target {
  // "podgroup" can mean several.
  std::vector<const control::Kind*> kinds;
  std::string name;
  std::string namespaceName;
  // Offline, an object that is not in that namespace is looked for in the others.
  bool anyNamespace = false;
  // The user named no kind, so a job of that name goes before any other object.
  bool anyKind = false;
};

class NoSuchTarget : public Error {
 public:
  using Error::Error;
};

// "train", or "job/train" with kubectl's plurals, short names and "kind.group". Throws InputError.
Target parseTarget(std::string_view text);
// Throws NoSuchTarget if the object is not there, and InputError if the target could mean several.
control::ObjectRef locate(Simulation& simulation, const Target& target);

}  // namespace muster::sim
