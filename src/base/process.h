#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/time.h"

namespace muster {

// The path of a program on PATH, or empty.
std::string findProgram(const std::string& name);

struct RunOptions {
  std::string input;
  // NAME=value, on top of this process's own.
  std::vector<std::string> environment;
  // The program is killed after this long, and Error is thrown.
  Duration timeout = kNever;
  // It keeps this process's standard input and standard error, so that it can talk to the user.
  bool interactive = false;
  // It keeps only standard error, where it may ask the user to sign in elsewhere.
  bool showsErrors = false;
};

struct RunResult {
  // 128 + N after signal N.
  int exitCode = 0;
  std::string output;
  std::string errors;
};

// Runs a program to its end. Throws Error if it cannot be started.
RunResult runProgram(const std::vector<std::string>& arguments, const RunOptions& options = {});

struct ProcessUsage {
  double cpuSeconds = 0;
  int64_t peakMemoryBytes = 0;
};

// Names a background process by its id and the moment it started, so a reused id is never taken for it.
class Process {
 public:
  enum class Lifetime { EndsWithParent, Detached };

  // It runs in a session of its own, out of reach of Ctrl-C, and appends all it prints to the log.
  static Process start(const std::vector<std::string>& arguments, const std::string& logPath, Lifetime lifetime);
  // Empty if no process has that id.
  static std::optional<Process> find(int pid);
  Process(int pid, std::string birth) : pid_(pid), birth_(std::move(birth)) {}

  int pid() const { return pid_; }
  const std::string& birth() const { return birth_; }
  bool running() const;
  // Since it started. Empty once it has ended.
  std::optional<ProcessUsage> usage() const;
  void signal(int number) const;
  // Empty if it still runs after the timeout. Only the parent learns the exit code, and only once; others get -1.
  std::optional<int> wait(Duration timeout) const;
  // SIGTERM, then SIGKILL after the grace period. Returns the exit code as `wait` does.
  int stop(Duration grace = 10 * kSecond) const;

 private:
  int pid_;
  std::string birth_;
};

}  // namespace muster
