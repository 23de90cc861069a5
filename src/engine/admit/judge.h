#pragma once

#include "engine/admit/displacer.h"

namespace muster::engine {

struct Verdict {
  enum class Kind { Wait, Admit, Preempt };

  Kind kind = Kind::Wait;
  // To wait, the first that it would take.
  Offer offer;
  // Null where quota alone decides.
  std::unique_ptr<Rehearsal> room;
  Displacement displacement;
  // Quota allowed some offer whose pods did not fit, so a change on the nodes may help.
  bool lacksRoom = false;
};

// Works out what a waiting workload can get now. It changes nothing.
class Judge {
 public:
  Judge(Book& book, GangSearch& search) : book_(book), search_(search) {}

  // Flavors for all its pods, by quota alone.
  Offer firstOffer(WorkloadId id, std::vector<std::string>* notes = nullptr);
  // The flavors that it would get if its tree were idle.
  Offer eventualOffer(WorkloadId id);
  Verdict judge(WorkloadId id);
  // Null where quota alone decides.
  std::unique_ptr<Rehearsal> rehearse(WorkloadId id, const model::Grant& grant);
  // Whether the nodes of a granted flavor are asked for only afterwards.
  bool isProvisioned(const WorkloadRecord& record, const model::Grant& grant) const;

 private:
  std::vector<int> fullCounts(WorkloadId id) const;
  Verdict judgeAt(WorkloadId id, std::span<const int> counts);
  Verdict judgeOffer(WorkloadId id, Offer offer);
  bool needsRoom(const WorkloadRecord& record, const model::Grant& grant);

  Book& book_;
  GangSearch& search_;
};

}  // namespace muster::engine
