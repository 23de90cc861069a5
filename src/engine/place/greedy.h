#pragma once

#include "engine/place/search_state.h"

namespace muster::engine {

// Seats the hardest pods first, each on its best node.
class Greedy {
 public:
  explicit Greedy(SearchState& search) : search_(search) {}

  // These reach the goal or change nothing.
  bool run();
  bool placeAsBefore(GangId gang, const Goal& goal);
  // Returns how many of the group's pods it seated. The maker may be null.
  int placeIn(Pool& pool, int index, int wanted, RoomMaker* maker);

  // From then on, a domain will do only if so many of its nodes stay free.
  void leaveRoomFor(int spares) { spares_ = spares; }

 private:
  bool hasRoomForSpares(size_t first);
  int placeOnSoundest(Pool& pool, int index, int wanted);
  int placeNearby(Pool& pool, int index, int wanted, RoomMaker* maker);
  bool fill(int part);
  bool fillInside(int part);
  bool topUp(int part, int shortPart);
  int placeRun(int index, int wanted);
  bool placeTogether(Pool& pool, int index, int wanted);
  int placeOnFormer(Pool& pool, int index, int wanted);
  int placeCompactly(Pool& pool, const model::TopologyConstraint& constraint, int index, int groupIndex, int wanted);

  SearchState& search_;
  Cluster& cluster_ = search_.cluster;
  Tally& tally_ = search_.tally;
  int spares_ = 0;
  int stuckGroup_ = kNone;
  bool emptiestDevices_ = false;
};

}  // namespace muster::engine
