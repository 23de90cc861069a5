#pragma once

#include "bench/recorder.h"
#include "kube/client.h"

namespace muster::bench {

// Creates the jobs on a fixed schedule, which neither a slow server nor a slow scheduler changes.
class Submitter {
 public:
  // Blocks, to look up the kinds.
  Submitter(kube::EventLoop& loop, const kube::Config& config, const Workload& workload, Recorder& recorder,
            std::string run);
  Submitter(const Submitter&) = delete;
  Submitter& operator=(const Submitter&) = delete;
  ~Submitter();

  void start(Time now);

 private:
  struct Attempt {
    int job = 0;
    kube::Request request;
    int tries = 1;
  };

  void pump();
  void send(const Attempt& attempt);
  Time dueTime(int job) const;

  kube::Client client_;
  const Workload& workload_;
  Recorder& recorder_;
  std::string run_;
  TextMap<kube::Resource> resources_;
  Time start_ = 0;
  int next_ = 0;
  std::multimap<Time, Attempt> retries_;
  kube::EventLoop::Timer timer_;
};

}  // namespace muster::bench
