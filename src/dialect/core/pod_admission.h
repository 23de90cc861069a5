// What the API server's own admission plugins do to a new pod. A template shows none of it.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "base/symbol.h"
#include "manifest/value.h"
#include "model/needs.h"

namespace muster::dialect {

class PodAdmission {
 public:
  // Takes a LimitRange or a RuntimeClass, and null for one that is gone. It returns false for any other kind.
  bool set(std::string_view kind, const Symbol& namespaceName, const std::string& name, const manifest::Value& object);
  // Says whether admit() can do more in that namespace than add tolerations.
  bool hasRulesFor(const Symbol& namespaceName) const;
  // Takes a pod or a template. This throws InputError if the server would refuse it.
  manifest::Value admit(const Symbol& namespaceName, manifest::Value pod) const;

  // The plugin ExtendedResourceToleration is on, as it is on GKE, EKS and AKS.
  bool addsTolerations = false;

 private:
  using ObjectsByName = std::map<std::string, manifest::Value, std::less<>>;

  std::map<Symbol, ObjectsByName> limitRanges_;
  ObjectsByName runtimeClasses_;
};

// This holds for a name such as nvidia.com/gpu.
bool isExtendedResource(std::string_view resource);
// ExtendedResourceToleration would add these to a pod with those needs.
std::vector<model::Toleration> missingTolerations(const model::Needs& needs);

}  // namespace muster::dialect
