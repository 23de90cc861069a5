#pragma once

#include <string>
#include <vector>

#include "launch/jobs/find.h"
#include "launch/run/offer.h"
#include "launch/run/request.h"
#include "launch/workload/site.h"

namespace muster::launch {

// On a job of `run`. It names the Secrets that hold its folder, with commas between them.
inline constexpr std::string_view kWorkdirAnnotation = "muster.dev/workdir";
// On a job that is a shell.
inline constexpr std::string_view kShellAnnotation = "muster.dev/shell";

// What a request's names stand for in its cluster.
struct RunSite : Site {
  bool hasMuster = false;
  std::string kaiQueue;
  std::string volcanoQueue;
  std::string workloadPriority;
  std::string gpuResource;
  std::vector<GpuModel> models;
  std::string sameLabel;
  // The value of muster.dev/after.
  std::string after;
  std::vector<std::string> workdirSecrets;
  // The namespace takes only pods that meet Kubernetes' restricted standard.
  bool restricted = false;
};

// A JobSet, or a Job for an array. Throws InputError.
FoundJob manifestOfRun(const RunRequest& request, const RunSite& site);

}  // namespace muster::launch
