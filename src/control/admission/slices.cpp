#include "control/admission/slices.h"

#include <algorithm>

#include "base/error.h"
#include "control/admission/custodian.h"
#include "control/admission/shrinking.h"
#include "dialect/core/fields.h"
#include "dialect/kueue/names.h"
#include "dialect/kueue/slice.h"
#include "manifest/guarded_patch.h"

namespace muster::control::admission {
namespace {

using manifest::Value;

struct LiveSlice {
  TrackedWorkload* tracked = nullptr;
  Value workload;

  bool runs() const {
    return dialect::isTrue(workload, kueue::kAdmitted) && !dialect::isTrue(workload, kueue::kEvicted);
  }
  bool replaces(const LiveSlice& other) const { return kueue::predecessorOf(workload) == other.tracked->name; }
};

// The slice that has the job keeps it until one that replaces it is admitted. An eviction is seen through first.
const LiveSlice* chooseCurrent(const std::vector<LiveSlice>& live, const TrackedWorkload* holder) {
  const auto isReplacement = [&](const LiveSlice& slice) {
    return std::ranges::any_of(live, [&](const LiveSlice& other) { return slice.replaces(other); });
  };
  const auto claim = [&](const LiveSlice& slice) {
    return std::tuple(kueue::holdsQuota(slice.workload), !isReplacement(slice), slice.tracked == holder);
  };
  const LiveSlice* current = live.empty() ? nullptr : &*std::ranges::max_element(live, {}, claim);
  for (size_t step = 0; step < live.size(); ++step) {
    const auto next =
        std::ranges::find_if(live, [&](const LiveSlice& it) { return it.replaces(*current) && it.runs(); });
    if (next == live.end() || dialect::isTrue(current->workload, kueue::kEvicted)) break;
    current = &*next;
  }
  return current;
}

}  // namespace

// What one look at a running job has found.
struct Slices::Look {
  TrackedWorkload& current;
  Value workload;
  std::vector<Value> clusters;
  const MembersByName& members;
  // These are in the order of the pod sets.
  std::vector<int> sizes;
  std::vector<int> wanted;
  std::vector<Chores::Action> writes;

  std::string_view podSet(size_t index) const {
    return workload["spec"]["podSets"].items()[index]["name"].text("main");
  }
  bool isOfNewest(const Member& member) const {
    return clusters.empty() || member.cluster.empty() || member.cluster == clusters[0]["metadata"]["name"].text();
  }
};

void Slices::observeWorkload(const ObjectRef& ref, const Value& workload) {
  if (!kueue::isSlice(workload)) return;
  const Value& owner = kueue::controllerOf(workload);
  if (dialect::findQueueableKind(owner["apiVersion"].text(), owner["kind"].text()) == nullptr) return;
  const std::string uid(owner["uid"].text());
  Job& job = jobs_.try_emplace(uid, ref.namespaceName).first->second;
  if (job.namespaceName != ref.namespaceName) return;
  job.slices.insert(ref.name);
  unsettled_.insert(uid);
}

void Slices::observeJob(const ObjectRef& ref) {
  if (jobs_.contains(ref.uid)) unsettled_.insert(ref.uid);
}

void Slices::forgetWorkload(const ObjectRef& ref) {
  const TrackedWorkload* tracked = jobs_.empty() ? nullptr : index_.find({ref.namespaceName, ref.name});
  if (tracked != nullptr && tracked->ownership && jobs_.contains(tracked->ownership->controllerUid))
    unsettled_.insert(tracked->ownership->controllerUid);
}

void Slices::observePod(const ObjectRef& ref, const Value& pod, Time arrival) {
  forgetPod(ref.namespaceName, ref.name);
  const Value& metadata = pod["metadata"];
  const std::string chain(metadata["annotations"][kueue::kSliceNameAnnotation].text());
  const std::string_view phase = pod["status"]["phase"].text();
  if (chain.empty() || kueue::isDeleted(pod) || phase == "Succeeded" || phase == "Failed") return;
  const Value& labels = metadata["labels"];
  Member member{.podSet = std::string(labels[kueue::kPodSetLabel].text("main")),
                .cluster = std::string(labels["ray.io/cluster"].text()),
                .rank = dialect::parseInteger(labels[dialect::kCompletionIndexLabel].text()).value_or(0),
                .ref = ref};
  if (kueue::hasGate(pod, kueue::kElasticGate)) member.gated.emplace(ref, pod, arrival, recent_);
  members_[{ref.namespaceName, chain}].insert_or_assign(ref.name, std::move(member));
  chainOfPod_[{ref.namespaceName, ref.name}] = chain;
  if (const auto job = jobOfChain_.find({ref.namespaceName, chain}); job != jobOfChain_.end())
    chores_.touch(job->second);
}

void Slices::forgetPod(const Symbol& namespaceName, std::string_view name) {
  if (chainOfPod_.empty()) return;
  const auto known = chainOfPod_.extract({namespaceName, std::string(name)});
  if (known.empty()) return;
  const WorkloadKey chain(namespaceName, known.mapped());
  members_[chain].erase(known.key().second);
  if (members_[chain].empty()) members_.erase(chain);
  if (const auto job = jobOfChain_.find(chain); job != jobOfChain_.end()) chores_.touch(job->second);
}

void Slices::settleRoles() {
  for (const std::string& uid : std::exchange(unsettled_, {})) {
    Job& job = jobs_.at(uid);
    jobOfChain_.erase({job.namespaceName, job.chain});
    settleRoles(uid, job);
    if (!job.current.empty()) jobOfChain_[{job.namespaceName, job.chain}] = uid;
    if (job.slices.empty()) jobs_.erase(uid);
    chores_.touch(uid);
  }
}

void Slices::settleRoles(const std::string& uid, Job& job) {
  std::vector<LiveSlice> live;
  TrackedWorkload* holder = nullptr;
  bool hasEnded = false;
  std::erase_if(job.slices, [&](const std::string& name) {
    TrackedWorkload* tracked = index_.find({job.namespaceName, name});
    if (tracked == nullptr) return true;
    tracked->grows.clear();
    tracked->retirement.reset();
    if (!tracked->workload || tracked->ownership->controllerUid != uid) return true;
    const Value workload = tracked->workload->value();
    const Value& owner = kueue::controllerOf(workload);
    holder = index_.findByJob({findKind(owner["apiVersion"].text(), owner["kind"].text()), job.namespaceName,
                               std::string(owner["name"].text())});
    const std::string end = kueue::causeOf(workload, kueue::kFinished).reason;
    hasEnded |= !end.empty() && end != kueue::kSliceReplaced && end != "OutOfSync";
    if (end.empty()) live.push_back({tracked, workload});
    return false;
  });
  if (holder != nullptr && holder->firstMember().uid != uid) holder = nullptr;
  const LiveSlice* current = hasEnded ? nullptr : chooseCurrent(live, holder);
  job.current = current != nullptr ? current->tracked->name : "";
  job.growth.clear();
  if (current != nullptr) job.chain = kueue::chainOf(current->workload);
  if (current != nullptr && holder != nullptr && holder != current->tracked) index_.moveJob(*holder, *current->tracked);
  for (const LiveSlice& slice : live) {
    index_.touch(*slice.tracked);
    if (&slice == current) continue;
    if (current != nullptr && current->runs() && slice.replaces(*current) && job.growth.empty()) {
      job.growth = slice.tracked->name;
      slice.tracked->grows = job.current;
    } else if (current != nullptr && current->replaces(slice)) {
      slice.tracked->retirement = {std::string(kueue::kSliceReplaced),
                                   fmt::format("Replaced by Workload {} to resize the job", job.current)};
    } else {
      slice.tracked->retirement = {"OutOfSync", "The workload slice is out of sync with its parent job"};
    }
  }
}

void Slices::noteLook(const TrackedWorkload& tracked) {
  const auto found = jobs_.empty() || !tracked.ownership ? jobs_.end() : jobs_.find(tracked.ownership->controllerUid);
  if (found == jobs_.end()) return;
  chores_.touch(found->first);
  if (tracked.name != found->second.current || found->second.growth.empty()) return;
  if (TrackedWorkload* growth = index_.find({tracked.namespaceName, found->second.growth})) index_.touch(*growth);
}

TrackedWorkload* Slices::growthFor(const Symbol& namespaceName, const std::string& pod) const {
  const auto chain = chainOfPod_.find({namespaceName, pod});
  if (chain == chainOfPod_.end() || !members_.at({namespaceName, chain->second}).at(pod).gated) return nullptr;
  const auto uid = jobOfChain_.find({namespaceName, chain->second});
  return uid == jobOfChain_.end() ? nullptr : index_.find({namespaceName, jobs_.at(uid->second).growth});
}

void Slices::resize(Time now) {
  while (const std::optional<std::string> uid = chores_.take(now)) {
    const auto found = jobs_.find(*uid);
    if (found == jobs_.end()) {
      chores_.forget(*uid);
      continue;
    }
    try {
      resize(*uid, found->second, now);
    } catch (const InputError&) {
      // The look at its Workload has told the job's owner.
      continue;
    }
  }
}

void Slices::resize(const std::string& uid, const Job& job, Time now) {
  static const MembersByName kNoMembers;
  TrackedWorkload* current = index_.find({job.namespaceName, job.current});
  if (current == nullptr || current->members.empty() || custodianOf(context_, job.namespaceName) != Custodian::Muster)
    return;
  const ObjectRef& ref = current->firstMember();
  if (ref.kind->job->suspendReachesNewChildrenOnly) {
    const bool runs = kueue::suspendableJob(*ref.kind->job, current->members.begin()->second.value())->started();
    if (auto writes = children_.follow(ref, runs); !writes.empty()) return chores_.send(uid, ref, std::move(writes));
  }
  if (current->state != WorkloadState::Admitted || current->preemption) return;
  const auto members = members_.find({job.namespaceName, job.chain});
  Look look{*current, current->workload->value(), children_.of(ref),
            members != members_.end() ? members->second : kNoMembers};
  const auto queued = kueue::suspendableJob(*ref.kind->job, current->members.begin()->second.value(), look.clusters);
  if (!queued->resizes(look.workload) || queued->deleted() || !queued->matches(look.workload)) return;

  const std::vector<int> shedBefore = current->shedTo;
  std::vector<int> counts;
  std::vector<int> limits;
  for (size_t index = 0; index < look.workload["spec"]["podSets"].items().size(); ++index) {
    QuotaUsers users;
    for (const auto& [name, member] : look.members) {
      if (!member.gated && member.podSet == look.podSet(index)) users.add(context_.pods, job.namespaceName, name);
    }
    const int size = look.sizes.emplace_back(kueue::sizeOf(look.workload, look.podSet(index)));
    const int wanted = look.wanted.emplace_back(queued->wantedPods(look.podSet(index)));
    const int limit = limits.emplace_back(users.limit(*current, index, size));
    const int kept = counts.emplace_back(users.nextSize(size, std::min(wanted, limit)));
    letPodsRun(look, index, std::min(limit, kept) - users.count());
  }
  if (limits == look.sizes) current->shedTo.clear();
  if (current->shedTo != shedBefore) index_.touch(*current);
  if (!current->shedTo.empty()) chores_.touchAt(now + kSheddingLook, uid);

  const TrackedWorkload* growth = index_.find({job.namespaceName, job.growth});
  // Its admission was made from the present size.
  const bool growthHasQuota = growth != nullptr && (growth->grant || growth->stage != Queueing::Stage::Waiting);
  if (growthHasQuota && !current->shedTo.empty() && !growth->grant) {
    look.writes.emplace_back(Delete{growth->workload->ref()});
  } else if (!growthHasQuota && counts != look.sizes) {
    Value after = look.workload;
    kueue::setCounts(after, counts);
    look.writes.emplace_back(Patch{current->workload->ref(), manifest::guardedPatch(look.workload, after)});
  } else if (!growthHasQuota && current->shedTo.empty()) {
    askForGrowth(look, job);
    if (growth != nullptr && look.writes.empty()) retireOldCluster(look, *growth, now);
  }
  chores_.send(uid, ref, std::move(look.writes));
}

void Slices::letPodsRun(Look& look, size_t index, int places) {
  std::vector<const Member*> waiting;
  for (const auto& [name, member] : look.members) {
    if (places > 0 && member.gated && member.podSet == look.podSet(index)) waiting.push_back(&member);
  }
  if (waiting.empty()) return;
  std::ranges::stable_sort(waiting, {}, [&](const Member* it) { return std::pair(!look.isOfNewest(*it), it->rank); });
  const std::vector<kueue::PodAdditions> all =
      kueue::additionsOf(look.workload, [&](std::string_view name) -> const Value& {
        const kueue::ListedFlavor* flavor = kueue::findByName(catalog_.flavors, name);
        if (flavor == nullptr) refuse("ResourceFlavor {} is missing", name);
        return flavor->object["spec"];
      });
  const auto added = std::ranges::find(all, look.podSet(index), &kueue::PodAdditions::podSet);
  for (const Member* member : waiting | std::views::take(places)) {
    const Value before = member->gated->value();
    Value after = before;
    // A pod set that started with no pods gets its flavors only when it grows.
    if (added != all.end()) kueue::addTo(after, added->fields);
    kueue::removeGate(after, kueue::kElasticGate);
    look.writes.emplace_back(Patch{member->ref, manifest::guardedPatch(before, after)});
  }
}

void Slices::askForGrowth(Look& look, const Job& job) {
  std::vector<int> counts(look.sizes.size());
  std::ranges::transform(look.sizes, look.wanted, counts.begin(),
                         [](int size, int wanted) { return std::max(size, wanted); });
  const TrackedWorkload* growth = index_.find({job.namespaceName, job.growth});
  if (growth == nullptr) {
    for (int attempt = 0; counts != look.sizes; ++attempt) {
      Value next = kueue::nextSlice(look.workload, counts, attempt);
      const std::string name(next["metadata"]["name"].text());
      if (index_.find({job.namespaceName, name}) != nullptr) continue;
      look.writes.emplace_back(Create{{&workloadKind(), job.namespaceName, name}, std::move(next)});
      return;
    }
    return;
  }
  const Value before = growth->workload->value();
  if (kueue::isDeleted(before)) return;
  if (counts == look.sizes || before["spec"]["podSets"].items().size() != counts.size()) {
    look.writes.emplace_back(Delete{growth->workload->ref()});
    return;
  }
  Value after = before;
  kueue::setCounts(after, counts);
  for (const auto* field : {"priority", "priorityClassRef"})
    dialect::setOrErase(after.at("spec"), field, look.workload["spec"][field]);
  if (after != before) look.writes.emplace_back(Patch{growth->workload->ref(), manifest::guardedPatch(before, after)});
}

// KubeRay deletes a RayService's old cluster only once the new one serves, which needs the old one's quota.
void Slices::retireOldCluster(Look& look, const TrackedWorkload& growth, Time now) {
  constexpr Duration kUpgradePatience = kMinute;
  if (look.clusters.size() < 2 || context_.brakes.pause() != Pause::None) return;
  const Time due = std::max(growth.created, dialect::decodeTime(look.clusters[0]["metadata"]["creationTimestamp"], 0)) +
                   kUpgradePatience;
  if (now < due) return chores_.touchAt(due, look.current.firstMember().uid);
  std::map<std::string, int> lacking;
  for (const auto& [name, member] : look.members)
    lacking[member.podSet] += member.gated && look.isOfNewest(member) ? 1 : 0;
  for (const auto& [name, member] : look.members) {
    if (member.gated || look.isOfNewest(member) || lacking[member.podSet]-- <= 0) continue;
    look.writes.emplace_back(Delete{member.ref});
    context_.outbox.event(
        {.object = member.ref,
         .warning = true,
         .reason = "Superseded",
         .message = "Deleted, since its queue has no quota for the new RayCluster beside the old one"});
  }
}

}  // namespace muster::control::admission
