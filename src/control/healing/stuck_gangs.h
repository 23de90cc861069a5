#pragma once

#include "control/healing/node_faults.h"
#include "control/healing/silent_nodes.h"

namespace muster::control {

// Times the gangs that have a member which cannot start or keep running. Where the node seems at fault the member is
// moved. If that does not help, or the job is at fault, the whole gang backs off.
class StuckGangs {
 public:
  StuckGangs(Context& context, Rescue& rescue, const SilentNodes& silent, NodeFaults& faults)
      : context_(context), rescue_(rescue), silent_(silent), faults_(faults) {}

  // Call this for a pod whose health may have changed, or that is gone.
  void notePod(TrackedPod& record, Time now);
  // The pod has failed for good, and before its peers.
  void noteFailure(TrackedPod& record, Time now);
  void answer(const TrackedPod& record, const dialect::StartReport& report);
  void release(Time now);
  // Drops the episodes that are over. A leader does that as it releases gangs.
  void forgetCalm(Time now);
  Time next() const { return next_; }
  bool watches(const TrackedPod& record) const { return troubled_.contains(record.serial); }
  bool watchesAny() const { return !troubled_.empty(); }

 private:
  struct TroubledPod {
    PodHandle record;
    dialect::Trouble trouble = dialect::Trouble::None;
    Time since = 0;
    // Its events were asked for then, and said this.
    Time askedAt = -kNever;
    std::optional<dialect::StartReport> report;
  };
  // An episode lasts while some member is in trouble, and through the short calms of a crash loop or a move.
  struct Episode {
    GroupKey key;
    Time since = 0;
    // This is kNever while a member is in trouble.
    Time calmSince = kNever;
    Time lookAt = 0;
    std::set<uint64_t> members;
    bool moved = false;
  };
  // These pods failed soon after they started, one after the other.
  struct FailureRun {
    Time first = 0;
    Time last = 0;
    int count = 0;
    // This is the latest, once the run is long enough to act on.
    PodHandle due;
  };

  void dropPod(uint64_t serial, Time now);
  bool mayAct(const TrackedPod& member, Time since) const;
  // Returns the members whose trouble says the most about the fault.
  std::vector<TroubledPod*> suspectsOf(const Episode& episode);
  bool blamesNodes(const Group& group, const std::vector<TroubledPod*>& suspects) const;
  // The result is false while the suspects may yet be getting on. It then says when to look again.
  bool confirm(Episode& episode, std::vector<TroubledPod*>& suspects, Time now);
  void look(Episode& episode, Time now);
  void releaseFailing(Time now);

  Context& context_;
  Rescue& rescue_;
  const SilentNodes& silent_;
  NodeFaults& faults_;
  // With each goes the serial of its episode.
  std::map<uint64_t, std::pair<TroubledPod, uint64_t>> troubled_;
  std::map<uint64_t, Episode> episodes_;
  HashMap<GroupKey, uint64_t> episodeOf_;
  // These are by the serial of the group.
  std::map<uint64_t, FailureRun> failing_;
  uint64_t lastEpisode_ = 0;
  // No episode is due before this.
  Time next_ = kNever;
};

}  // namespace muster::control
