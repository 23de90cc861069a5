#pragma once

#include "dialect/history/attempt.h"
#include "dialect/history/fault.h"
#include "sim/job_state.h"
#include "sim/target.h"

// What `muster explain` finds out.
namespace muster::sim {

// An answer holds no pointer into the simulation that gave it.
struct Answer {
  enum class State { Waiting, Running, Finished, Suspended, NoPods, Starting };
  // What a waiting object waits for.
  enum class Obstacle {
    // The engine's advice says.
    Advised,
    // The running scheduler has not started it, although a replay of the cluster does.
    Scheduler,
    // The API server refuses its pods.
    PodCreation,
    // A pod has its node, and a container that cannot run.
    Container,
    // A pod is on a node that does not answer.
    SilentNode,
    // Another job must succeed first.
    Predecessor,
  };

  control::ObjectRef object;
  State state = State::NoPods;
  // This says more about the state, such as how it finished.
  std::string detail;
  std::optional<Ending> end;
  control::Membership membership;
  int64_t pods = 0;
  int64_t waitingPods = 0;
  int64_t runningPods = 0;

  // If it is in one of Kueue's queues, `queued` is the object that stands in line for it: itself, its owner or its pod.
  std::optional<control::Queueing> queueing;
  control::ObjectRef queued;
  // The oldest comes first.
  std::vector<dialect::Attempt> attempts;
  std::vector<dialect::Fault> faults;
  // This object has the faults, and may have a FailureLog. The command adds that, if the user may read it.
  std::optional<control::ObjectRef> faultHolder;
  manifest::Value failureLog;
  std::vector<Symbol> spares;
  // The moment of the question.
  Time now = 0;
  // This is how long it has waited, or did before it started. The wait for admission is part of it.
  Duration waited = 0;

  // The rest is about its wait for admission, or else about one waiting pod and its gang.
  std::string waitingPod;
  Obstacle obstacle = Obstacle::Advised;
  model::Advice advice;
  // The running scheduler has written this on the Workload or the pod.
  std::string schedulerMessage;
  // The user cannot see the cluster, so nothing was worked out here.
  bool secondHand = false;
  // The running scheduler has given the advice and the forecast.
  bool fromScheduler = false;
  // This counts from now. Where it is absent, `forecast` says why.
  std::optional<Duration> expectedStart;
  std::string forecast;

  bool awaitsAdmission() const { return queueing && queueing->stage < control::Queueing::Stage::Admitted; }
  // Whether the engine has more to say of its wait.
  bool awaitsScheduler() const {
    return state == State::Waiting && obstacle == Obstacle::Advised && (awaitsAdmission() || !waitingPod.empty());
  }
};

// Says what state the object is in. `ended` is what Options::onAttempt was told. Throws as locate() does.
Answer lookUp(Simulation& simulation, const Target& target, const std::vector<dialect::Attempt>& ended = {});

}  // namespace muster::sim
