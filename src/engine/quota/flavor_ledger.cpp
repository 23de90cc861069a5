#include "engine/quota/flavor_ledger.h"

#include <algorithm>

namespace muster::engine {
namespace {

constexpr WideAmount kNoLimit = WideAmount{1} << 100;

WideAmount atLeastZero(WideAmount amount) { return std::max<WideAmount>(amount, 0); }

}  // namespace

WideAmount& drawOn(Usage& usage, Slot slot) {
  const auto found = std::ranges::find(usage, slot, &Draw::slot);
  return found != usage.end() ? found->amount : usage.emplace_back(Draw{slot}).amount;
}

std::vector<Slot> slotsOf(const Usage& usage) {
  std::vector<Slot> slots;
  for (const Draw& draw : usage) slots.push_back(draw.slot);
  return slots;
}

int64_t narrowed(WideAmount amount) {
  return static_cast<int64_t>(std::min<WideAmount>(amount, std::numeric_limits<int64_t>::max()));
}

Slot FlavorLedger::slotOf(const Symbol& flavor, const Symbol& resource) {
  const auto [found, added] = byName_.try_emplace({flavor, resource}, slots());
  if (added) names_.push_back(found->first);
  return found->second;
}

const FlavorLedger::Balance& FlavorLedger::balance(QueueId queue, Slot slot) const {
  static constexpr Balance kEmpty{0, 0, 0, -1};
  return slot < std::ssize(balances_[queue]) ? balances_[queue][slot] : kEmpty;
}

FlavorLedger::Balance& FlavorLedger::edit(QueueId queue, Slot slot) {
  if (slot >= std::ssize(balances_[queue])) balances_[queue].resize(slot + 1);
  return balances_[queue][slot];
}

void FlavorLedger::reset() {
  balances_.assign(tree_.end(), {});
  heights_.assign(tree_.end(), 0);
  for (const QueueId top : tree_[kRootQueue].children) sumUp(top);
}

void FlavorLedger::sumUp(QueueId queue) {
  if (!tree_[queue].spec.admission) return;
  for (const QueueId child : tree_[queue].children) {
    sumUp(child);
    heights_[queue] = std::max(heights_[queue], heights_[child] + 1);
    for (Slot slot = 0; slot < std::ssize(balances_[child]); ++slot)
      edit(queue, slot).total += balances_[child][slot].total - balances_[child][slot].kept;
  }
  for (const model::FlavorQuota& quota : tree_[queue].spec.admission->quotas) {
    Balance& own = edit(queue, slotOf(quota.flavor, quota.resource));
    own.total += quota.nominal;
    own.kept = quota.lendingLimit ? atLeastZero(own.total - *quota.lendingLimit) : 0;
    own.borrowingLimit = quota.borrowingLimit.value_or(-1);
  }
}

QueueId FlavorLedger::topOf(QueueId queue) const {
  while (parentOf(queue) != kNone) queue = parentOf(queue);
  return queue;
}

void FlavorLedger::add(QueueId leaf, const Usage& usage, int sign) {
  for (const Draw& draw : usage) {
    WideAmount change = draw.amount * sign;
    for (QueueId at = leaf; at != kNone && change != 0; at = parentOf(at)) {
      Balance& own = edit(at, draw.slot);
      const WideAmount fromParent = atLeastZero(own.used - own.kept);
      own.used += change;
      change = atLeastZero(own.used - own.kept) - fromParent;
    }
  }
}

WideAmount FlavorLedger::freeAtHome(QueueId queue, Slot slot) const {
  return atLeastZero(balance(queue, slot).kept - used(queue, slot));
}

WideAmount FlavorLedger::limit(QueueId queue, Slot slot) const {
  const Balance& own = balance(queue, slot);
  return own.borrowingLimit < 0 ? kNoLimit : own.total + own.borrowingLimit;
}

WideAmount FlavorLedger::free(QueueId queue, Slot slot) const {
  const QueueId parent = parentOf(queue);
  if (parent == kNone) return total(queue, slot) - used(queue, slot);
  return std::min(freeAtHome(queue, slot) + free(parent, slot), limit(queue, slot) - used(queue, slot));
}

WideAmount FlavorLedger::ceiling(QueueId queue, Slot slot) const {
  const QueueId parent = parentOf(queue);
  if (parent == kNone) return total(queue, slot);
  return std::min(balance(queue, slot).kept + ceiling(parent, slot), limit(queue, slot));
}

bool FlavorLedger::borrowsAny(QueueId queue, std::span<const Slot> slots) const {
  return std::ranges::any_of(slots, [&](Slot slot) { return borrows(queue, slot); });
}

bool FlavorLedger::wouldBorrow(QueueId queue, const Usage& more) const {
  return std::ranges::any_of(more, [&](const Draw& draw) { return borrows(queue, draw.slot, draw.amount); });
}

bool FlavorLedger::borrowsAtAll(QueueId queue) const {
  return std::ranges::any_of(balances_[queue], [](const Balance& own) { return own.used > own.total; });
}

bool FlavorLedger::allows(QueueId leaf, const Usage& usage) const {
  return std::ranges::all_of(usage,
                             [&](const Draw& draw) { return draw.amount <= atLeastZero(free(leaf, draw.slot)); });
}

QueueId FlavorLedger::holderOf(QueueId leaf, Slot slot, WideAmount amount) const {
  QueueId at = leaf;
  for (; at != kNone && borrows(at, slot, amount); at = parentOf(at)) amount -= freeAtHome(at, slot);
  return at;
}

int FlavorLedger::borrowLevel(QueueId leaf, Slot slot, WideAmount amount) const {
  const QueueId holder = holderOf(leaf, slot, amount);
  return heights_[holder == kNone ? topOf(leaf) : holder];
}

BorrowedShare FlavorLedger::share(QueueId queue) const {
  const QueueId parent = parentOf(queue);
  if (parent == kNone) return {};
  double largest = 0;
  for (Slot slot = 0; slot < std::ssize(balances_[queue]); ++slot) {
    if (!borrows(queue, slot)) continue;
    WideAmount borrowed = 0;
    WideAmount lendable = 0;
    for (Slot alike = 0; alike < slots(); ++alike) {
      if (resourceOf(alike) != resourceOf(slot)) continue;
      borrowed += atLeastZero(used(queue, alike) - total(queue, alike));
      lendable += ceiling(parent, alike);
    }
    if (lendable > 0) largest = std::max(largest, static_cast<double>(borrowed) * 1000 / static_cast<double>(lendable));
  }
  const double weight = tree_[queue].spec.admission->weight;
  return weight == 0 ? BorrowedShare{largest > 0, largest} : BorrowedShare{false, largest / weight};
}

}  // namespace muster::engine
