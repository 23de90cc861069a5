#pragma once

#include "engine/share/queue_tree.h"

namespace muster::engine {

// Users write "no limit" as the largest number that they can, and a tree adds many of those.
using Quantity = __int128;
// A flavor's resource.
using Slot = int;

struct Draw {
  Slot slot = 0;
  Quantity amount = 0;
};

// Each slot at most once.
using Usage = std::vector<Draw>;

Quantity& drawOn(Usage& usage, Slot slot);
int64_t narrowed(Quantity amount);

// How much a queue borrows, against what its parent could lend it. Smaller is more deserving.
struct Share {
  bool weightless = false;
  // In thousandths.
  double weighted = 0;

  auto operator<=>(const Share&) const = default;
};

// The accounts, by flavor, of the queues that admit workloads.
class Ledger {
 public:
  explicit Ledger(const QueueTree& tree) : tree_(tree) {}

  // Reads the tree's quotas again, and forgets all use.
  void reset();
  Slot slotOf(const Symbol& flavor, const Symbol& resource);
  Slot slots() const { return static_cast<Slot>(names_.size()); }
  const Symbol& resourceOf(Slot slot) const { return names_[slot].second; }
  // kNone at the top.
  QueueId parentOf(QueueId queue) const { return tree_[queue].parent == kRootQueue ? kNone : tree_[queue].parent; }
  QueueId topOf(QueueId queue) const;

  void add(QueueId leaf, const Usage& usage, int sign);

  // With what its children lend.
  Quantity total(QueueId queue, Slot slot) const { return cell(queue, slot).total; }
  Quantity used(QueueId queue, Slot slot) const { return cell(queue, slot).used; }
  Quantity free(QueueId queue, Slot slot) const;
  // What it could have if nothing ran.
  Quantity ceiling(QueueId queue, Slot slot) const;
  // Of what it does not lend.
  Quantity freeAtHome(QueueId queue, Slot slot) const;
  Quantity limit(QueueId queue, Slot slot) const;
  bool borrows(QueueId queue, Slot slot, Quantity more = 0) const {
    return used(queue, slot) + more > total(queue, slot);
  }
  bool borrowsAny(QueueId queue, std::span<const Slot> slots) const;
  bool borrowsAtAll(QueueId queue) const;
  bool allows(QueueId leaf, const Usage& usage) const;

  // The lowest queue, from the leaf up, whose own total holds the amount too; kNone if none does.
  QueueId holderOf(QueueId leaf, Slot slot, Quantity amount) const;
  // 0 within its own quota, else the height of that holder, or of the top.
  int borrowLevel(QueueId leaf, Slot slot, Quantity amount) const;
  Share share(QueueId queue) const;

 private:
  struct Cell {
    Quantity total = 0;
    Quantity kept = 0;
    Quantity used = 0;
    // Negative for none.
    int64_t borrowingLimit = -1;
  };

  const Cell& cell(QueueId queue, Slot slot) const;
  Cell& edit(QueueId queue, Slot slot);
  void sumUp(QueueId queue);

  const QueueTree& tree_;
  std::vector<std::pair<Symbol, Symbol>> names_;
  HashMap<std::pair<Symbol, Symbol>, Slot> byName_;
  std::vector<std::vector<Cell>> cells_;
  std::vector<int> heights_;
};

}  // namespace muster::engine
