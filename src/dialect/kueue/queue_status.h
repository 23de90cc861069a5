#pragma once

#include "dialect/kueue/catalog.h"

// The status and the finalizers of Kueue's queues. Each function returns the whole object as it should be.
namespace muster::dialect::kueue {

// What the Workloads of one ClusterQueue or LocalQueue add up to.
class QueueCounts {
 public:
  void addPending() { ++pending_; }
  // The workload must have a grant.
  void addReserving(const model::Workload& workload);
  void addAdmitted(const model::Workload& workload);
  bool holdsQuota() const { return reserving_ > 0; }

  // The share is absent without fair sharing.
  manifest::Value applyTo(const ListedQueue& clusterQueue, std::optional<int64_t> weightedShare, Time now) const;
  manifest::Value applyTo(const ListedLocalQueue& localQueue, const Catalog& catalog, Time now) const;

 private:
  // The key is a flavor and a resource.
  using Totals = std::map<std::pair<Symbol, Symbol>, int64_t>;

  static void addCharges(Totals& totals, const model::Workload& workload);
  void writeTo(manifest::Value& status, const std::vector<model::FlavorQuota>& quotas, bool withBorrowed) const;

  int pending_ = 0;
  int reserving_ = 0;
  int admitted_ = 0;
  Totals reserved_;
  Totals used_;
};

manifest::Value withWeightedShare(manifest::Value object, int64_t weightedShare);

struct FinalizerChange {
  const Listed* listed = nullptr;
  manifest::Value after;
};

// A ClusterQueue outlives the Workloads that hold its quota, and a flavor, check or topology what names it.
std::vector<FinalizerChange> finalizerChanges(const Catalog& catalog, const std::set<std::string>& queuesInUse);

}  // namespace muster::dialect::kueue
