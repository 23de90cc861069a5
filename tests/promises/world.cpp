#include "promises/world.h"

#include <fmt/core.h>

namespace muster::promises {

int JobSpec::pods() const {
  int total = 0;
  for (const Role& role : roles) total += role.count;
  return total;
}

int JobSpec::sizeAt(Time time) const { return time < arrives ? 0 : std::prev(sizes.upper_bound(time))->second; }

int JobSpec::minimumGpus() const {
  int total = 0;
  for (const Role& role : roles) total += role.minimum * role.gpus;
  return total;
}

std::string jobName(int job) { return fmt::format("j{:03}", job); }

std::string nodeName(int node) { return fmt::format("n{}", node); }

std::string describe(const World& world, int job) {
  static constexpr std::array kForms{"Pod",           "Job",          "JobSet",          "KAI group",
                                     "Volcano group", "coscheduling", "bare Workload",   "DaemonSet pod",
                                     "Deployment",    "StatefulSet",  "LeaderWorkerSet", "elastic Job"};
  const JobSpec& spec = world.jobs[job];
  std::string text = fmt::format("{} ({} in {}, priority {}", jobName(job), kForms[static_cast<size_t>(spec.form)],
                                 world.queueOf(job).name, spec.priority);
  for (const Role& role : spec.roles)
    text += fmt::format(", {} of {} pods with {} GPUs", role.minimum, role.count, role.gpus);
  if (spec.strays > 0) text += fmt::format(", {} strays with {} GPUs", spec.strays, spec.strayGpus);
  for (const auto& [at, size] : spec.sizes) text += fmt::format(", {} from {}", size, formatDuration(at));
  return text + ")";
}

}  // namespace muster::promises
