#include "cli/workload_create.h"

#include "base/error.h"
#include "cli/cluster_target.h"
#include "launch/workload/submit.h"

namespace muster::cli {
namespace {

constexpr double kLargestCount = 2147483647;

struct WorkloadCreateFlags {
  TargetFlags target;
  DeviceFlags device;
  CapacityFlags capacity;
  launch::WorkloadRequest request;
  std::vector<std::string> environment;
  std::string environmentFile;
  std::vector<std::string> annotations;
  std::optional<Flag> queue, priority, baseImage, scriptFolder, timeLimit;
};

void addShapeFlags(Command& command, WorkloadCreateFlags& flags) {
  launch::WorkloadRequest& request = flags.request;
  command.option("--workload", request.name, "Its name, of at most 40 characters").required().valueName("NAME");
  command.option("--command", request.command, "What each pod runs, under bash").valueName("TEXT");
  flags.device.addTo(command);
  command.option("--num-slices", request.slices, "Slices of TPUs or CPUs").between(1, 100000).valueName("N");
  command.option("-n,--namespace", request.space, "Instead of the context's").valueName("NAME");
  flags.queue = command.option("--queue", request.queue, "The LocalQueue to wait in; '' for none").valueName("NAME");
  flags.priority =
      command.option("--priority", request.priority, "very-low, low, medium, high, very-high, or another PriorityClass")
          .valueName("NAME");
  command.option("--scheduler", request.scheduler, "muster where it is installed, else default-scheduler")
      .valueName("NAME");
  flags.timeLimit =
      command.duration("--time-limit", request.timeLimit, "Stop it after it has run this long, such as 12h");
  command.option("--max-restarts", request.maxRestarts, "How often it starts again after a failure")
      .between(0, kLargestCount)
      .valueName("N");
  command.option("--ttl-seconds-after-finished", request.keepSeconds, "How long it is kept after its end")
      .between(0, kLargestCount)
      .valueName("SECONDS");
  command.option("--termination-grace-period-seconds", request.graceSeconds, "From SIGTERM to SIGKILL; also -tgps")
      .between(0, kLargestCount)
      .valueName("SECONDS");
  flags.capacity.addTo(command);
}

void addContainerFlags(Command& command, WorkloadCreateFlags& flags) {
  launch::WorkloadRequest& request = flags.request;
  launch::ImageRequest& image = request.image;
  command.option("--docker-image", image.image, "Run this image as it is").valueName("IMAGE");
  flags.baseImage = command.option("--base-docker-image", image.base, "Or copy the script folder to /app over this one")
                        .valueName("IMAGE");
  flags.scriptFolder = command.option("--script-dir", image.scriptFolder, "The folder to copy").valueName("FOLDER");
  command.option("--image-registry", image.registry, "Push the built image here, instead of gcr.io/PROJECT")
      .valueName("HOST/PATH");
  command.option("--docker-image-pull-secret", image.pullSecret, "The Secret that lets nodes pull the image")
      .valueName("NAME");
  command.option("--docker-name", request.containerName, "The container's name").valueName("NAME");
  command.option("--env", flags.environment, "A variable; repeat for more").valueName("NAME=VALUE");
  command.option("--env-file", flags.environmentFile, "Variables, one a line").valueName("FILE");
  command.option("--storage", request.storages, "Attached storage to mount; repeat for more").valueName("NAME");
  command.option("--pod-annotation", flags.annotations, "An annotation for every pod; repeat for more")
      .valueName("KEY=VALUE");
  command.toggle("--enable-debug-logs", request.debugLogs, "Make the TPU runtime log all it can");
  command.option("--colocated-python-sidecar-image", request.pathways.sidecarImage, "A sidecar for Pathways workers")
      .valueName("IMAGE");
  command.toggle("--use-vertex-tensorboard", request.tensorboard, "Point the workload at the cluster's Tensorboard");
  command.option("--experiment-name", request.experiment, "In Tensorboard, instead of CLUSTER-WORKLOAD")
      .valueName("NAME");
}

void addPlainFlags(Command& command, launch::WorkloadRequest& request) {
  command.option("--num-nodes", request.nodes, "Machines of GPUs").between(1, 100000).valueName("N");
  command
      .option("--restart-on-exit-codes", request.restartCodes,
              "Codes that restart it, beside 42 and 127-255, such as 1,10-20; otherwise 1")
      .valueName("LIST");
  command.option("--ramdisk-directory", request.ramdisk, "Mount the checkpoint ramdisk here").valueName("FOLDER");
  command.toggle("--mtc-enabled", request.multiTierCheckpoints, "That ramdisk is the multi-tier one");
  command.option("--debug-dump-gcs", request.dumpBucket, "Upload XLA's dumps here at the end").valueName("gs://PATH");
  command.toggle("--deploy-stacktrace-sidecar", request.stackTraces, "Log the stack traces of TPU programs");
  command.toggle("--use-pathways", request.pathways.enabled, "As create-pathways, with its defaults");
}

void addPathwaysFlags(Command& command, launch::PathwaysRequest& pathways) {
  pathways.enabled = true;
  command.toggle("--headless", pathways.headless, "Run no command; connect to the proxy yourself");
  command.option("--server-image", pathways.serverImage, "For the resource manager and the workers").valueName("IMAGE");
  command.option("--proxy-server-image", pathways.proxyImage, "For the proxy").valueName("IMAGE");
  command.option("--pathways-gcs-location", pathways.scratch, "Pathways' scratch space").valueName("gs://PATH");
  command.option("--custom-pathways-server-args", pathways.serverArguments, "More flags for the resource manager")
      .valueName("FLAGS");
  command.option("--custom-pathways-proxy-server-args", pathways.proxyArguments, "More flags for the proxy")
      .valueName("FLAGS");
  command.option("--custom-pathways-worker-args", pathways.workerArguments, "More flags for the workers")
      .valueName("FLAGS");
  command.option("--elastic-slices", pathways.elasticSlices, "Slices that may be down while it trains")
      .between(0, 100000)
      .valueName("N");
  command.option("--max-slice-restarts", pathways.maxSliceRestarts, "Restarts of an elastic slice")
      .between(0, 100000)
      .valueName("N");
}

int createWorkload(WorkloadCreateFlags& flags) {
  launch::WorkloadRequest& request = flags.request;
  request.device = flags.device.device();
  request.capacity = flags.capacity.capacity();
  request.reservation = flags.capacity.reservation;
  request.queueGiven = flags.queue->given();
  request.priorityGiven = flags.priority->given();
  if (flags.timeLimit->given()) launch::checkTimeLimit(request.timeLimit);
  if (!request.image.image.empty() &&
      (flags.baseImage->given() || flags.scriptFolder->given() || !request.image.registry.empty()))
    refuse("--docker-image is used as it is, so it excludes --base-docker-image, --script-dir and --image-registry");
  if (!flags.environmentFile.empty() && !flags.environment.empty()) refuse("give --env or --env-file, not both");
  if (!flags.environmentFile.empty()) request.environment = launch::readEnvironmentFile(flags.environmentFile);
  request.image.variablesFile = flags.environmentFile;
  for (const std::string& text : flags.environment)
    request.environment.push_back(launch::parseAssignment(text, "--env"));
  for (const std::string& text : flags.annotations)
    request.annotations.push_back(launch::parseAssignment(text, "--pod-annotation"));
  launch::Session session(flags.target.resolved());
  launch::submitWorkload(session, request);
  return 0;
}

}  // namespace

void addCreateCommands(Command workload) {
  for (const bool pathways : {false, true}) {
    auto flags = std::make_shared<WorkloadCreateFlags>();
    Command command = pathways ? workload.subcommand("create-pathways", "Run a command on TPU slices through Pathways")
                               : workload.subcommand("create", "Run a command on TPU slices, GPUs or CPUs");
    addShapeFlags(command, *flags);
    addContainerFlags(command, *flags);
    pathways ? addPathwaysFlags(command, flags->request.pathways) : addPlainFlags(command, flags->request);
    command.toggle("--skip-validation", flags->request.skipFitCheck, "Submit it even if it can never fit");
    command.option("--output-manifest-file", flags->request.manifestFile, "Also write the JobSet here")
        .valueName("FILE");
    flags->target.addTo(command);
    command.run([flags] { return createWorkload(*flags); });
  }
}

}  // namespace muster::cli
