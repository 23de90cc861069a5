#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "kube/watch.h"

namespace muster::serve {

// Follows whether another scheduler is at work under one of the names that muster is to answer to. Each would bind and
// evict the same pods, unaware of the other. It only reads.
class NameOwners {
 public:
  // Blocks until it knows. A muster that is `elected` shares its own name with its other replicas.
  NameOwners(kube::Client& client, std::vector<std::string> names, bool elected);
  NameOwners(const NameOwners&) = delete;
  NameOwners& operator=(const NameOwners&) = delete;
  ~NameOwners();

  // A sentence for each owner, and for each place where it may not look for one.
  const std::vector<std::string>& obstacles() const { return obstacles_; }
  // Called from the loop whenever those change.
  void onChange(std::function<void()> listener) { listener_ = std::move(listener); }

 private:
  struct Owner {
    std::string sentence;
    // On the wall clock.
    Time until = 0;
    bool listedAgain = true;
  };
  struct Source {
    // By "namespace/name".
    std::map<std::string, Owner> owners;
    std::string refusal;
    bool known = false;
    std::unique_ptr<kube::Watch> watch;
  };
  using OwnerIn = Owner (NameOwners::*)(const manifest::Value&) const;

  Owner ownerInLease(const manifest::Value& lease) const;
  Owner ownerInDeployment(const manifest::Value& deployment) const;
  void follow(kube::WatchOptions options, OwnerIn ownerIn);
  void judge();

  kube::Client& client_;
  std::vector<std::string> names_;
  // Whether it has any name besides its own.
  bool borrowsNames_;
  std::vector<std::unique_ptr<Source>> sources_;
  std::vector<std::string> obstacles_;
  std::function<void()> listener_;
  kube::EventLoop::Timer expiry_;
};

}  // namespace muster::serve
