#pragma once

#include <list>
#include <set>

#include "engine/fit/pool.h"

namespace muster::engine {

// A pool's nodes by topology domain, with each domain's free totals.
class Split {
 public:
  struct Domain {
    int id = kNone;
    std::array<double, std::tuple_size_v<Lanes>> free{};
    std::vector<NodeId> members;
    std::unique_ptr<Pool> pool;

    // An upper bound on the pods with these lanes that fit.
    double slots(const Lanes& wanted) const;
  };

  // How many pods of one size fit in each domain, going by room alone.
  struct Vacancies {
    Request request;
    // By index in domains().
    std::vector<int64_t> ofDomain;
    // Slots and index, for those that have any.
    std::set<std::pair<int64_t, int>> ascending;
    std::vector<int> ofMember;
    RoomFollower follower;
  };

  Split(Nodes& nodes, const std::vector<NodeId>& members, const Level& level);

  const Level& level() const { return level_; }
  // In the order of their first nodes, with current totals.
  std::span<const Domain> domains();
  // Its totals may be out of date.
  const Domain& at(int index) const { return domains_[index]; }
  int count() const { return static_cast<int>(domains_.size()); }
  // Current until a room changes. They may count slots that are a few percent too small for the request.
  const Vacancies& vacancies(const Request& request);
  // Null where the pool has no node.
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
  // What each member last added to the totals.
  std::vector<Lanes> counted_;
  // The last used comes first.
  std::list<Vacancies> vacancies_;
};

}  // namespace muster::engine
