#pragma once

#include <algorithm>
#include <set>

#include "engine/fit/filter.h"
#include "model/decisions.h"
#include "model/queue.h"

namespace muster::engine {

using model::QueueId;
inline constexpr QueueId kRootQueue{0};
inline constexpr QueueId kDefaultQueue{1};

// Quotas are decimal fractions, which doubles only approach.
inline constexpr double kQuotaSlack = 1e-6;

// A charge is what pods cost their queue, by dimension. GPUs are in thousandths, whoever made them.
using Charge = std::vector<double>;

// Resources as they are charged to queues, one bit each.
using DimSet = uint64_t;
inline constexpr DimSet kAllDims = ~DimSet{0};
constexpr DimSet dimBit(Dim dim) { return DimSet{1} << std::min(dim, 63); }

// An account is of one resource, for one queue and all beneath it.
struct Account {
  double quota = model::kUnlimited;
  double limit = model::kUnlimited;
  double weight = 0;
  double withheld = 0;
  double childrenWithhold = 0;
  // This counts the pods that are placed, and those that are pending and could run.
  double demand = 0;
  // Limits apply to this, which is all that takes room, terminating or held.
  double charged = 0;
  double chargedNonPreemptible = 0;
  // A queue's turn and its right to reclaim go by this, which is what runs or is nominated.
  double used = 0;
  // The guarantee protects this.
  double running = 0;
  double share = 0;
  // The nodes that a leaf's work can use have no more than this.
  double reach = model::kUnlimited;
  double usedAtBatchStart = 0;
  // This is in decayed seconds of the whole cluster.
  double pastUse = 0;
  // This ran from the last batch until the changes of this one.
  double runningBefore = 0;

  double entitlement() const { return std::min(limit, std::max(quota, share)); }
};

struct QueueNode {
  model::Queue spec;
  QueueId parent = kNone;
  int depth = 0;
  // The queue and every ancestor are open.
  bool open = true;
  // The oldest comes first.
  std::vector<QueueId> children;
  std::vector<Account> accounts;
  // This leaf's bound pods that can be preempted, by priority.
  std::map<int, std::vector<PodId>> preemptible;
  // The pods that count towards this leaf's demand, by the nodes that they may use.
  HashMap<std::shared_ptr<Filter>, int> filters;
  // The workloads that have some of this leaf's quota by flavor.
  std::set<GangId> holders;
  // The children's shares are out of date, or will be at the next batch.
  bool stale = true;
  bool demandChanged = false;
};

// A breach is the first limit that a charge would pass.
struct Breach {
  QueueId queue = kNone;
  Dim dim = 0;
  double allowed = 0;
  // The bound is the quota, which is the limit for work that cannot be preempted.
  bool ofQuota = false;
  // A workload's pods ask for more than it was granted, and the quota of their flavor does not stretch to that.
  bool ofFlavor = false;

  explicit operator bool() const { return queue != kNone; }
};

// This says how a queue would stand with more work, in the resources of that work. The worst comes first.
enum class Standing { OverShare, WithinShare, WithinQuota };

class QueueTree {
 public:
  QueueTree(Dimensions& dimensions, const model::Settings& settings);

  // Forgets every charge but keeps the cluster's capacity and past use.
  void replace(const std::vector<model::Queue>& queues);
  // This returns kNone for an unknown id.
  QueueId find(const Symbol& id) const;
  QueueNode& operator[](QueueId id) { return queues_[id]; }
  const QueueNode& operator[](QueueId id) const { return queues_[id]; }
  QueueId end() const { return static_cast<QueueId>(queues_.size()); }
  // Says whether the queue admits workloads by flavor. Its accounts are then in the FlavorLedger, and not here.
  bool byFlavor(QueueId id) const { return id != kNone && queues_[id].spec.admission.has_value(); }
  bool isNamedFairShare(QueueId id) const { return id > kDefaultQueue && !byFlavor(id); }
  // This is the longest of any queue.
  Duration longestMinRuntime() const { return longestMinRuntime_; }
  Dim dims() const { return static_cast<Dim>(capacity_.size()); }

  // Visits the dimensions that a pod is charged in. A GPU share counts as `thousandths` of each device.
  template <typename Visit>
  void forEachCharge(const Request& request, int thousandths, Visit visit) {
    if (dims() < dimensions_.count()) addDimensions();
    // Each dimension is visited once, so that a limit meets the sum.
    double gpus = request.sharesGpus() ? static_cast<double>(request.share.devices) * thousandths : 0;
    const auto charge = [&](Dim dim, int64_t amount) {
      if (chargedAs(dim) != kGpuDim) return static_cast<void>(visit(dim, static_cast<double>(amount)));
      gpus += static_cast<double>(amount) * model::kWholeDevice;
    };
    request.forEach([&](Dim dim, int64_t amount) {
      if (request.surcharge.empty() || std::ranges::count(request.surcharge, dim, &Request::Other::dim) == 0)
        charge(dim, amount);
    });
    for (const Request::Other& more : request.surcharge) charge(more.dim, request.amount(more.dim) + more.amount);
    if (gpus > 0 || request.sharesGpus()) visit(kGpuDim, gpus);
  }
  void addTo(Charge& charge, const Request& request, int thousandths, double times = 1);
  Dim chargedAs(Dim dim) const { return dim == amdGpus_ || dim == claimedGpus_ ? kGpuDim : dim; }
  // Converts from the units of a Charge to those of model::Amount.
  static double toAmount(Dim dim, double charge) { return dim == kGpuDim ? charge / model::kWholeDevice : charge; }

  void addCapacity(const Request& request, int thousandths, double times);
  double capacity(Dim dim) const { return std::max(capacity_[dim], 0.0); }
  // The part of the capacity that is on nodes which no queue's work can use. It gives no share.
  void addUnusable(const Request& request, int thousandths, double times);
  void setReach(QueueId leaf, const Charge& reach);
  void addDemand(QueueId leaf, const Request& request, int thousandths, double times);
  // This says which of an account's sums a pod joins (1) or leaves (-1).
  struct Use {
    int charged;
    int nonPreemptible;
    int used;
    int running;
  };
  void addUse(QueueId leaf, const Request& request, int thousandths, const Use& use);

  Breach breach(QueueId leaf, const Request& request, int thousandths, bool preemptible);
  bool allows(QueueId leaf, const Charge& more, bool preemptible) const;
  double limit(QueueId queue, Dim dim) const;

  // Shares hold still between two calls of this, and are worked out only when asked for.
  void beginBatch(Time now);
  void endBatch();
  const std::vector<double>& whatIsDivided() const { return toDivide_; }
  const std::vector<Account>& withShares(QueueId queue);
  void forgetShares();
  // `less` is use that would go.
  Standing standing(QueueId queue, const Charge& more, const Charge& less = {});
  // The resources in which the leaf, and each ancestor up to `side`, runs more than its guarantee. Its fair share
  // counts as that, unless the claimant stands within its quota.
  DimSet dimsAboveDue(QueueId leaf, QueueId side, Standing claimant);
  // The ancestor of the leaf, or the leaf itself, that is just below the lowest queue above both it and `other`.
  QueueId sideOf(QueueId leaf, QueueId other) const;
  // Says whether the leaf could lose work to another, whatever the shares are.
  bool isAboveQuota(QueueId leaf) const;

  model::UsageHistory history() const;
  void restore(const model::UsageHistory& history);

 private:
  void addDimensions();
  Account accountFor(const model::Queue& spec, Dim dim) const;
  void attach(const model::Queue& spec, QueueId parent);
  void noteDemandChange(QueueId queue);
  double runnableDemand(QueueId queue, Dim dim) const;
  void measureWhatToDivide();
  void divideAmongChildren(QueueId parent);
  void recordUsage(Time now);

  Dimensions& dimensions_;
  const model::Settings& settings_;
  Dim amdGpus_;
  // This is kNone until some pod or node has them, since every account has a column for each dimension.
  Dim claimedGpus_ = kNone;
  Duration longestMinRuntime_ = 0;
  std::vector<QueueNode> queues_;
  HashMap<Symbol, QueueId> byId_;
  std::vector<double> capacity_;
  std::vector<double> unusable_;
  // Shares are divided when first read, perhaps in a trial, so they go by how things stood as the batch began.
  std::vector<double> toDivide_;
  std::vector<QueueId> changed_;
  std::optional<Time> recordedAt_;
  double recordedSeconds_ = 0;
  // This is the restored use of queues that have not been seen yet.
  std::vector<model::PastUse> unclaimedUse_;
};

}  // namespace muster::engine
