#include "control/attachments/coordinator.h"

#include <fmt/core.h>

#include "base/error.h"
#include "control/attachments/device_claims.h"
#include "control/attachments/extended_claims.h"
#include "control/attachments/storage.h"
#include "dialect/dra/drivers.h"
#include "dialect/kueue/device_charge.h"
#include "engine/fit/filter.h"

namespace muster::control {
namespace attachments {
namespace {

// kube-scheduler waits this long for a volume.
constexpr Duration kBindPatience = 10 * kMinute;
// A gang that waits for volumes checks this often that its nodes still admit it.
constexpr Duration kNodeCheckPeriod = 5 * kSecond;

// These are a pod's claims, in the order of its spec, and how they last counted it. A claim yet to be made is null.
struct Links {
  std::vector<Storage::VolumeClaim*> volumes;
  std::vector<DeviceClaims::ResourceClaim*> claims;
  // This is null unless the pod may need one for its extended resources.
  DeviceClaims::ResourceClaim* extended = nullptr;
  Symbol node;
  uint64_t group = 0;

  bool operator==(const Links&) const = default;
};

// These pods are bound together, once all are ready.
struct BindStage {
  Time deadline = 0;
  std::vector<PodHandle> members;
  // This many members have been told that the gang waits for volumes.
  size_t announced = 0;
  // This is how far each member was at its last look, by serial, unless something has woken it since.
  HashMap<uint64_t, Progress> looks;
};

std::vector<model::DevicePick> picksFor(const model::Pod& placed, const Symbol& field) {
  std::vector<model::DevicePick> picks = placed.devices;
  std::erase_if(picks, [&](const model::DevicePick& pick) { return placed.needs->claims[pick.claim].of != field; });
  return picks;
}

bool usesChannel(const dialect::dra::ClaimSpec& spec) {
  return std::ranges::any_of(spec.requests, [](const std::vector<dialect::dra::Option>& options) {
    return dialect::dra::isChannelClass(options.front().className.view());
  });
}

class Coordinator final : public Attachments {
 public:
  Coordinator(TimedEngine& engine, Agenda& agenda, Outbox& outbox, const Topologies& topologies, AttachmentHooks hooks)
      : agenda_(agenda),
        hooks_(std::move(hooks)),
        host_{engine, outbox, topologies, [this](TrackedPod& record) { wake(record); }} {}

  void observe(const ObjectRef& ref, const manifest::Value& object, Time /*arrival*/) override { read(ref, &object); }
  void forget(const ObjectRef& ref) override { read(ref, nullptr); }

  void prepare(Time now) override {
    stepAgain_ = false;
    commit(now);
    dueStages_.merge(incomplete_);
    incomplete_.clear();
    advanceStages();
    claims_.sendDeallocations();
  }

  void conclude(const model::Decisions& /*decisions*/, Time now) override {
    if (dueStages_.empty()) return;
    commit(now);
    advanceStages();
    // What those pods took or gave up may change what others can have.
    stepAgain_ = true;
  }

  Time nextStep() const override {
    if (stepAgain_ || !dueStages_.empty()) return 0;
    return std::min({deadlines_.next(), storage_.nextStep(), claims_.nextStep()});
  }

  void commit(Time now) override {
    host_.now = now;
    // Which pods are concerned depends on the classes.
    claims_.commitInventory();
    if (claims_.takeExtendedChange()) hooks_.podsChanged();
    for (const PodHandle& record : agenda_.sorted()) {
      if (!links_.empty() || concerns(*record->pod.spec)) track(*record);
      if (stageOf_.empty() || (record->bindAssumed && record->currentWhereabouts() == Whereabouts::Placed)) continue;
      lookAgainAt(*record);
    }
    storage_.commit();
    claims_.commit();
  }

  bool concerns(const dialect::PodSpec& spec) const override {
    return spec.usesAttachments() || extended_.concerns(spec);
  }

  Symbol singleWriterVolumeOf(const dialect::Pod& pod) const override {
    const auto found = std::ranges::find_if(pod.spec->volumes, [&](const dialect::VolumeUse& use) {
      return use.origin != dialect::VolumeUse::Origin::Ephemeral &&
             storage_.hasOneWriter({pod.namespaceName, use.claimOf(pod.name)});
    });
    return found == pod.spec->volumes.end() ? Symbol() : found->field;
  }

  Resolved resolve(const TrackedPod& record, model::SharedNeeds needs) override {
    const auto found = links_.find(record.serial);
    if (found == links_.end() || !(record.ours || isSeated(record))) return {std::move(needs)};
    Resolved resolved;
    model::Needs all = *needs;
    forEachUse(
        record, found->second,
        [&](Storage::VolumeClaim& entry, const dialect::VolumeUse& use) {
          if (!isSeated(record)) return noteObstacle(resolved, use.field, storage_.addNeeds(entry, record, use, all));
          resolved.tiedToNode |= storage_.addHoldings(entry, all);
        },
        [&](DeviceClaims::ResourceClaim* entry, const dialect::ClaimUse& use) {
          resolved.usesChannel |= entry != nullptr && entry->claim && usesChannel(*entry->claim->spec);
          if (!isSeated(record)) return noteObstacle(resolved, use.field, claims_.addNeeds(entry, record, use, all));
          if (entry != nullptr) claims_.addHoldings(*entry, record, all, resolved.devices);
          resolved.tiedToNode = true;
        });
    if (DeviceClaims::ResourceClaim* entry = found->second.extended; entry != nullptr && isSeated(record)) {
      extended_.offerResourcesOf(*record.pod.spec);
      claims_.addHoldings(*entry, record, all, resolved.devices);
      // Its needs no longer say that it takes devices.
      resolved.tiedToNode = true;
    } else if (entry != nullptr) {
      noteObstacle(resolved, "status.extendedResourceClaimStatus", extended_.addNeeds(*entry, record, all));
    }
    resolved.needs = resolved.obstacle.empty() ? model::intern(std::move(all)) : std::move(needs);
    return resolved;
  }

  Resolved resolveTemplate(const Symbol& namespaceName, const dialect::PodSpec& spec,
                           model::SharedNeeds needs) override {
    storage_.commit();
    claims_.commit();
    if (!concerns(spec)) return {std::move(needs)};
    Resolved resolved;
    model::Needs all = *needs;
    const auto note = [&](const Symbol& field, const std::string& obstacle) {
      noteObstacle(resolved, field, obstacle);
      if (!obstacle.empty()) all.nodes.reaches.push_back({field});
    };
    for (const dialect::VolumeUse& use : spec.volumes) {
      note(use.field, storage_.addTemplateNeeds(namespaceName, use, all));
      if (!storage_.lacksClaim(namespaceName, use)) continue;
      resolved.missingClaim =
          fmt::format("{}: the PersistentVolumeClaim {} does not exist", use.field.view(), use.claim.view());
    }
    for (const dialect::ClaimUse& use : spec.claims) {
      note(use.field, claims_.addTemplateNeeds(namespaceName, use, all));
      const auto claimed = claims_.specOf(namespaceName, use);
      resolved.usesChannel |= claimed && usesChannel(*claimed);
    }
    if (extended_.concerns(spec)) extended_.addTemplateNeeds(spec, all);
    resolved.needs = model::intern(std::move(all));
    return resolved;
  }

  void addQuotaCharge(const Symbol& namespaceName, const dialect::PodSpec& spec, const dialect::kueue::Config& config,
                      model::Resources& charge) override {
    claims_.commitInventory();
    dialect::kueue::mapExtendedResources(charge, config, claims_.inventory());
    if (std::exchange(chargedAtVersion_, claims_.inventory().version()) != claims_.inventory().version())
      charges_.clear();
    for (const dialect::ClaimUse& use : spec.claims) {
      const bool shared = !use.claim.empty();
      const auto claimed = claims_.specOf(namespaceName, use);
      if (!claimed) {
        refuse("{}: the ResourceClaim{} {} does not exist", use.field.view(), shared ? "" : "Template",
               (shared ? use.claim : use.claimTemplate).view());
      }
      const ClaimCharge& known = chargeOf(claimed, shared, config);
      if (!known.refusal.empty()) refuse("{}: {}", use.field.view(), known.refusal);
      for (const auto& [resource, amount] : known.amounts) model::amountFor(charge, resource) += amount;
    }
  }

  uint64_t version() const override { return version_; }

  void setQueues(const std::vector<model::Queue>& queues) override {
    std::set<Symbol> resources;
    for (const model::Queue& queue : queues) {
      for (const model::Allowance& allowance : queue.allowances) {
        if (!dialect::dra::classCountedBy(allowance.resource.view()).empty()) resources.insert(allowance.resource);
      }
    }
    if (claims_.setQueueResources(std::move(resources))) hooks_.templatesChanged();
  }

  bool keepBack(TrackedPod& record) override {
    if (links_.empty()) return false;
    const Group& group = *record.group;
    const auto links = links_.find(record.serial);
    // Pods that need no company wait for nobody else's volumes.
    const bool alone = group.minimumPods == 1;
    const StageKey key(group.serial, alone ? record.serial : 0);
    if (alone ? links == links_.end() : !waitingUsers_.contains(group.serial) && !stages_.contains(key)) return false;

    const auto [stage, added] = stages_.try_emplace(key, BindStage{host_.now + kBindPatience});
    if (added) deadlines_.add(stage->second.deadline, key);
    stage->second.members.push_back(record.shared_from_this());
    stageOf_[record.serial] = key;
    dueStages_.insert(key);
    if (links == links_.end()) return true;
    const model::Pod& placed = host_.engine.untimed().pod(record.id);
    forEachUse(
        record, links->second,
        [&](Storage::VolumeClaim& entry, const auto& use) {
          storage_.begin(entry, record.pod.node, picksFor(placed, use.field));
        },
        [&](DeviceClaims::ResourceClaim* entry, const auto& use) {
          if (entry != nullptr) claims_.begin(*entry, picksFor(placed, use.field), record);
        });
    if (links->second.extended != nullptr) extended_.begin(*links->second.extended, record, placed);
    return true;
  }

 private:
  // This holds the serials of a group and, if it goes by itself, of a pod.
  using StageKey = std::pair<uint64_t, uint64_t>;

  struct ClaimCharge {
    model::Resources amounts;
    std::string refusal;
  };

  // This takes a look at every device, and all the workloads of one template get the same answer.
  const ClaimCharge& chargeOf(const std::shared_ptr<const dialect::dra::ClaimSpec>& spec, bool shared,
                              const dialect::kueue::Config& config) {
    constexpr size_t kMostKept = 4096;
    if (charges_.size() > kMostKept) charges_.clear();
    const auto [known, added] = charges_.try_emplace(spec);
    try {
      if (added) known->second.amounts = dialect::kueue::chargeOfClaim(*spec, shared, config, claims_.inventory());
    } catch (const InputError& error) {
      known->second.refusal = error.what();
    }
    return known->second;
  }

  void read(const ObjectRef& ref, const manifest::Value* object) {
    if (ref.kind->role != Role::Attachment) return;
    stepAgain_ = true;
    // A claim that was made for one pod bears on no template, and there is one for each pod.
    if (!claims_.isForOnePod(ref, object)) {
      ++version_;
      hooks_.templatesChanged();
    }
    if (!claims_.observe(ref, object)) storage_.observe(ref, object);
  }

  void wake(TrackedPod& record) {
    agenda_.touch(record);
    lookAgainAt(record);
  }

  void lookAgainAt(const TrackedPod& record) {
    const auto staged = stageOf_.find(record.serial);
    if (staged == stageOf_.end()) return;
    stages_.at(staged->second).looks.erase(record.serial);
    dueStages_.insert(staged->second);
  }

  static void noteObstacle(Resolved& resolved, const Symbol& field, const std::string& obstacle) {
    if (resolved.obstacle.empty() && !obstacle.empty())
      resolved.obstacle = fmt::format("{}: {}", field.view(), obstacle);
  }

  // A claim that the pod names twice counts once.
  template <typename OnVolume, typename OnClaim>
  static void forEachUse(const TrackedPod& record, const Links& links, OnVolume onVolume, OnClaim onClaim) {
    const auto isFirst = [](const auto& entries, size_t at) {
      return entries[at] == nullptr || std::ranges::find(entries, entries[at]) == entries.begin() + at;
    };
    for (size_t at = 0; at < links.volumes.size(); ++at) {
      if (isFirst(links.volumes, at)) onVolume(*links.volumes[at], record.pod.spec->volumes[at]);
    }
    for (size_t at = 0; at < links.claims.size(); ++at) {
      if (isFirst(links.claims, at)) onClaim(links.claims[at], record.pod.spec->claims[at]);
    }
  }

  void track(TrackedPod& record) {
    const Whereabouts whereabouts = record.currentWhereabouts();
    const bool ended = whereabouts == Whereabouts::Absent || whereabouts == Whereabouts::Finished;
    const auto known = links_.find(record.serial);
    std::optional<Links> links;
    if (!ended && concerns(*record.pod.spec)) {
      links = {.node = record.pod.node, .group = record.group != nullptr ? record.group->serial : 0};
      for (const auto& use : record.pod.spec->volumes) links->volumes.push_back(&storage_.entryFor(record.pod, use));
      for (const auto& use : record.pod.spec->claims) links->claims.push_back(claims_.entryFor(record.pod, use));
      if (extended_.concerns(*record.pod.spec)) links->extended = &extended_.entryFor(record.pod);
    }
    if (known != links_.end()) {
      if (known->second == links) return;
      unlink(record, known->second, ended);
      links_.erase(known);
      // Kubernetes may take a claim off a pod while that is being written.
      lookAgainAt(record);
    }
    if (links) link(record, links_[record.serial] = std::move(*links));
  }

  void link(TrackedPod& record, const Links& links) {
    if (links.node.empty()) ++waitingUsers_[links.group];
    for (Storage::VolumeClaim* entry : links.volumes) storage_.enter(*entry, record, links.node);
    for (DeviceClaims::ResourceClaim* entry : links.claims) {
      if (entry != nullptr) claims_.enter(*entry, record);
    }
    if (links.extended != nullptr) claims_.enter(*links.extended, record);
  }

  void unlink(const TrackedPod& record, const Links& links, bool ended) {
    if (links.node.empty() && --waitingUsers_[links.group] == 0) waitingUsers_.erase(links.group);
    for (Storage::VolumeClaim* entry : links.volumes) storage_.leave(*entry, record, links.node, ended);
    for (DeviceClaims::ResourceClaim* entry : links.claims) {
      if (entry != nullptr) claims_.leave(*entry, record, ended);
    }
    if (links.extended != nullptr) claims_.leave(*links.extended, record, ended);
  }

  // The wait can be long, and the node may have changed.
  bool nodeStillAdmits(const TrackedPod& record) const {
    const model::Node* node = host_.topologies.findNode(record.pod.node);
    const model::NodeFilter& filter = record.pod.spec->needs->nodes;
    return node != nullptr && engine::matchesSelector(filter, *node) && engine::matchesAffinity(filter, *node) &&
           engine::untoleratedTaint(filter, engine::withImpliedTaints(*node)) == nullptr;
  }

  // Sends the member's next writes. It is slow if it waits for a volume, or for a device to be attached.
  Progress advance(const TrackedPod& record) {
    Progress all{.ready = true};
    const auto links = links_.find(record.serial);
    if (links == links_.end()) return all;
    const auto add = [&](const Progress& one) {
      all.ready &= one.ready;
      all.slow |= one.slow;
      if (all.failure.empty()) all.failure = one.failure;
      return one.ready;
    };
    forEachUse(
        record, links->second,
        [&](Storage::VolumeClaim& entry, const auto& /*use*/) { all.slow |= !add(storage_.advance(entry, record)); },
        [&](DeviceClaims::ResourceClaim* entry, const auto& use) {
          if (entry != nullptr) {
            add(claims_.advance(*entry, record));
          } else if (model::findLabel(record.pod.claimNames, use.name) == nullptr) {
            add({.failure = fmt::format("{}: its status no longer names a ResourceClaim", use.field.view())});
          }
        });
    if (links->second.extended != nullptr) add(extended_.advance(*links->second.extended, record));
    return all;
  }

  // Where room is held for pods to come, the engine seats them one by one, and a member may still lack its claims.
  bool awaitsMembers(const Group& group) const {
    const bool seatedOneByOne = group.linked || !group.spec->shape.templates.empty();
    return seatedOneByOne && group.placed < group.minimumPods && waitingUsers_.contains(group.serial);
  }

  // Returns whether the stage is over: bound, or taken back.
  bool advance(BindStage& stage) {
    const StageKey key = stageOf_.at(stage.members.front()->serial);
    // An eviction may yet be refused.
    if (std::ranges::any_of(stage.members, [](const PodHandle& it) { return it->evictionAssumed && !it->removed(); })) {
      incomplete_.insert(key);
      return false;
    }
    const auto stands = [&](const PodHandle& it) {
      return it->bindAssumed && it->currentWhereabouts() == Whereabouts::Placed && nodeStillAdmits(*it);
    };
    const auto isUnchanged = [&](const PodHandle& it) { return stage.looks.contains(it->serial); };
    const bool looksAtAll = stage.looks.empty();
    bool broken =
        !std::ranges::all_of(stage.members, [&](const PodHandle& it) { return isUnchanged(it) || stands(it); });
    bool ready = true;
    bool slow = false;
    std::vector<std::string> failures(stage.members.size());
    for (size_t at = 0; at < stage.members.size() && !broken; ++at) {
      const TrackedPod& member = *stage.members[at];
      if (!isUnchanged(stage.members[at])) stage.looks[member.serial] = advance(member);
      const Progress& progress = stage.looks.at(member.serial);
      ready &= progress.ready;
      slow |= progress.slow;
      failures[at] = progress.failure;
      if (!progress.ready && failures[at].empty() && host_.now >= stage.deadline)
        failures[at] = fmt::format("its volumes and devices were not ready after {} minutes", kBindPatience / kMinute);
      broken = !failures[at].empty();
    }
    // Nothing is bound on the word of an earlier look.
    if (!broken && ready && !looksAtAll) {
      stage.looks.clear();
      return advance(stage);
    }
    if (!broken && ready && awaitsMembers(*stage.members.front()->group)) {
      broken = host_.now >= stage.deadline;
      ready = false;
      incomplete_.insert(key);
    }
    if (!broken && !ready) {
      if (slow) {
        announce(stage);
        deadlines_.add((host_.now / kNodeCheckPeriod + 1) * kNodeCheckPeriod, key);
      }
      return false;
    }
    for (size_t at = 0; at < stage.members.size(); ++at) {
      TrackedPod& member = *stage.members[at];
      stageOf_.erase(member.serial);
      extended_.forget(member);
      if (broken) {
        takeBack(member, failures[at]);
      } else {
        hooks_.sendBind(member, host_.now);
      }
    }
    return true;
  }

  void takeBack(TrackedPod& record, const std::string& failure) {
    if (const auto links = links_.find(record.serial); links != links_.end()) {
      for (DeviceClaims::ResourceClaim* entry : links->second.claims) {
        if (entry != nullptr) claims_.abandon(*entry);
      }
    }
    if (!failure.empty()) host_.outbox.event({record.ref(), /*warning=*/true, "FailedScheduling", failure});
    hooks_.takeBack(record, failure, host_.now);
  }

  // The nomination gives the gang first call on its room after a restart.
  void announce(BindStage& stage) {
    for (; stage.announced < stage.members.size(); ++stage.announced) {
      TrackedPod& member = *stage.members[stage.announced];
      member.nominatedNode = member.pod.node;
      host_.outbox.send(Nominate{member.ref(), member.pod.node});
      host_.outbox.event(
          {member.ref(), /*warning=*/false, "WaitingForVolumes",
           fmt::format("room is held on {} until its gang's volumes and devices are ready", member.pod.node.view())});
    }
  }

  void advanceStages() {
    while (deadlines_.next() <= host_.now) {
      const auto due = stages_.find(deadlines_.takeNext());
      if (due == stages_.end()) continue;
      due->second.looks.clear();
      dueStages_.insert(due->first);
    }
    for (const StageKey& key : std::exchange(dueStages_, {})) {
      const auto found = stages_.find(key);
      if (found == stages_.end() || !advance(found->second)) continue;
      deadlines_.cancel(found->second.deadline, key);
      stages_.erase(found);
    }
  }

  Agenda& agenda_;
  AttachmentHooks hooks_;
  Host host_;
  Storage storage_{host_};
  DeviceClaims claims_{host_};
  ExtendedClaims extended_{host_, claims_};
  std::map<std::shared_ptr<const dialect::dra::ClaimSpec>, ClaimCharge> charges_;
  uint64_t chargedAtVersion_ = 0;
  // The keys are the serials of pods, and in the last map those of groups.
  HashMap<uint64_t, Links> links_;
  HashMap<uint64_t, StageKey> stageOf_;
  HashMap<uint64_t, int> waitingUsers_;
  std::map<StageKey, BindStage> stages_;
  std::set<StageKey> dueStages_;
  // These stages are looked at in every step.
  std::set<StageKey> incomplete_;
  Deadlines<StageKey> deadlines_;
  bool stepAgain_ = false;
  uint64_t version_ = 0;
};

}  // namespace
}  // namespace attachments

std::unique_ptr<Attachments> makeAttachments(TimedEngine& engine, Agenda& agenda, Outbox& outbox,
                                             const Topologies& topologies, AttachmentHooks hooks) {
  return std::make_unique<attachments::Coordinator>(engine, agenda, outbox, topologies, std::move(hooks));
}

}  // namespace muster::control
