#pragma once

#include <list>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "kube/watch.h"
#include "launch/jobs/parts.h"

namespace muster::launch {

struct JobEnding {
  // A job that its time limit or an admission check has stopped goes no further by itself.
  enum class How { Succeeded, Failed, Stopped, Deleted };

  How how = How::Succeeded;
  // This follows the job's name: "failed: ...".
  std::string phrase;
};

// Empty while it has not ended, and for a kind that never does.
std::optional<JobEnding> endingOf(const FoundJob& job);
// Whether the job's own status ever says that it has ended.
bool statesItsEnd(const FoundJob& job);

// Keeps a job up to date while the client's loop runs, and its pods too from the first call of `advance`.
class JobWatch {
 public:
  JobWatch(kube::Client& client, FoundJob job);

  // Runs the client's loop for that long, and returns whether anything has changed. Throws Error if the user may not
  // watch the job or its pods.
  bool advance(Duration duration);
  const FoundJob& job() const { return job_; }
  std::vector<manifest::Value> pods() const;
  const std::optional<JobEnding>& ending() const { return ending_; }

 private:
  struct WatchedPods {
    std::map<std::string, manifest::Value> byName;
    std::optional<kube::Watch> watch;
  };

  void watchJob();
  void watchWorkloads();
  void watchPods();
  void end(JobEnding ending);

  kube::Client& client_;
  FoundJob job_;
  std::optional<JobEnding> ending_;
  bool changed_ = true;
  bool jobListed_ = false;
  std::vector<PodQuery> queries_;
  std::list<WatchedPods> pods_;
  std::optional<kube::Watch> jobWatch_;
  std::optional<kube::Watch> workloadWatch_;
};

}  // namespace muster::launch
