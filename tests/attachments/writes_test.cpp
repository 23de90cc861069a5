// The order of a live controller's writes, when replies and watches come in awkward orders.
#include <gtest/gtest.h>

#include "attachments/objects.h"
#include "control/controller.h"
#include "manifest/json.h"
#include "manifest/yaml.h"

namespace muster::test::objects {
namespace {

using control::WriteOutcome;
using manifest::Value;

class Writes : public testing::Test {
 protected:
  void apply(const std::string& yaml) {
    manifest::forEachYamlObject(yaml, [&](Value object) {
      const std::string name(object["metadata"]["name"].text());
      object.at("metadata").at("uid") = name;
      store(objects_[name] = std::move(object));
    });
  }

  void change(const std::string& name, const std::string& patch) {
    manifest::applyMergePatch(objects_.at(name), manifest::parseYaml(patch));
    store(objects_.at(name));
  }

  // The binds, evictions and patches until the controller is at rest, such as "bind a, status c".
  std::string step(Duration later = 0) {
    std::string text;
    now_ += later;
    for (int round = 0; round == 0 || controller_.nextStep() <= now_; ++round) {
      if (round == 20) return "never at rest";
      for (const control::Write& write : controller_.step(now_).writes) {
        std::string summary;
        if (const auto* bind = std::get_if<control::Bind>(&write.action)) summary = "bind " + bind->pod.name;
        if (const auto* evict = std::get_if<control::Evict>(&write.action)) summary = "evict " + evict->pod.name;
        if (const auto* patch = std::get_if<control::Patch>(&write.action)) {
          summary = (patch->status ? "status " : "patch ") + patch->object.name;
          patches_[patch->object.name] = write;
        }
        if (!summary.empty()) text += (text.empty() ? "" : ", ") + summary;
      }
    }
    return text;
  }

  // Answers the last patch of that object. None of these patches adds to a list that has items.
  void answer(const std::string& name, WriteOutcome outcome = WriteOutcome::Done) {
    const control::Write& write = patches_.at(name);
    if (outcome == WriteOutcome::Done) change(name, manifest::toJson(std::get<control::Patch>(write.action).patch));
    controller_.settle(write.id, outcome, "no");
  }

  void applyPair(const std::string& first, const std::string& second) {
    apply(object("scheduling.x-k8s.io/v1alpha1", "PodGroup", "pair", "spec: {minMember: 2}") +
          pod("a, labels: {scheduling.x-k8s.io/pod-group: pair}", first, 4) +
          pod("b, labels: {scheduling.x-k8s.io/pod-group: pair}", second, 4));
  }

  void allocate(const std::string& claim) {
    answer(claim);
    ASSERT_EQ(step(), "status " + claim);
    answer(claim);
  }

  std::string why(const std::string& name) { return controller_.explain("default", name).message; }

  control::Controller controller_{control::Options()};
  std::map<std::string, Value> objects_;

 private:
  void store(const Value& stored) {
    controller_.apply(*control::findKind(stored["apiVersion"].text(), stored["kind"].text()), stored, now_);
  }

  std::map<std::string, control::Write> patches_;
  Time now_ = 1000 * kSecond;
};

TEST_F(Writes, AGangHoldsItsRoomUntilItsVolumeIsSeenOrItsPatienceEnds) {
  apply(node("n1") + storageClass("disk") + volumeClaim("c", "storageClassName: disk"));
  applyPair("", mounts("c"));
  ASSERT_EQ(step(), "patch c");
  answer("c");
  EXPECT_EQ(objects_["c"]["metadata"]["annotations"]["volume.kubernetes.io/selected-node"].text(), "n1");
  apply(pod("rival", ""));
  EXPECT_EQ(step(9 * kMinute), "");
  controller_.removePod("default", "rival");
  // The first retry is at once.
  EXPECT_EQ(step(kMinute), "");
  EXPECT_EQ(step(10 * kMinute), "");
  EXPECT_TRUE(why("b").contains("not ready after 10 minutes")) << why("b");
  EXPECT_EQ(step(kMinute), "");

  change("c", "{metadata: {annotations: {pv.kubernetes.io/bind-completed: 'yes'}}, spec: {volumeName: v}}");
  EXPECT_EQ(step(), "");
  apply(volume("v", onlyAt("n1")));
  EXPECT_EQ(step(), "bind a, bind b");
}

TEST_F(Writes, ANodeThatIsCordonedDuringTheWaitGetsNoPod) {
  apply(node("n1") + storageClass("disk") + volumeClaim("c", "storageClassName: disk"));
  applyPair("", mounts("c"));
  ASSERT_EQ(step(), "patch c");
  answer("c");
  change("n1", "spec: {unschedulable: true}");
  apply(volume("v", ""));
  change("c", "{metadata: {annotations: {pv.kubernetes.io/bind-completed: 'yes'}}, spec: {volumeName: v}}");
  EXPECT_EQ(step(), "");
  EXPECT_TRUE(why("a").contains("cordoned")) << why("a");
}

TEST_F(Writes, AGangWhoseNodeGoesDuringTheWaitHoldsNothing) {
  apply(node("n1") + storageClass("disk") + volumeClaim("c", "storageClassName: disk"));
  applyPair("", mounts("c"));
  ASSERT_EQ(step(), "patch c");
  answer("c");
  EXPECT_EQ(step(), "");
  controller_.removeNode("n1");
  EXPECT_EQ(step(5 * kSecond), "");
  EXPECT_TRUE(why("a").contains("no nodes")) << why("a");
}

TEST_F(Writes, AGangThatWaitsForVolumesYieldsToAClaimant) {
  apply(node("n1") + urgentClass() + storageClass("disk") + volumeClaim("c", "storageClassName: disk"));
  applyPair("", mounts("c"));
  ASSERT_EQ(step(), "patch c");
  answer("c");
  apply(pod("claimant", "priorityClassName: urgent", 8));
  ASSERT_EQ(step(kMinute), "evict a");
  apply(volume("v", ""));
  change("c", "{metadata: {annotations: {pv.kubernetes.io/bind-completed: 'yes'}}, spec: {volumeName: v}}");
  EXPECT_EQ(step(), "");
  controller_.removePod("default", "a");
  controller_.removePod("default", "b");
  EXPECT_EQ(step(), "bind claimant");
}

TEST_F(Writes, AGangThatCannotStartGivesItsDevicesBack) {
  apply(node("n1") + gpuClass() + gpus("n1", 2) + deviceClaim("ca", gpuRequest("")) +
        deviceClaim("cb", gpuRequest("")));
  applyPair(claims("ca"), claims("cb"));
  ASSERT_EQ(step(), "patch ca, patch cb");
  allocate("ca");
  EXPECT_EQ(step(), "");
  controller_.removePod("default", "b");
  ASSERT_EQ(step(), "status ca");
  answer("ca");
  answer("cb", WriteOutcome::Refused);
  EXPECT_TRUE(objects_["ca"]["status"]["allocation"].isNull());
  apply(deviceClaim("both", gpuRequest("count: 2")) + pod("other", claims("both")));
  EXPECT_EQ(step(), "patch both");
}

TEST_F(Writes, AClaimantWaitsForItsVictimsClaimToBeDeallocatedAndEvictsNoOther) {
  apply(node("n1") + gpuClass() + gpus("n1", 2) + urgentClass());
  for (const std::string name : {"old", "young"}) {
    apply(deviceClaim("c" + name, gpuRequest("")) + pod(name, claims("c" + name)));
    ASSERT_EQ(step(kMinute), "patch c" + name);
    allocate("c" + name);
    ASSERT_EQ(step(), "bind " + name);
  }
  apply(deviceClaim("c", gpuRequest("")) + pod("claimant", claims("c") + ", priorityClassName: urgent"));
  ASSERT_EQ(step(kMinute), "evict young");
  controller_.removePod("default", "young");
  EXPECT_EQ(step(kSecond), "");
  EXPECT_EQ(step(kMinute), "");
  change("cyoung", "status: null");
  ASSERT_EQ(step(), "patch c");
  allocate("c");
  EXPECT_EQ(step(), "bind claimant");
  EXPECT_EQ(objects_["c"]["status"]["allocation"]["devices"]["results"].items()[0]["device"].text(), "gpu-1");
}

// Under load, Kubernetes 1.34 makes a pod's claim twice, and takes the first off the pod's status.
class WritesForAClaimFromATemplate : public Writes {
 protected:
  void SetUp() override {
    const std::string owned = ", ownerReferences: [{apiVersion: v1, kind: Pod, name: p, uid: p, controller: true}]";
    apply(node("n1") + gpuClass() + gpus("n1", 2) + claimTemplate("t", gpuRequest("")) + pod("p", claimsFrom("t")) +
          deviceClaim("first" + owned, gpuRequest("")) + deviceClaim("second" + owned, gpuRequest("")));
    nameInStatus("{name: gpu, resourceClaimName: first}");
    ASSERT_EQ(step(), "patch first");
  }

  void nameInStatus(const std::string& claim) { change("p", "status: {resourceClaimStatuses: [" + claim + "]}"); }
};

TEST_F(WritesForAClaimFromATemplate, GoOnWithTheOneThatReplacesIt) {
  nameInStatus("{name: gpu, resourceClaimName: second}");
  std::string writes = step();
  answer("first");
  writes += step(5 * kSecond);
  ASSERT_EQ(writes, "patch second");
  allocate("second");
  EXPECT_EQ(step(), "bind p");
}

TEST_F(WritesForAClaimFromATemplate, BindNoPodThatHasLostIt) {
  nameInStatus("");
  EXPECT_EQ(step(), "");
  answer("first");
  EXPECT_EQ(step(5 * kSecond), "");
  EXPECT_TRUE(why("p").contains("spec.resourceClaims[gpu]")) << why("p");
  nameInStatus("{name: gpu, resourceClaimName: second}");
  EXPECT_EQ(step(5 * kSecond), "patch second");
}

TEST_F(Writes, ADeviceThatAnotherSchedulerTookFirstIsNotWritten) {
  apply(node("n1") + gpuClass() + gpus("n1", 2) + deviceClaim("c", gpuRequest("")) + pod("p", claims("c")));
  ASSERT_EQ(step(), "patch c");
  apply(deviceClaim(
      "theirs",
      gpuRequest("") +
          ", status: {allocation: {devices: {results: [{driver: gpu.nvidia.com, pool: n1, device: gpu-0}]}}}"));
  allocate("c");
  EXPECT_EQ(step(), "bind p");
  EXPECT_EQ(objects_["c"]["status"]["allocation"]["devices"]["results"].items()[0]["device"].text(), "gpu-1");
}

}  // namespace
}  // namespace muster::test::objects
