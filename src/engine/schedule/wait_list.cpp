#include "engine/schedule/wait_list.h"

namespace muster::engine {
namespace {

Lanes negated(Lanes lanes) {
  for (int64_t& lane : lanes) lane = -lane;
  return lanes;
}

}  // namespace

WaitList::WaitList(Cluster& cluster, const Holds& holds)
    : cluster_(cluster), shortLines_(cluster, holds, [this](Line& line, bool awake) { setAwake(line, awake); }) {
  clear();
}

void WaitList::clear() {
  shortLines_.clear();
  timers_ = {};
  for (const auto& [signature, line] : lines_) stopWatching(*line);
  queues_.assign(cluster_.queues.end(), {});
  lines_.clear();
  filed_.clear();
  touched_.clear();
  claimantCount_ = 0;
}

// A line must be out of its queue's sets while its head or its flags change.
void WaitList::list(Line& line) {
  QueueLines& queue = queues_[line.queue];
  if (line.awake) queue.awake.insert(&line);
  if (line.mayReserve) queue.reservers.insert(&line);
  if (line.mayEvict) queue.claimants.insert(&line);
  if (line.head().asksForGrant) queue.forGrant.insert(&line);
  claimantCount_ += static_cast<int>(line.mayEvict);
  touch(line.queue);
}

void WaitList::unlist(Line& line) {
  QueueLines& queue = queues_[line.queue];
  if (line.awake) queue.awake.erase(&line);
  if (line.mayReserve) queue.reservers.erase(&line);
  if (line.mayEvict) queue.claimants.erase(&line);
  if (line.head().asksForGrant) queue.forGrant.erase(&line);
  claimantCount_ -= static_cast<int>(line.mayEvict);
  touch(line.queue);
}

void WaitList::touch(QueueId queue) {
  if (!queues_[queue].touched) touched_.push_back(queue);
  queues_[queue].touched = true;
}

std::vector<QueueId> WaitList::takeTouched() {
  for (const QueueId queue : touched_) queues_[queue].touched = false;
  return std::exchange(touched_, {});
}

void WaitList::file(Order order, uint64_t signature, QueueId queue) {
  const GangId gang = order.gang;
  if (gang >= std::ssize(filed_)) filed_.resize(gang + 1);
  const Filing& known = filed_[gang];
  if (known.line != nullptr && known.line->signature == signature && *known.order == order) return;
  unfile(gang);
  std::unique_ptr<Line>& line = lines_[signature];
  if (!line) line = std::make_unique<Line>(signature, queue);
  const bool leads = line->gangs.empty() || order < line->head();
  // Patience goes by the first gang's own wait.
  if (leads && line->searchesAt != kNever) wake(*line);
  if (leads && !line->gangs.empty()) unlist(*line);
  filed_[gang] = {line.get(), line->gangs.insert(line->gangs.end(), std::move(order))};
  if (leads) list(*line);
  // An older workload may preempt where the last could not.
  if (leads && line->head().asksForGrant) wake(*line);
}

void WaitList::unfile(GangId gang) {
  if (lineOf(gang) == nullptr) return;
  const auto [line, order] = std::exchange(filed_[gang], {});
  const bool leads = order == line->gangs.begin();
  if (leads && line->searchesAt != kNever) wake(*line);
  if (leads) unlist(*line);
  line->gangs.erase(order);
  if (line->gangs.empty()) {
    stopWatching(*line);
    lines_.erase(uint64_t{line->signature});
  } else if (leads) {
    list(*line);
  }
}

Line* WaitList::find(uint64_t signature) const {
  const auto found = lines_.find(signature);
  return found == lines_.end() ? nullptr : found->second.get();
}

WaitList::Sleepers& WaitList::sleepersOf(Line& line, Trigger trigger, uint64_t id) {
  Sleepers& sleepers = sleepers_[keyOf(trigger, id)];
  if (sleepers.lines.insert(&line).second) line.watches.push_back(keyOf(trigger, id));
  return sleepers;
}

void WaitList::stopWatching(Line& line) {
  for (const uint64_t key : std::exchange(line.watches, {})) {
    Sleepers& sleepers = sleepers_[key];
    sleepers.lines.erase(&line);
    if (!sleepers.lines.empty()) continue;
    if (sleepers.slot != kNone) {
      cluster_.shapes.release(*shapeInSlot_[sleepers.slot]);
      parkedShapes_.clear(sleepers.slot);
      shapeInSlot_.remove(sleepers.slot);
    }
    sleepers_.erase(key);
  }
}

bool WaitList::watchRoom(Line& line, const GangRecord& gang, const Demand& demand) {
  bool dependsOnLayout = gang.hasTopology;
  bool couldFit = false;
  for (const MemberSet& group : demand.groups) {
    const Shape& shape = *group.shape;
    Sleepers& sleepers = sleepersOf(line, Trigger::Shape, shape.serial);
    if (sleepers.slot == kNone) {
      sleepers.slot = shapeInSlot_.add();
      shapeInSlot_[sleepers.slot] = &cluster_.shapes.acquire(shape.needs);
      parkedShapes_.set(sleepers.slot, negated(shape.request.lanes()));
    }
    couldFit |= shape.filter->pool().couldEverHold(shape.request);

    const Ties ties = cluster_.probe(group.pods.back()).ties;
    dependsOnLayout |= ties.constrain();
    for (const SharedTerm& term : shape.rules.affinity) watch(line, Trigger::Term, term->serial);
    for (const SharedTerm& term : shape.rules.antiAffinity) watch(line, Trigger::Term, term->serial);
    for (const Rules::Skew& skew : shape.rules.spread) watch(line, Trigger::Term, skew.term->serial);
    for (const Term* term : ties.matched) {
      if (term->kind == Term::Effect::Repel) watch(line, Trigger::Term, term->serial);
    }
  }
  if (dependsOnLayout || !couldFit) watch(line, Trigger::Layout);
  return couldFit;
}

void WaitList::park(Line& line, bool mayEvict, bool mayReserve) {
  unlist(line);
  line.awake = false;
  line.mayEvict = mayEvict;
  line.mayReserve = mayReserve;
  line.failedAtVersion = cluster_.version;
  list(line);
}

void WaitList::setMayReserve(Line& line, bool mayReserve) {
  unlist(line);
  line.mayReserve = mayReserve && !line.awake;
  list(line);
}

void WaitList::wakeAt(Line& line, Time time) {
  line.searchesAt = time;
  timers_.add(time, line.signature);
}

bool WaitList::awaitFootprint(Line& line, bool mayUseReserved) {
  if (!shortLines_.add(line, mayUseReserved)) return false;
  stopWatching(line);
  return true;
}

// Unlike wake() and park(), this leaves the line as it is otherwise.
void WaitList::setAwake(Line& line, bool awake) {
  if (line.awake == awake) return;
  line.awake = awake;
  if (awake) {
    queues_[line.queue].awake.insert(&line);
  } else {
    queues_[line.queue].awake.erase(&line);
  }
  touch(line.queue);
}

void WaitList::wakeForTime() {
  while (timers_.next() <= cluster_.now) wake(*find(timers_.takeNext()));
}

void WaitList::wake(Line& line) {
  stopWatching(line);
  shortLines_.remove(line);
  timers_.cancel(line.searchesAt, line.signature);
  line.searchesAt = kNever;
  if (line.awake && !line.mayReserve && !line.mayEvict) return;
  unlist(line);
  line.awake = true;
  line.mayEvict = line.mayReserve = false;
  list(line);
}

void WaitList::wakeAll(Trigger trigger, uint64_t id) {
  const uint64_t key = keyOf(trigger, id);
  for (auto found = sleepers_.find(key); found != sleepers_.end(); found = sleepers_.find(key))
    wake(**found->second.lines.begin());
}

void WaitList::wakeForRoom(NodeId node, const Room& room) {
  std::vector<uint64_t> fitting;
  parkedShapes_.forEachCovering(negated(room.lanes()), [&](size_t slot) {
    const Shape& shape = *shapeInSlot_[static_cast<int32_t>(slot)];
    if (room.fits(shape.request) && shape.filter->allows(node)) fitting.push_back(shape.serial);
    return true;
  });
  for (const uint64_t serial : fitting) wakeAll(Trigger::Shape, serial);
}

void WaitList::wakeForQueue(QueueId leaf) {
  for (QueueId at = leaf; at != kRootQueue; at = cluster_.queues[at].parent) wakeAll(Trigger::Queue, at);
}

bool WaitList::isHeldByBrake(GangId gang) const {
  const auto held = sleepers_.find(keyOf(Trigger::Brake, 0));
  return held != sleepers_.end() && held->second.lines.contains(lineOf(gang));
}

int WaitList::countHeldByBrake() const {
  const auto held = sleepers_.find(keyOf(Trigger::Brake, 0));
  return held == sleepers_.end() ? 0 : static_cast<int>(held->second.lines.size());
}

}  // namespace muster::engine
