#include <gtest/gtest.h>

#include <algorithm>

#include "attachments/objects.h"
#include "base/process.h"
#include "manifest/json.h"
#include "support/paths.h"

namespace muster::test::objects {
namespace {

using Words = std::vector<std::string>;

class Rehearsal {
 public:
  explicit Rehearsal(const std::string& input) {
    const RunResult result = runProgram({musterBinary(), "simulate", "-f", "-", "-o", "json", "--until", "10m"},
                                        {.input = input, .timeout = 2 * kMinute});
    EXPECT_EQ(result.exitCode, 0) << result.errors;
    json_ = manifest::parseJson(result.output);
  }

  // As "node@seconds", sorted, for the pods whose names start with the prefix.
  Words events(std::string_view prefix, std::string_view type = "bind") const {
    Words found;
    for (const manifest::Value& event : json_["events"].items()) {
      if (event["type"].text() == type && event["pod"].text().starts_with(prefix))
        found.push_back(fmt::format("{}@{}", event["node"].text(), event["t"].number()));
    }
    std::ranges::sort(found);
    return found;
  }

  testing::AssertionResult waits(std::string_view prefix, std::string_view reason) const {
    for (const manifest::Value& it : json_["pods"].items()) {
      if (it["name"].text().starts_with(prefix) && it["phase"].text() == "Pending" &&
          it["message"].text().contains(reason))
        return testing::AssertionSuccess();
    }
    return testing::AssertionFailure() << manifest::toJson(json_["pods"]);
  }

 private:
  manifest::Value json_;
};

std::string timed(const std::string& name, const std::string& arriveAt, const std::string& runFor = "1h") {
  return name + ", annotations: {muster.dev/arrive-at: " + arriveAt + ", muster.dev/run-for: " + runFor + "}";
}

const std::string& twoZones() {
  static const std::string kNodes = node("n1", "a") + node("n2", "b");
  return kNodes;
}

TEST(Volumes, ABoundVolumeDecidesTheNodeAndWhatIsMissingIsNamed) {
  const Rehearsal run(
      twoZones() + volume("affine", onlyAt("n2")) + volumeClaim("c1", "volumeName: affine") +
      object("v1", "PersistentVolume", "zonal, labels: {topology.kubernetes.io/zone: x__b}", "spec: {}") +
      volumeClaim("c2", "volumeName: zonal") + volume("far", onlyAt("n9")) + volumeClaim("c3", "volumeName: far") +
      volumeClaim("c4", "storageClassName: absent") + pod("ok-1", mounts("c1")) + pod("ok-2", mounts("c2")) +
      pod("far", mounts("c3")) + pod("classless", mounts("c4")) + pod("missing", mounts("c5")) +
      pod("late", mounts("c6")) + volumeClaim(timed("c6", "1m"), "storageClassName: ''") +
      volume("spare", onlyAt("n1")) + pod("inline", "volumes: [{name: d, gcePersistentDisk: {pdName: p}}]"));
  EXPECT_EQ(run.events("ok"), (Words{"n2@0", "n2@0"}));
  EXPECT_EQ(run.events("late"), Words{"n1@60"});
  EXPECT_TRUE(run.waits("far", "2 nodes can't provide spec.volumes[data]"));
  EXPECT_TRUE(run.waits("classless", "its StorageClass absent does not exist"));
  EXPECT_TRUE(run.waits("missing", "spec.volumes[data]: the PersistentVolumeClaim c5 does not exist"));
  EXPECT_TRUE(run.waits("inline", "spec.volumes[d].gcePersistentDisk is not supported"));
}

TEST(Volumes, AGangTakesWaitingVolumesWholeOrNotAtAll) {
  const std::string disks = twoZones() + storageClass("local", "kubernetes.io/no-provisioner") +
                            volume("v1", "storageClassName: local, " + onlyAt("n1")) +
                            volume("v2", "storageClassName: local, " + onlyAt("n2")) +
                            volume("tiny", "storageClassName: local, " + onlyAt("n1"), "1Gi");
  const Rehearsal run(disks + gang("a-three", 3, mountsEphemeral("local")) + gang("two", 2, mountsEphemeral("local")));
  EXPECT_EQ(run.events("two"), (Words{"n1@0", "n2@0"}));
  EXPECT_EQ(run.events("a-three"), Words{});
  EXPECT_TRUE(run.waits("a-three", "has no PersistentVolume to take, and its StorageClass local makes none"));
}

TEST(Volumes, ProvisioningFollowsTopologyAndCapacity) {
  const auto capacity = [](const std::string& zone, const std::string& size) {
    return object("storage.k8s.io/v1", "CSIStorageCapacity", zone,
                  "storageClassName: tracked, nodeTopology: {matchLabels: {topology.kubernetes.io/zone: " + zone +
                      "}}, capacity: " + size);
  };
  const Rehearsal run(
      twoZones() + storageClass("tracked", "lvm.example.com") + storageClass("none", "lvm.example.com") +
      object("storage.k8s.io/v1", "CSIDriver", "lvm.example.com", "spec: {storageCapacity: true}") +
      capacity("a", "9Gi") + capacity("b", "10Gi") +
      storageClass("zonal", "disk.example.com",
                   "allowedTopologies: [{matchLabelExpressions: [{key: topology.kubernetes.io/zone, values: [b]}]}]") +
      pod("ok-1", mountsEphemeral("tracked")) + pod("ok-2", mountsEphemeral("zonal")) +
      pod("big", mountsEphemeral("none")));
  EXPECT_EQ(run.events("ok"), (Words{"n2@0", "n2@0"}));
  EXPECT_TRUE(run.waits("big", "has no CSIStorageCapacity of 10Gi"));
}

TEST(Volumes, AProvisionedDiskStaysInItsZone) {
  const std::string disk = twoZones() + storageClass("disk");
  const Rehearsal shared(disk + volumeClaim("c", "storageClassName: disk", "ReadWriteMany") +
                         gang("wide", 2, mounts("c"), 8));
  EXPECT_EQ(shared.events("wide"), (Words{"n1@0", "n2@0"}));
  const Rehearsal zonal(disk + volumeClaim("c", "storageClassName: disk") + gang("wide", 2, mounts("c"), 8));
  EXPECT_EQ(zonal.events("wide"), Words{});
  EXPECT_TRUE(zonal.waits("wide", "can't provide spec.volumes[data]"));

  const Rehearsal kept(
      disk + urgentClass() +
      pod(timed("urgent", "10s", "1m"), "priorityClassName: urgent, nodeSelector: {kubernetes.io/hostname: n1}", 8) +
      object("apps/v1", "StatefulSet", "db",
             "spec: {volumeClaimTemplates: [{metadata: {name: data}, " + claimSpec("storageClassName: disk") +
                 "}], template: {spec: {containers: [{name: c, resources: {requests: {cpu: 1}}}]}}}"));
  EXPECT_EQ(kept.events("db"), (Words{"n1@0", "n1@100"}));
}

TEST(Volumes, AttachLimitsCountASharedVolumeOnce) {
  const std::string limited = node("n1") + storageClass("disk") + volumeClaim("common", "storageClassName: disk") +
                              object("storage.k8s.io/v1", "CSINode", "n1",
                                     "spec: {drivers: [{name: disk.example.com, allocatable: {count: 2}}]}");
  const Rehearsal run(limited + gang("a", 3, mounts("common")) + pod(timed("b", "1s", "9s"), mountsEphemeral("disk")) +
                      pod(timed("c", "2s"), mountsEphemeral("disk")));
  EXPECT_EQ(run.events("a"), (Words{"n1@0", "n1@0", "n1@0"}));
  EXPECT_EQ(run.events("b"), Words{"n1@1"});
  EXPECT_EQ(run.events("c"), Words{"n1@10"});
}

TEST(Volumes, AReadWriteOncePodVolumePassesFromPodToPod) {
  const Rehearsal run(twoZones() + urgentClass() + volume("v", "") +
                      volumeClaim("c", "volumeName: v", "ReadWriteOncePod") +
                      pod(timed("a", "0s", "10s"), mounts("c")) +
                      pod(timed("b", "0s"), mounts("c") + ", nodeSelector: {kubernetes.io/hostname: n2}") +
                      pod(timed("urgent", "20s"), mounts("c") + ", priorityClassName: urgent"));
  EXPECT_EQ(run.events("b"), Words{"n2@10"});
  EXPECT_EQ(run.events("b", "evict"), Words{"n2@20"});
  EXPECT_TRUE(run.events("urgent").at(0).ends_with("@21"));
}

const std::string& twoGpuNodes() {
  static const std::string kNodes = twoZones() + gpuClass() + gpus("n1", 4) + gpus("n2", 2, "80Gi");
  return kNodes;
}

std::string selecting(const std::string& expression) {
  return "selectors: [{cel: {expression: \"" + expression + "\"}}]";
}

TEST(Devices, CountsSelectorsAndConstraintsDecide) {
  const auto firstNodeFor = [](const std::string& request) {
    return Rehearsal(twoGpuNodes() + claimTemplate("t", request) + pod("p", claimsFrom("t"))).events("p");
  };
  const std::string large = selecting("device.capacity['gpu.nvidia.com'].memory.isGreaterThan(quantity('50Gi'))");
  const std::string sameNuma = "{matchAttribute: gpu.nvidia.com/numa}";
  EXPECT_EQ(firstNodeFor(gpuRequest("count: 3")), Words{"n1@0"});
  EXPECT_EQ(firstNodeFor(gpuRequest(large)), Words{"n2@0"});
  EXPECT_EQ(firstNodeFor(gpuRequest("count: 2", sameNuma)), Words{"n1@0"});
  EXPECT_EQ(firstNodeFor(gpuRequest("count: 3", sameNuma)), Words{});
  EXPECT_EQ(firstNodeFor(gpuRequest("count: 2, " + large, sameNuma)), Words{});
  EXPECT_EQ(firstNodeFor("spec: {devices: {requests: [{name: gpu, firstAvailable: [{name: a, deviceClassName: "
                         "gpu.nvidia.com, count: 8}, {name: b, deviceClassName: gpu.nvidia.com, count: 4}]}]}}"),
            Words{"n1@0"});

  const Rehearsal all(twoGpuNodes() + claimTemplate("all", gpuRequest("allocationMode: All")) +
                      claimTemplate("one", gpuRequest("")) + gang("a", 2, claimsFrom("all"), 1, "1m") +
                      pod(timed("b", "1s"), claimsFrom("one")));
  EXPECT_EQ(all.events("a"), (Words{"n1@0", "n2@0"}));
  EXPECT_TRUE(all.events("b").at(0).ends_with("@60"));
}

TEST(Devices, WhatCannotBeHonouredIsNamed) {
  for (const auto& [request, reason] : std::initializer_list<std::pair<std::string, std::string>>{
           {gpuRequest(selecting("device.driver.split('.')[0] == 'gpu'")), "`device.driver.split('.')[0] == 'gpu'`"},
           {gpuRequest(selecting("device.attributes['gpu.nvidia.com'].colour == 1")), "no such key: colour"},
           {gpuRequest(selecting("device.capacity['gpu.nvidia.com'].memory == quantity('5Gi')")),
            "draws on counters that are not all listed"},
           {gpuRequest("adminAccess: true"), "requests[gpu].adminAccess is not supported"},
           {gpuRequest("count: 33"), "a claim can hold 32"},
           {gpuRequest("count: 5"), "3 nodes lack resource.k8s.io/gpu"},
           {"spec: {devices: {requests: [{name: nic, deviceClassName: nic}]}}", "the DeviceClass nic does not exist"},
       }) {
    const std::string partitioned = node("n3") + gpus("n3", 1, "5Gi", "consumesCounters: [{counterSet: s}]");
    EXPECT_TRUE(Rehearsal(twoGpuNodes() + partitioned + claimTemplate("t", request) + pod("p", claimsFrom("t")))
                    .waits("p", reason));
  }
  const Rehearsal absent(twoGpuNodes() + pod("a", claimsFrom("t")) + pod("b", claims("c")));
  EXPECT_TRUE(absent.waits("a", "spec.resourceClaims[gpu]: the ResourceClaimTemplate t does not exist"));
  EXPECT_TRUE(absent.waits("b", "the ResourceClaim c does not exist"));
}

TEST(Devices, PodsThatShareAClaimShareANodeAndFreeItTogether) {
  const Rehearsal run(node("n0", "a", 2) + node("n1") + gpuClass() + gpus("n0", 2) + gpus("n1", 2) +
                      deviceClaim("c", gpuRequest("count: 2")) + claimTemplate("t", gpuRequest("count: 2")) +
                      gang("a", 3, claims("c"), 1, "1m") + pod(timed("b", "30s", "1m"), claims("c")) +
                      pod(timed("c", "0s", "1s"), claims("c") + ", nodeSelector: {kubernetes.io/hostname: n1}") +
                      pod(timed("other", "1s"), claimsFrom("t"), 3));
  EXPECT_EQ(run.events("a"), (Words{"n1@0", "n1@0", "n1@0"}));
  EXPECT_EQ(run.events("b"), Words{"n1@30"});
  EXPECT_EQ(run.events("c"), Words{"n1@0"});
  EXPECT_EQ(run.events("other"), Words{"n1@90"});
}

TEST(Devices, PreemptionFreesOnlyTheDevicesThatAreNeeded) {
  const auto onNuma = [](const std::string& numa) {
    return claimTemplate("numa" + numa, gpuRequest(selecting("device.attributes['gpu.nvidia.com'].numa == " + numa)));
  };
  const Rehearsal run(node("n1") + gpuClass() + gpus("n1", 2) + urgentClass() + onNuma("0") + onNuma("1") +
                      pod("old", claimsFrom("numa1")) + pod(timed("young", "5s"), claimsFrom("numa0")) +
                      pod(timed("next", "6s"), claimsFrom("numa1")) +
                      pod(timed("urgent", "10s", "1m"), claimsFrom("numa1") + ", priorityClassName: urgent"));
  EXPECT_EQ(run.events("", "evict"), Words{"n1@10"});
  EXPECT_EQ(run.events("old", "evict"), Words{"n1@10"});
  EXPECT_EQ(run.events("urgent"), Words{"n1@11"});
  EXPECT_EQ(run.events("next"), Words{"n1@71"});
}

TEST(Devices, AJobSetWhosePodsComeInStagesStartsOnlyIfAllHaveDevices) {
  const auto jobSet = [](int workers) {
    const std::string pods = "template: {" + podSpec(claimsFrom("t")) + "}";
    return twoGpuNodes() + claimTemplate("t", gpuRequest("count: 2")) +
           object("jobset.x-k8s.io/v1alpha2", "JobSet", "set",
                  fmt::format("spec: {{replicatedJobs: [{{name: first, template: {{spec: {{{0}}}}}}}, {{name: rest, "
                              "replicas: {1}, "
                              "dependsOn: [{{name: first, status: Ready}}], template: {{spec: {{{0}}}}}}}]}}",
                              pods, workers));
  };
  EXPECT_EQ(Rehearsal(jobSet(2)).events("set").size(), 3U);
  EXPECT_EQ(Rehearsal(jobSet(3)).events("set").size(), 0U);
}

TEST(Devices, AQueueReclaimsClaimedGpus) {
  std::string input = node("n1") + gpuClass() + gpus("n1", 4) + claimTemplate("t", gpuRequest("count: 2"));
  for (const char* team : {"red", "blue"}) {
    input += object("scheduling.run.ai/v2", "Queue", team,
                    "spec: {resources: {gpu: {quota: 2, limit: -1, overQuotaWeight: 1}, cpu: {quota: -1, limit: -1}, "
                    "memory: {quota: -1, limit: -1}}}");
  }
  const Rehearsal run(input + pod("red-1, labels: {kai.scheduler/queue: red}", claimsFrom("t")) +
                      pod("red-2, labels: {kai.scheduler/queue: red}", claimsFrom("t")) +
                      pod(timed("blue", "1m") + ", labels: {kai.scheduler/queue: blue}", claimsFrom("t")));
  EXPECT_EQ(run.events("red", "evict"), Words{"n1@60"});
  EXPECT_EQ(run.events("blue"), Words{"n1@61"});
}

TEST(Devices, ClaimedGpusCountAgainstAQueuesLimit) {
  const std::string queued = ", labels: {kai.scheduler/queue: team}";
  const std::string team = twoGpuNodes() + claimTemplate("t", gpuRequest("count: 2")) +
                           deviceClaim("c", gpuRequest("count: 2")) +
                           object("scheduling.run.ai/v2", "Queue", "team",
                                  "spec: {resources: {gpu: {quota: 3, limit: 3}, cpu: {quota: -1, limit: -1}, memory: "
                                  "{quota: -1, limit: -1}}}");
  const Rehearsal run(team + pod("a" + queued, claimsFrom("t")) + pod("b" + queued, claimsFrom("t")) +
                      pod("c-1" + queued, claims("c")) + pod("c-2" + queued, claims("c")));
  EXPECT_EQ(run.events("").size(), 1U);
  EXPECT_TRUE(run.waits("b", "queue team has a limit of 3 nvidia.com/gpu"));
}

TEST(Devices, ALimitMustAllowTheMostThatAClaimCanTake) {
  const std::string queued = ", labels: {kai.scheduler/queue: team}";
  const auto under = [](int limit, const std::string& request) {
    return node("n1") + node("n2", "b") + gpuClass() + gpus("n1", 4) + gpus("n2", 1) + claimTemplate("t", request) +
           object("scheduling.run.ai/v2", "Queue", "team",
                  fmt::format("spec: {{resources: {{gpu: {{quota: {0}, limit: {0}}}, cpu: {{quota: -1, limit: -1}}, "
                              "memory: {{quota: -1, limit: -1}}}}}}",
                              limit));
  };
  const std::string fourOrOne =
      "spec: {devices: {requests: [{name: gpu, firstAvailable: [{name: four, deviceClassName: gpu.nvidia.com, count: "
      "4}, "
      "{name: one, deviceClassName: gpu.nvidia.com}]}]}}";
  const auto on = [&](const std::string& name, const std::string& host) {
    return pod(name + queued, claimsFrom("t") + ", nodeSelector: {kubernetes.io/hostname: " + host + "}");
  };
  for (const std::string& request : {gpuRequest("allocationMode: All"), fourOrOne}) {
    const Rehearsal tight(under(3, request) + on("a", "n1"));
    EXPECT_TRUE(tight.waits("a", "a limit of 3 nvidia.com/gpu: 0 in use, and this needs 4")) << request;
    // Once it has its one device, that is all that it pays for.
    const Rehearsal enough(under(5, request) + on("a", "n2") + on("b", "n1"));
    EXPECT_EQ(enough.events("a"), Words{"n2@0"}) << request;
    EXPECT_EQ(enough.events("b"), Words{"n1@0"}) << request;
  }
}

}  // namespace
}  // namespace muster::test::objects
