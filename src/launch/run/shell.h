#pragma once

#include <string>

#include "launch/cloud/session.h"
#include "launch/jobs/find.h"

namespace muster::launch {

// A job that exists for one shell, and is deleted with this object.
class ShellJob {
 public:
  // From here on, Ctrl-C and the loss of the terminal throw Interrupted from whatever waits.
  explicit ShellJob(Session& session);
  ShellJob(const ShellJob&) = delete;
  ShellJob& operator=(const ShellJob&) = delete;
  ~ShellJob();

  void adopt(FoundJob job) { job_ = std::move(job); }
  // Waits for the job to start, runs the line in rank 0 on this process's own streams, and returns its exit code.
  int run(const std::string& commandLine, bool wantsTerminal);

 private:
  manifest::Value awaitFirstPod();

  Session& session_;
  FoundJob job_;
};

}  // namespace muster::launch
