#pragma once

#include "control/history/attempt.h"
#include "sim/simulation.h"

// What `muster explain` finds out.
namespace muster::sim {

struct Target {
  // "podgroup" can mean several.
  std::vector<const control::Kind*> kinds;
  std::string name;
  std::string namespaceName;
  // Offline, an object that is not in that namespace is looked for in the others.
  bool anyNamespace = false;
};

// "job/train", with kubectl's plurals, short names and "kind.group". Throws InputError.
Target parseTarget(std::string_view text);

struct Answer {
  enum class State { Waiting, Running, Finished, Suspended, NoPods };

  std::string_view kind;
  std::string namespaceName;
  std::string name;
  State state = State::NoPods;
  // More about the state, such as how it finished.
  std::string detail;
  control::Membership membership;
  int pods = 0;
  int waitingPods = 0;
  int runningPods = 0;

  // Where it stands, if it is in one of Kueue's queues.
  std::optional<control::Queueing> queueing;
  const control::Kind* objectKind = nullptr;
  // Oldest first, and the moment of the question.
  std::vector<control::Attempt> attempts;
  Time now = 0;

  // The rest is about its wait for admission, or else about one waiting pod and its gang.
  const SimPod* pod = nullptr;
  Duration waited = 0;
  model::Advice advice;
  // The reason is the running scheduler's own word, and nothing was worked out here.
  bool secondHand = false;
  // From now. Where it is absent, `forecast` says why.
  std::optional<Duration> expectedStart;
  std::string forecast;

  bool awaitsAdmission() const { return queueing && queueing->stage < control::Queueing::Stage::Admitted; }
};

// Finds the object and counts its pods. Throws Error if it is not there.
Answer lookUp(Simulation& simulation, const Target& target, bool live);

// Adds the advice, then runs the simulation on, by declared limits alone, until the pod starts.
void investigate(Simulation& simulation, Answer& answer);

}  // namespace muster::sim
