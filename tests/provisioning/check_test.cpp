#include <gtest/gtest.h>

#include <map>

#include "control/outbox.h"
#include "control/provisioning/provisioning.h"
#include "dialect/kueue/workload_status.h"
#include "manifest/json.h"
#include "manifest/yaml.h"
#include "support/failures.h"

namespace muster::control {
namespace {

using manifest::Value;
using test::mentions;
namespace kueue = dialect::kueue;

// The reconciler over a store of objects. The test plays admission and the autoscaler.
class FlexCheck : public testing::Test {
 protected:
  FlexCheck() {
    apply(R"(
{apiVersion: kueue.x-k8s.io/v1beta2, kind: ResourceFlavor, metadata: {name: a3},
 spec: {nodeLabels: {accelerator: h100}, tolerations: [{key: gpu, operator: Exists}]}}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: AdmissionCheck, metadata: {name: dws},
 spec: {controllerName: kueue.x-k8s.io/provisioning-request,
        parameters: {apiGroup: kueue.x-k8s.io, kind: ProvisioningRequestConfig, name: config}}})");
    configure("");
    settle();
  }

  void configure(const std::string& spec) {
    apply(R"({apiVersion: kueue.x-k8s.io/v1beta2, kind: ProvisioningRequestConfig, metadata: {name: config},
              spec: {provisioningClassName: queued, managedResources: [nvidia.com/gpu], )" +
          spec + "}}");
  }

  // Pod sets: one without GPUs, and two alike that have them. Only 3 of the first 4 are admitted.
  void reserve(const std::string& name = "w", const std::string& resource = "nvidia.com/gpu") {
    if (!objects.contains("Workload/" + name)) {
      apply(fmt::format(R"({{apiVersion: kueue.x-k8s.io/v1beta2, kind: Workload,
        metadata: {{name: {0}, namespace: default, annotations: {{provreq.kueue.x-k8s.io/maxRunDurationSeconds: "600"}}}},
        spec: {{podSets: [
          {{name: head, count: 1, template: {{spec: {{containers: [{{resources: {{requests: {{cpu: "1"}}}}}}]}}}}}},
          {{name: a, count: 4, template: {{spec: {{containers: [{{image: a, resources: {{limits: {{{1}: "8"}}}}}}]}}}}}},
          {{name: b, count: 2, template: {{spec: {{containers: [{{image: b, resources: {{limits: {{{1}: "8"}}}}}}]}}}}}}]}}}})",
                        name, resource));
    }
    edit("Workload/" + name, [&](Value& workload) {
      kueue::reserveQuota(workload, manifest::parseYaml(R"({clusterQueue: q, podSetAssignments: [{name: head, count: 1},
        {name: a, count: 3, flavors: {nvidia.com/gpu: a3}}, {name: b, count: 2, flavors: {nvidia.com/gpu: a3}}]})"),
                          {"dws"}, now);
    });
  }

  void admit() {
    edit("Workload/w", [&](Value& it) { kueue::syncAdmitted(it, now); });
  }
  void evict() {
    edit("Workload/w", [&](Value& it) { kueue::evict(it, {"AdmissionCheck", ""}, "", now); });
    edit("Workload/w", [&](Value& it) { kueue::releaseQuota(it, {"Pending", ""}, now); });
  }
  void report(const std::string& request, std::string_view condition, bool holds = true) {
    edit("ProvisioningRequest/" + request, [&](Value& it) {
      kueue::setCondition(it, condition, holds, {"Because", fmt::format("it is {}", condition)}, now);
      it.at("status").at("provisioningClassDetails").at("ResizeRequestName") = "resize-1";
    });
  }

  void apply(const std::string& yaml) {
    manifest::forEachYamlObject(yaml, [this](const Value& it) { store(it); });
  }
  void edit(const std::string& key, const std::function<void(Value&)>& change) {
    Value object = objects.at(key);
    change(object);
    store(object);
    settle();
  }
  void erase(const std::string& key) {
    const Value gone = objects.extract(key).mapped();
    reconciler->forget(refOf(gone));
  }
  void restart() {
    outbox.take();
    reconciler = makeProvisioning(outbox, peers, [this](const Kind& /*kind*/) { return hasRequests; });
    for (const auto& [key, object] : objects) reconciler->observe(refOf(object), object, now);
  }

  void settle() {
    for (int round = 0; reconciler->nextStep() <= now; ++round) {
      ASSERT_LT(round, 100) << "it never comes to rest";
      reconciler->prepare(now);
      for (const Write& write : outbox.take().writes) {
        const WriteOutcome outcome = carryOut(write);
        if (!restartsAtEachWrite) outbox.settle(write.id, outcome, "no quota for objects");
      }
      if (restartsAtEachWrite && std::exchange(writesAtRestart, writes) != writes) restart();
    }
  }

  const Value& check(const std::string& workload = "w") {
    return objects.at("Workload/" + workload)["status"]["admissionChecks"].items()[0];
  }
  // The names of the requests and templates.
  std::string made() const {
    std::string names;
    for (const auto& [key, object] : objects) {
      if (key.starts_with("PodTemplate/") || key.starts_with("ProvisioningRequest/"))
        names += key.substr(key.find('/') + 1) + " ";
    }
    return names;
  }

  Outbox outbox;
  Peers peers;
  bool hasRequests = true;
  std::unique_ptr<Reconciler> reconciler =
      makeProvisioning(outbox, peers, [this](const Kind& /*kind*/) { return hasRequests; });
  std::map<std::string, Value> objects;
  Time now = 1000 * kSecond;
  std::string refusedKind;
  bool restartsAtEachWrite = false;
  int writes = 0;
  int writesAtRestart = 0;
  int serial = 0;

 private:
  static ObjectRef refOf(const Value& object) {
    const Value& metadata = object["metadata"];
    return {findKind(object["apiVersion"].text(), object["kind"].text()), metadata["namespace"].text(),
            std::string(metadata["name"].text()), std::string(metadata["uid"].text())};
  }

  void store(Value object) {
    if (object["metadata"]["uid"].isNull()) object.at("metadata").at("uid") = fmt::format("uid-{}", ++serial);
    objects[fmt::format("{}/{}", object["kind"].text(), object["metadata"]["name"].text())] = object;
    reconciler->observe(refOf(object), object, now);
  }

  WriteOutcome carryOut(const Write& write) {
    ++writes;
    const auto keyOf = [](const ObjectRef& ref) { return fmt::format("{}/{}", ref.kind->name, ref.name); };
    if (const auto* create = std::get_if<Create>(&write.action)) {
      if (create->object.kind->name == refusedKind) return WriteOutcome::Refused;
      EXPECT_FALSE(objects.contains(keyOf(create->object))) << create->object.name << " is made twice";
      store(create->body);
    } else if (const auto* patch = std::get_if<Patch>(&write.action)) {
      Value object = objects.at(keyOf(patch->object));
      manifest::applyMergePatch(object, patch->patch);
      store(object);
    } else {
      erase(keyOf(std::get<Delete>(write.action).object));
    }
    return WriteOutcome::Done;
  }
};

TEST_F(FlexCheck, AsksForTheManagedPodSetsAndPassesTheGrantOn) {
  for (const bool restarts : {false, true}) {
    restartsAtEachWrite = restarts;
    configure(R"(parameters: {maxRunDurationSeconds: "60", tier: gold}, podSetUpdates: {nodeSelector: [
        {key: request, valueFromProvisioningClassDetail: ResizeRequestName}, {key: x, valueFromProvisioningClassDetail: Absent}]})");
    reserve();
    ASSERT_EQ(made(), "ppt-w-dws-1-a ppt-w-dws-1-b w-dws-1 ");
    const Value request = objects.at("ProvisioningRequest/w-dws-1");
    EXPECT_EQ(request["spec"], manifest::parseYaml(R"({provisioningClassName: queued,
        parameters: {maxRunDurationSeconds: "600", tier: gold},
        podSets: [{podTemplateRef: {name: ppt-w-dws-1-a}, count: 3}, {podTemplateRef: {name: ppt-w-dws-1-b}, count: 2}]})"));
    const Value podTemplate = objects.at("PodTemplate/ppt-w-dws-1-a");
    EXPECT_EQ(podTemplate["template"]["spec"], manifest::parseYaml(R"({nodeSelector: {accelerator: h100},
        tolerations: [{key: gpu, operator: Exists}],
        containers: [{image: a, resources: {limits: {nvidia.com/gpu: "8"}, requests: {nvidia.com/gpu: "8"}}}]})"));
    EXPECT_EQ(podTemplate["metadata"]["ownerReferences"].items()[0]["uid"], request["metadata"]["uid"]);
    EXPECT_EQ(request["metadata"]["ownerReferences"].items()[0]["uid"], objects.at("Workload/w")["metadata"]["uid"]);

    report("w-dws-1", "Provisioned", false);
    report("w-dws-1", "Accepted");
    EXPECT_EQ(check()["state"].text(), "Pending");
    EXPECT_EQ(check()["message"].text(), "it is Provisioned");
    report("w-dws-1", "Provisioned");
    EXPECT_EQ(check()["state"].text(), "Ready");
    ASSERT_EQ(check()["podSetUpdates"].items().size(), 2U);
    EXPECT_EQ(check()["podSetUpdates"].items()[1],
              manifest::parseYaml(R"({name: b, nodeSelector: {request: resize-1}, annotations: {
        autoscaling.x-k8s.io/consume-provisioning-request: w-dws-1, autoscaling.x-k8s.io/provisioning-class-name: queued}})"));

    edit("Workload/w", [&](Value& it) { kueue::setCondition(it, kueue::kFinished, true, {"Succeeded", ""}, now); });
    EXPECT_EQ(made(), "");
    erase("Workload/w");
  }
}

TEST_F(FlexCheck, BacksOffAndThenRejects) {
  configure("retryStrategy: {backoffMaxSeconds: 200}");
  int attempt = 0;
  for (const auto& [condition, pause] : {std::pair{"Failed", 60}, {"BookingExpired", 120}, {"Failed", 200}}) {
    reserve();
    report(fmt::format("w-dws-{}", ++attempt), condition);
    EXPECT_EQ(check()["state"].text(), "Retry");
    EXPECT_EQ(check()["requeueAfterSeconds"].integer(), pause);
    EXPECT_TRUE(mentions(check()["message"].text(), condition));
    evict();
    EXPECT_EQ(made(), "");
  }
  reserve();
  report("w-dws-4", "Failed");
  EXPECT_EQ(check()["state"].text(), "Rejected");
}

TEST_F(FlexCheck, ARunningJobKeepsItsRequestUntilItIsRevoked) {
  reserve();
  report("w-dws-1", "Provisioned");
  admit();
  const std::string before = made();
  report("w-dws-1", "BookingExpired");
  configure("parameters: {tier: new}");
  settle();
  erase("ProvisioningRequestConfig/config");
  settle();
  EXPECT_EQ(check()["state"].text(), "Ready");
  EXPECT_EQ(made(), before);
  report("w-dws-1", "CapacityRevoked");
  EXPECT_EQ(check()["state"].text(), "Rejected");
}

TEST_F(FlexCheck, ReplacesAWaitingRequestWhenTheConfigChanges) {
  reserve();
  configure("podSetMergePolicy: IdenticalPodTemplates, parameters: {tier: new}");
  settle();
  EXPECT_EQ(objects.at("ProvisioningRequest/w-dws-1")["spec"]["parameters"]["tier"].text(), "new");
  EXPECT_EQ(made(), "ppt-w-dws-1-a ppt-w-dws-1-b w-dws-1 ");
  configure("podSetMergePolicy: IdenticalWorkloadSchedulingRequirements");
  settle();
  EXPECT_EQ(made(), "ppt-w-dws-1-a w-dws-1 ");
  EXPECT_EQ(objects.at("ProvisioningRequest/w-dws-1")["spec"]["podSets"].items()[0]["count"].integer(), 5);
  report("w-dws-1", "Provisioned");
  EXPECT_EQ(check()["podSetUpdates"].items().size(), 2U);
}

TEST_F(FlexCheck, NeedsNoRequestForOtherResourcesAndCutsLongNames) {
  reserve("w", "cpu");
  EXPECT_EQ(check()["state"].text(), "Ready");
  EXPECT_EQ(made(), "");
  reserve(std::string(250, 'x'));
  // Two templates and a request, each with a space.
  EXPECT_EQ(made().size(), 3U * 254);
}

TEST_F(FlexCheck, SaysWhatIsWrong) {
  const auto active = [&] { return dialect::conditionOf(objects.at("AdmissionCheck/dws"), "Active"); };
  EXPECT_EQ(active()["status"].text(), "True");
  hasRequests = false;
  reconciler->peersChanged();
  settle();
  EXPECT_TRUE(mentions(active()["message"].text(), "no CRD provisioningrequests"));
  hasRequests = true;
  EXPECT_THROW(configure("futureField: 1"), InputError);
  reserve();
  EXPECT_EQ(active()["status"].text(), "False");
  EXPECT_TRUE(mentions(check()["message"].text(), "spec.futureField is not supported"));
  erase("ProvisioningRequestConfig/config");
  settle();
  EXPECT_EQ(active()["message"].text(), "ProvisioningRequestConfig \"config\" not found");

  apply("{apiVersion: v1, kind: PodTemplate, metadata: {name: ppt-w-dws-1-a, namespace: default}}");
  configure("");
  settle();
  EXPECT_TRUE(mentions(check()["message"].text(), "earlier PodTemplate \"ppt-w-dws-1-a\""));
  refusedKind = "ProvisioningRequest";
  erase("PodTemplate/ppt-w-dws-1-a");
  const int before = writes;
  for (int second = 0; second < 600; ++second, now += kSecond) settle();
  EXPECT_EQ(check()["message"].text(), "Error creating ProvisioningRequest \"w-dws-1\": no quota for objects");
  EXPECT_LT(writes - before, 25);
  refusedKind.clear();
  now += 2 * kMinute;
  settle();
  EXPECT_EQ(made(), "ppt-w-dws-1-a ppt-w-dws-1-b w-dws-1 ");
  EXPECT_EQ(check()["message"].text(), "");
}

TEST_F(FlexCheck, LeavesTheWorkToAnActiveKueue) {
  peers.kueue = true;
  reserve();
  EXPECT_EQ(made(), "");
  peers.kueue = false;
  reconciler->peersChanged();
  settle();
  EXPECT_TRUE(mentions(made(), "w-dws-1"));
}

}  // namespace
}  // namespace muster::control
