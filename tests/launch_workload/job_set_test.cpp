#include "launch/workload/pod_template.h"
#include "launch_workload/support.h"
#include "manifest/json.h"
#include "manifest/yaml.h"

namespace muster::test {
namespace {

using manifest::parseYaml;
using manifest::Value;

constexpr std::string_view kCreate = "workload create --workload w --command x --docker-image i ";

struct Made {
  explicit Made(const std::string& flags, std::string_view command = kCreate)
      : set(dry(std::string(command) + flags).object("JobSet")), job(jobOf(set)), pod(job["template"]["spec"]) {
    if (!pod.isNull()) container = pod["containers"].items()[0];
  }

  std::string variable(std::string_view name) const {
    return std::string(entry(container["env"], name)["value"].text());
  }
  const Value& annotation(std::string_view key) const { return job["template"]["metadata"]["annotations"][key]; }
  Value volumeAt(std::string_view path) const {
    return entry(pod["volumes"], entry(container["volumeMounts"], path, "mountPath")["name"].text());
  }

  Value set;
  Value job;
  Value pod;
  Value container;
};

TEST(JobSets, ASmallV5eSliceIsTwoMachinesOfFourChips) {
  const Made made(
      "--tpu-type v5litepod-8 --num-slices 3 --priority very-high --max-restarts 5 -tgps 300 "
      "--docker-image-pull-secret key --restart-on-exit-codes '1, 10-12' --time-limit 1h30m --queue q -n team");
  EXPECT_EQ(made.set["spec"]["replicatedJobs"].items()[0]["replicas"], 3);
  EXPECT_EQ(made.job["parallelism"], 2);
  EXPECT_EQ(made.container["resources"], parseYaml("limits: {google.com/tpu: 4}"));
  EXPECT_EQ(made.pod["imagePullSecrets"], parseYaml("[{name: key}]"));
  EXPECT_EQ(made.pod["priorityClassName"], "very-high");
  EXPECT_EQ(made.pod["terminationGracePeriodSeconds"], 300);
  EXPECT_EQ(made.set["spec"]["failurePolicy"]["maxRestarts"], 5);
  EXPECT_EQ(made.set["metadata"]["namespace"], "team");
  EXPECT_EQ(
      made.set["metadata"]["labels"],
      parseYaml(
          "{xpk.google.com/workload: w, kueue.x-k8s.io/queue-name: q, kueue.x-k8s.io/max-exec-time-seconds: '5400'}"));
  EXPECT_TRUE(mentions(manifest::toJson(made.job["podFailurePolicy"]), "[1,10,11,12,42,127,128,"));
}

TEST(JobSets, TorchrunsExitCodeRestartsUnlessOthersAreListed) {
  const auto restarting = [](const std::string& flags) {
    const Value rules = Made("--device-type l4-1 " + flags).job["podFailurePolicy"]["rules"];
    return manifest::toJson(entry(rules, "FailJob", "action")["onExitCodes"]["values"]);
  };
  EXPECT_TRUE(mentions(restarting(""), "[1,42,127,"));
  EXPECT_TRUE(mentions(restarting("--restart-on-exit-codes 3"), "[3,42,127,"));
}

TEST(JobSets, WithoutAQueueTheTimeLimitIsTheJobsOwn) {
  const Made made("--tpu-type v4-8 --queue '' --time-limit 90s --max-restarts 3");
  EXPECT_TRUE(made.set["spec"]["suspend"].isNull());
  EXPECT_EQ(made.job["activeDeadlineSeconds"], 90);
  EXPECT_EQ(made.set["spec"]["failurePolicy"]["rules"].items()[0],
            parseYaml("{name: DeadlineExceeded, action: FailJobSet, onJobFailureReasons: [DeadlineExceeded]}"));
}

TEST(JobSets, CpuPodsDefineWhatTheirCoordinatorsAddressUses) {
  const Made made("--device-type n2-standard-32-2 --num-slices 3 --env PROCESSES_IN_JOB=9");
  EXPECT_EQ(made.container["resources"]["limits"]["cpu"], "30400m");
  EXPECT_EQ(made.container["env"].items()[0]["name"], "JOBSET_NAME");
  EXPECT_EQ(made.variable("MASTER_ADDR"), "$(JOBSET_NAME)-$(REPLICATED_JOB_NAME)-0-0.$(JOBSET_NAME)");
  EXPECT_EQ(made.variable("JAX_PROCESS_COUNT"), "6");
  EXPECT_EQ(made.variable("PROCESSES_IN_JOB"), "9");
  EXPECT_TRUE(mentions(manifest::toJson(made.pod["affinity"]), R"("operator":"NotIn","values":["default-pool"])"));
}

TEST(JobSets, PlainGpusUseTheirPoolOrTheTopologyGate) {
  const Made pooled("--device-type a100-40gb-4 --num-nodes 3");
  EXPECT_EQ(pooled.job["completions"], 3);
  EXPECT_EQ(pooled.variable("NNODES") + pooled.variable("GPUS_PER_NODE") + pooled.variable("USE_GPUDIRECT"),
            "34fastrak");
  EXPECT_TRUE(mentions(manifest::toJson(pooled.pod["affinity"]), "c-np-0"));
  EXPECT_TRUE(pooled.set["metadata"]["annotations"].isNull());
  const Made gated("--device-type l4-1 --scheduler gke.io/topology-aware-auto");
  EXPECT_EQ(gated.pod["schedulingGates"], parseYaml("[{name: gke.io/topology-aware-auto-w}]"));
  EXPECT_TRUE(gated.pod["affinity"].isNull() && gated.pod["schedulerName"].isNull());
}

TEST(JobSets, EachFastNetworkHasItsSharedMemoryAndInterfaces) {
  const std::vector<std::tuple<std::string, std::string, size_t>> kinds{{"h100-80gb-8", "tcpx", 5},
                                                                        {"h100-mega-80gb-8", "tcpxo", 9},
                                                                        {"h200-141gb-8", "rdma", 10},
                                                                        {"b200-8", "rdma", 10}};
  for (const auto& [device, network, interfaces] : kinds) {
    SCOPED_TRACE(device);
    const Made made("--flex --device-type " + device);
    EXPECT_EQ(made.variable("USE_GPUDIRECT"), network);
    EXPECT_EQ(made.variable("LD_LIBRARY_PATH"), "/usr/local/nvidia/lib64");
    EXPECT_EQ(made.volumeAt("/dev/shm")["emptyDir"],
              parseYaml(network == "rdma" ? "medium: Memory" : "{medium: Memory, sizeLimit: 128Gi}"));
    EXPECT_EQ(manifest::parseJson(made.annotation("networking.gke.io/interfaces").text()).items().size(), interfaces);
    EXPECT_EQ(entry(made.pod["initContainers"], network + "-daemon")["restartPolicy"].text(),
              network == "rdma" ? "" : "Always");
    EXPECT_EQ(made.annotation("devices.gke.io/container." + network + "-daemon").text().contains("/dev/nvidia7"),
              network != "rdma");
    EXPECT_EQ(made.pod["containers"].items().size(), 1);
    EXPECT_EQ(made.pod["serviceAccountName"], "xpk-sa");
    EXPECT_EQ(made.pod["nodeSelector"]["cloud.google.com/gke-queued"], "true");
    EXPECT_TRUE(made.pod["hostNetwork"].isNull() &&
                made.annotation("kueue.x-k8s.io/podset-preferred-topology").isNull());
  }
  EXPECT_EQ(Made("--device-type b200-8").annotation("kueue.x-k8s.io/podset-preferred-topology"),
            "cloud.google.com/gce-topology-host");
}

TEST(JobSets, NullAnnotationsGainTheNetworks) {
  for (const launch::GpuNetwork network :
       {launch::GpuNetwork::Tcpx, launch::GpuNetwork::Tcpxo, launch::GpuNetwork::Rdma}) {
    launch::PodTemplate pod(
        parseYaml("{metadata: {annotations: null}, spec: {volumes: null, containers: [{env: null}]}}"));
    pod.addFastNetwork(network, {"default", "second"});
    const Value& annotations = pod.value()["metadata"]["annotations"];
    EXPECT_EQ(annotations["networking.gke.io/default-interface"], "eth0");
    EXPECT_TRUE(
        mentions(annotations["networking.gke.io/interfaces"].text(), R"({"interfaceName":"eth1","network":"second"})"));
  }
}

TEST(JobSets, CheckpointsTracesAndTensorboard) {
  const Made made(
      "--tpu-type v6e-16 --ramdisk-directory local/ram --mtc-enabled --deploy-stacktrace-sidecar --enable-debug-logs "
      "--use-vertex-tensorboard --storage data");
  EXPECT_EQ(made.volumeAt("/local/ram")["csi"]["driver"], "multitier-checkpoint.csi.storage.gke.io");
  EXPECT_EQ(made.volumeAt("/tmp/debugging")["name"],
            entry(made.pod["initContainers"], "stacktrace-explorer")["volumeMounts"].items()[0]["name"]);
  EXPECT_EQ(made.volumeAt("/data")["persistentVolumeClaim"]["claimName"], "data-pvc");
  EXPECT_EQ(made.annotation("gke-gcsfuse/volumes"), "true");
  EXPECT_EQ(made.variable("TPU_MIN_LOG_LEVEL"), "0");
  EXPECT_EQ(made.variable("EXPERIMENT_NAME"), "c-w");
}

TEST(JobSets, HeadlessPathwaysRunsItsServersUntilDeleted) {
  const Made made(
      "--tpu-type v6e-16 --num-slices 4 --headless --elastic-slices 1 --max-slice-restarts 3 --server-image s "
      "--custom-pathways-worker-args \"--a=1  --b='x $(y)'\" --colocated-python-sidecar-image side",
      "workload create-pathways --workload w ");
  EXPECT_EQ(made.container["args"].items().back(), "--num_elastic_slices=1");
  EXPECT_EQ(entry(made.pod["containers"], "pathways-rm")["args"].items().back(), "--instance_type=tpuv6e:4x4");
  EXPECT_TRUE(made.container["restartPolicy"].isNull() && made.set["spec"]["successPolicy"].isNull());
  const Value workers = jobOf(made.set, 1);
  const Value& worker = workers["template"]["spec"]["containers"].items()[0];
  EXPECT_EQ(workers["backoffLimit"], 12);
  EXPECT_EQ(worker["image"], "s");
  EXPECT_EQ(worker["args"].items().back(), "--b=x $$(y)");
  EXPECT_EQ(workers["template"]["spec"]["initContainers"].items()[0]["image"], "side");
}

TEST(JobSets, MistakesAreNamed) {
  const std::vector<std::pair<std::string, std::string>> mistakes{
      {"--tpu-type v5p-9", "v5p-8"},
      {"--tpu-type v4-8 --device-type l4-1", "exactly one of --tpu-type and --device-type"},
      {"--tpu-type v4-8 --spot --flex", "--spot and --flex exclude each other"},
      {"--tpu-type v4-8 --workload " + std::string(41, 'a'), "shorten it to at most 40"},
      {"--tpu-type v4-8 --use-pathways --workload " + std::string(40, 'a'), "shorten the workload's name by 1"},
      {"--device-type l4-1 --use-pathways", "Pathways needs TPUs"},
      {"--tpu-type v4-8 --script-dir .", "excludes --base-docker-image, --script-dir"},
      {"--tpu-type v4-8 --command ' '", "--command is required"},
      {"--tpu-type v4-8 --num-slices 0", "--num-slices"},
      {"--tpu-type v4-8 --time-limit 0", "--time-limit must be more than 0"},
      {"--tpu-type v4-8 --restart-on-exit-codes 20-10", "from 1 to 255"},
      {"--tpu-type v4-8 --debug-dump-gcs gs://b --env XLA_FLAGS=x", "sets XLA_FLAGS"},
      {"--tpu-type v4-8 --ramdisk-directory dev/shm", "would be mounted at /dev/shm"}};
  for (const auto& [flags, message] : mistakes)
    EXPECT_TRUE(refusedWith(tryDry(std::string(kCreate) + flags), message)) << flags;
  EXPECT_TRUE(refusedWith(tryDry("workload create --workload w --command x --tpu-type v4-8 --script-dir /no/such"),
                          "is not a folder"));
  EXPECT_TRUE(refusedWith(tryDry("workload delete --force --workload ''"), "name is empty"));
  EXPECT_TRUE(refusedWith(tryDry("workload delete --force --filter-by-job ''"), "--filter-by-job is empty"));
  EXPECT_TRUE(refusedWith(tryDry("workload list --filter-by-job '('"), "not a regular expression"));
  EXPECT_TRUE(mentions(tryDry(std::string(kCreate) + "--device-type l4-1 --num-slices 2").errors,
                       "--num-slices has no effect"));
}

}  // namespace
}  // namespace muster::test
