// The commands that act on a job that exists.
#include "cli/cluster_target.h"
#include "cli/run_report.h"
#include "cli/workload_ranks.h"
#include "launch/cloud/objects.h"
#include "launch/jobs/parts.h"
#include "launch/run/cancel.h"
#include "launch/run/priority.h"
#include "launch/run/rerun.h"

namespace muster::cli {
namespace {

struct JobChangeFlags {
  TargetFlags target;
  std::string space;
  std::vector<std::string> names;
  launch::RerunRequest rerun;
  bool follow = false;
  std::string name;
  std::string priorityClass;

  void addTo(Command& command) {
    command.option("-n,--namespace", space, "Instead of the context's").valueName("NAME");
    target.addTo(command);
  }
};

// Even a dry run has to find the job.
struct JobChangeSession {
  explicit JobChangeSession(const JobChangeFlags& flags)
      : reading(flags.target.resolvedForReading()), space(launch::namespaceOf(reading, flags.space)) {}

  launch::Session reading;
  std::string space;
};

void addCancel(Command root) {
  auto flags = std::make_shared<JobChangeFlags>();
  Command command = root.subcommand("cancel", "End jobs and delete them, with their logs");
  command.option("NAME", flags->names, "One job or more; KIND/NAME if two share a name").required();
  flags->addTo(command);
  command.run([flags] {
    JobChangeSession session(*flags);
    launch::cancelJobs(session.reading.client(), session.space, flags->names, flags->target.dryRun);
    return 0;
  });
}

void addRerun(Command root) {
  auto flags = std::make_shared<JobChangeFlags>();
  Command command = root.subcommand("rerun", "Submit a copy of a job, with the code that it had");
  command.option("NAME", flags->rerun.reference, "The job; KIND/NAME if two share the name").required();
  command.option("--name", flags->rerun.name, "The copy's name, instead of NAME-2").valueName("NAME");
  command.option("--after", flags->rerun.after, "Start once this job has succeeded; repeat for more").valueName("JOB");
  command.toggle("--follow", flags->follow, "Print its logs, and exit with its code");
  flags->addTo(command);
  command.run([flags] {
    JobChangeSession session(*flags);
    kube::Client& client = session.reading.client();
    flags->rerun.space = session.space;
    flags->rerun.dryRun = flags->target.dryRun;
    const launch::FoundJob job = launch::rerunJob(client, flags->rerun);
    if (flags->target.dryRun) return 0;
    reportSubmission(client, job, flags->follow ? stderr : stdout);
    return flags->follow ? followToTheEnd(client, job) : 0;
  });
}

void addPriority(Command root) {
  auto flags = std::make_shared<JobChangeFlags>();
  Command command = root.subcommand("priority", "Give a job another priority, without restarting it");
  command.option("NAME", flags->name, "The job; KIND/NAME if two share the name").required();
  command.option("CLASS", flags->priorityClass, "A PriorityClass or a WorkloadPriorityClass").required();
  flags->addTo(command);
  command.run([flags] {
    JobChangeSession session(*flags);
    kube::Client& client = session.reading.client();
    const launch::FoundJob job = launch::topOwnerOf(client, launch::findJob(client, session.space, flags->name));
    launch::changePriority(client, job, flags->priorityClass, offerOfScheduler(session.reading, session.space),
                           flags->target.dryRun);
    return 0;
  });
}

const Registration kLogsAndExec(3, addLogsAndExec);
const Registration kCancel(4, addCancel);
const Registration kRerun(5, addRerun);
const Registration kPriority(6, addPriority);

}  // namespace
}  // namespace muster::cli
