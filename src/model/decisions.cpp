#include "model/decisions.h"

#include <array>

namespace muster::model {

std::string_view nameOf(Blocker blocker) {
  static constexpr std::array kNames{"None",         "MissingMembers", "Queue",    "Quota",
                                     "FairShare",    "Constraint",     "Capacity", "Fragmentation",
                                     "SearchBudget", "HeldRoom",       "Paused",   "EvictionBrake"};
  return kNames[static_cast<size_t>(blocker)];
}

std::string_view nameOf(EvictionCause cause) {
  static constexpr std::array kNames{
      "Preempted", "Reclaimed",    "Consolidated", "StaleGang",   "HalfBoundGang",           "Overcommitted",
      "Drained",   "NodeFailures", "StuckGang",    "SpareNeeded", "ReclaimedWhileBorrowing", "FairSharing",
      "Outranked"};
  return kNames[static_cast<size_t>(cause)];
}

}  // namespace muster::model
