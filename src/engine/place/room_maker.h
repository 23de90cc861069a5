#pragma once

#include "engine/state/cluster.h"

namespace muster::engine {

// A loss is what making room costs. The worst victim decides, then the sum of the work lost.
struct Loss {
  enum class Severity { Nothing, Surplus, WholeGang, LastResort, Impossible };

  Severity kind = Severity::Nothing;
  int queuePriority = 0;
  int priority = 0;
  int64_t work = 0;

  auto operator<=>(const Loss&) const = default;
  Loss& operator+=(const Loss& other) {
    const int64_t total = std::min(work + other.work, int64_t{1} << 61);
    *this = std::max(*this, other);
    work = total;
    return *this;
  }
};

// Lets a search go on where no node has room. A maker acts through the journal, so the search can undo it.
class RoomMaker {
 public:
  virtual ~RoomMaker() = default;

  // Returns a node of the pool that now takes the pod, or kNone.
  virtual NodeId makeRoom(Pool& pool, const Probe& probe) = 0;
  // Lowers the queue's use of the resource, or returns false if it cannot.
  virtual bool makeQuota(const Breach& breach) = 0;
  // Guesses the loss, to choose among topology domains.
  virtual Loss estimate(Pool& pool, const Probe& probe, int pods) = 0;
  // The search has undone some moves.
  virtual void restart() = 0;
};

}  // namespace muster::engine
