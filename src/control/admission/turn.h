#pragma once

#include "control/admission/sender.h"
#include "dialect/kueue/queued_job.h"

namespace muster::control::admission {

// What all turns work with.
struct Desk {
  Context& context;
  Catalogue catalogue{context};
  Entries entries{catalogue};
  Sender sender{context, entries};
  // The cluster has the Workload kind.
  bool served = false;
  Time firstStep = kNever;

  bool acts() const { return served && !context.peers.kueue; }
  bool actsIn(const Symbol& namespaceName) const { return acts() && context.confinement.covers(namespaceName); }
};

// One look at an entry. From the objects as they are, it sends the next writes and tells the engine what holds, so a
// restart between any two writes carries on where the last left off.
class Turn {
 public:
  Turn(Desk& desk, Entry& entry, Time now) : desk_(desk), catalogue_(desk.catalogue), entry_(entry), now_(now) {}

  void take();

 private:
  // turn.cpp
  void load();
  std::string whyNotQueued();
  std::string_view queueOfJob() const;
  bool isPrebuilt() const;
  bool ownedByKnownKind() const;
  void findHold();
  void complain(const std::string& problem, std::string_view reason = "Invalid");

  // turn_writes.cpp: each of these returns whether it has written, which ends the turn.
  bool write();
  bool writeWithoutWorkload();
  bool tidyFinished();
  bool tidyOrphan();
  bool followJob();
  bool syncSpec();
  bool syncStatus();
  bool driveJob();
  bool expire(Time at);
  bool discardWorkload(const std::string& why);
  bool dropFinalizer();
  bool finish(const kueue::Cause& cause);
  bool patchWorkload(const manifest::Value& after, bool status);
  bool editJob(const std::vector<kueue::JobEdit>& edits, const kueue::Cause& event = {});
  void setPriority(manifest::Value& spec) const;
  void syncPriority(manifest::Value& spec);
  void announce(const kueue::Cause& cause, bool warning = false, bool onJob = false);

  // turn_status.cpp: these change the Workload's next status.
  void deactivate(manifest::Value& next);
  void requeue(manifest::Value& next);
  void reserve(manifest::Value& next);
  void superviseReservation(manifest::Value& next);
  bool obeyQueues(manifest::Value& next);
  bool obeyChecks(manifest::Value& next);
  bool obeyPodsReady(manifest::Value& next);
  void obeyTimeLimit(manifest::Value& next);
  void evict(manifest::Value& next, const kueue::Cause& cause, std::string_view underlying = {});
  void releaseOnceStopped(manifest::Value& next);
  bool isDue(Time time);

  // turn_offer.cpp
  void describe();
  bool willBindPods(const kueue::DecodedPodSets& decoded) const;
  void addVolumeNeeds(const kueue::DecodedPodSets& decoded);
  Time placeInLine() const;
  void offer();
  void withdraw();
  void summarise();

  Desk& desk_;
  const Catalogue& catalogue_;
  Entry& entry_;
  Time now_;
  // Null without one.
  manifest::Value workload_;
  std::unique_ptr<kueue::QueuedJob> job_;
  model::Workload described_;
  Batch batch_;
  // For the next write.
  std::vector<Event> events_;
  std::string eviction_;
};

}  // namespace muster::control::admission
