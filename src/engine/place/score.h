#pragma once

#include "engine/fit/nodes.h"
#include "model/decisions.h"

namespace muster::engine {

// Rates a node for a pod that fits it.
class Scorer {
 public:
  struct Score {
    // Lower is better.
    double cost = 0;
    // For a share of one GPU, this much of the best device is in use. For other pods it is -1.
    int deviceUse = -1;
  };

  Scorer(Nodes& nodes, model::ScorePolicy policy);

  // Learns the mix of GPU pods from arrivals.
  void observe(const Request& request);
  // Adopts the mix seen so far if the count has grown by a quarter. That is rare, so scores can be cached.
  void refresh();
  Score score(NodeId node, const Request& request);
  model::GpuCounts countGpus();

 private:
  // This stands for the common pods that ask for the same GPUs.
  struct Typical {
    struct Variant {
      double perCpu;
      double perMemory;
      double weight;
    };

    int wholeGpus;
    int thousandths;
    std::vector<Variant> variants;
  };
  struct Sighting {
    int64_t count = 0;
    double memory = 0;
  };
  struct Spare {
    double cpu = 0;
    double memory = 0;
    int wholeGpus = 0;
    std::vector<int> parts;
  };
  struct Cached {
    uint64_t key = 0;
    Score score;
  };

  Score compute(const NodeState& node, const Request& request);
  Spare& spareOf(const Room& room);
  Score strandedBy(const Room& room, const Request& request);
  double usable(const Spare& spare) const;

  Nodes& nodes_;
  model::ScorePolicy policy_;
  // The key is whole GPUs, thousandths and CPU.
  std::map<std::tuple<int, int, int64_t>, Sighting> seen_;
  int64_t seenCount_ = 0;
  int64_t refreshedAt_ = 0;
  std::vector<Typical> mix_;
  std::vector<Cached> cache_;
  Spare spare_;
};

}  // namespace muster::engine
