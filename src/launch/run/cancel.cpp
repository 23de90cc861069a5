#include "launch/run/cancel.h"

#include <algorithm>

#include "base/error.h"
#include "launch/jobs/parts.h"
#include "launch/run/create.h"

namespace muster::launch {

void cancelJobs(kube::Client& client, const std::string& space, const std::vector<std::string>& references,
                bool dryRun) {
  std::vector<FoundJob> doomed;
  const auto add = [&](const FoundJob& job) {
    if (std::ranges::count(doomed, job.uid(), &FoundJob::uid) == 0) doomed.push_back(job);
  };
  for (const std::string& reference : references) {
    const FoundJob job = findJob(client, space, reference);
    const FoundJob owner = topOwnerOf(client, job);
    if (isGroupOfPods(job)) {
      std::ranges::for_each(membersOf(client, job), add);
    } else if (owner.uid() != job.uid()) {
      refuse("{} is a part of {}, which would make it again; cancel that", job.reference(), owner.reference());
    }
    add(owner);
  }
  for (const FoundJob& job : doomed) {
    if (!dryRun) deleteJob(client, job);
    fmt::print("{} {}\n", job.reference(), dryRun ? "would be cancelled" : "cancelled");
  }
}

}  // namespace muster::launch
