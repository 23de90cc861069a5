#pragma once

#include "engine/schedule/holds.h"
#include "engine/schedule/line.h"

namespace muster::engine {

// The patient lines that are short of room, grouped by footprint. In a full cluster nearly every end frees a node that
// hundreds of lines could use, and the first takes it. So a group offers only the first line of each queue, and only
// while its footprint fits.
class ShortLines {
 public:
  using SetAwake = std::function<void(Line&, bool)>;

  ShortLines(Cluster& cluster, const Holds& holds, SetAwake setAwake)
      : cluster_(cluster), holds_(holds), setAwake_(std::move(setAwake)) {}

  // Returns false, and leaves the line out, if its footprint fits already. Its head must not change while it is in.
  bool add(Line& line, bool mayUseReserved);
  void remove(Line& line);
  void clear() { shortages_.clear(); }
  std::vector<Line*> of(QueueId queue) const;

  void noteMoreRoom() { moreRoom_ = true; }
  // Wakes the lines that are on offer, and parks those that no longer are.
  void review();
  // Returns the first few lines of each queue whose footprint fits.
  std::vector<Line*> withRoom() const;

 private:
  struct Shortage {
    Footprint footprint;
    bool mayUseReserved = false;
    bool fits = false;
    std::map<QueueId, LineSet> lines;
  };
  struct ReservedNode {
    NodeId node;
    // This leaves out the reservations.
    Room room;
  };

  std::span<const ReservedNode> reservedNodes();
  bool fits(const Footprint& footprint, bool mayUseReserved);
  void offer(Shortage& shortage, bool fits);

  Cluster& cluster_;
  const Holds& holds_;
  SetAwake setAwake_;
  // The keys mix addresses, so nothing that decides follows their order.
  HashMap<uint64_t, Shortage> shortages_;
  bool moreRoom_ = false;
  std::vector<ReservedNode> reservedNodes_;
  // The log of room changes ended here when they were listed.
  uint64_t listedAt_ = 0;
};

}  // namespace muster::engine
