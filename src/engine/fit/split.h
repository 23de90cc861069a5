#pragma once

#include <list>
#include <set>

#include "engine/fit/pool.h"

namespace muster::engine {

// Divides a pool's nodes by topology domain, and keeps each domain's free totals.
class Split {
 public:
  struct Domain {
    int id = kNone;
    std::array<double, std::tuple_size_v<Lanes>> free{};
    std::vector<NodeId> members;
    std::unique_ptr<Pool> pool;

    // Returns an upper bound on the pods with these lanes that fit.
    double slots(const Lanes& wanted) const;
  };

  // Counts how many pods of one size fit in each domain, going by room alone.
  struct Vacancies {
    Request request;
    // The index is that of domains().
    std::vector<int64_t> ofDomain;
    // Each domain that has slots is listed with their number and its index.
    std::set<std::pair<int64_t, int>> ascending;
    std::vector<int> ofMember;
    RoomFollower follower;
  };

  Split(Nodes& nodes, const std::vector<NodeId>& members, const Level& level);

  const Level& level() const { return level_; }
  // The domains come in the order of their first nodes, with current totals.
  std::span<const Domain> domains();
  // Its totals may be out of date.
  const Domain& at(int index) const { return domains_[index]; }
  int count() const { return static_cast<int>(domains_.size()); }
  // These are current until a room changes. They may count slots that are a few percent too small for the request.
  const Vacancies& vacancies(const Request& request);
  // These return null where the pool has no node.
  const Domain* find(int domain) const;
  Pool* pool(int domain);

 private:
  Nodes& nodes_;
  const std::vector<NodeId>& members_;
  const Level& level_;
  std::vector<Domain> domains_;
  HashMap<int, int> indexOfDomain_;
  RoomFollower follower_;
  std::vector<int> domainOfMember_;
  // Each member last added this much to the totals.
  std::vector<Lanes> counted_;
  // The last used comes first.
  std::list<Vacancies> vacancies_;
};

}  // namespace muster::engine
