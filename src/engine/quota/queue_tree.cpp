#include "engine/quota/queue_tree.h"

#include <cmath>
#include <numbers>

#include "engine/quota/divide.h"

namespace muster::engine {
namespace {

// Past use changes slowly, and recording it visits every queue.
constexpr Duration kUsagePeriod = 10 * kSecond;

}  // namespace

QueueTree::QueueTree(Dimensions& dimensions, const model::Settings& settings)
    : dimensions_(dimensions), settings_(settings), amdGpus_(dimensions.of(model::kAmdGpu)) {
  replace({});
}

void QueueTree::replace(const std::vector<model::Queue>& queues) {
  const model::UsageHistory past = history();
  longestMinRuntime_ = 0;
  for (const model::Queue& queue : queues) {
    longestMinRuntime_ =
        std::max({longestMinRuntime_, queue.preemptMinRuntime.value_or(0), queue.reclaimMinRuntime.value_or(0)});
    for (const model::Allowance& allowance : queue.allowances) dimensions_.of(allowance.resource);
  }
  queues_.clear();
  byId_.clear();
  changed_.clear();
  queues_.emplace_back();
  // The default queue's share is what the others leave.
  attach({.name = "default", .otherWeight = 1, .priority = std::numeric_limits<int>::min()}, kRootQueue);
  byId_[Symbol()] = kDefaultQueue;

  HashMap<Symbol, std::vector<const model::Queue*>> byParent;
  for (const model::Queue& queue : queues) byParent[queue.parent].push_back(&queue);
  for (QueueId parent = kRootQueue; parent < end(); ++parent) {
    if (parent == kDefaultQueue) continue;
    std::vector<const model::Queue*> children = std::move(byParent[queues_[parent].spec.id]);
    std::ranges::sort(children, {}, [](const model::Queue* it) { return std::tie(it->created, it->name, it->id); });
    for (const model::Queue* child : children) {
      if (byId_.emplace(child->id, end()).second) attach(*child, parent);
    }
  }
  addDimensions();
  if (recordedAt_) restore(past);
}

void QueueTree::attach(const model::Queue& spec, QueueId parent) {
  queues_[parent].children.push_back(end());
  queues_.push_back(
      {.spec = spec, .parent = parent, .depth = queues_[parent].depth + 1, .open = spec.open && queues_[parent].open});
}

QueueId QueueTree::find(const Symbol& id) const {
  const auto found = byId_.find(id);
  return found == byId_.end() ? kNone : found->second;
}

Account QueueTree::accountFor(const model::Queue& spec, Dim dim) const {
  Account account;
  if (spec.otherWeight) account = {.quota = 0, .weight = *spec.otherWeight};
  const auto stated = std::ranges::find(spec.allowances, dimensions_.name(dim), &model::Allowance::resource);
  if (stated != spec.allowances.end()) {
    const double scale = dim == kGpuDim ? model::kWholeDevice : 1;
    account = {stated->quota * scale, stated->limit * scale, stated->weight, stated->withheld * scale};
  }
  if (model::isOnlyLimited(dimensions_.name(dim).view())) account.quota = model::kUnlimited;
  return account;
}

void QueueTree::addDimensions() {
  for (Dim dim = dims(); dim < dimensions_.count(); ++dim) {
    if (dimensions_.name(dim).view() == model::kClaimedGpu) claimedGpus_ = dim;
  }
  capacity_.resize(dimensions_.count());
  unusable_.resize(dimensions_.count());
  toDivide_.resize(dimensions_.count());
  for (QueueNode& queue : queues_) {
    for (auto dim = static_cast<Dim>(queue.accounts.size()); dim < dims(); ++dim) {
      queue.accounts.push_back(accountFor(queue.spec, dim));
      if (queue.parent != kNone) queues_[queue.parent].accounts[dim].childrenWithhold += queue.accounts[dim].withheld;
    }
  }
}

void QueueTree::addTo(Charge& charge, const Request& request, int thousandths, double times) {
  charge.resize(dimensions_.count());
  forEachCharge(request, thousandths, [&](Dim dim, double amount) { charge[dim] += times * amount; });
}

void QueueTree::addCapacity(const Request& request, int thousandths, double times) {
  forEachCharge(request, thousandths, [&](Dim dim, double amount) { capacity_[dim] += times * amount; });
  noteDemandChange(kRootQueue);
}

void QueueTree::addUnusable(const Request& request, int thousandths, double times) {
  forEachCharge(request, thousandths, [&](Dim dim, double amount) { unusable_[dim] += times * amount; });
  noteDemandChange(kRootQueue);
}

void QueueTree::setReach(QueueId leaf, const Charge& reach) {
  if (dims() < dimensions_.count()) addDimensions();
  for (Dim dim = 0; dim < dims(); ++dim) queues_[leaf].accounts[dim].reach = dim < std::ssize(reach) ? reach[dim] : 0;
  for (QueueId at = queues_[leaf].parent; at != kNone; at = queues_[at].parent) noteDemandChange(at);
}

void QueueTree::addDemand(QueueId leaf, const Request& request, int thousandths, double times) {
  forEachCharge(request, thousandths, [&](Dim dim, double amount) {
    for (QueueId at = leaf; at != kRootQueue; at = queues_[at].parent)
      queues_[at].accounts[dim].demand += times * amount;
  });
  for (QueueId at = queues_[leaf].parent; at != kNone; at = queues_[at].parent) noteDemandChange(at);
}

void QueueTree::noteDemandChange(QueueId queue) {
  if (!std::exchange(queues_[queue].demandChanged, true)) changed_.push_back(queue);
}

void QueueTree::addUse(QueueId leaf, const Request& request, int thousandths, const Use& use) {
  forEachCharge(request, thousandths, [&](Dim dim, double amount) {
    for (QueueId at = leaf; at != kRootQueue; at = queues_[at].parent) {
      Account& account = queues_[at].accounts[dim];
      account.charged += use.charged * amount;
      account.chargedNonPreemptible += use.nonPreemptible * amount;
      account.used += use.used * amount;
      account.running += use.running * amount;
    }
  });
  // Devices that a pod may never take must not expose its queue to reclaim.
  for (const Request::Other& more : request.surcharge) {
    const Dim dim = chargedAs(more.dim);
    for (QueueId at = leaf; at != kRootQueue; at = queues_[at].parent)
      queues_[at].accounts[dim].running -=
          use.running * static_cast<double>(more.amount) * (dim == kGpuDim ? model::kWholeDevice : 1);
  }
}

double QueueTree::limit(QueueId queue, Dim dim) const {
  const Account& account = queues_[queue].accounts[dim];
  const double othersWithhold = queues_[queues_[queue].parent].accounts[dim].childrenWithhold - account.withheld;
  if (othersWithhold <= 0 || queue == kDefaultQueue) return account.limit;
  const QueueId parent = queues_[queue].parent;
  const double whole = parent == kRootQueue ? capacity(dim) : std::min(capacity(dim), limit(parent, dim));
  return std::min(account.limit, std::max(whole - othersWithhold, account.withheld));
}

Breach QueueTree::breach(QueueId leaf, const Request& request, int thousandths, bool preemptible) {
  Breach found;
  if (leaf == kDefaultQueue) return found;
  for (QueueId at = leaf; at != kRootQueue && !found; at = queues_[at].parent) {
    forEachCharge(request, thousandths, [&](Dim dim, double amount) {
      const Account& account = queues_[at].accounts[dim];
      if (account.charged + amount > limit(at, dim) + kQuotaSlack) {
        found = {at, dim, limit(at, dim)};
      } else if (!found && !preemptible && account.chargedNonPreemptible + amount > account.quota + kQuotaSlack) {
        found = {at, dim, account.quota, true};
      }
    });
  }
  return found;
}

bool QueueTree::allows(QueueId leaf, const Charge& more, bool preemptible) const {
  for (QueueId at = leaf; at > kDefaultQueue; at = queues_[at].parent) {
    for (Dim dim = 0; dim < std::ssize(more); ++dim) {
      const Account& account = queues_[at].accounts[dim];
      if (more[dim] <= 0) continue;
      if (account.charged + more[dim] > limit(at, dim)) return false;
      if (!preemptible && account.chargedNonPreemptible + more[dim] > account.quota) return false;
    }
  }
  return true;
}

void QueueTree::beginBatch(Time now) {
  if (dims() < dimensions_.count()) addDimensions();
  if (settings_.usageHalfLife > 0) recordUsage(now);
  for (const QueueId id : changed_) {
    queues_[id].demandChanged = false;
    queues_[id].stale = true;
    for (const QueueId child : queues_[id].children) {
      for (Account& account : queues_[child].accounts) account.usedAtBatchStart = account.used;
    }
  }
  changed_.clear();
  measureWhatToDivide();
}

void QueueTree::measureWhatToDivide() {
  for (Dim dim = 0; dim < dims(); ++dim) toDivide_[dim] = std::max(capacity(dim) - unusable_[dim], 0.0);
}

void QueueTree::endBatch() {
  if (settings_.usageHalfLife == 0) return;
  for (QueueNode& queue : queues_) {
    for (Account& account : queue.accounts) account.runningBefore = account.running;
  }
}

const std::vector<Account>& QueueTree::withShares(QueueId queue) {
  if (const QueueId parent = queues_[queue].parent; parent != kNone) {
    withShares(parent);
    if (std::exchange(queues_[parent].stale, false)) divideAmongChildren(parent);
  }
  return queues_[queue].accounts;
}

void QueueTree::forgetShares() {
  for (QueueNode& queue : queues_) queue.stale = true;
  measureWhatToDivide();
}

// Demand beyond a queue's limit, or beyond the nodes that its work can use, takes no share.
double QueueTree::runnableDemand(QueueId queue, Dim dim) const {
  const Account& account = queues_[queue].accounts[dim];
  double demand =
      queues_[queue].children.empty() ? std::min(account.demand, std::max(account.reach, account.usedAtBatchStart)) : 0;
  for (const QueueId child : queues_[queue].children) demand += runnableDemand(child, dim);
  return std::clamp(demand, 0.0, account.limit);
}

void QueueTree::divideAmongChildren(QueueId parent) {
  const std::vector<QueueId>& children = queues_[parent].children;
  std::vector<Contender> contenders(children.size());
  for (Dim dim = 0; dim < dims(); ++dim) {
    if (dim == kPodsDim) continue;
    for (size_t i = 0; i < children.size(); ++i) {
      const QueueNode& child = queues_[children[i]];
      const Account& account = child.accounts[dim];
      contenders[i] = {account.quota, runnableDemand(children[i], dim), account.weight, child.spec.priority,
                       recordedSeconds_ > 0 ? account.pastUse / recordedSeconds_ : 0};
    }
    divide(parent == kRootQueue ? toDivide_[dim] : queues_[parent].accounts[dim].share,
           dim == kGpuDim ? model::kWholeDevice : 1, settings_.usageWeight, contenders);
    for (size_t i = 0; i < children.size(); ++i) {
      QueueNode& child = queues_[children[i]];
      child.stale |= std::exchange(child.accounts[dim].share, contenders[i].share) != contenders[i].share;
    }
  }
}

Standing QueueTree::standing(QueueId queue, const Charge& more, const Charge& less) {
  const std::vector<Account>& accounts = withShares(queue);
  Standing worst = Standing::WithinQuota;
  for (Dim dim = 0; dim < std::ssize(more); ++dim) {
    if (more[dim] <= 0 || dim == kPodsDim) continue;
    const double after = accounts[dim].used + more[dim] - (dim < std::ssize(less) ? less[dim] : 0) - kQuotaSlack;
    if (after > accounts[dim].entitlement()) return Standing::OverShare;
    if (after > accounts[dim].quota) worst = Standing::WithinShare;
  }
  return worst;
}

DimSet QueueTree::dimsAboveDue(QueueId leaf, QueueId side, Standing claimant) {
  withShares(leaf);
  DimSet found = kAllDims;
  for (QueueId at = leaf; at != queues_[side].parent; at = queues_[at].parent) {
    const QueueNode& queue = queues_[at];
    if (!queue.spec.reclaimable) return 0;
    const bool keepsShare = claimant != Standing::WithinQuota || queue.spec.shareIsGuaranteed;
    DimSet above = 0;
    for (Dim dim = 0; dim < dims(); ++dim) {
      const Account& account = queue.accounts[dim];
      // A limit below the quota does not shrink the guarantee.
      const double due = keepsShare ? std::max(account.quota, account.share) : account.quota;
      if (account.running > due + kQuotaSlack) above |= dimBit(dim);
    }
    found &= above;
  }
  return found;
}

QueueId QueueTree::sideOf(QueueId leaf, QueueId other) const {
  while (queues_[other].depth > queues_[leaf].depth) other = queues_[other].parent;
  while (queues_[leaf].depth > queues_[other].depth) leaf = queues_[leaf].parent;
  for (; queues_[leaf].parent != queues_[other].parent; other = queues_[other].parent) leaf = queues_[leaf].parent;
  return leaf;
}

bool QueueTree::isAboveQuota(QueueId leaf) const {
  const QueueNode& queue = queues_[leaf];
  return !queue.preemptible.empty() &&
         std::ranges::any_of(queue.accounts, [](const Account& it) { return it.running > it.quota; });
}

void QueueTree::recordUsage(Time now) {
  if (!recordedAt_) recordedAt_ = now;
  if (now - *recordedAt_ < kUsagePeriod) return;
  const double halfLife = toSeconds(settings_.usageHalfLife);
  const double kept = std::exp2(-toSeconds(now - *recordedAt_) / halfLife);
  const double seconds = (1 - kept) * halfLife / std::numbers::ln2;
  recordedAt_ = now;
  recordedSeconds_ = recordedSeconds_ * kept + seconds;
  for (QueueNode& queue : queues_) {
    queue.stale = true;
    for (Dim dim = 0; dim < dims(); ++dim) {
      Account& account = queue.accounts[dim];
      account.pastUse =
          account.pastUse * kept + (capacity(dim) > 0 ? seconds * account.runningBefore / capacity(dim) : 0);
    }
  }
}

model::UsageHistory QueueTree::history() const {
  model::UsageHistory history{recordedAt_.value_or(0), recordedSeconds_, unclaimedUse_};
  for (QueueId id = kDefaultQueue; id < end() && recordedSeconds_ > 0; ++id) {
    for (Dim dim = 0; dim < dims(); ++dim) {
      const double use = queues_[id].accounts[dim].pastUse;
      if (use > 0 && dim != kPodsDim)
        history.uses.push_back({queues_[id].spec.id, dimensions_.name(dim), use / recordedSeconds_});
    }
  }
  return history;
}

void QueueTree::restore(const model::UsageHistory& history) {
  recordedAt_ = history.asOf;
  recordedSeconds_ = history.seconds;
  // A queue that is gone for good must not be carried for ever.
  const bool treeIsKnown = end() > kDefaultQueue + 1;
  unclaimedUse_.clear();
  for (const model::PastUse& use : history.uses) {
    const Dim dim = dimensions_.of(use.resource);
    if (dim >= dims()) addDimensions();
    if (const QueueId id = find(use.queue); id != kNone) {
      queues_[id].accounts[dim].pastUse = use.fraction * history.seconds;
      queues_[queues_[id].parent].stale = true;
    } else if (!treeIsKnown) {
      unclaimedUse_.push_back(use);
    }
  }
}

}  // namespace muster::engine
