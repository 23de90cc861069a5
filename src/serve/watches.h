#pragma once

#include <map>

#include "control/controller.h"
#include "kube/watch.h"

namespace muster::serve {

// Feeds the controller every kind that it reads and the server has, including those whose CRDs come later.
class Watches {
 public:
  Watches(kube::Client& client, control::Controller& controller, std::function<void()> onChange);
  ~Watches();

  // Whether every kind that was there at the start has been listed in full.
  bool synced() const { return synced_; }
  bool watches(const control::Kind& kind) const { return feeds_.contains(&kind); }
  // In the version that the server has.
  kube::Resource resourceOf(const control::Kind& kind) const;
  // Whether every change made before that time, on the steady clock, has been delivered. Ask until it says yes.
  bool catchUp(Time since);

  // What a reply showed. The controller gets it now, unless the watch was quicker, and nothing older afterwards.
  void take(const control::Kind& kind, manifest::Value object);
  // Without a uid, this is left to the watch.
  void takeRemoval(const control::ObjectRef& object);

 private:
  struct Feed;

  void start(const control::Kind& kind, kube::Resource resource);
  void onChanged(Feed& feed, manifest::Value object);
  void onDeleted(Feed& feed, const manifest::Value& object);
  void deliver(Feed& feed, const std::string& key, manifest::Value object);
  void withdraw(Feed& feed, const std::string& key);
  void dropUnlisted(Feed& feed, uint64_t listVersion);
  void onFailure(Feed& feed, const kube::Response& response);
  void discover();
  void discoverGroup(const manifest::Value& group);
  void finishDiscovery();
  void checkSynced();

  kube::Client& client_;
  control::Controller& controller_;
  std::function<void()> onChange_;
  std::map<const control::Kind*, std::unique_ptr<Feed>> feeds_;
  std::vector<const control::Kind*> forbidden_;
  // This round's resources, in the server's order of preference.
  std::vector<std::vector<kube::Resource>> discovered_;
  int openDiscoveries_ = 0;
  bool discoveryFailed_ = false;
  bool discoveredOnce_ = false;
  bool synced_ = false;
};

// "Pod default/web-0"
std::string describe(const control::ObjectRef& object);

}  // namespace muster::serve
