#include "base/error.h"
#include "base/files.h"
#include "base/signals.h"
#include "cli/cluster_target.h"
#include "cli/run_report.h"
#include "cli/workload_ranks.h"
#include "launch/cloud/objects.h"
#include "launch/run/shell.h"
#include "launch/run/sky_task.h"
#include "launch/run/submit.h"
#include "launch/run/workdir.h"
#include "manifest/reader.h"

namespace muster::cli {
namespace {

struct RunFlags {
  TargetFlags target;
  // These flags go straight into the request. The others may have to win over a task's fields.
  launch::RunRequest request;
  std::string taskFile;
  std::string name;
  int nodes = 1;
  std::string gpus;
  std::string cpus;
  std::string memory;
  std::string image = launch::ImageRequest().base;
  std::string workdir;
  std::string queue;
  std::vector<std::string> command;
  std::vector<std::string> environment;
  std::vector<std::string> volumes;
  std::vector<std::string> annotations;
  std::string sshFolder;
  bool terminal = false;
  bool follow = false;
  std::optional<Flag> nodesFlag, imageFlag, queueFlag, timeLimitFlag;
  // An unset shell variable must not pass for a flag that was left out.
  struct NeverBlank {
    Flag flag;
    const std::string* value;
    std::string name;
  };
  std::vector<NeverBlank> neverBlank;

  Flag addText(Command& to, const std::string& names, std::string& value, const std::string& valueName,
               const std::string& help) {
    const Flag flag = to.option(names, value, help).valueName(valueName);
    neverBlank.push_back({flag, &value, names.substr(names.find("--"))});
    return flag;
  }
};

void readTaskFile(const std::string& path, launch::RunRequest& request) {
  const std::string text = readFile(path);
  try {
    launch::readSkyTask(text, request);
  } catch (const InputError& error) {
    throw error.inFile(manifest::displayName(path));
  }
}

void chooseCommand(const RunFlags& flags, launch::RunRequest& request) {
  launch::WorkloadRequest& common = request.common;
  if (!flags.command.empty()) common.command = launch::commandLineOf(flags.command);
  if (request.interactive && common.command.empty()) common.command = "bash";
  if (request.fromSkyPilot && common.command.empty()) {
    launch::tell("note: the task has nothing to run, so its nodes stay up until you cancel it");
    common.command = "sleep infinity";
  }
  request.nameMayChange = flags.name.empty();
  if (!flags.name.empty()) common.name = flags.name;
  if (common.name.empty()) common.name = launch::jobNameFor(request.interactive ? "shell" : common.command);
}

launch::RunRequest requestOfRun(const RunFlags& flags) {
  for (const auto& [flag, value, name] : flags.neverBlank) {
    if (flag.given() && value->empty()) refuse("{} is empty", name);
  }
  launch::RunRequest request = flags.request;
  launch::WorkloadRequest& common = request.common;
  request.interactive |= flags.terminal;
  if (request.interactive && flags.follow) refuse("-i excludes --follow");
  if (flags.timeLimitFlag->given()) launch::checkTimeLimit(common.timeLimit);
  if (flags.queueFlag->given()) request.queue = flags.queue;
  if (!common.image.variablesFile.empty()) common.environment = launch::readEnvironmentFile(common.image.variablesFile);
  for (const std::string& text : flags.environment) common.environment.push_back(launch::parseVariable(text));
  for (const std::string& text : flags.volumes) request.volumes.push_back(launch::parseVolume(text));
  for (const std::string& text : flags.annotations)
    common.annotations.push_back(launch::parseAssignment(text, "--pod-annotation"));

  if (!flags.taskFile.empty()) readTaskFile(flags.taskFile, request);
  if (flags.nodesFlag->given()) common.nodes = flags.nodes;
  if (flags.imageFlag->given() || common.image.image.empty()) common.image.image = flags.image;
  if (!flags.gpus.empty()) request.gpus = launch::parseGpus(flags.gpus, "--gpus");
  if (!flags.cpus.empty()) request.cpus = launch::parseCpus(flags.cpus, "--cpus");
  if (!flags.memory.empty()) request.memory = launch::parseMemory(flags.memory, "--memory");
  if (!flags.workdir.empty()) request.workdir = flags.workdir;
  chooseCommand(flags, request);
  launch::checkRunRequest(request);
  return request;
}

// The job runs whether or not this works.
void writeAliasesOfTask(const RunFlags& flags, const launch::FoundJob& job) {
  try {
    launch::tell(writeSshAliases(flags.target, job, flags.sshFolder));
  } catch (const Error& error) {
    launch::tell(fmt::format("warning: wrote no SSH aliases: {}", error.what()));
  }
}

int runInShell(launch::Session& session, const launch::RunRequest& request, const std::string& archive, bool terminal) {
  launch::ShellJob shell(session);
  try {
    const launch::FoundJob job =
        launch::submitRun(session, request, offerOfScheduler(session, request.common.space), archive);
    shell.adopt(job);
    reportSubmission(session.client(), job, stderr);
    return shell.run(request.common.command, terminal);
  } catch (const Interrupted&) {
    return 128 + stopSignal();
  }
}

int runJob(const RunFlags& flags) {
  const launch::RunRequest request = requestOfRun(flags);
  const std::string archive =
      request.workdir.empty() ? "" : launch::packWorkdir(request.workdir, request.common.image.variablesFile);
  launch::Session session(flags.target.resolved());
  if (request.interactive && !session.dryRun()) return runInShell(session, request, archive, flags.terminal);
  const launch::FoundJob job =
      launch::submitRun(session, request, offerOfScheduler(session, request.common.space), archive);
  if (session.dryRun()) return 0;
  reportSubmission(session.client(), job, flags.follow ? stderr : stdout);
  if (request.fromSkyPilot && request.array.empty()) writeAliasesOfTask(flags, job);
  return flags.follow ? followToTheEnd(session.client(), job) : 0;
}

void addRunSizeFlags(Command& command, RunFlags& flags) {
  flags.nodesFlag = command.option("--nodes", flags.nodes, "How many pods, which start together")
                        .between(1, launch::kMostRunNodes)
                        .valueName("N");
  flags.addText(command, "--gpus", flags.gpus, "[MODEL:]N", "GPUs for each node, such as 8 or H100:2; otherwise none");
  flags.addText(command, "--cpus", flags.cpus, "N", "CPUs for each node");
  flags.addText(command, "--memory", flags.memory, "SIZE", "Memory for each node, such as 64G");
  flags.addText(command, "--same", flags.request.sameLabel, "LABEL",
                "Keep the nodes in one rack, zone or other node label");
  flags.addText(command, "--array", flags.request.array, "INDEXES",
                "A task for each MUSTER_ARRAY_INDEX; 0-199%16 runs 200, and 16 at a time");
}

void addRunContainerFlags(Command& command, RunFlags& flags) {
  launch::ImageRequest& image = flags.request.common.image;
  flags.imageFlag = flags.addText(command, "--image", flags.image, "IMAGE", "The container's image, which needs bash");
  flags.addText(command, "--image-pull-secret", image.pullSecret, "NAME", "The Secret that lets nodes pull the image");
  flags.addText(command, "--workdir", flags.workdir, "FOLDER",
                "Send this folder, up to 4 MiB compressed, and run in it");
  command.option("--env", flags.environment, "A variable, or NAME for your own value; repeat for more")
      .valueName("NAME=VALUE");
  flags.addText(command, "--env-file", image.variablesFile, "FILE", "Variables, one a line");
  command.option("--volume", flags.volumes, "Mount a claim, secret/NAME or configmap/NAME; repeat for more")
      .valueName("NAME:/PATH[:ro]");
  command.option("--pod-annotation", flags.annotations, "An annotation for every pod; repeat for more")
      .valueName("KEY=VALUE");
}

void addRunQueueFlags(Command& command, RunFlags& flags) {
  launch::WorkloadRequest& common = flags.request.common;
  flags.queueFlag =
      command.option("--queue", flags.queue, "Instead of the namespace's only queue; '' for none").valueName("NAME");
  flags.addText(command, "--priority", common.priority, "CLASS", "A PriorityClass or a WorkloadPriorityClass");
  flags.timeLimitFlag =
      command.duration("--time-limit", common.timeLimit, "Stop it after it has run this long, such as 12h");
  command.option("--max-restarts", common.maxRestarts, "How often it starts again after a failure")
      .between(0, 1e6)
      .valueName("N");
  command.option("--after", flags.request.after, "Start once this job has succeeded; repeat for more").valueName("JOB");
  flags.addText(command, "--notify", flags.request.notify, "URL",
                "Post here when it starts, is evicted, fails or ends");
  flags.addText(command, "--scheduler", common.scheduler, "NAME", "muster where it runs, else default-scheduler");
}

void addRun(Command root) {
  auto flags = std::make_shared<RunFlags>();
  Command command = root.subcommand("run", "Run a command, a sweep, a shell or a SkyPilot task on the cluster");
  command.option("COMMAND", flags->command, "After --, a program and its arguments, or one quoted line for bash");
  flags->addText(command, "--name", flags->name, "NAME", "Otherwise it is named after the command");
  flags->addText(command, "-f,--filename", flags->taskFile, "FILE", "A SkyPilot task; flags win over its fields");
  addRunSizeFlags(command, *flags);
  addRunContainerFlags(command, *flags);
  addRunQueueFlags(command, *flags);
  command.toggle("-i,--stdin", flags->request.interactive, "Wait for it, pass it standard input, and free it on exit");
  command.toggle("-t,--tty", flags->terminal, "The same with a terminal. With no command, -it gives a shell");
  command.toggle("--follow", flags->follow, "Print its logs, and exit with its code");
  flags->addText(command, "--ssh-dir", flags->sshFolder, "FOLDER",
                 "Where a SkyPilot task's aliases go, instead of ~/.ssh");
  command.option("-n,--namespace", flags->request.common.space, "Instead of the context's").valueName("NAME");
  flags->target.addTo(command);
  command.run([flags] { return runJob(*flags); });
}

const Registration kRun(1, addRun);

}  // namespace
}  // namespace muster::cli
