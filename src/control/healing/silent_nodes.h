#pragma once

#include "control/healing/rescue.h"

namespace muster::control {

// Follows the nodes that do not answer, and decides when each pod on them is given up.
class SilentNodes {
 public:
  SilentNodes(Context& context, Rescue& rescue) : context_(context), rescue_(rescue) {}

  // Call the first for each node whose health has changed, and then the second.
  void noteNode(const Symbol& name, Time now);
  void takeCensus(Time now);
  void notePod(const dialect::Pod& pod);

  // Returns whether it gave any pod up.
  bool giveUp(Time now);
  Time next() const { return next_; }

  bool isSilent(const Symbol& node) const { return !nodes_.empty() && nodes_.contains(node); }
  // Most nodes were last silent at once then. That is kNever while they are.
  Time massSilenceEnded() const { return massSilenceEnded_; }
  std::optional<Silence> describe(const TrackedPod& record, Time now) const;

 private:
  struct SilentNode {
    Time since = 0;
    // The node's object was deleted then.
    Time removed = kNever;
    // It says that it is ready, and only its taint says otherwise.
    bool disputed = false;
    // Their owners have been told why muster leaves these pods alone.
    std::set<uint64_t> excused;
  };

  std::vector<TrackedPod*> podsOn(const Symbol& node) const;
  // The result says why muster must not end the pod, or is empty.
  std::string safeguardOf(const TrackedPod& record) const;
  // No wait for replace-after counts from before `watchedSince`.
  Time dueAt(const TrackedPod& record, Time watchedSince) const;
  bool isDrained(const Symbol& node, Time now) const;
  void excuse(const TrackedPod& record, Time now);
  void addCompanions(Casualties& lost) const;

  Context& context_;
  Rescue& rescue_;
  std::map<Symbol, SilentNode> nodes_;
  // Pods of muster's may be on these.
  std::set<Symbol> occupied_;
  Time massSilenceEnded_ = -kNever;
  Time leadingSince_ = kNever;
  Time next_ = kNever;
};

}  // namespace muster::control
