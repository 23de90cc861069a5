#pragma once

#include "control/writes.h"

namespace muster::control {

// A job is what a user submits: the highest owner that muster watches, a PodGroup of plain pods, or one such pod.
struct JobSummary {
  enum class State { Waiting, Starting, Running, Suspended, Stopping, Succeeded, Failed, Deleted };

  Symbol namespaceName;
  std::string name;
  std::string uid;
  Symbol kind;
  // This is the job itself or, if the controller does not list its kind, one of its pods.
  ObjectRef handle;
  Symbol user;
  // This is the name that its user gave, which under Kueue is the LocalQueue's.
  Symbol queue;
  // This is the id in QueueState.
  Symbol queueId;
  // This counts every kind of accelerator, over all the pods that run at once.
  double gpus = 0;
  // The job has this model, or asks for it. It is empty if any will do.
  Symbol model;
  State state = State::Waiting;
  Time created = 0;
  // These are of its present or last run, and kNever where unknown.
  Time started = kNever;
  Time ended = kNever;

  // It waits as this gang, if the engine knows it.
  model::GangId gang = model::kNone;
  // This counts from 1 in its queue, and is 0 for a job that is not in line.
  int place = 0;
  model::Blocker blocker = model::Blocker::None;
  // This names the jobs that must succeed first, with commas between them.
  std::string after;
  // This says why it waits, or how it failed.
  std::string message;

  bool hasEnded() const { return state == State::Succeeded || state == State::Failed || state == State::Deleted; }
};

}  // namespace muster::control
