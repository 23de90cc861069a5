#include "engine/schedule/lines.h"

namespace muster::engine {
namespace {

Lanes negated(Lanes lanes) {
  for (int64_t& lane : lanes) lane = -lane;
  return lanes;
}

}  // namespace

void Lines::clear() {
  queues_.assign(cluster_.queues.end(), {});
  lines_.clear();
  filed_.clear();
  touched_.clear();
  sleepers_.clear();
  claimantCount_ = 0;
  parkedShapes_ = {};
  shapeInSlot_ = {};
}

// Enters the line in its queue's sets, or takes it out so that its head or its flags can change.
void Lines::list(Line& line, bool add) {
  QueueLines& queue = queues_[line.queue];
  const auto update = [&](LineSet& set) {
    if (add) {
      set.insert(&line);
    } else {
      set.erase(&line);
    }
  };
  if (line.awake) update(queue.awake);
  if (line.mayReserve) update(queue.reservers);
  if (line.mayClaim) {
    update(queue.claimants);
    claimantCount_ += add ? 1 : -1;
  }
  touch(line.queue);
}

void Lines::touch(QueueId queue) {
  if (!std::exchange(queues_[queue].touched, true)) touched_.push_back(queue);
}

std::vector<QueueId> Lines::takeTouched() {
  for (const QueueId queue : touched_) queues_[queue].touched = false;
  return std::exchange(touched_, {});
}

void Lines::file(Order order, uint64_t signature, QueueId queue) {
  const GangId gang = order.gang;
  if (gang >= std::ssize(filed_)) filed_.resize(gang + 1);
  if (const Filed& known = filed_[gang];
      known.line != nullptr && known.line->signature == signature && *known.entry == order)
    return;
  unfile(gang);
  std::unique_ptr<Line>& line = lines_[signature];
  if (!line) line = std::make_unique<Line>(signature, queue);
  const bool leads = line->gangs.empty() || order < line->head();
  if (leads && !line->gangs.empty()) list(*line, false);
  filed_[gang] = {line.get(), line->gangs.insert(line->gangs.end(), std::move(order))};
  if (leads) list(*line, true);
}

void Lines::unfile(GangId gang) {
  if (gang >= std::ssize(filed_) || filed_[gang].line == nullptr) return;
  const auto [line, entry] = std::exchange(filed_[gang], {});
  const bool leads = entry == line->gangs.begin();
  if (leads) list(*line, false);
  line->gangs.erase(entry);
  if (line->gangs.empty()) {
    unsubscribe(*line);
    lines_.erase(uint64_t{line->signature});
  } else if (leads) {
    list(*line, true);
  }
}

Line* Lines::find(uint64_t signature) {
  const auto found = lines_.find(signature);
  return found == lines_.end() ? nullptr : found->second.get();
}

uint64_t Lines::keyOf(Cause cause, uint64_t id) { return id << 3 | static_cast<uint64_t>(cause); }

Lines::Sleepers& Lines::subscribe(Line& line, Cause cause, uint64_t id) {
  Sleepers& sleepers = sleepers_[keyOf(cause, id)];
  if (sleepers.lines.insert(&line).second) line.wakeKeys.push_back(keyOf(cause, id));
  return sleepers;
}

void Lines::unsubscribe(Line& line) {
  for (const uint64_t key : std::exchange(line.wakeKeys, {})) {
    Sleepers& sleepers = sleepers_[key];
    sleepers.lines.erase(&line);
    if (!sleepers.lines.empty()) continue;
    if (sleepers.slot != kNone) {
      parkedShapes_.clear(sleepers.slot);
      shapeInSlot_.remove(sleepers.slot);
    }
    sleepers_.erase(key);
  }
}

void Lines::parkForGood(Line& line) {
  list(line, false);
  line.awake = false;
}

void Lines::park(Line& line, const GangRecord& gang, const Demand& demand, std::span<const Breach> breaches) {
  parkForGood(line);
  bool dependsOnLayout = gang.hasTopology || !breaches.empty();
  bool couldFit = false;
  for (const Group& group : demand.groups) {
    const Shape& shape = *group.shape;
    Sleepers& sleepers = subscribe(line, Cause::Shape, shape.serial);
    if (sleepers.slot == kNone) {
      sleepers.slot = shapeInSlot_.add();
      shapeInSlot_[sleepers.slot] = &shape;
      parkedShapes_.set(sleepers.slot, negated(shape.request.lanes()));
    }
    couldFit |= shape.filter->pool().couldEverHold(shape.request);
    const Ties ties = cluster_.probe(group.pods.back()).ties;
    dependsOnLayout |= ties.constrain();
    for (const SharedTerm& term : shape.rules.affinity) subscribe(line, Cause::Term, term->serial);
    for (const SharedTerm& term : shape.rules.antiAffinity) subscribe(line, Cause::Term, term->serial);
    for (const Rules::Skew& skew : shape.rules.spread) subscribe(line, Cause::Term, skew.term->serial);
    for (const Term* term : ties.matched) {
      if (term->kind == Term::Kind::Repel) subscribe(line, Cause::Term, term->serial);
    }
  }
  for (const Breach& breach : breaches) subscribe(line, Cause::Queue, breach.queue);
  if (dependsOnLayout || !couldFit) subscribe(line, Cause::Layout, 0);
  line.mayClaim = couldFit && gang.spec.mayPreempt;
  line.mayReserve = couldFit && line.head().stage != Stage::Surplus && gang.parts[0].held == 0;
  list(line, true);
}

void Lines::setMayReserve(Line& line, bool mayReserve) {
  list(line, false);
  line.mayReserve = mayReserve && !line.awake;
  list(line, true);
}

void Lines::wake(Line& line) {
  if (line.awake) return;
  unsubscribe(line);
  list(line, false);
  line.awake = true;
  line.mayClaim = line.mayReserve = false;
  list(line, true);
}

void Lines::wakeAll(Cause cause, uint64_t id) {
  for (auto found = sleepers_.find(keyOf(cause, id)); found != sleepers_.end();
       found = sleepers_.find(keyOf(cause, id))) {
    wake(**found->second.lines.begin());
  }
}

void Lines::wakeForRoom(NodeId node, const Room& room) {
  std::vector<uint64_t> fitting;
  parkedShapes_.forEachCovering(negated(room.lanes()), [&](size_t slot) {
    const Shape& shape = *shapeInSlot_[static_cast<int32_t>(slot)];
    if (room.fits(shape.request) && shape.filter->allows(node)) fitting.push_back(shape.serial);
    return true;
  });
  for (const uint64_t serial : fitting) wakeAll(Cause::Shape, serial);
}

void Lines::wakeForQueue(QueueId leaf) {
  for (QueueId at = leaf; at != kRootQueue; at = cluster_.queues[at].parent) wakeAll(Cause::Queue, at);
}

void Lines::wakeForTerm(uint64_t serial) { wakeAll(Cause::Term, serial); }

void Lines::wakeForLayout() { wakeAll(Cause::Layout, 0); }

void Lines::holdForBrake(Line& line) { subscribe(line, Cause::Brake, 0); }

bool Lines::isHeldByBrake(GangId gang) const {
  const auto held = sleepers_.find(keyOf(Cause::Brake, 0));
  return held != sleepers_.end() && gang < std::ssize(filed_) && held->second.lines.contains(filed_[gang].line);
}

int Lines::countHeldByBrake() const {
  const auto held = sleepers_.find(keyOf(Cause::Brake, 0));
  return held == sleepers_.end() ? 0 : static_cast<int>(held->second.lines.size());
}

void Lines::wakeForBrake() { wakeAll(Cause::Brake, 0); }

}  // namespace muster::engine
