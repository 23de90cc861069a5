#pragma once

#include <map>

#include "kube/watch.h"
#include "sim/snapshot.h"

namespace muster::serve {

// What a snapshot of the cluster would hold, kept current by watches.
class Mirror {
 public:
  explicit Mirror(kube::Client& client) : client_(client) {}

  // Follows the kinds that the cluster has gained, and drops those it has lost. Blocks until all are listed, and
  // throws Error if one that a decision needs may not be.
  void refreshKinds();
  // Whether an object has come, changed or gone since the last call.
  bool takeChange() { return std::exchange(changed_, false); }
  void forEach(const std::function<void(manifest::Value)>& visit) const;
  // Of the kinds that it does without.
  const std::vector<std::string>& remarks() const { return remarks_; }

 private:
  struct Feed {
    kube::Resource resource;
    // As JSON, by namespace and name.
    std::map<std::string, std::string> objects;
    std::map<std::string, std::string> listing;
    bool inList = false;
    bool listed = false;
    std::string failure;
    bool gone = false;
    std::unique_ptr<kube::Watch> watch;
  };

  std::unique_ptr<Feed> follow(const kube::Resource& resource);

  kube::Client& client_;
  std::vector<std::unique_ptr<Feed>> feeds_;
  sim::OwnerKinds otherOwners_;
  size_t ownersSurveyed_ = 0;
  std::string groups_;
  Time surveyDue_ = 0;
  std::vector<std::string> remarks_;
  bool changed_ = true;
};

}  // namespace muster::serve
