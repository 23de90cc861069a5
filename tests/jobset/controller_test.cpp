#include "control/controller.h"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include "dialect/core/fields.h"
#include "manifest/yaml.h"
#include "sim/store.h"

namespace muster::control {
namespace {

using manifest::Value;

Value parsed(const std::string& yaml) {
  Value result;
  manifest::forEachYamlObject("{apiVersion: v1, kind: Wrapper, it: " + yaml + "}",
                              [&](const Value& object) { result = object["it"]; });
  return result;
}

std::string role(const std::string& name, const std::string& more = "", const std::string& podSpec = "") {
  return "{name: " + name + ", " + more + " template: {spec: {parallelism: 2, completions: 2, template: {spec: {" +
         podSpec + " containers: [{name: c, volumeMounts: [{name: data}]}]}}}}}, ";
}

// The controller and an API server, with the test as the Job controller. The JobSet is default/s.
class JobSetController : public testing::Test {
 protected:
  void give(const std::string& spec, const std::string& annotations = "") {
    store_.commit(
        store_.add(jobSetKind_, parsed("{apiVersion: jobset.x-k8s.io/v1alpha2, kind: JobSet, metadata: {name: "
                                       "s, namespace: default, annotations: {" +
                                       annotations + "}}, spec: {" + spec + "}}")));
    rest();
  }

  void rest(Duration later = 0) {
    now_ += later;
    for (int round = 0; round < 50; ++round) {
      const Step step = controller_->step(now_);
      for (const Problem& problem : step.problems) problems_ += problem.message + "\n";
      if (step.writes.empty()) return;
      for (const Write& write : step.writes) {
        ++writes_;
        const sim::Store::Answer answer = carryOut(write);
        controller_->settle(write.id, answer.outcome, answer.detail);
      }
    }
    FAIL() << "the controller does not come to rest";
  }

  sim::Store::Answer carryOut(const Write& write) {
    if (const auto* patch = std::get_if<Patch>(&write.action)) return store_.carryOut(*patch);
    if (const auto* removal = std::get_if<Delete>(&write.action)) return store_.carryOut(*removal);
    const auto& create = std::get<Create>(write.action);
    return create.object.kind->name == refusedKind_ ? sim::Store::Answer{WriteOutcome::Refused}
                                                    : store_.carryOut(create);
  }

  // As after a crash: a new controller, which knows only what is stored.
  void restartController() {
    controller_.emplace(Options{.schedulerNames = {"muster"}});
    for (const sim::StoredObject& object : store_.objects()) {
      if (!object.gone) deliver(object);
    }
    rest();
  }

  void deliver(const sim::StoredObject& object) {
    if (object.kind == &serviceKind()) return;
    if (object.gone) return controller_->remove(*object.kind, "default", object.name);
    controller_->apply(*object.kind, object.value(), now_);
  }

  void patch(const Kind& kind, const std::string& name, const std::string& yaml) {
    const Value body = parsed(yaml);
    ASSERT_EQ(store_.carryOut(Patch{{&kind, "default", name}, body, !body["status"].isNull()}).outcome,
              WriteOutcome::Done);
  }
  void report(const std::string& job, const std::string& status) {
    patch(jobKind_, job, "{status: {" + status + "}}");
    rest();
  }
  void complete(const std::string& job) { report(job, "conditions: [{type: Complete, status: 'True'}]"); }
  static std::string failure(const std::string& reason = "BackoffLimitExceeded", const std::string& message = "m") {
    return "conditions: [{type: Failed, status: 'True', reason: " + reason + ", message: " + message + "}]";
  }

  // "s-a-0@1 s-b-0@1": each with its attempt, a z if it is suspended and an x if it is being deleted.
  std::string jobs() const {
    std::string text;
    for (const sim::StoredObject& object : store_.objects()) {
      if (object.gone || object.kind != &jobKind_) continue;
      text += fmt::format("{}{}@{}{}{}", text.empty() ? "" : " ", object.name,
                          object.value()["metadata"]["labels"]["jobset.sigs.k8s.io/restart-attempt"].text(),
                          object.value()["spec"]["suspend"].boolean() ? "z" : "", object.deleting() ? "x" : "");
    }
    return text;
  }
  sim::StoredObject* find(const Kind& kind, const std::string& name) const {
    return store_.find(kind, "default", name);
  }
  const Value& podTemplate(const std::string& job) const { return find(jobKind_, job)->value()["spec"]["template"]; }
  const Value& status() const { return find(jobSetKind_, "s")->value()["status"]; }
  // "True/Reason", or "/".
  std::string condition(std::string_view type) const {
    const Value& found = dialect::findCondition(status()["conditions"], type);
    return fmt::format("{}/{}", found["status"].text(), found["reason"].text());
  }

  const Kind& jobKind_ = *findKind("batch/v1", "Job");
  const Kind& jobSetKind_ = *findKind("jobset.x-k8s.io/v1alpha2", "JobSet");
  const Kind& claimKind_ = *findKind("v1", "PersistentVolumeClaim");
  Time now_ = 1000 * kSecond;
  std::optional<Controller> controller_{Options{.schedulerNames = {"muster"}}};
  sim::Store store_{[this] { return now_; }, [this](const sim::StoredObject& object) { deliver(object); }};
  std::string refusedKind_;
  std::string problems_;
  int writes_ = 0;
};

TEST_F(JobSetController, MakesAJobAgainThatItsStoppedPodsFailedAndSpendsNoRestart) {
  give(
      "failurePolicy: {maxRestarts: 0}, replicatedJobs: [{name: a, template: {spec: {podFailurePolicy: {rules: []}, "
      "template: {spec: {containers: [{name: c}]}}}}}]");
  report("s-a-0", "active: 1");
  const std::string first(find(jobKind_, "s-a-0")->value()["metadata"]["uid"].text());
  for (const char* suspend : {"true", "false"}) {
    patch(jobSetKind_, "s", fmt::format("{{spec: {{suspend: {}}}}}", suspend));
    rest();
    report("s-a-0", "active: 0, terminating: 1");
    EXPECT_EQ(jobs(), "s-a-0@0z") << "it must stay suspended for as long as its old pod can fail it";
  }
  report("s-a-0", "terminating: 0, conditions: [{type: FailureTarget, status: 'True'}]");
  EXPECT_EQ(jobs(), "s-a-0@0z");
  report("s-a-0", failure("PodFailurePolicy"));
  EXPECT_EQ(jobs(), "s-a-0@0");
  EXPECT_NE(find(jobKind_, "s-a-0")->value()["metadata"]["uid"].text(), first);
  EXPECT_EQ(condition("Failed"), "/");

  report("s-a-0", failure("PodFailurePolicy"));
  EXPECT_EQ(condition("Failed"), "True/ReachedMaxRestarts");
}

TEST_F(JobSetController, GivesEachJobItsIndexesAndHostName) {
  give("coordinator: {replicatedJob: b, jobIndex: 1}, network: {subdomain: net}, replicatedJobs: [" +
       role("a", "groupName: g, replicas: 2,") + role("other") + role("b", "groupName: g, replicas: 2,") + "]");
  EXPECT_EQ(jobs(), "s-a-0@0 s-a-1@0 s-other-0@0 s-b-0@0 s-b-1@0");
  const Value& job = find(jobKind_, "s-b-1")->value();
  const Value expected = parsed(
      "{jobset-name: s, replicatedjob-name: b, replicatedjob-replicas: '2', global-replicas: '5', job-index: '1', "
      "job-global-index: '4', group-name: g, group-replicas: '4', job-group-index: '3', coordinator: s-b-1-0.net, "
      "job-key: '1f2adcc0d600e0bd8423ac555ca33a8458358b61'}");
  for (const Value* metadata : {&job["metadata"], &job["spec"]["template"]["metadata"]}) {
    for (const auto& [key, value] : expected.members()) {
      EXPECT_EQ((*metadata)["labels"]["jobset.sigs.k8s.io/" + key].text(), value.text()) << key;
      EXPECT_EQ((*metadata)["annotations"]["jobset.sigs.k8s.io/" + key].text(), value.text()) << key;
    }
  }
  EXPECT_EQ(job["spec"]["completionMode"].text(), "Indexed");
  EXPECT_EQ(podTemplate("s-b-1")["spec"]["restartPolicy"].text(), "OnFailure");
  EXPECT_EQ(podTemplate("s-b-1")["spec"]["subdomain"].text(), "net");
  ASSERT_NE(find(serviceKind(), "net"), nullptr);
  EXPECT_EQ(find(serviceKind(), "net")->value()["spec"],
            parsed("{clusterIP: None, selector: {jobset.sigs.k8s.io/jobset-name: s}, publishNotReadyAddresses: true}"));
}

TEST_F(JobSetController, StartsJobsAsTheirDependenciesAreMet) {
  give("replicatedJobs: [" + role("a", "replicas: 2,") + role("b", "dependsOn: [{name: a, status: Ready}],") +
       role("c", "dependsOn: [{name: b, status: Complete}],") + "]");
  report("s-a-0", "active: 2, ready: 2");
  report("s-a-1", "active: 2, ready: 1");
  EXPECT_EQ(jobs(), "s-a-0@0 s-a-1@0");
  EXPECT_EQ(status()["replicatedJobsStatus"].items()[0],
            parsed("{name: a, ready: 1, active: 2, succeeded: 0, failed: 0, suspended: 0}"));
  report("s-a-1", "succeeded: 1");
  report("s-b-0", "ready: 2");
  EXPECT_EQ(jobs(), "s-a-0@0 s-a-1@0 s-b-0@0");
  complete("s-b-0");
  EXPECT_EQ(jobs(), "s-a-0@0 s-a-1@0 s-b-0@0 s-c-0@0");
}

TEST_F(JobSetController, ResumesInOrder) {
  give("suspend: true, startupPolicy: {startupPolicyOrder: InOrder}, replicatedJobs: [" + role("a") + role("b") + "]");
  EXPECT_EQ(jobs(), "s-a-0@0z s-b-0@0z");
  EXPECT_EQ(condition("Suspended"), "True/SuspendedJobs");
  patch(jobSetKind_, "s", "{spec: {suspend: false}}");
  rest();
  EXPECT_EQ(jobs(), "s-a-0@0 s-b-0@0z");
  EXPECT_EQ(condition("Suspended"), "False/ResumeJobs");
  EXPECT_EQ(condition("StartupPolicyCompleted"), "/");
  report("s-a-0", "ready: 2");
  report("s-b-0", "ready: 2");
  EXPECT_EQ(jobs(), "s-a-0@0 s-b-0@0");
  EXPECT_EQ(condition("StartupPolicyInProgress"), "False/InOrderStartupPolicyInProgress");
  EXPECT_EQ(condition("StartupPolicyCompleted"), "True/InOrderStartupPolicyCompleted");
}

TEST_F(JobSetController, AResumedJobLosesTheFlavorOfItsLastAdmission) {
  give("replicatedJobs: [" + role("a", "", "nodeSelector: {spot: 'true'}, tolerations: [{key: spot}],") + "]");
  report("s-a-0", "startTime: '2026-01-01T00:00:00Z'");
  patch(jobSetKind_, "s", "{spec: {suspend: true}}");
  rest();
  EXPECT_EQ(jobs(), "s-a-0@0z");
  patch(jobSetKind_, "s",
        "{spec: {suspend: false, replicatedJobs: [" + role("a", "", "nodeSelector: {pool: b},") + "]}}");
  rest();
  EXPECT_EQ(jobs(), "s-a-0@0");
  EXPECT_EQ(podTemplate("s-a-0")["spec"]["nodeSelector"], parsed("{pool: b}"));
  EXPECT_TRUE(podTemplate("s-a-0")["spec"]["tolerations"].isNull());
}

TEST_F(JobSetController, RestartsEveryJobUpToItsLimit) {
  give("failurePolicy: {maxRestarts: 1}, replicatedJobs: [" + role("a", "replicas: 3,") + "]");
  complete("s-a-0");
  find(jobKind_, "s-a-2")->pinned = true;
  report("s-a-1", failure());
  EXPECT_EQ(jobs(), "s-a-2@0x s-a-0@1 s-a-1@1");
  EXPECT_EQ(condition("RestartingJobSet"), "True/DefaultFailurePolicy");
  restartController();
  store_.unpin(*find(jobKind_, "s-a-2"));
  rest();
  for (const std::string job : {"s-a-0", "s-a-1", "s-a-2"}) report(job, "ready: 2");
  EXPECT_EQ(condition("RestartingJobSet"), "False/JobsReady");
  EXPECT_EQ(status()["restarts"].integer(), 1);

  report("s-a-2", failure());
  EXPECT_EQ(condition("Failed"), "True/ReachedMaxRestarts");
  EXPECT_EQ(status()["terminalState"].text(), "Failed");
  EXPECT_EQ(jobs(), "s-a-2@1");
}

TEST_F(JobSetController, ABlockingRestartWaitsForTheLastOldJob) {
  give("failurePolicy: {maxRestarts: 1, restartStrategy: BlockingRecreate}, replicatedJobs: [" +
       role("a", "replicas: 2,") + "]");
  find(jobKind_, "s-a-1")->pinned = true;
  report("s-a-0", failure());
  EXPECT_EQ(jobs(), "s-a-1@0x");
  store_.unpin(*find(jobKind_, "s-a-1"));
  rest();
  EXPECT_EQ(jobs(), "s-a-0@1 s-a-1@1");
}

TEST_F(JobSetController, TheFirstMatchingRuleDecides) {
  give(
      "failurePolicy: {rules: [{action: RestartJobSetAndIgnoreMaxRestarts, onJobFailureReasons: [PodFailurePolicy], "
      "onJobFailureMessagePatterns: ['code 14[37]']}, {name: fatal, action: FailJobSet, targetReplicatedJobs: [b]}]}, "
      "replicatedJobs: [" +
      role("a") + role("b") + "]");
  report("s-b-0", failure("PodFailurePolicy", "exit code 143 seen"));
  EXPECT_EQ(jobs(), "s-a-0@1 s-b-0@1");
  EXPECT_EQ(condition("RestartingJobSet"), "True/FailurePolicy_failurePolicyRule0");
  EXPECT_EQ(status()["restartsCountTowardsMax"].integer(), 0);
  report("s-b-0", failure("PodFailurePolicy", "exit code 1"));
  EXPECT_EQ(condition("Failed"), "True/FailJobSetFailurePolicyAction");
  EXPECT_EQ(condition("RestartingJobSet"), "False/JobSetFailed");
}

TEST_F(JobSetController, AFailureCountsBeforeASuccess) {
  give("successPolicy: {operator: Any}, replicatedJobs: [" + role("a", "replicas: 2,") + "]");
  patch(jobKind_, "s-a-1", "{status: {" + failure() + "}}");
  complete("s-a-0");
  EXPECT_EQ(condition("Failed"), "True/FailedJobs");
  EXPECT_EQ(condition("Completed"), "/");
}

TEST_F(JobSetController, CompletesAndGoesAfterItsTimeToLive) {
  give(
      "ttlSecondsAfterFinished: 60, successPolicy: {operator: All, targetReplicatedJobs: [b]}, volumeClaimPolicies: "
      "[{templates: [{metadata: {name: data}, spec: {}}], retentionPolicy: {whenDeleted: Retain}}], replicatedJobs: [" +
      role("a") + role("b", "replicas: 2,") + "]");
  EXPECT_EQ(podTemplate("s-a-0")["spec"]["volumes"],
            parsed("[{name: data, persistentVolumeClaim: {claimName: data-s}}]"));
  complete("s-b-0");
  EXPECT_EQ(condition("Completed"), "/");
  complete("s-b-1");
  EXPECT_EQ(condition("Completed"), "True/AllJobsCompleted");
  EXPECT_EQ(jobs(), "s-b-0@0 s-b-1@0");
  const int writes = writes_;
  restartController();
  rest(59 * kSecond);
  EXPECT_EQ(writes_, writes);
  EXPECT_EQ(controller_->nextStep(), now_ + kSecond);
  rest(kSecond);
  EXPECT_EQ(find(jobSetKind_, "s"), nullptr);
  EXPECT_EQ(jobs(), "");
  EXPECT_EQ(find(serviceKind(), "s"), nullptr);
  EXPECT_NE(find(claimKind_, "data-s"), nullptr);
}

TEST_F(JobSetController, NoJobStartsWithoutItsService) {
  refusedKind_ = "Service";
  give("replicatedJobs: [" + role("a") + "]");
  rest(kSecond);
  EXPECT_EQ(writes_, 2);
  EXPECT_EQ(jobs(), "");
  refusedKind_.clear();
  rest(2 * kSecond);
  EXPECT_EQ(jobs(), "s-a-0@0");
}

TEST_F(JobSetController, LeavesAStrangersJobOfTheSameName) {
  store_.commit(store_.add(jobKind_, parsed("{metadata: {name: s-a-0, namespace: default}, spec: {}}")));
  give("replicatedJobs: [" + role("a") + "]");
  EXPECT_EQ(jobs(), "s-a-0@");
  EXPECT_TRUE(problems_.contains("Job s-a-0 exists already")) << problems_;
  store_.remove(*find(jobKind_, "s-a-0"), false);
  rest(kSecond);
  EXPECT_EQ(jobs(), "s-a-0@0");
}

TEST_F(JobSetController, StandsAsideForOtherControllers) {
  controller_->setPeers({.jobSet = true});
  give("replicatedJobs: [" + role("a") + "]");
  EXPECT_EQ(writes_, 0);
  patch(jobSetKind_, "s", "{spec: {managedBy: example.com/other}}");
  controller_->setPeers({});
  rest();
  EXPECT_EQ(writes_, 0);
  patch(jobSetKind_, "s", "{spec: {managedBy: jobset.sigs.k8s.io/jobset-controller}}");
  rest();
  EXPECT_EQ(jobs(), "s-a-0@0");
}

TEST_F(JobSetController, NamesASettingThatItLacks) {
  give("scheduling: {gang: true}, replicatedJobs: [" + role("a") + "]");
  EXPECT_EQ(jobs(), "");
  EXPECT_TRUE(problems_.contains("spec.scheduling is not supported")) << problems_;
}

TEST_F(JobSetController, ExclusivePodsGoToMuster) {
  give("replicatedJobs: [" + role("a") + "]", "alpha.jobset.sigs.k8s.io/exclusive-topology: pool");
  EXPECT_EQ(podTemplate("s-a-0")["spec"]["schedulerName"].text(), "muster");
  EXPECT_EQ(podTemplate("s-a-0")["metadata"]["annotations"]["alpha.jobset.sigs.k8s.io/exclusive-topology"].text(),
            "pool");
}

TEST_F(JobSetController, ExclusivePlacementIsNotLeftToAnotherScheduler) {
  give("replicatedJobs: [" + role("a") + role("b", "", "schedulerName: other,") + "]",
       "alpha.jobset.sigs.k8s.io/exclusive-topology: pool");
  EXPECT_EQ(jobs(), "");
  EXPECT_TRUE(problems_.contains("needs schedulerName muster")) << problems_;
}

TEST_F(JobSetController, TheNodeSelectorStrategySelectsTheUsersLabel) {
  give("replicatedJobs: [" + role("a") + "]",
       "alpha.jobset.sigs.k8s.io/exclusive-topology: pool, alpha.jobset.sigs.k8s.io/node-selector: 'true'");
  const Value& spec = podTemplate("s-a-0")["spec"];
  EXPECT_EQ(spec["nodeSelector"], parsed("{alpha.jobset.sigs.k8s.io/namespaced-job: default_s-a-0}"));
  EXPECT_EQ(spec["tolerations"].items()[0]["key"].text(), "alpha.jobset.sigs.k8s.io/no-schedule");
  EXPECT_TRUE(spec["schedulerName"].isNull());
}

}  // namespace
}  // namespace muster::control
