#pragma once

#include <cstdio>
#include <map>
#include <string>
#include <vector>

#include "kube/client.h"
#include "launch/ranks/lookup.h"

// Doing one thing on many ranks at once.
namespace muster::launch {

// Prints whole lines, each after its rank, so that ranks never mix within one.
class RankPrinter {
 public:
  RankPrinter(FILE* file, std::string prefix) : file_(file), prefix_(std::move(prefix)) {}

  void take(std::string_view bytes);
  void finish();

 private:
  FILE* file_;
  std::string prefix_;
  std::string partial_;
};

struct FanOut {
  std::vector<int> ranks;
  // Empty for each pod's default.
  std::string container;
  // For each rank.
  Duration timeout = kNever;
  bool prefixed = true;
  // The output of a single rank gets no prefix.
  bool bareIfAlone = false;

  // "[ 3] ".
  std::string prefixOf(int rank) const;
};

// What went wrong, by rank.
using RankFailures = std::map<int, std::string>;

// "ranks 1-2: exit code 7", a line for each cause.
std::string describeFailures(const RankFailures& failures);
std::string stillRunning(const FanOut& fanOut);
// Each rank takes a connection or two pipes, and the usual soft limit is 1,024.
void allowManyDescriptors();
// Why nothing can run in this pod, or empty.
std::string whyNotRunning(const manifest::Value& pod);

// `kubectl` is that program with the flags that name the cluster, and any of `exec`'s own, such as --stdin.
std::vector<std::string> kubectlExec(std::vector<std::string> kubectl, const manifest::Value& pod,
                                     const std::string& container, const std::vector<std::string>& command);
// At most `parallel` at a time; 0 is all.
RankFailures execOnRanks(const RankedJob& job, const FanOut& fanOut, const std::vector<std::string>& kubectl,
                         const std::vector<std::string>& command, int parallel);

struct LogOptions {
  bool previous = false;
  bool timestamps = false;
  int tail = -1;
};

// The logs as they are now.
RankFailures printLogsOfRanks(kube::Client& client, const RankedJob& job, const FanOut& fanOut,
                              const LogOptions& options);

}  // namespace muster::launch
