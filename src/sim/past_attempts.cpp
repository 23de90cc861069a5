#include "sim/past_attempts.h"

#include <algorithm>

namespace muster::sim {
namespace {

constexpr size_t kMostAttemptsShown = 10;

// The object, the owners above it, and the PodGroup that its pods name.
std::vector<const StoredObject*> objectsAround(Simulation& simulation, const Answer& answer) {
  constexpr size_t kMostObjects = 5;
  std::vector<const StoredObject*> objects;
  const auto add = [&](const control::Kind* kind, std::string_view name) {
    const StoredObject* found =
        kind == nullptr ? nullptr : simulation.store().find(*kind, answer.object.namespaceName.view(), name);
    if (found != nullptr && std::ranges::count(objects, found) == 0) objects.push_back(found);
  };
  add(answer.object.kind, answer.object.name);
  const bool isPod = answer.object.kind->role == control::Role::Pod;
  if (const dialect::Pod* pod =
          isPod ? simulation.controller().findPod(answer.object.namespaceName, answer.object.name) : nullptr)
    add(control::findKind(pod->owner.apiVersion.view(), pod->owner.kind.view()), pod->owner.name.view());
  for (size_t next = 0; next < std::min(objects.size(), kMostObjects); ++next) {
    for (const manifest::Value& owner : objects[next]->value()["metadata"]["ownerReferences"].items())
      add(control::findKind(owner["apiVersion"].text(), owner["kind"].text()), owner["name"].text());
  }
  for (const control::Kind& kind : control::kinds()) {
    if (kind.name == "PodGroup") add(&kind, answer.membership.group);
  }
  return objects;
}

}  // namespace

std::vector<dialect::Attempt> attemptsOf(Simulation& simulation, const Answer& answer,
                                         const std::vector<dialect::Attempt>& ended) {
  using dialect::Attempt;
  const std::vector<const StoredObject*> objects = objectsAround(simulation, answer);
  std::vector<Attempt> attempts;
  for (const StoredObject* object : objects) {
    // What the run itself has noted on the object is among those that ended.
    if (object->applied() == nullptr) continue;
    for (Attempt& stored : dialect::storedAttempts((*object->applied())["metadata"])) {
      if (std::ranges::count(attempts, stored.started, &Attempt::started) == 0) attempts.push_back(std::move(stored));
    }
  }
  const auto stored = static_cast<ptrdiff_t>(attempts.size());
  const auto addIfIts = [&](const Attempt& attempt) {
    if (attempt.namespaceName != answer.object.namespaceName) return;
    const auto isAround = [&](const control::ObjectRef& holder) {
      return std::ranges::count(
                 objects, simulation.store().find(*holder.kind, answer.object.namespaceName.view(), holder.name)) > 0;
    };
    const bool named = attempt.name.view() == answer.object.name
                           ? attempt.kind.view() == answer.object.kind->name || attempt.holders.empty()
                           : attempt.name.view() == answer.membership.group && attempt.holders.empty();
    if (!named && std::ranges::none_of(attempt.holders, isAround)) return;
    // What serve saw is more than the pods that are left can show.
    if (std::any_of(attempts.begin(), attempts.begin() + stored,
                    [&](const Attempt& it) { return it.overlaps(attempt); }))
      return;
    attempts.push_back(attempt);
  };
  for (const Attempt& attempt : ended) addIfIts(attempt);
  for (const Attempt& attempt : simulation.controller().runningAttempts()) addIfIts(attempt);
  std::ranges::stable_sort(attempts, {}, &Attempt::started);
  if (attempts.size() > kMostAttemptsShown) attempts.erase(attempts.begin(), attempts.end() - kMostAttemptsShown);
  if (attempts.empty() || !answer.end || answer.end->result != Ending::Result::Failed) return attempts;
  // The pods alone may not show that their job failed: an earlier attempt may have lost an index, and offline a Job
  // writes no status to say why it deleted them.
  Attempt& last = attempts.back();
  if (last.outcome == Attempt::Ending::Deleted || last.outcome == Attempt::Ending::Succeeded) {
    last.outcome = Attempt::Ending::Failed;
    last.message = answer.end->reason;
  }
  return attempts;
}

void addFaults(Simulation& simulation, Answer& answer) {
  for (const StoredObject* object : objectsAround(simulation, answer)) {
    const manifest::Value& metadata = object->value()["metadata"];
    answer.faults = dialect::storedFaults(metadata);
    if (answer.faults.empty()) continue;
    answer.faultHolder = {object->kind, object->namespaceName, object->name, std::string(metadata["uid"].text())};
    return;
  }
}

}  // namespace muster::sim
