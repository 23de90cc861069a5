#pragma once

#include "engine/schedule/holds.h"

namespace muster::engine {

// Finds the gangs that have what another waits for, and names the largest in its advice.
class Holders {
 public:
  Holders(Cluster& cluster, const Holds& holds, GangId waiting) : cluster_(cluster), holds_(holds), waiting_(waiting) {}

  // Room is held for these where one of the pods would otherwise fit.
  void addHeldRoom(const Demand& demand);
  // The waiting gang has a reservation, which waits for the pods of these.
  void addAwaited();
  void addKeptQuota(GangId keeper);
  // These use the limit that was met.
  void addUsers(const Breach& breach);
  void addUsers(const Draw& lacking);
  void describeIn(model::Advice& advice);

 private:
  void add(GangId id, double amount, const std::string& what);

  Cluster& cluster_;
  const Holds& holds_;
  GangId waiting_;
  std::set<GangId> listed_;
  // The amounts are negated, so that the largest sorts first.
  std::vector<std::pair<double, std::string>> found_;
};

}  // namespace muster::engine
