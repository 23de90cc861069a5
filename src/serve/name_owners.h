#pragma once

#include <string>
#include <vector>

#include "serve/sign_watch.h"

namespace muster::serve {

// Follows whether another scheduler is at work under one of the names that muster is to answer to. Each would bind and
// evict the same pods, unaware of the other. It only reads.
class NameOwners {
 public:
  // Blocks until it knows. A muster that is `elected` shares its own name with its other replicas.
  NameOwners(kube::Client& client, std::vector<std::string> names, bool elected);
  NameOwners(const NameOwners&) = delete;
  NameOwners& operator=(const NameOwners&) = delete;

  // A sentence for each owner, and for each place where it may not look for one.
  const std::vector<std::string>& obstacles() const { return obstacles_; }
  // Called from the loop whenever those change.
  void onChange(std::function<void()> listener) { listener_ = std::move(listener); }

 private:
  // Each sign means one sentence of the obstacles.
  using Signs = SignWatch<std::string>;

  std::optional<Signs::Sign> ownerInLease(const manifest::Value& lease) const;
  std::optional<Signs::Sign> ownerInDeployment(const manifest::Value& deployment) const;
  std::optional<Signs::Sign> obstacleIn(const kube::Response& failure) const;
  void setObstacles(const std::vector<std::string>& obstacles);

  std::vector<std::string> names_;
  // Whether it has any name besides its own.
  bool borrowsNames_;
  std::vector<std::string> obstacles_;
  std::function<void()> listener_;
  Signs signs_;
};

}  // namespace muster::serve
