#include "engine/admit/ledger.h"

#include <algorithm>

namespace muster::engine {
namespace {

constexpr Quantity kNoLimit = Quantity{1} << 100;

Quantity atLeastZero(Quantity amount) { return std::max<Quantity>(amount, 0); }

}  // namespace

Quantity& drawOn(Usage& usage, Slot slot) {
  const auto found = std::ranges::find(usage, slot, &Draw::slot);
  return found != usage.end() ? found->amount : usage.emplace_back(Draw{slot}).amount;
}

int64_t narrowed(Quantity amount) {
  return static_cast<int64_t>(std::min<Quantity>(amount, std::numeric_limits<int64_t>::max()));
}

Slot Ledger::slotOf(const Symbol& flavor, const Symbol& resource) {
  const auto [found, added] = byName_.try_emplace({flavor, resource}, slots());
  if (added) names_.push_back(found->first);
  return found->second;
}

const Ledger::Cell& Ledger::cell(QueueId queue, Slot slot) const {
  static constexpr Cell kEmpty{0, 0, 0, -1};
  return slot < std::ssize(cells_[queue]) ? cells_[queue][slot] : kEmpty;
}

Ledger::Cell& Ledger::edit(QueueId queue, Slot slot) {
  if (slot >= std::ssize(cells_[queue])) cells_[queue].resize(slot + 1);
  return cells_[queue][slot];
}

void Ledger::reset() {
  cells_.assign(tree_.end(), {});
  heights_.assign(tree_.end(), 0);
  for (const QueueId top : tree_[kRootQueue].children) sumUp(top);
}

void Ledger::sumUp(QueueId queue) {
  if (!tree_[queue].spec.admission) return;
  for (const QueueId child : tree_[queue].children) {
    sumUp(child);
    heights_[queue] = std::max(heights_[queue], heights_[child] + 1);
    for (Slot slot = 0; slot < std::ssize(cells_[child]); ++slot)
      edit(queue, slot).total += cells_[child][slot].total - cells_[child][slot].kept;
  }
  for (const model::FlavorQuota& quota : tree_[queue].spec.admission->quotas) {
    Cell& own = edit(queue, slotOf(quota.flavor, quota.resource));
    own.total += quota.nominal;
    own.kept = quota.lendingLimit ? atLeastZero(own.total - *quota.lendingLimit) : 0;
    own.borrowingLimit = quota.borrowingLimit.value_or(-1);
  }
}

QueueId Ledger::topOf(QueueId queue) const {
  while (parentOf(queue) != kNone) queue = parentOf(queue);
  return queue;
}

void Ledger::add(QueueId leaf, const Usage& usage, int sign) {
  for (const Draw& draw : usage) {
    Quantity change = draw.amount * sign;
    for (QueueId at = leaf; at != kNone && change != 0; at = parentOf(at)) {
      Cell& own = edit(at, draw.slot);
      const Quantity fromParent = atLeastZero(own.used - own.kept);
      own.used += change;
      change = atLeastZero(own.used - own.kept) - fromParent;
    }
  }
}

Quantity Ledger::freeAtHome(QueueId queue, Slot slot) const {
  return atLeastZero(cell(queue, slot).kept - used(queue, slot));
}

Quantity Ledger::limit(QueueId queue, Slot slot) const {
  const Cell& own = cell(queue, slot);
  return own.borrowingLimit < 0 ? kNoLimit : own.total + own.borrowingLimit;
}

Quantity Ledger::free(QueueId queue, Slot slot) const {
  const QueueId parent = parentOf(queue);
  if (parent == kNone) return total(queue, slot) - used(queue, slot);
  return std::min(freeAtHome(queue, slot) + free(parent, slot), limit(queue, slot) - used(queue, slot));
}

Quantity Ledger::ceiling(QueueId queue, Slot slot) const {
  const QueueId parent = parentOf(queue);
  if (parent == kNone) return total(queue, slot);
  return std::min(cell(queue, slot).kept + ceiling(parent, slot), limit(queue, slot));
}

bool Ledger::borrowsAny(QueueId queue, std::span<const Slot> slots) const {
  return std::ranges::any_of(slots, [&](Slot slot) { return borrows(queue, slot); });
}

bool Ledger::borrowsAtAll(QueueId queue) const {
  return std::ranges::any_of(cells_[queue], [](const Cell& own) { return own.used > own.total; });
}

bool Ledger::allows(QueueId leaf, const Usage& usage) const {
  return std::ranges::all_of(usage,
                             [&](const Draw& draw) { return draw.amount <= atLeastZero(free(leaf, draw.slot)); });
}

QueueId Ledger::holderOf(QueueId leaf, Slot slot, Quantity amount) const {
  QueueId at = leaf;
  for (; at != kNone && borrows(at, slot, amount); at = parentOf(at)) amount -= freeAtHome(at, slot);
  return at;
}

int Ledger::borrowLevel(QueueId leaf, Slot slot, Quantity amount) const {
  const QueueId holder = holderOf(leaf, slot, amount);
  return heights_[holder == kNone ? topOf(leaf) : holder];
}

Share Ledger::share(QueueId queue) const {
  const QueueId parent = parentOf(queue);
  if (parent == kNone) return {};
  double largest = 0;
  for (Slot slot = 0; slot < std::ssize(cells_[queue]); ++slot) {
    if (!borrows(queue, slot)) continue;
    Quantity borrowed = 0;
    Quantity lendable = 0;
    for (Slot alike = 0; alike < slots(); ++alike) {
      if (resourceOf(alike) != resourceOf(slot)) continue;
      borrowed += atLeastZero(used(queue, alike) - total(queue, alike));
      lendable += ceiling(parent, alike);
    }
    if (lendable > 0) largest = std::max(largest, static_cast<double>(borrowed) * 1000 / static_cast<double>(lendable));
  }
  const double weight = tree_[queue].spec.admission->weight;
  return weight == 0 ? Share{largest > 0, largest} : Share{false, largest / weight};
}

}  // namespace muster::engine
