#include "control/admission/child_jobs.h"

#include <algorithm>

#include "dialect/kueue/ownership.h"
#include "dialect/kueue/workload_status.h"
#include "manifest/guarded_patch.h"

namespace muster::control::admission {

using manifest::Value;

void ChildJobs::observe(const ObjectRef& ref, const Value& object, Time arrival) {
  forget(ref);
  const Value& reference = kueue::controllerOf(object);
  if (reference.isNull() || kueue::isDeleted(object)) return;
  const Kind* kind = findKind(reference["apiVersion"].text(), reference["kind"].text());
  if (kind == nullptr || kind->job == nullptr || kind->job->childKind != ref.kind->name) return;
  const ObjectRef owner{kind, ref.namespaceName, std::string(reference["name"].text()),
                        std::string(reference["uid"].text())};
  ownerOf_[{ref.kind, ref.namespaceName, ref.name}] = owner;
  byOwner_[owner.uid].insert_or_assign(ref.name, StoredObject(ref, object, arrival, recent_));
  if (TrackedWorkload* tracked = index_.findByJob(owner)) index_.touch(*tracked);
}

void ChildJobs::forget(const ObjectRef& ref) {
  if (ownerOf_.empty()) return;
  const auto known = ownerOf_.extract({ref.kind, ref.namespaceName, ref.name});
  if (known.empty()) return;
  const ObjectRef& owner = known.mapped();
  byOwner_[owner.uid].erase(ref.name);
  if (byOwner_[owner.uid].empty()) byOwner_.erase(owner.uid);
  if (TrackedWorkload* tracked = index_.findByJob(owner)) index_.touch(*tracked);
}

std::vector<Value> ChildJobs::of(const ObjectRef& owner) const {
  std::vector<Value> children;
  const auto found = byOwner_.find(owner.uid);
  if (found == byOwner_.end()) return children;
  for (const auto& [name, child] : found->second) children.push_back(child.value());
  std::ranges::stable_sort(children, std::greater(),
                           [](const Value& it) { return it["metadata"]["creationTimestamp"].text(); });
  return children;
}

// A suspended child has no pods, and lacks what admission added to its owner's templates. The operator makes another.
std::vector<Chores::Action> ChildJobs::follow(const ObjectRef& owner, bool ownerRuns) const {
  std::vector<Chores::Action> writes;
  const auto found = byOwner_.find(owner.uid);
  if (found == byOwner_.end() || !owner.kind->job->suspendReachesNewChildrenOnly) return writes;
  for (const auto& [name, child] : found->second) {
    const Value before = child.value();
    if (before["spec"]["suspend"].boolean() != ownerRuns) continue;
    if (ownerRuns) {
      writes.emplace_back(Delete{child.ref()});
    } else {
      Value after = before;
      after.at("spec").at("suspend") = true;
      writes.emplace_back(Patch{child.ref(), manifest::guardedPatch(before, after)});
    }
  }
  return writes;
}

}  // namespace muster::control::admission
