#pragma once

#include <list>
#include <optional>
#include <set>

#include "fleet/node_maker.h"
#include "kube/watch.h"
#include "sim/autoscaler/provisioner.h"

namespace muster::fleet {

// Grows and shrinks a fleet's pools: the provisioner, connected to a cluster.
class Autoscaler {
 public:
  // Blocks, to find out whether the cluster has real nodes.
  Autoscaler(kube::EventLoop& loop, const kube::Config& config, Spec spec);

 private:
  using Name = std::pair<std::string, std::string>;
  struct Feed {
    std::optional<kube::Watch> watch;
    std::set<Name> known;
    std::set<Name> unlisted;
    bool synced = false;
  };

  void follow(const kube::Resource& resource);
  void set(const manifest::Value& object);
  void remove(std::string_view kind, const Name& name);
  void plan();
  void send(const kube::Request& request);

  const Spec spec_;
  // One request at a time, so that a request's conditions arrive in order.
  kube::Client client_;
  const bool realNodes_;
  NodeMaker maker_;
  sim::Provisioner provisioner_;
  std::list<Feed> feeds_;
  kube::EventLoop::Timer timer_;
  Time plannedFor_ = kNever;
};

}  // namespace muster::fleet
