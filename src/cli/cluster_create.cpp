#include "cli/cluster_create.h"

#include <array>

#include "base/shell.h"
#include "base/signals.h"
#include "cli/cluster_target.h"
#include "launch/cloud/names.h"
#include "launch/cluster/cluster.h"
#include "launch/config/user_config.h"

namespace muster::cli {
namespace {

enum class ClusterVerb { Create, Pathways, Ray, Adapt };

std::string driverFlag(const launch::CsiDriver& driver) { return fmt::format("--enable-{}-csi-driver", driver.type); }

class ClusterMaker {
 public:
  explicit ClusterMaker(ClusterVerb verb) : verb_(verb) {
    spec_.pathways = verb == ClusterVerb::Pathways;
    if (verb == ClusterVerb::Adapt) spec_.gpuNodes = 0;
  }

  void addTo(Command& command) {
    target_.addTo(command);
    target_.addForce(command);
    device_.addTo(command);
    capacity_.addTo(command);
    command.option("--num-slices", spec_.slices, "Slices, each a node pool").between(1, 10'000);
    command
        .option("--num-nodes", spec_.gpuNodes,
                verb_ == ClusterVerb::Adapt ? "GPU nodes, if not those it has" : "GPU nodes")
        .between(1, 100'000);
    command.option("--queue-controller", controller_, "What admits workloads and runs JobSets")
        .oneOf({"muster", "kueue"});
    command.option("--muster-image", spec_.musterImage, "Instead of building one with docker").valueName("IMAGE");
    command.option("--kueue-version", spec_.kueueVersion, "With --queue-controller kueue").valueName("VERSION");
    if (verb_ == ClusterVerb::Ray) command.option("--ray-version", spec_.rayVersion, "Such as 2.39.0").required();
    if (verb_ != ClusterVerb::Adapt) addShape(command);
    addFeatures(command);
  }

  int run(const Command& command) {
    catchStopSignals();
    launch::Target target = target_.resolved();
    if (local_ && target_.cluster.empty()) target.cluster = kUsualLocalCluster;
    launch::checkName("cluster", target.cluster);
    launch::Session session(target);
    complete(target.cluster);
    noteIdleFlags(command);
    try {
      verb_ == ClusterVerb::Adapt ? launch::adaptCluster(session, spec_) : create(session);
    } catch (const Interrupted&) {
      fail("interrupted while planning, so nothing was changed. Run the same command again to continue");
    }
    if (session.dryRun()) return 0;
    fmt::print(stderr,
               "Cluster {0} is ready. To run something:\n  muster workload create --cluster {0} --workload hello "
               "--{1}-type {2} --command 'echo hello'\n",
               spec_.name, spec_.device.isTpu() ? "tpu" : "device", spec_.device.name);
    if (local_) {
      fmt::print(stderr, "To point kubectl at it:\n");
      fmt::print("export KUBECONFIG={}\n", shellQuoted(kubeconfig_));
    } else if (session.isGke()) {
      fmt::print("https://console.cloud.google.com/kubernetes/clusters/details/{}/{}/details?project={}\n",
                 session.location(), spec_.name, session.project());
    }
    return 0;
  }

 private:
  void addShape(Command& command) {
    command.toggle("--local", local_, "Make it on this machine, with fake nodes");
    command.duration("--job-run-for", localOptions_.jobRunFor, "With --local: how long a job's pods run");
    command.toggle("--exec", localOptions_.exec, "With --local: serve logs, and run exec's commands on this machine");
    command.option("--gke-version", spec_.gkeVersion, "Instead of the rapid channel's default").valueName("VERSION");
    command.option("--host-maintenance-interval", spec_.maintenanceInterval, "Of the accelerator nodes")
        .oneOf({"AS_NEEDED", "PERIODIC"});
    command.option("--default-pool-cpu-machine-type", spec_.systemMachine, "For the system's own pods")
        .valueName("TYPE");
    command.option("--cluster-cpu-machine-type", oldSystemMachine_, "The older name of that flag").valueName("TYPE");
    command.option("--default-pool-cpu-num-nodes", spec_.systemNodes, "How many of those to start with")
        .between(1, 1000);
    command.toggle("--enable-pathways", spec_.pathways, "Add the CPU pool and quota that Pathways needs");
    command.option("--pathways-gce-machine-type", spec_.pathwaysMachine, "Of that pool").valueName("TYPE");
    command.option("--custom-cluster-arguments", custom_[0], "More arguments for gcloud's `clusters create`");
    command.option("--custom-nodepool-arguments", custom_[1], "More arguments for gcloud's `node-pools create`");
    command.option("--custom-tpu-nodepool-arguments", custom_[2], "The same, for TPU pools only");
    command.toggle("--private", spec_.isPrivate, "Give the nodes no public addresses");
    command
        .option("--authorized-networks", spec_.authorizedNetworks,
                "Who may reach the control plane's address; implies --private")
        .commaSeparated()
        .severalValues()
        .valueName("CIDR");
    addStateBucketFlag(command, spec_.stateBucket);
    command.toggle("--enable-mtc", spec_.checkpoints, "Multi-tier checkpoints");
    command.option("--mtc-ramdisk-size", spec_.checkpointRamdisk, "Their room in memory, such as 32Gi")
        .valueName("SIZE");
    command.option("--mtc-gcs-bucket", spec_.checkpointBucket, "Their bucket").valueName("BUCKET");
    command.option("--mtc-toleration-key", spec_.checkpointToleration, "The taint of their nodes").valueName("KEY");
  }

  void addFeatures(Command& command) {
    command.toggle("--enable-workload-identity", spec_.features.workloadIdentity, "Workload Identity Federation");
    for (size_t i = 0; i < drivers_.size(); ++i) {
      const launch::CsiDriver& driver = launch::csiDrivers()[i];
      command.toggle(driverFlag(driver), drivers_[i], fmt::format("GKE's add-on {}", driver.addon));
    }
    command.toggle("--enable-legacy-lustre-port", spec_.features.legacyLustrePort,
                   "For Lustre instances that use port 6988");
    command.toggle("--enable-autoprovisioning", spec_.autoprovisioning,
                   "Let GKE make node pools as workloads need them");
    command.option("--autoprovisioning-min-chips", spec_.minimumChips, "Chips to keep").between(0, 1e9);
    command.option("--autoprovisioning-max-chips", spec_.maximumChips, "The most chips, if not those of the slices")
        .between(1, 1e9);
    command.toggle("--create-vertex-tensorboard", tensorboard_, "Create a Vertex AI TensorBoard");
    command.option("--tensorboard-name", spec_.tensorboard, "Instead of CLUSTER-tb-instance").valueName("NAME");
    command.option("--tensorboard-region", spec_.tensorboardRegion, "Its region").valueName("REGION");
  }

  void complete(const std::string& name) {
    spec_.name = name;
    spec_.device = device_.device();
    spec_.capacity = capacity_.capacity();
    spec_.reservation = capacity_.reservation;
    spec_.kueue = controller_ == "kueue";
    if (!oldSystemMachine_.empty()) spec_.systemMachine = oldSystemMachine_;
    spec_.clusterArguments = shellWords(custom_[0]);
    spec_.poolArguments = shellWords(custom_[1]);
    spec_.tpuPoolArguments = shellWords(custom_[2]);
    spec_.isPrivate |= !spec_.authorizedNetworks.empty();
    spec_.stateBucket = stateBucketOf(spec_.stateBucket);
    spec_.checkpointBucket = launch::bareBucket(spec_.checkpointBucket);
    for (size_t i = 0; i < drivers_.size(); ++i) {
      const std::string_view type = launch::csiDrivers()[i].type;
      // Checkpoints reach their bucket through Cloud Storage FUSE.
      if (drivers_[i] || (spec_.checkpoints && type == "gcsfuse")) spec_.features.drivers.emplace_back(type);
    }
    if (!tensorboard_ && !spec_.tensorboard.empty()) refuse("--tensorboard-name needs --create-vertex-tensorboard");
    if (tensorboard_ && spec_.tensorboard.empty()) spec_.tensorboard = name + "-tb-instance";
  }

  void noteIdleFlags(const Command& command) const {
    const launch::Device& device = spec_.device;
    if (device.isGpu()) command.noteIdle({"--num-slices"}, "on the number of GPUs; use --num-nodes");
    if (!device.isGpu()) command.noteIdle({"--num-nodes"}, "except on GPUs; use --num-slices");
    if (!spec_.kueue) command.noteIdle({"--kueue-version"}, "without --queue-controller kueue");
    if (!spec_.pathways) command.noteIdle({"--pathways-gce-machine-type"}, "without Pathways");
    if (!spec_.checkpoints) command.noteIdle({"--mtc-toleration-key"}, "without --enable-mtc");
    if (!tensorboard_) command.noteIdle({"--tensorboard-region"}, "without --create-vertex-tensorboard");
    if (local_) {
      std::vector<std::string> flags{"--muster-image",
                                     "--gke-version",
                                     "--host-maintenance-interval",
                                     "--custom-cluster-arguments",
                                     "--custom-nodepool-arguments",
                                     "--custom-tpu-nodepool-arguments",
                                     "--private",
                                     "--authorized-networks",
                                     "--cluster-state-gcs-bucket",
                                     "--enable-mtc",
                                     "--enable-workload-identity",
                                     "--create-vertex-tensorboard"};
      for (const launch::CsiDriver& driver : launch::csiDrivers()) flags.push_back(driverFlag(driver));
      return command.noteIdle(flags, "with --local");
    }
    command.noteIdle({"--job-run-for"}, "without --local");
    if (!device.isTpu()) command.noteIdle({"--custom-tpu-nodepool-arguments"}, "except on TPUs");
    if (device.blueprint) command.noteIdle({"--host-maintenance-interval"}, "on a cluster from a blueprint");
    if (!device.blueprint) command.noteIdle({"--cluster-state-gcs-bucket"}, "except on a cluster from a blueprint");
  }

  void create(launch::Session& session) {
    if (!target_.kubeconfig.empty() || !target_.context.empty()) {
      refuse("--kubeconfig and --context name a cluster that exists: use `muster cluster adapt`");
    }
    if (spec_.capacity == launch::Capacity::Unknown) {
      if (!local_) refuse("give exactly one of --on-demand, --reservation, --spot and --flex");
      spec_.capacity = launch::Capacity::OnDemand;
    }
    if (localOptions_.exec && !local_) refuse("--exec needs --local");
    launch::checkClusterSpec(spec_);
    if (local_) {
      kubeconfig_ = launch::createLocalCluster(session, spec_, localOptions_);
    } else {
      launch::createGkeCluster(session, spec_);
    }
  }

  ClusterVerb verb_;
  TargetFlags target_;
  DeviceFlags device_;
  CapacityFlags capacity_;
  launch::ClusterSpec spec_;
  launch::LocalOptions localOptions_;
  bool local_ = false;
  bool tensorboard_ = false;
  std::array<bool, 5> drivers_{};
  std::array<std::string, 3> custom_;
  std::string controller_ = "muster";
  std::string oldSystemMachine_;
  std::string kubeconfig_;
};

}  // namespace

void addClusterMakers(Command cluster) {
  const auto add = [&](ClusterVerb verb, const std::string& name, const std::string& summary) {
    Command command = cluster.subcommand(name, summary);
    const auto maker = std::make_shared<ClusterMaker>(verb);
    maker->addTo(command);
    command.run([maker, command] { return maker->run(command); });
  };
  add(ClusterVerb::Create, "create", "Create a GKE or local cluster with its queues, or make one match");
  add(ClusterVerb::Pathways, "create-pathways", "The same, ready for Pathways workloads");
  add(ClusterVerb::Ray, "create-ray", "The same, with a RayCluster on its TPUs");
  add(ClusterVerb::Adapt, "adapt", "Add the controller and the queues to a cluster that exists");
}

void addStateBucketFlag(Command& command, std::string& bucket) {
  command.option("--cluster-state-gcs-bucket", bucket, "Holds a blueprint cluster's Terraform state")
      .valueName("BUCKET");
}

std::string stateBucketOf(const std::string& flag) {
  std::string bucket =
      launch::bareBucket(flag.empty() ? launch::configValue(launch::kStateBucketKey).value_or("") : flag);
  launch::checkBucketName("--cluster-state-gcs-bucket", bucket);
  return bucket;
}

}  // namespace muster::cli
