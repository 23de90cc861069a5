#pragma once

#include <functional>
#include <string>
#include <vector>

#include "launch/cloud/session.h"

namespace muster::launch {

struct StepFile {
  std::string path;
  std::string content;
};

// Its parts happen in the order of the fields. Most steps have one.
struct Step {
  // "Create node pool c-np-0".
  std::string title;
  // Written, with their folders.
  std::vector<StepFile> files;
  // kubectl is pointed at the session's cluster, here and in `equivalent`.
  Arguments command;
  // Applied to the session's cluster, server-side.
  std::vector<manifest::Value> objects;
  // With one, `objects` are only shown: it is the action that applies them.
  std::function<void()> action;
  // What a dry run prints for the action: the kubectl command that does the same, if there is one.
  Arguments equivalent;
  // With growing pauses between them.
  int tries = 1;
  // What is lost, as in "node pool c-np-2". The plan asks before its first step.
  std::string destroys;
};

// Steps that are decided before any is taken.
class Plan {
 public:
  explicit Plan(Session& session) : session_(session) {}

  void add(Step step);
  // Commands that run ten at a time. After a failure no more are started, and those that run are awaited.
  void addTogether(std::string title, std::vector<Step> steps);
  bool empty() const { return stages_.empty(); }

  // A dry run prints the steps to standard output, as a shell script. Otherwise this checks that the programs are
  // installed, asks if anything would be destroyed, and takes the steps with progress on standard error. A failure or
  // Ctrl-C throws Error, which names the step and ends with `toContinue`. The plan is empty afterwards.
  void carryOut(std::string_view toContinue = "Run the same command again to continue.");

 private:
  struct Stage {
    std::string title;
    std::vector<Step> steps;
  };

  Session& session_;
  std::vector<Stage> stages_;
};

// Throws Interrupted at a request to stop.
void pauseFor(Duration duration);

}  // namespace muster::launch
