// The commands' answers about queued work, and about what only a cluster's snapshot can hold.
#include <set>

#include "base/files.h"
#include "manifest/yaml.h"
#include "serve/monitor/samples.h"
#include "sim/observations.h"
#include "sim/run.h"
#include "sim/snapshot_file.h"
#include "support/queue_texts.h"

namespace muster::test {
namespace {

using manifest::Value;

const std::string kTeamOfTwoCpus = gpuNode("n1", 8) + flavorAndClassesText() + clusterQueueText("team", 2);
const std::string kForAnHour = "muster.dev/run-for: 1h";

// It is taken at 02:00 on the first day of 1970.
std::string savedCluster(const std::string& manifests) {
  sim::SnapshotFile file;
  manifest::forEachYamlObject(manifests, [&](const Value& object) { file.add(object); });
  return file.text(2 * kHour, {});
}

// It was made at 01:00.
std::string clusterJob(const std::string& name, const std::string& labels, const std::string& spec,
                       const std::string& status = "") {
  return fmt::format(
      "---\n{{apiVersion: batch/v1, kind: Job, metadata: {{name: {0}, namespace: default, uid: {0}-uid, labels: "
      "{{{1}}}, "
      "creationTimestamp: '1970-01-01T01:00:00Z'}}, spec: {{template: {2}, {3}}}, status: {{{4}}}}}\n",
      name, labels, QueuedJobText().podTemplate(), spec, status);
}

std::string clusterPod(const std::string& job, const std::string& spec, const std::string& status,
                       const std::string& created = "01:00:00") {
  return fmt::format(
      "---\n{{apiVersion: v1, kind: Pod, metadata: {{name: {0}-a, namespace: default, uid: {0}-a, creationTimestamp: "
      "'1970-01-01T{3}Z', ownerReferences: [{{apiVersion: batch/v1, kind: Job, name: {0}, uid: {0}-uid, controller: "
      "true}}]}}, "
      "spec: {{restartPolicy: Never, containers: [{{name: c}}], {1}}}, status: {{{2}}}}}\n",
      job, spec, status, created);
}

std::string refusalEvent(const std::string& job, const std::string& uid) {
  return fmt::format(
      "---\n{{apiVersion: v1, kind: Event, metadata: {{name: e, namespace: default}}, reason: FailedCreate, message: "
      "no "
      "PriorityClass, lastTimestamp: '1970-01-01T01:30:00Z', involvedObject: {{apiVersion: batch/v1, kind: Job, "
      "namespace: "
      "default, name: {}, uid: {}}}}}\n",
      job, uid);
}

std::string waitingWorkload(const std::string& job, const std::string& message) {
  return fmt::format(
      "---\n{{apiVersion: kueue.x-k8s.io/v1beta2, kind: Workload, metadata: {{name: job-{0}, namespace: default, uid: "
      "w, "
      "creationTimestamp: '1970-01-01T01:00:00Z', ownerReferences: [{{apiVersion: batch/v1, kind: Job, name: {0}, uid: "
      "{0}-uid, controller: true}}]}}, spec: {{queueName: team, podSets: [{{name: main, count: 1, template: {1}}}]}}, "
      "status: "
      "{{conditions: [{{type: QuotaReserved, status: 'False', reason: Pending, message: {2}}}]}}}}\n",
      job, QueuedJobText().podTemplate(), message);
}

TEST(TrueAnswers, TheWaitForAdmissionCounts) {
  const std::string input = kTeamOfTwoCpus +
                            QueuedJobText{.name = "first", .pods = 2, .podAnnotations = kForAnHour}.text() +
                            QueuedJobText{.name = "second"}.text();
  const Value answer = askMuster({"explain", "job/second", "--until", "90m"}, input);
  EXPECT_EQ(answer["message"].text(), "it started 30m ago, after waiting 1h");
  EXPECT_EQ(answer["waitedSeconds"].number(), 3600);
}

TEST(TrueAnswers, TheTimeThatAnEvictedJobRanIsNoWait) {
  const std::string input =
      gpuNode("n1", 8) + flavorAndClassesText() +
      clusterQueueText("team", 1, "preemption: {withinClusterQueue: LowerPriority}") +
      QueuedJobText{.name = "low", .priority = "low"}.text() +
      QueuedJobText{
          .name = "high", .priority = "high", .annotations = "muster.dev/arrive-at: 10h", .podAnnotations = kForAnHour}
          .text();
  EXPECT_NEAR(askMuster({"explain", "job/low", "--until", "10h30m"}, input)["waitedSeconds"].number(), 1800, 2);
  EXPECT_NEAR(askMuster({"explain", "job/low", "--until", "12h"}, input)["waitedSeconds"].number(), 3600, 2);
  EXPECT_NEAR(askMuster({"queues", "--until", "10h30m"}, input)["queues"].items().back()["longestWaitSeconds"].number(),
              1800, 2);
}

TEST(TrueAnswers, AVolcanoGroupWaitsForItsQueueBeforeItHasPods) {
  const auto input = [](int cpus) {
    return gpuNode("n1", 8) +
           "---\n{apiVersion: scheduling.volcano.sh/v1beta1, kind: Queue, metadata: {name: v}, spec: {capability: "
           "{cpu: 4}}}\n" +
           fmt::format(
               "---\n{{apiVersion: scheduling.volcano.sh/v1beta1, kind: PodGroup, metadata: {{name: g}}, spec: "
               "{{minMember: 2, queue: v, minResources: {{cpu: {}}}}}}}\n",
               cpus);
  };
  const Value answer = askMuster({"explain", "podgroup/g"}, input(5));
  EXPECT_EQ(answer["state"].text(), "Waiting");
  EXPECT_HAS(std::string(answer["message"].text()), "spec.minResources is more than its capability");
  EXPECT_EQ(Simulated(input(5)).count("Pending", "g-"), 2);
  EXPECT_EQ(askMuster({"explain", "podgroup/g"}, input(4))["state"].text(), "NoPods");
  EXPECT_EQ(Simulated(input(4)).count("Pending"), 0);
}

TEST(TrueAnswers, AStoppedQueueHasABacklog) {
  const std::string input = gpuNode("n1", 8) + flavorAndClassesText() +
                            clusterQueueText("team", 4, "stopPolicy: Hold") +
                            QueuedJobText{.name = "held", .pods = 3}.text();
  const Value team = askMuster({"queues"}, input)["queues"].items().back();
  EXPECT_EQ(team["pendingPods"].integer(), 3);
  EXPECT_EQ(team["resources"]["cpu"]["pending"].number(), 3);
}

TEST(TrueAnswers, AReplayRestoresAReservationBeforeItStartsWhatIsBehindIt) {
  const auto pod = [](const std::string& job, int gpus, const std::string& created, const std::string& spec) {
    return fmt::format(
        "---\n{{apiVersion: v1, kind: Pod, metadata: {{name: {}, creationTimestamp: '1970-01-01T{}Z'}}, spec: "
        "{{restartPolicy: Never, containers: [{{name: c, resources: {{limits: {{nvidia.com/gpu: {}}}}}}}], {}}}}}\n",
        job, created, gpus, spec);
  };
  const std::string snapshot =
      savedCluster(gpuNode("n1", 8) + pod("running", 4, "00:00:01", "nodeName: n1, activeDeadlineSeconds: 10799") +
                   pod("large", 8, "01:00:00", "") + pod("small", 1, "01:50:00", ""));
  EXPECT_EQ(askMuster({"explain", "pod/large"}, snapshot)["expectedStartSeconds"].number(), 3600);
  EXPECT_HAS(manifest::toJson(askMuster({"explain", "pod/small"}, snapshot)["holders"]), "default/large");
}

TEST(TrueAnswers, WhatStandsInLineForAnObjectGivesItsQueue) {
  const std::string queued = "kueue.x-k8s.io/queue-name: team";
  const std::string input =
      gpuNode("n1", 8) + flavorAndClassesText() + clusterQueueText("team", 0) +
      workload("Deployment", "web", "replicas: 2", {.labels = queued}) +
      workload("StatefulSet", "db", "replicas: 1", {.labels = queued}) +
      fmt::format(
          "---\n{{apiVersion: jobset.x-k8s.io/v1alpha2, kind: JobSet, metadata: {{name: set, labels: {{{}}}}}, spec: "
          "{{replicatedJobs: [{{name: w, template: {{spec: {{template: {}}}}}}}]}}}}\n",
          queued, QueuedJobText().podTemplate());
  for (const char* target : {"deployment/web", "statefulset/db", "job/set-w-0"}) {
    const Value answer = askMuster({"explain", target}, input);
    EXPECT_EQ(answer["queue"].text(), "team") << target;
    EXPECT_EQ(answer["state"].text(), "Waiting") << target;
  }
}

TEST(TrueAnswers, SimulateListsWaitingJobsOfAnyKind) {
  const std::string podTemplate = QueuedJobText().podTemplate();
  const Simulated run(
      kTeamOfTwoCpus +
      kueueObjectText(
          "Workload", "bare",
          fmt::format("spec: {{queueName: team, podSets: [{{name: m, count: 3, template: {}}}]}}", podTemplate)) +
      fmt::format("---\n{{apiVersion: kubeflow.org/v1, kind: PyTorchJob, metadata: {{name: torch, labels: "
                  "{{kueue.x-k8s.io/queue-name: "
                  "team}}}}, spec: {{pytorchReplicaSpecs: {{Worker: {{replicas: 4, template: {}}}}}}}}}\n",
                  podTemplate));
  EXPECT_EQ(run.count("Pending", "bare-"), 3);
  ASSERT_EQ(run.count("Pending", "torch-"), 4);
  EXPECT_HAS(run.field("message", "torch-")[0], "PyTorchJob default/torch awaits admission: insufficient quota");
  EXPECT_EQ(run.json["summary"]["pending"].integer(), 7);
}

TEST(TrueAnswers, UnlikeFlavorsAreNotAddedTogether) {
  const auto flavor = [](const std::string& name) {
    return kueueObjectText("ResourceFlavor", name, fmt::format("spec: {{nodeLabels: {{type: {}}}}}", name)) +
           gpuNode(name, 0, "type: " + name);
  };
  const std::string input =
      flavor("old") + flavor("new") + kueueObjectText("LocalQueue", "team", "spec: {clusterQueue: team}") +
      kueueObjectText("ClusterQueue", "team",
                      "spec: {namespaceSelector: {}, resourceGroups: [{coveredResources: [cpu], flavors: ["
                      "{name: old, resources: [{name: cpu, nominalQuota: 8}]}, "
                      "{name: new, resources: [{name: cpu, nominalQuota: 2}]}]}]}") +
      QueuedJobText{.name = "first", .pods = 2, .podSpec = "nodeSelector: {type: new}"}.text() +
      QueuedJobText{.name = "second", .podSpec = "nodeSelector: {type: new}"}.text() +
      QueuedJobText{.name = "third"}.text();
  const Value team = askMuster({"queues"}, input)["queues"].items().back();
  const auto figures = [](const Value& cpu) {
    return fmt::format("{} of {}, {} waiting", cpu["used"].number(), cpu["quota"].number(), cpu["pending"].number());
  };
  EXPECT_EQ(figures(team["flavors"]["old"]["cpu"]), "1 of 8, 0 waiting");
  EXPECT_EQ(figures(team["flavors"]["new"]["cpu"]), "2 of 2, 1 waiting");
  EXPECT_EQ(figures(team["resources"]["cpu"]), "3 of 10, 1 waiting");
  EXPECT_HAS(runMuster({"queues", "-f", "-"}, input).output,
             "cpu        new      2       2       2            2      1");

  const ScratchFolder folder;
  const std::string page = folder.path() + "/report.html";
  ASSERT_EQ(runMuster({"simulate", "-f", "-", "--report", page}, input).exitCode, 0);
  EXPECT_HAS(readFile(page), "team (old)");
  EXPECT_HAS(readFile(page), "team (new)");

  const Value second = askMuster({"explain", "job/second"}, input);
  EXPECT_HAS(manifest::toJson(second["holders"]), "default/first");
  EXPECT_FALSE(manifest::toJson(second["holders"]).contains("default/third"));
  const std::string table = runMuster({"explain", "job/second", "-f", "-"}, input).output;
  EXPECT_HAS(table, "Held by:");
  EXPECT_HAS(table, "To start it:");
}

TEST(TrueAnswers, EachFlavorIsASeriesOfItsOwn) {
  const model::QueueState queue{
      .id = "kueue/team", .amounts = {{.resource = "cpu", .flavor = "old"}, {.resource = "cpu", .flavor = "new"}}};
  for (const prometheus::MetricFamily& family : serve::sampleCluster({queue}, {}, {})) {
    std::set<std::vector<prometheus::ClientMetric::Label>> series;
    for (const prometheus::ClientMetric& metric : family.metric) series.insert(metric.label);
    EXPECT_EQ(series.size(), family.name == "muster_queue_used" ? 2 : family.metric.size()) << family.name;
  }
}

TEST(TrueAnswers, AJobBetweenTwoTriesHasNotEnded) {
  const std::string badNode =
      "---\n{apiVersion: v1, kind: Node, metadata: {name: bad, annotations: {muster.dev/fail-after: 10s}}, status: "
      "{allocatable: {nvidia.com/gpu: 1}}}\n";
  const Value answer = askMuster({"explain", "job/j", "--until", "15s"}, badNode + workload("Job", "j", ""));
  EXPECT_EQ(answer["state"].text(), "NoPods");
  EXPECT_HAS(std::string(answer["message"].text()), "has yet to replace them");
}

TEST(TrueAnswers, WhatTheSchedulerHoldsBackDoesNotFitNow) {
  const std::string word = "room is reserved for another gang";
  const std::string snapshot = savedCluster(
      kTeamOfTwoCpus + clusterJob("plain", "", "") +
      clusterPod("plain", "", fmt::format("conditions: [{{type: PodScheduled, status: 'False', message: {}}}]", word)) +
      clusterJob("queued", "kueue.x-k8s.io/queue-name: team", "suspend: true") + waitingWorkload("queued", word));
  for (const char* target : {"job/plain", "job/queued"}) {
    const Value answer = askMuster({"explain", target}, snapshot);
    EXPECT_EQ(answer["state"].text(), "Waiting") << target;
    EXPECT_EQ(answer["message"].text(), word) << target;
    EXPECT_EQ(answer["waitedSeconds"].number(), 3600) << target;
    EXPECT_TRUE(answer["expectedStartSeconds"].isNull()) << target;
  }
  const Value queues = askMuster({"queues"}, snapshot);
  for (const Value& queue : queues["queues"].items()) {
    EXPECT_EQ(queue["pendingPods"].integer(), 1) << queue["name"].text();
    EXPECT_EQ(queue["runningPods"].integer(), 0) << queue["name"].text();
  }
  // Both start at once in a simulation, and both have waited since 01:00.
  const Simulated run(snapshot);
  EXPECT_EQ(run.times("bind", ""), (Times{0, 0}));
  EXPECT_EQ(run.json["summary"]["waitSeconds"]["p50"].number(), 3600);
}

TEST(TrueAnswers, ARefusalCountsOnlyWhileItHolds) {
  const auto stateOf = [](const std::string& objects) {
    const Value answer = askMuster({"explain", "job/j"}, savedCluster(gpuNode("n1", 8) + objects));
    return std::string(answer["state"].text()) + std::string(answer["blocker"].text());
  };
  const std::string refused = refusalEvent("j", "j-uid");
  const auto running = [](const std::string& created) {
    return clusterPod("j", "nodeName: n1", "phase: Running", created);
  };
  EXPECT_EQ(stateOf(clusterJob("j", "", "") + refused), "WaitingPodCreation");
  EXPECT_EQ(stateOf(clusterJob("j", "", "parallelism: 2") + running("01:00:00") + refused), "WaitingPodCreation");
  EXPECT_EQ(stateOf(clusterJob("j", "", "") + running("01:30:00") + refused), "Running");
  EXPECT_EQ(stateOf(clusterJob("j", "", "parallelism: 2") + running("01:45:00") + refused), "Running");
  EXPECT_EQ(stateOf(clusterJob("j", "", "suspend: true") + refused), "Suspended");
  EXPECT_EQ(stateOf(clusterJob("j", "", "") + refusalEvent("j", "an-earlier-job")), "NoPods");
}

TEST(TrueAnswers, ARefusalKeepsItsCauseAndQuotesNothingOfThePod) {
  const auto causeOf = [](const std::string& message) {
    const Value event = Value::object({{"reason", "FailedCreate"}, {"message", "Error creating: " + message}});
    return std::string((*sim::asRefusalEvent(event))["message"].text());
  };
  EXPECT_EQ(causeOf(R"(pods "j-" is forbidden: error looking up service account a/b: serviceaccount "b" not found)"),
            R"(error looking up service account a/b: serviceaccount "b" not found)");
  EXPECT_EQ(causeOf(R"(admission webhook "images.example.com" denied the request: SECRET is not signed)"),
            R"(admission webhook "images.example.com" denied the request)");
  EXPECT_EQ(
      causeOf(R"(pods "j-x" is forbidden: ValidatingAdmissionPolicy 'p' with binding 'b' denied request: SECRET)"),
      "ValidatingAdmissionPolicy 'p' denied the request");
  EXPECT_EQ(
      causeOf(R"(Pod "j-x" is invalid: spec.containers[0].image: Invalid value: " SECRET": must not have spaces)"),
      "spec.containers[0].image: Invalid value");
  EXPECT_EQ(causeOf("SECRET"), "");
  EXPECT_FALSE(sim::asRefusalEvent(Value::object({{"reason", "BackoffLimitExceeded"}})));
}

TEST(TrueAnswers, AContainerThatCannotRunIsNamed) {
  const auto explained = [](const std::string& status) {
    const Value answer = askMuster({"explain", "job/j"}, savedCluster(gpuNode("n1", 8) + clusterJob("j", "", "") +
                                                                      clusterPod("j", "nodeName: n1", status)));
    return fmt::format("{}: {}", answer["state"].text(), answer["message"].text());
  };
  EXPECT_EQ(explained("phase: Pending, initContainerStatuses: [{name: i, state: {waiting: {reason: ErrImagePull}}}], "
                      "containerStatuses: [{name: c, state: {waiting: {reason: PodInitializing}}}]"),
            "Waiting: container i of pod j-a on node n1 cannot pull its image (ErrImagePull)");
  EXPECT_EQ(explained("phase: Running, containerStatuses: [{name: c, state: {waiting: {reason: CrashLoopBackOff}}}]"),
            "Waiting: container c of pod j-a on node n1 keeps failing (CrashLoopBackOff)");
  EXPECT_EQ(explained("phase: Pending, containerStatuses: [{name: c, state: {waiting: {reason: ContainerCreating}}}]"),
            "Starting: node n1 has yet to start the containers of pod j-a");
}

TEST(TrueAnswers, AJobWithAFailedIndexHasFailedWhateverItsLastPodDid) {
  const Value answer = askMuster(
      {"explain", "job/j"},
      savedCluster(
          gpuNode("n1", 8) +
          clusterJob(
              "j", "", "completions: 2, completionMode: Indexed, backoffLimitPerIndex: 0",
              "succeeded: 1, failedIndexes: '0', conditions: [{type: Failed, status: 'True', reason: FailedIndexes}]") +
          clusterPod("j", "nodeName: n1", "phase: Succeeded")));
  EXPECT_EQ(answer["message"].text(), "it failed: FailedIndexes");
  EXPECT_EQ(answer["outcome"].text(), "Failed");
  ASSERT_EQ(answer["attempts"].items().size(), 1);
  EXPECT_EQ(answer["attempts"].items()[0]["outcome"].text(), "Failed");
}

}  // namespace
}  // namespace muster::test
