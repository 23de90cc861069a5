#include <gtest/gtest.h>

#include <algorithm>

#include "base/shell.h"
#include "launch/cluster/blueprint.h"
#include "launch/cluster/software.h"
#include "manifest/yaml.h"
#include "support/failures.h"
#include "support/stand_in_cloud.h"

namespace muster::test {
namespace {

using manifest::Value;

// With no gcloud on PATH.
DryRun plannedCreate(const std::string& flags) {
  const StandInCloud cloud;
  cloud.removeProgram("gcloud");
  const RunResult result = cloud.muster(shellWords("cluster create --dry-run --cluster=c " + flags));
  EXPECT_EQ(result.exitCode, 0) << result.errors;
  return DryRun(result.output);
}

bool hasFlag(const Words& command, std::string_view flag) { return std::ranges::count(command, flag) > 0; }

TEST(ClusterPlan, AttachesTheCheckExactlyWhenPoolsAreQueued) {
  struct Case {
    std::string flags;
    std::string maxNodes;
    bool queued;
  };
  for (const auto& [flags, maxNodes, queued] :
       std::vector<Case>{{"--tpu-type=v5p-32 --flex", "4", false},
                         {"--device-type=l4-1 --flex", "1000", true},
                         {"--device-type=l4-1 --flex --num-slices=2", "1000", false},
                         {"--device-type=n2-standard-4-2 --flex", "1000", true},
                         {"--device-type=l4-1 --spot", "", false}}) {
    SCOPED_TRACE(flags);
    const DryRun run = plannedCreate(flags + " --queue-controller=kueue");
    const Words pool = run.commandsWith("node-pools create").at(0);
    const bool flex = !maxNodes.empty();
    EXPECT_EQ(hasFlag(pool, "--num-nodes=0"), flex);
    EXPECT_EQ(hasFlag(pool, "--max-nodes=" + maxNodes), flex);
    EXPECT_EQ(hasFlag(pool, "--enable-queued-provisioning"), queued);
    EXPECT_EQ(run.object("ClusterQueue")["spec"]["admissionChecks"], queued ? Value::array({"dws-prov"}) : Value());
    EXPECT_EQ(run.object("ResourceFlavor")["metadata"]["annotations"]["muster.dev/autoscaled"].text(),
              flex ? "true" : "");
    EXPECT_EQ(run.object("AdmissionCheck", "dws-prov")["spec"]["parameters"]["name"].text(), "dws-config");
    EXPECT_FALSE(run.object("ProvisioningRequestConfig", "dws-config").isNull());
  }
  for (const int slices : {1, 2}) {
    const DryRun run =
        plannedCreate(fmt::format("--device-type=b200-8 --flex --queue-controller=kueue --num-slices={}", slices));
    EXPECT_TRUE(mentions(run.files.at(0).second, fmt::format("enable_queued_provisioning: {}", slices == 1)));
    EXPECT_FALSE(run.files.at(0).second.contains("static_node_count"));
    EXPECT_EQ(run.object("ClusterQueue")["spec"]["admissionChecks"].items().size(), slices == 1 ? 1 : 0);
  }
}

TEST(ClusterPlan, MarksAutoprovisionedAndPathwaysFlavorsAsAutoscaled) {
  const DryRun run = plannedCreate(
      "--tpu-type=v5p-8 --on-demand --enable-pathways --enable-autoprovisioning --queue-controller=kueue");
  for (const char* flavor : {"1xv5p-8", "cpu-user"}) {
    EXPECT_EQ(run.object("ResourceFlavor", flavor)["metadata"]["annotations"]["muster.dev/autoscaled"].text(), "true");
  }
}

TEST(ClusterPlan, PushesMustersImageBeforeItCreatesTheCluster) {
  const DryRun run = plannedCreate("--tpu-type=v5litepod-8 --spot --project=p --zone=us-west4-a");
  const Words push = run.commandsWith("docker push").at(0);
  EXPECT_TRUE(push.back().starts_with("us-west4-docker.pkg.dev/p/muster/muster:"));
  EXPECT_LT(std::ranges::find(run.commands, push),
            std::ranges::find(run.commands, run.commandsWith("clusters create").at(0)));
  EXPECT_EQ(run.object("Deployment", "muster")["spec"]["template"]["spec"]["containers"].items()[0]["image"].text(),
            push.back());
  EXPECT_TRUE(mentions(manifest::toYaml(run.object("ClusterQueue")), "nominalQuota: 8\n"));
  EXPECT_TRUE(plannedCreate("--tpu-type=v5p-8 --spot --muster-image=m:1").commandsWith("docker ").empty());
}

TEST(ClusterPlan, SizesKueueForTheNodes) {
  EXPECT_EQ(launch::controllerMemoryMebibytes(3413), 4096);
  EXPECT_EQ(launch::controllerMemoryMebibytes(3414), 4097);
  const DryRun run = plannedCreate("--device-type=l4-1 --num-nodes=4994 --spot --queue-controller=kueue");
  EXPECT_EQ(run.commandsWith("\"memory\":\"6000Mi\"").size(), 2);
  EXPECT_TRUE(run.object("Deployment").isNull());
}

TEST(ClusterPlan, GivesTcpxPoolsTheirNetworksAndMergesAddOns) {
  const DryRun run = plannedCreate("--device-type=h100-80gb-8 --spot --queue-controller=kueue --zone=us-east5-a");
  EXPECT_TRUE(hasFlag(run.commandsWith("node-pools create").at(0),
                      "--additional-node-network=network=c-net-4,subnetwork=c-us-east5-sub-4"));
  EXPECT_EQ(run.commandsWith("subnets create").size(), 4);
  EXPECT_EQ(run.object("GKENetworkParamSet", "vpc4")["spec"]["vpcSubnet"].text(), "c-us-east5-sub-4");

  const DryRun ray(StandInCloud()
                       .muster(shellWords("cluster create-ray --cluster=c --tpu-type=v4-16 --ray-version=2.39.0 "
                                          "--spot --enable-lustre-csi-driver --dry-run --queue-controller=kueue"))
                       .output);
  EXPECT_EQ(ray.commandsWith("--addons=LustreCsiDriver,RayOperator ").size(), 1);
  EXPECT_EQ(ray.object("RayCluster")["spec"]["workerGroupSpecs"].items()[0]["numOfHosts"].integer(), 2);
}

TEST(ClusterPlan, KeepsNamesWithinTheCloudsLimits) {
  const std::string longest(40, 'a');
  const DryRun run =
      plannedCreate("--tpu-type=v5p-8 --num-slices=11 --spot --queue-controller=kueue --cluster=" + longest);
  EXPECT_EQ(run.commandsWith("node-pools create").at(10).at(5), longest.substr(0, 34) + "-np-10");
  EXPECT_EQ(launch::deploymentName("p", "us-central1", "c"), "c-1o9vs");
}

TEST(ClusterPlan, RefusesBadFlagsBeforeItCallsAnything) {
  const StandInCloud cloud;
  const std::string tpu = "--cluster=c --tpu-type=v5p-8 ";
  for (const auto& [flags, message] : std::vector<std::pair<std::string, std::string>>{
           {tpu + "--spot --flex", "--spot and --flex exclude each other"},
           {tpu, "exactly one of --on-demand, --reservation, --spot and --flex"},
           {tpu + "--spot --device-type=l4-1", "exactly one of --tpu-type and --device-type"},
           {tpu + "--spot --cluster=" + std::string(41, 'a'), "41 characters: shorten it to at most 40"},
           {tpu + "--spot --cluster='a$(id)'", "only lower-case letters"},
           {tpu + "--spot --zone=us-central1", "not a zone"},
           {tpu + "--spot --project=../x", "not a project"},
           {tpu + "--reservation='$(vars.x)'", "not one reservation's name"},
           {tpu + "--spot --authorized-networks 10.0.0.0/8 10.0.0.300/8", "\"10.0.0.300/8\" is not a range"},
           {tpu + "--spot --custom-cluster-arguments=\"--a='b\"", "not closed"},
           {tpu + "--spot --enable-mtc", "needs --mtc-gcs-bucket"},
           {tpu + "--spot --enable-autoprovisioning --autoprovisioning-min-chips=4", "below the maximum, which is 4"},
           {tpu + "--spot --num-slices=0", "not between"},
           {tpu + "--local --queue-controller=kueue", "no Kueue"},
           {"--tpu-type=v5p-8 --spot", "give --cluster"},
           {"--device-type=b200-8 --spot --cluster=" + std::string(33, 'a'), "at most 32"}}) {
    const RunResult result = cloud.muster(shellWords("cluster create " + flags));
    EXPECT_EQ(result.exitCode, 2) << flags;
    EXPECT_TRUE(mentions(result.errors, message));
  }
  EXPECT_TRUE(cloud.calls().empty());
}

TEST(ClusterPlan, NamesTheFlagsThatHaveNoEffect) {
  const StandInCloud cloud;
  const auto notes = [&](const std::string& flags) {
    const RunResult result = cloud.muster(shellWords("cluster create --dry-run --cluster=c --spot " + flags));
    EXPECT_EQ(result.exitCode, 0) << result.errors;
    return result.errors;
  };
  EXPECT_TRUE(mentions(notes("--tpu-type=v5p-8 --num-nodes=2"), "--num-nodes has no effect except on GPUs"));
  EXPECT_TRUE(mentions(notes("--device-type=l4-1 --num-slices=4"), "--num-slices has no effect"));
  EXPECT_TRUE(mentions(notes("--tpu-type=v5p-8 --local --enable-pd-csi-driver"),
                       "--enable-pd-csi-driver has no effect with --local"));
  EXPECT_FALSE(notes("--tpu-type=v5p-8 --num-slices=2 --enable-pd-csi-driver").contains("no effect"));
}

TEST(ClusterPlan, ChecksItsToolsBeforeItCreatesAnything) {
  const auto refusal = [](const std::string& flags, const std::function<void(StandInCloud&)>& spoil) {
    StandInCloud cloud;
    spoil(cloud);
    const RunResult result = cloud.muster(shellWords("cluster create --cluster=c --device-type=l4-1 " + flags));
    EXPECT_NE(result.exitCode, 0);
    EXPECT_TRUE(cloud.calls("clusters create").empty() && cloud.calls("deploy").empty()) << flags;
    return result.errors;
  };
  EXPECT_TRUE(mentions(refusal("--spot", [](auto& cloud) { cloud.removeProgram("gcloud"); }),
                       "gcloud is not on PATH. Install it"));
  EXPECT_TRUE(
      mentions(refusal("--spot", [](auto& cloud) { cloud.removeProgram("docker"); }), "Or give --muster-image"));
  EXPECT_TRUE(mentions(refusal("--spot", [](auto& cloud) { cloud.failOn("docker info", "no daemon"); }), "no daemon"));
  EXPECT_TRUE(mentions(refusal("--spot", [](auto& cloud) { cloud.failOn("docker push", "Permission denied"); }),
                       "Push the image"));
  EXPECT_TRUE(mentions(refusal("--spot", [](auto& cloud) { cloud.failOn("clusters list", "run: gcloud auth login"); }),
                       "Sign in"));
  EXPECT_TRUE(mentions(refusal("--reservation=r", [](auto& cloud) { cloud.failOn("reservations", "was not found"); }),
                       "has no reservation r in us-central1-a"));
  EXPECT_TRUE(mentions(refusal("--spot --gke-version=1.2.3", [](auto&) {}), "has no version 1.2.3"));
  EXPECT_TRUE(mentions(refusal("--spot --device-type=b200-8", [](auto& cloud) { cloud.removeProgram("terraform"); }),
                       "terraform is not on PATH"));
}

TEST(ClusterPlan, DeletesOnlyTheNamedClusterAndOnlyAfterAsking) {
  const StandInCloud cloud;
  cloud.addCluster("c");
  cloud.addCluster("c-2");
  cloud.addCluster("far", "europe-west4");
  const auto remove = [&](const std::string& flags, const std::string& answer = "") {
    return cloud.muster(shellWords("cluster delete " + flags), answer);
  };
  for (const char* answer : {"", "n\n", "\n"}) {
    EXPECT_TRUE(mentions(remove("--cluster=c", answer).errors, "nothing was changed. Answer y, or give --force"));
  }
  EXPECT_TRUE(
      mentions(remove("--cluster=far --zone=us-central1-a --force").errors, "has no cluster far in us-central1"));
  EXPECT_EQ(remove("--cluster=typo --force").exitCode, 1);
  EXPECT_TRUE(cloud.calls(" delete ").empty());
  EXPECT_EQ(remove("--cluster=c", "y\n").exitCode, 0);
  EXPECT_EQ(remove("--cluster=far --force").exitCode, 0);
  EXPECT_EQ(shellWords(cloud.muster({"cluster", "list"}).output),
            shellWords("NAME LOCATION STATUS VERSION NODES  c-2 us-central1 RUNNING 1.33.5-gke.100 6"));
}

}  // namespace
}  // namespace muster::test
