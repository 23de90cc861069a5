#pragma once

#include <random>

#include "checker.h"
#include "replicas.h"

namespace muster::test {

// Keeps a cluster oversubscribed with gangs from KAI's, Volcano's and Kueue's queues. A gang ends only once it is whole
// and its nodes are sound, so whatever the scheduler leaves wrong stays for the checker to see.
class Traffic {
 public:
  static constexpr int kNodes = 8;

  Traffic(LiveCluster& cluster, unsigned seed);

  // Reviews the cluster, ends the gangs that are due and starts others. It copes with an API server that is down.
  void tend();
  void stopSubmitting() { submitting_ = false; }
  // After that: a gang that takes all that the queue of this number may have. False if there is no such queue.
  bool fillQueue(size_t number);
  // Submitted, and not yet seen to run whole and end.
  const std::map<std::string, GangText>& open() const { return open_; }
  int ended() const { return ended_; }
  Checker& checker() { return checker_; }
  // What any queue's status says is in use; empty if nothing is.
  std::string reportedUse();

 private:
  void submit(size_t queue, int pods, int gpusEach, bool urgent);
  void end(const std::string& name, const Checker::Gang& gang);

  LiveCluster& cluster_;
  std::mt19937 random_;
  Checker checker_;
  std::map<std::string, GangText> open_;
  std::set<std::string> uncreated_;
  std::map<std::string, Time> endsAt_;
  int submitted_ = 0;
  int ended_ = 0;
  bool submitting_ = true;
};

}  // namespace muster::test
