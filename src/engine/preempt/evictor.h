#pragma once

#include "engine/preempt/prospects.h"
#include "engine/preempt/survey.h"

namespace muster::engine {

// Makes room node by node, always where the next pod costs the least.
class Evictor : public RoomMaker {
 public:
  explicit Evictor(Cluster& cluster) : cluster_(cluster), prospects_(cluster) {}

  // The victims must outlive the searches that follow. Like claimants in one batch share a survey of the nodes.
  void actFor(Victims& victims);
  // Takes every pod that may be taken, cheapest first.
  void takeAll(const Demand& demand);

  NodeId makeRoom(Pool& pool, const Probe& probe) override;
  bool makeQuota(const Breach& breach) override;
  Loss estimate(Pool& pool, const Probe& probe, int pods) override;
  void restart() override { ++attempt_; }

 private:
  struct Offers {
    // The survey only orders the nodes, so it may be out of date: each node is tested when its turn comes.
    Survey surveyed;
    // This attempt has been through so many of them.
    size_t next = 0;
    // This is a heap of nodes to come back to.
    std::vector<PricedNode> deferred;
    uint64_t attempt = 0;
    // The cluster had this version at that attempt.
    uint64_t version = 0;
  };
  struct PricedPod {
    Loss loss;
    PodId pod;
  };

  Offers& surveyFor(Pool& pool, const Probe& probe);
  bool cheaper(const PricedPod& left, const PricedPod& right) const;
  DimSet contended(const Room& room, const Request& request) const;
  bool helps(const Room& room, const Request& request, PodId pod) const;
  void listCandidates(NodeId node, DimSet contended);
  bool mightOpen(NodeId node, const Request& request);
  Loss survey(NodeId node, const Request& request);
  Loss open(NodeId node, const Probe& probe, bool largestFirst);

  Cluster& cluster_;
  Prospects prospects_;
  Victims* victims_ = nullptr;
  uint64_t surveyedFor_ = 0;
  uint64_t attempt_ = 0;
  // The key is of the claimants, the pool and the request.
  std::map<std::tuple<uint64_t, uint64_t, uint64_t>, Offers> surveys_;
  size_t surveyedNodes_ = 0;
  uint64_t surveysOfEpoch_ = 0;
  std::vector<PricedPod> candidates_;
  // These are the pods of the claimant's queue, the dearest first, for makeQuota.
  std::vector<PricedPod> quotaVictims_;
  uint64_t quotaAttempt_ = 0;
  Room scratch_;
};

}  // namespace muster::engine
