#pragma once

#include <map>
#include <memory>
#include <set>

#include "kube/watch.h"

namespace muster::serve {

// What the webhook must know of Kueue's and JobSet's APIs in a cluster: whose their CRDs are, and which namespaces have
// a default queue.
class QueueApi {
 public:
  QueueApi(kube::Client& client, std::function<void()> onChange);

  // Whether the first lists are in.
  bool known() const;
  bool served() const { return defaultQueues_ != nullptr; }
  // Whether a CRD of Kueue's has two versions and no conversion.
  bool losesFields() const;
  bool kueueTakenOver() const { return definitions_.at("localqueues").takenOver; }
  bool jobSetTakenOver() const { return definitions_.at("jobsets").takenOver; }
  const std::set<std::string>& namespacesWithDefaultQueue() const { return namespaces_; }

  // The patches that give this spec.conversion to muster's own CRDs, and to those taken over from a Kueue that has
  // stopped, where they have another.
  std::vector<kube::Request> conversionPatches(const manifest::Value& conversion, bool kueueActive) const;

 private:
  struct Definition {
    std::unique_ptr<kube::Watch> watch;
    bool known = false;
    bool listed = false;
    bool own = false;
    bool takenOver = false;
    bool hasBothVersions = false;
    bool storesBoth = false;
    bool converts = false;
    bool losesFields = false;
    // Empty unless it is established.
    std::string storedVersion;
    manifest::Value conversion;
  };

  void followDefinition(std::string_view name);
  void setDefinition(const std::string& plural, const manifest::Value& object);
  void followDefaultQueues(const std::string& version);
  void respellStored(const std::string& plural, const std::string& continuation);

  kube::Client& client_;
  std::function<void()> onChange_;
  std::map<std::string, Definition> definitions_;
  std::unique_ptr<kube::Watch> defaultQueues_;
  bool defaultQueuesKnown_ = false;
  std::set<std::string> namespaces_;
  // Those that the list under way has not shown yet.
  std::set<std::string> unlisted_;
};

}  // namespace muster::serve
