#pragma once

#include "engine/quota/queue_tree.h"

namespace muster::engine {

// Users write "no limit" as the largest number that they can, and a tree adds many of those.
using WideAmount = __int128;
// A slot is one resource of one flavor.
using Slot = int;

struct Draw {
  Slot slot = 0;
  WideAmount amount = 0;

  bool operator==(const Draw&) const = default;
};

// Each slot is listed at most once.
using Usage = std::vector<Draw>;

WideAmount& drawOn(Usage& usage, Slot slot);
int64_t narrowed(WideAmount amount);

std::vector<Slot> slotsOf(const Usage& usage);

// This is how much a queue borrows, against what its parent could lend it. The smaller is more deserving.
struct BorrowedShare {
  bool weightless = false;
  // This is in thousandths.
  double weighted = 0;

  auto operator<=>(const BorrowedShare&) const = default;
};

// Keeps the accounts, by flavor, of the queues that admit workloads.
class FlavorLedger {
 public:
  explicit FlavorLedger(const QueueTree& tree) : tree_(tree) {}

  // Reads the tree's quotas again, and forgets all use.
  void reset();
  Slot slotOf(const Symbol& flavor, const Symbol& resource);
  Slot slots() const { return static_cast<Slot>(names_.size()); }
  const Symbol& resourceOf(Slot slot) const { return names_[slot].second; }
  const Symbol& flavorOf(Slot slot) const { return names_[slot].first; }
  // This returns kNone at the top.
  QueueId parentOf(QueueId queue) const { return tree_[queue].parent == kRootQueue ? kNone : tree_[queue].parent; }
  QueueId topOf(QueueId queue) const;
  template <typename Visit>
  void forEachLeaf(QueueId queue, const Visit& visit) const {
    if (tree_[queue].children.empty()) visit(queue);
    for (const QueueId child : tree_[queue].children) forEachLeaf(child, visit);
  }

  void add(QueueId leaf, const Usage& usage, int sign);

  // The total includes what the queue's children lend.
  WideAmount total(QueueId queue, Slot slot) const { return balance(queue, slot).total; }
  WideAmount used(QueueId queue, Slot slot) const { return balance(queue, slot).used; }
  WideAmount free(QueueId queue, Slot slot) const;
  // Returns what the queue could have if nothing ran.
  WideAmount ceiling(QueueId queue, Slot slot) const;
  // This is the free part of what the queue does not lend.
  WideAmount freeAtHome(QueueId queue, Slot slot) const;
  WideAmount limit(QueueId queue, Slot slot) const;
  bool borrows(QueueId queue, Slot slot, WideAmount more = 0) const {
    return used(queue, slot) + more > total(queue, slot);
  }
  bool borrowsAny(QueueId queue, std::span<const Slot> slots) const;
  bool wouldBorrow(QueueId queue, const Usage& more) const;
  bool borrowsAtAll(QueueId queue) const;
  bool allows(QueueId leaf, const Usage& usage) const;

  // Returns the lowest queue, from the leaf up, whose own total holds the amount too, or kNone if none does.
  QueueId holderOf(QueueId leaf, Slot slot, WideAmount amount) const;
  // The level is 0 within the leaf's own quota. Otherwise it is the height of that holder, or of the top.
  int borrowLevel(QueueId leaf, Slot slot, WideAmount amount) const;
  BorrowedShare share(QueueId queue) const;

 private:
  struct Balance {
    WideAmount total = 0;
    WideAmount kept = 0;
    WideAmount used = 0;
    // This is negative for no limit.
    int64_t borrowingLimit = -1;
  };

  const Balance& balance(QueueId queue, Slot slot) const;
  Balance& edit(QueueId queue, Slot slot);
  void sumUp(QueueId queue);

  const QueueTree& tree_;
  std::vector<std::pair<Symbol, Symbol>> names_;
  HashMap<std::pair<Symbol, Symbol>, Slot> byName_;
  std::vector<std::vector<Balance>> balances_;
  std::vector<int> heights_;
};

// Counts some usage in the ledger, or with a sign of -1 leaves it out, for as long as this lives.
class SupposedUsage {
 public:
  SupposedUsage(FlavorLedger& ledger, QueueId leaf, Usage usage, int sign)
      : ledger_(ledger), leaf_(leaf), usage_(std::move(usage)), sign_(sign) {
    ledger_.add(leaf_, usage_, sign_);
  }
  SupposedUsage(const SupposedUsage&) = delete;
  SupposedUsage& operator=(const SupposedUsage&) = delete;
  ~SupposedUsage() { ledger_.add(leaf_, usage_, -sign_); }

 private:
  FlavorLedger& ledger_;
  QueueId leaf_;
  Usage usage_;
  int sign_;
};

}  // namespace muster::engine
