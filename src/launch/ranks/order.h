#pragma once

#include <string>
#include <vector>

#include "manifest/value.h"

namespace muster::launch {

inline constexpr int kMaxRanks = 100'000;

struct RankedPods {
  // By rank. Null where a rank has no pod.
  std::vector<manifest::Value> pods;
  // The ranks below this belong to an index or a worker's number, and never move. The rest are in order of name.
  int numbered = 0;
  // Its pods come and go in turn, as an array's do, so a rank without one is no fault.
  bool sparse = false;

  // Every rank, or in a sparse job every one that has a pod.
  std::vector<int> all() const;
};

// The one order of a job's pods, whatever order they come in. Without an owner, their names decide, as in SkyPilot.
RankedPods orderByRank(const manifest::Value& owner, std::vector<manifest::Value> pods);

// Each of "3", "0-7" and "1,4-6" picks ranks. The result is sorted. Throws InputError.
std::vector<int> parseRanks(const std::vector<std::string>& choices, int rankCount);
// "0-2, 5".
std::string describeRanks(const std::vector<int>& sorted);

// "Running", "CrashLoopBackOff", or "Missing" for no pod.
std::string stateOfPod(const manifest::Value& pod);
int64_t restartsOfPod(const manifest::Value& pod);
// The given one, else the one that kubectl would choose.
std::string containerOfPod(const manifest::Value& pod, const std::string& given);

}  // namespace muster::launch
