#pragma once

#include <functional>

#include "promises/moment.h"

// Judges a history by the ten promises. A check accuses only where no exception can apply.
namespace muster::promises {

struct Breach {
  // This is 0 for a run that fails, as on a broken invariant.
  int promise = 0;
  std::string rule;
  Time at = 0;
  std::string facts;
};

struct Verdict {
  std::vector<Breach> breaches;
  // This counts what happened, and how often the checks that have exceptions got past them.
  std::map<std::string, int> coverage;
};

Verdict judge(const World& world, const History& history);

struct Audit {
  const World& world;
  const History& history;
  std::vector<Moment> moments;
  Verdict verdict;

  void accuse(int promise, std::string rule, Time at, std::string facts);
  void cover(const std::string& what) { ++verdict.coverage[what]; }
  // Accuses each job that waits whole, and about which `suspect` has facts for longer than `patience` on end.
  void watch(int promise, const std::string& rule, Duration patience,
             const std::function<std::string(const Moment&, int job)>& suspect);
};

// Promises 1 to 3.
void checkPlacements(Audit& audit);
// Promise 5.
void checkEvictions(Audit& audit);
// Promise 6.
void checkQuotas(Audit& audit);
// Promises 4, 7 and 9.
void checkWaits(Audit& audit);
// Promises 8 and 10.
void checkAnswers(Audit& audit);
// Promises 3 to 6, for services and elastic jobs.
void checkResizing(Audit& audit);
void countCoverage(Audit& audit);

}  // namespace muster::promises
