#include "control/history/job_notes.h"

#include <algorithm>

#include "dialect/core/fields.h"
#include "dialect/kueue/slice.h"
#include "dialect/kueue/workload_status.h"
#include "manifest/json.h"

namespace muster::control::history {
namespace {

using manifest::Value;

constexpr size_t kMostStored = 10;

}  // namespace

void JobNotes::observe(const ObjectRef& ref, const Value& object, Time arrival) {
  const bool isWorkload = ref.kind->name == "Workload";
  if (!isWorkload && ref.kind->role != Role::Owner && ref.kind->role != Role::PodGroup) return;
  const Value& metadata = object["metadata"];
  Stop stop = dialect::stopOf(ref, object);
  const bool deleting = !metadata["deletionTimestamp"].isNull();
  const bool saysNothing =
      !isWorkload && !stop && !deleting && metadata["annotations"][dialect::kAttemptsAnnotation].isNull();
  if (saysNothing && find(ref) == nullptr) return;
  Note& note = notes_[keyOf(ref)];
  if (saysNothing && !note.writing) return forget(ref);
  note.stop = std::move(stop);
  note.deleting = deleting;
  note.stored = dialect::storedAttempts(metadata);
  if (!isWorkload) return;
  if (note.seen == 0) note.seen = arrival;
  dialect::kueue::readAdmission(object, arrival, note.admitted);
  noteSlice(ref, object, note);
}

// A slice still has its quota for a moment after the next one is admitted.
void JobNotes::noteSlice(const ObjectRef& ref, const Value& workload, Note& note) {
  namespace kueue = dialect::kueue;
  if (kueue::predecessorOf(workload).empty() || !kueue::holdsQuota(workload) || dialect::isTrue(workload, "Finished"))
    return;
  note.chain = kueue::chainOf(workload);
  auto& [latest, previous] = successors_[{ref.kind, ref.namespaceName, note.chain}];
  if (previous == ref.name) return;
  latest = ref.name;
  previous = kueue::predecessorOf(workload);
}

void JobNotes::forget(const ObjectRef& ref) {
  const auto found = notes_.find(keyOf(ref));
  if (found == notes_.end()) return;
  const auto successor = successors_.find({ref.kind, ref.namespaceName, found->second.chain});
  if (successor != successors_.end() && successor->second.first == ref.name) successors_.erase(successor);
  notes_.erase(found);
}

const JobNotes::Note* JobNotes::findWorkload(ObjectRef ref) const {
  if (const auto successor = successors_.find(keyOf(ref)); successor != successors_.end())
    ref.name = successor->second.first;
  return find(ref);
}

const JobNotes::Note* JobNotes::find(const ObjectRef& ref) const {
  if (notes_.empty()) return nullptr;
  const auto found = notes_.find(keyOf(ref));
  return found == notes_.end() ? nullptr : &found->second;
}

void JobNotes::keep(const ObjectRef& holder, const Attempt& attempt) {
  Note& note = notes_[keyOf(holder)];
  const auto isIt = [&](const Attempt& other) { return other.overlaps(attempt); };
  if (note.deleting || (attempt.recovered && std::ranges::any_of(note.stored, isIt))) return;
  if (attempt.recovered && note.stored.size() >= kMostStored && attempt.started < note.stored.front().started) return;
  if (note.unsent.size() == kMostStored) note.unsent.erase(note.unsent.begin());
  note.unsent.push_back(attempt);
  if (!note.writing) write(holder, note);
}

// Only one write is under way at a time, since each replaces the whole list. If one is lost, the log still has the
// attempt.
void JobNotes::write(const ObjectRef& holder, Note& note) {
  std::vector<Attempt> all = note.stored;
  std::ranges::move(std::exchange(note.unsent, {}), std::back_inserter(all));
  std::ranges::stable_sort(all, {}, &Attempt::started);
  Value list;
  for (size_t index = all.size() - std::min(all.size(), kMostStored); index < all.size(); ++index)
    list.push(dialect::encodeEnding(all[index]));
  Value patch;
  patch.at("metadata").at("annotations").at(dialect::kAttemptsAnnotation) = manifest::toJson(list);
  note.writing = true;
  outbox_.send(Patch{holder, std::move(patch)}, [this, holder](WriteOutcome outcome, std::string_view detail) {
    if (outcome == WriteOutcome::Refused)
      outbox_.event({holder, /*warning=*/true, "AttemptNotKept", std::string(detail)});
    const auto found = notes_.find(keyOf(holder));
    if (found == notes_.end()) return;
    Note& settled = found->second;
    settled.writing = false;
    if (!settled.unsent.empty()) return write(holder, settled);
    if (settled.stored.empty() && !settled.stop && !settled.deleting) notes_.erase(found);
  });
}

}  // namespace muster::control::history
