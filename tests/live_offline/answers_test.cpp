// Compares `explain` and `queues` on a live cluster with the same commands on a snapshot, and with what the test knows.
#include <fmt/core.h>
#include <gtest/gtest.h>
#include <re2/re2.h>

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/files.h"
#include "dialect/core/fields.h"
#include "manifest/json.h"
#include "manifest/yaml.h"
#include "support/failures.h"
#include "support/live_cluster.h"

namespace muster::test {
namespace {

using manifest::Value;
using Arguments = std::vector<std::string>;

// Each pod takes a whole node.
struct Work {
  std::string name;
  int pods = 1;
  // These are more members, in flow style.
  std::string labels;
  std::string podLabels;
  std::string podAnnotations;
  std::string spec;
  std::string podSpec;
  std::string space = "default";
  int gpus = 8;

  std::string podTemplate() const {
    return fmt::format(
        "{{metadata: {{labels: {{{}}}, annotations: {{muster.dev/run-for: 5h, {}}}}}, spec: {{schedulerName: muster, "
        "terminationGracePeriodSeconds: 0, containers: [{{name: c, image: i, resources: {{limits: {{nvidia.com/gpu: "
        "{}}}}}}}], {}}}}}",
        podLabels, podAnnotations, gpus, podSpec);
  }
  std::string jobSpec() const {
    Work once = *this;
    once.podSpec = "restartPolicy: Never, " + podSpec;
    return fmt::format(
        "{{parallelism: {0}, completions: {0}, completionMode: Indexed, backoffLimit: 0, template: {1}, {2}}}", pods,
        once.podTemplate(), spec);
  }
  std::string object(std::string_view apiVersion, std::string_view kind, std::string_view itsSpec) const {
    return fmt::format(
        "---\n{{apiVersion: {}, kind: {}, metadata: {{name: {}, namespace: {}, labels: {{{}}}}}, spec: {}}}\n",
        apiVersion, kind, name, space, labels, itsSpec);
  }
  std::string job() const { return object("batch/v1", "Job", jobSpec()); }
};

struct Dialect {
  std::string name;
  // What `explain` is asked about, and what is deleted afterwards.
  std::string kind;
  std::string queue;
  std::function<std::string(Work)> text;
  bool isAdmitted = false;
};

constexpr std::string_view kQueues = R"(
{apiVersion: scheduling.run.ai/v2, kind: Queue, metadata: {name: kai-team},
 spec: {resources: {gpu: {quota: 16, limit: -1, overQuotaWeight: 1}, cpu: {quota: -1, limit: -1}, memory: {quota: -1, limit: -1}}}}
---
{apiVersion: scheduling.volcano.sh/v1beta1, kind: Queue, metadata: {name: volcano-team}, spec: {weight: 1, deserved: {nvidia.com/gpu: 16}}}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: ResourceFlavor, metadata: {name: any}}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: ClusterQueue, metadata: {name: kueue-team}, spec: {namespaceSelector: {},
 resourceGroups: [{coveredResources: [nvidia.com/gpu], flavors: [{name: any, resources: [{name: nvidia.com/gpu, nominalQuota: 16}]}]}]}}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: LocalQueue, metadata: {name: local, namespace: default}, spec: {clusterQueue: kueue-team}}
)";

const std::string kQueueLabel = "kueue.x-k8s.io/queue-name: local";

std::string kaiText(Work work) {
  work.podAnnotations = "pod-group-name: " + work.name;
  return work.object("scheduling.run.ai/v2alpha2", "PodGroup",
                     fmt::format("{{minMember: {}, queue: kai-team}}", work.pods)) +
         work.job();
}

std::string volcanoText(Work work) {
  work.podAnnotations = "scheduling.k8s.io/group-name: " + work.name;
  return work.object("scheduling.volcano.sh/v1beta1", "PodGroup",
                     fmt::format("{{minMember: {}, queue: volcano-team}}", work.pods)) +
         work.job();
}

std::string coschedulingText(Work work) {
  work.podLabels = "scheduling.x-k8s.io/pod-group: " + work.name;
  return work.object("scheduling.x-k8s.io/v1alpha1", "PodGroup", fmt::format("{{minMember: {}}}", work.pods)) +
         work.job();
}

std::string kueueText(Work work) {
  work.labels = kQueueLabel;
  work.spec = "suspend: true";
  return work.job();
}

std::string jobSetText(Work work) {
  work.labels = kQueueLabel;
  return work.object(
      "jobset.x-k8s.io/v1alpha2", "JobSet",
      fmt::format("{{suspend: true, replicatedJobs: [{{name: w, template: {{spec: {}}}}}]}}", work.jobSpec()));
}

// Moves the figures that grow with the clock from the answer into `seconds`.
void takeOutTimes(Value& value, std::vector<double>& seconds) {
  if (value.isArray()) {
    for (Value& item : value.editItems()) takeOutTimes(item, seconds);
  }
  if (!value.isObject()) return;
  for (const char* field : {"waitedSeconds", "expectedStartSeconds", "longestWaitSeconds"}) {
    if (!value[field].isNumber()) continue;
    seconds.push_back(value[field].number());
    value.at(field) = "a time";
  }
  if (value["message"].isText()) {
    std::string message(value["message"].text());
    RE2::Replace(&message, R"(started \S+ ago)", "started a time ago");
    value.at("message") = message;
  }
  if (value["queues"].isArray()) takeOutTimes(value.at("queues"), seconds);
}

class LiveAnswers : public testing::Test {
 protected:
  Value ask(Arguments arguments) {
    arguments.insert(arguments.end(), {"-o", "json"});
    const RunResult result = cluster_.muster(arguments);
    if (result.exitCode != 0) fail("muster {} failed: {}", arguments[0], result.errors);
    return manifest::parseJson(result.output);
  }

  // Returns the live answers, once a snapshot gives the same. The scheduler may write a status between the two.
  std::vector<Value> askBoth(const std::vector<Arguments>& questions) {
    const std::string snapshot = folder_.path() + "/snapshot.json";
    std::vector<Value> answers;
    std::string difference;
    const auto agree = [&] {
      answers.clear();
      const Time began = steadyClock();
      ask({"check", "--save", snapshot});
      for (Arguments question : questions) {
        Value live = answers.emplace_back(ask(question));
        const double elapsed = toSeconds(steadyClock() - began);
        question.insert(question.end(), {"-f", snapshot});
        Value saved = ask(question);
        difference = fmt::format("live:  {}\nsaved: {}", manifest::toJson(live), manifest::toJson(saved));
        // The scheduler gives the live answer, and a simulation the other.
        if (live["source"] == "scheduler" && saved["source"] == "simulation") saved.at("source") = "scheduler";
        std::vector<double> liveSeconds;
        std::vector<double> savedSeconds;
        takeOutTimes(live, liveSeconds);
        takeOutTimes(saved, savedSeconds);
        const auto near = [&](double one, double other) { return std::abs(one - other) <= elapsed + 1; };
        if (live != saved || !std::ranges::equal(liveSeconds, savedSeconds, near)) return false;
      }
      return true;
    };
    if (!cluster_.eventually(agree)) fail("a snapshot gives another answer\n{}", difference);
    return answers;
  }

  void await(const std::string& what, const std::function<bool()>& condition) {
    if (!cluster_.eventually(condition, 2 * kMinute)) fail("timed out waiting until {}", what);
  }

  std::vector<Value> podsOf(const std::string& name) {
    std::vector<Value> pods = cluster_.pods();
    std::erase_if(pods, [&](const Value& pod) { return !pod["metadata"]["name"].text().starts_with(name + "-"); });
    return pods;
  }

  std::vector<Value> workloads() {
    return cluster_.client().list("/apis/kueue.x-k8s.io/v1beta2/namespaces/default/workloads");
  }

  bool runs(const std::string& name, int count) {
    return std::ranges::count(podsOf(name), "Running",
                              [](const Value& pod) { return pod["status"]["phase"].text(); }) == count;
  }

  // What the scheduler has written on the job's Workload or first pod.
  std::string schedulersWord(const Dialect& dialect, const std::string& name) {
    if (!dialect.isAdmitted) {
      const std::vector<Value> pods = podsOf(name);
      return pods.empty() ? "" : std::string(dialect::conditionOf(pods[0], "PodScheduled")["message"].text());
    }
    for (const Value& workload : workloads()) {
      if (workload["metadata"]["ownerReferences"].items()[0]["name"].text() == name)
        return std::string(dialect::conditionOf(workload, "QuotaReserved")["message"].text());
    }
    return {};
  }

  void remove(const std::string& kind, const std::string& name) {
    const std::string group = kind == "jobset" ? "jobset.x-k8s.io/v1alpha2" : "batch/v1";
    cluster_.client().remove(fmt::format("/apis/{}/namespaces/default/{}s/{}", group, kind, name),
                             Value::object({{"propagationPolicy", "Background"}}));
  }

  static Value queueNamed(const Value& answer, std::string_view name) {
    for (const Value& queue : answer["queues"].items()) {
      if (queue["name"].text() == name) return queue;
    }
    fail("there is no queue {}", name);
  }

  void compareDialect(const Dialect& dialect);
  void compareRefusals();
  void compareImagePull();
  void compareFailedIndex();
  void compareDeployment();
  void compareAdmissionCheck();

  LiveCluster cluster_{{.schedulerArguments = {"--reserve-after", "1s"}, .fleet = {.nodeCount = 2, .gpus = 8}}};
  ScratchFolder folder_;
};

// One job runs on one of the two nodes. A gang reserves both, and so a small job waits beside an idle node.
void LiveAnswers::compareDialect(const Dialect& dialect) {
  SCOPED_TRACE(dialect.name);
  const std::string running = dialect.name + "-running";
  const std::string reserving = dialect.name + "-reserving";
  const std::string waiting = dialect.name + "-waiting";
  const Time began = wallClock();
  cluster_.apply(dialect.text({.name = running, .podSpec = "activeDeadlineSeconds: 3600"}));
  await(running + " runs", [&] { return runs(running, 1); });
  const Time reservingMade = wallClock();
  cluster_.apply(dialect.text({.name = reserving, .pods = 2, .podSpec = "activeDeadlineSeconds: 1800"}));
  await(reserving + " has its reservation", [&] {
    return schedulersWord(dialect, reserving).contains(dialect.isAdmitted ? "is kept for it" : "is reserved");
  });
  cluster_.apply(dialect.text({.name = waiting}));
  await(waiting + " has a reason", [&] { return !schedulersWord(dialect, waiting).empty(); });

  const double leastWait = toSeconds(wallClock() - reservingMade);
  const auto explain = [&](const std::string& name) { return Arguments{"explain", dialect.kind + "/" + name}; };
  const std::vector<Value> answers = askBoth({explain(running), explain(reserving), explain(waiting), {"queues"}});
  const double mostWait = toSeconds(wallClock() - began) + 1;
  SCOPED_TRACE(manifest::toJson(Value::fromItems(answers)));
  const auto comesToSay = [&](const std::string& name, const Value& answer) {
    // A Workload's condition leads in with Kueue's words.
    const std::string_view said = answer["message"].text();
    return !said.empty() && cluster_.eventually([&] { return schedulersWord(dialect, name).ends_with(said); });
  };
  const auto summaryOf = [](const Value& answer) {
    return fmt::format("{} in {}, {} waiting and {} running", answer["state"].text(), answer["queue"].text(),
                       answer["waitingPods"].integer(), answer["runningPods"].integer());
  };
  EXPECT_EQ(summaryOf(answers[0]), fmt::format("Running in {}, 0 waiting and 1 running", dialect.queue));

  const Value& gang = answers[1];
  EXPECT_EQ(summaryOf(gang), fmt::format("Waiting in {}, 2 waiting and 0 running", dialect.queue));
  EXPECT_TRUE(comesToSay(reserving, gang)) << schedulersWord(dialect, reserving);
  EXPECT_NEAR(gang["expectedStartSeconds"].number(), 3600, mostWait);
  EXPECT_GE(gang["waitedSeconds"].number(), std::min(leastWait, 1.0));
  EXPECT_LE(gang["waitedSeconds"].number(), mostWait);

  const Value& small = answers[2];
  EXPECT_EQ(summaryOf(small), fmt::format("Waiting in {}, 1 waiting and 0 running", dialect.queue));
  EXPECT_TRUE(comesToSay(waiting, small)) << schedulersWord(dialect, waiting);
  EXPECT_TRUE(mentions(manifest::toJson(small["holders"]), "default/" + reserving));
  EXPECT_NEAR(small["expectedStartSeconds"].number(), 3600 + 1800, mostWait);
  EXPECT_FALSE(small["suggestions"].items().empty());

  const Value queue = queueNamed(answers[3], dialect.queue);
  const Value& gpus = (dialect.isAdmitted ? queue["flavors"]["any"] : queue["resources"])["nvidia.com/gpu"];
  EXPECT_EQ(fmt::format("{} GPUs and {} pod, and a backlog of {} GPUs and {} pods in {} gangs", gpus["used"].number(),
                        queue["runningPods"].integer(), gpus["pending"].number(), queue["pendingPods"].integer(),
                        queue["pendingGangs"].integer()),
            "8 GPUs and 1 pod, and a backlog of 24 GPUs and 3 pods in 2 gangs");
  EXPECT_GE(queue["longestWaitSeconds"].number(), gang["waitedSeconds"].number() - 1);
  EXPECT_LE(queue["longestWaitSeconds"].number(), mostWait);

  // The gang starts, and is told how long it waited.
  remove(dialect.kind, waiting);
  const double waitedBefore = gang["waitedSeconds"].number();
  remove(dialect.kind, running);
  await(reserving + " runs", [&] { return runs(reserving, 2); });
  EXPECT_GE(ask(explain(reserving))["waitedSeconds"].number(), std::floor(waitedBefore));
  remove(dialect.kind, reserving);
  await("all of it has gone", [&] { return cluster_.pods().empty() && workloads().empty(); });
}

void LiveAnswers::compareRefusals() {
  cluster_.apply(R"(
{apiVersion: v1, kind: Namespace, metadata: {name: strict, labels: {pod-security.kubernetes.io/enforce: restricted}}}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: LocalQueue, metadata: {name: local, namespace: strict}, spec: {clusterQueue: kueue-team}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: capped}}
---
{apiVersion: v1, kind: ResourceQuota, metadata: {name: few, namespace: capped}, spec: {hard: {pods: "1"}}}
)");
  const auto quotaCounts = [&] {
    return !cluster_.client().get("/api/v1/namespaces/capped/resourcequotas/few")["status"]["used"].isNull();
  };
  await("the quota counts", quotaCounts);
  cluster_.apply(kueueText({.name = "insecure", .space = "strict", .gpus = 0}) +
                 Work{.name = "pair", .pods = 2, .space = "capped", .gpus = 0}.job());
  const Arguments insecure{"explain", "job/insecure", "-n", "strict"};
  const Arguments pair{"explain", "job/pair", "-n", "capped"};
  await("both are refused", [&] {
    return ask(insecure)["message"].text().contains("would refuse") &&
           ask(pair)["message"].text().contains("refuses") && cluster_.pods("", "capped").size() == 1;
  });
  const std::vector<Value> answers = askBoth({insecure, pair});
  EXPECT_EQ(answers[0]["state"].text(), "Waiting");
  EXPECT_FALSE(answers[0]["admitted"].boolean());
  EXPECT_TRUE(mentions(answers[0]["message"].text(), "violates PodSecurity"));
  EXPECT_EQ(answers[1]["waitingPods"].integer(), 2);
  EXPECT_TRUE(mentions(answers[1]["message"].text(), "exceeded quota: few"));
  EXPECT_TRUE(mentions(cluster_.muster({"simulate", "--from-cluster", "--until", "0s"}).output, "strict/insecure"));
  EXPECT_TRUE(mentions(cluster_.muster({"workload", "list", "-n", "strict"}).output, "violates PodSecurity"));

  // The event stays after the cause has gone.
  cluster_.client().remove("/api/v1/namespaces/capped/resourcequotas/few");
  await("the pair runs", [&] { return ask(pair)["state"].text() == "Running"; });
}

// No fake kubelet serves this node, so the test writes what a real one does.
void LiveAnswers::compareImagePull() {
  cluster_.apply("{apiVersion: v1, kind: Node, metadata: {name: by-hand}}\n" +
                 Work{.name = "typo", .podSpec = "nodeName: by-hand", .gpus = 0}.job());
  await("its pod exists", [&] { return podsOf("typo").size() == 1; });
  EXPECT_EQ(ask({"explain", "job/typo"})["state"].text(), "Starting");
  const std::string status = manifest::toJson(manifest::parseYaml(R"(
status:
  containerStatuses:
    - {name: c, image: i, imageID: "", ready: false, restartCount: 0,
       state: {waiting: {reason: ImagePullBackOff, message: Back-off pulling image "i"}}})"));
  const std::string pod(podsOf("typo")[0]["metadata"]["name"].text());
  const RunResult patched =
      cluster_.kubectl({"patch", "pod", pod, "--subresource=status", "--type=merge", "-p", status});
  ASSERT_EQ(patched.exitCode, 0) << patched.errors;
  const Value answer = askBoth({{"explain", "job/typo"}})[0];
  EXPECT_EQ(answer["state"].text(), "Waiting");
  EXPECT_EQ(answer["runningPods"].integer(), 0);
  EXPECT_TRUE(mentions(answer["message"].text(), "cannot pull its image (ImagePullBackOff)"));
}

// The first index fails, and then the second starts and succeeds.
void LiveAnswers::compareFailedIndex() {
  const Work work{.name = "lossy", .podSpec = "restartPolicy: Never", .gpus = 0};
  cluster_.apply(work.object(
      "batch/v1", "Job",
      fmt::format("{{parallelism: 1, completions: 2, completionMode: Indexed, backoffLimitPerIndex: 0, template: {}}}",
                  work.podTemplate())));
  for (const auto& [index, annotation] : {std::pair{0, "muster.dev/fail-after=0s"}, {1, "muster.dev/run-for=0s"}}) {
    const std::string prefix = fmt::format("lossy-{}", index);
    await(prefix + " runs", [&] { return runs(prefix, 1); });
    cluster_.kubectl(
        {"annotate", "--overwrite", "pod", std::string(podsOf(prefix)[0]["metadata"]["name"].text()), annotation});
  }
  await("it has failed", [&] {
    return dialect::isTrue(cluster_.client().get("/apis/batch/v1/namespaces/default/jobs/lossy"), "Failed");
  });
  const Value answer = askBoth({{"explain", "job/lossy"}})[0];
  EXPECT_EQ(answer["outcome"].text(), "Failed");
  EXPECT_EQ(answer["message"].text(), "it failed: FailedIndexes");
  ASSERT_FALSE(answer["attempts"].items().empty());
  EXPECT_EQ(answer["attempts"].items().back()["outcome"].text(), "Failed");
}

void LiveAnswers::compareDeployment() {
  const Work work{.name = "serving", .podLabels = "app: serving, " + kQueueLabel};
  cluster_.apply(work.object(
      "apps/v1", "Deployment",
      fmt::format("{{replicas: 3, selector: {{matchLabels: {{app: serving}}}}, template: {}}}", work.podTemplate())));
  await("two of its three pods run", [&] { return runs("serving", 2) && podsOf("serving").size() == 3; });
  await("the third has a reason",
        [&] { return ask({"explain", "deployment/serving"})["schedulerMessage"].text().contains("quota"); });
  const Value answer = askBoth({{"explain", "deployment/serving"}})[0];
  EXPECT_EQ(answer["queue"].text(), "kueue-team");
  EXPECT_EQ(answer["blocker"].text(), "Quota");
  EXPECT_EQ(answer["waitingPods"].integer(), 1);
  EXPECT_EQ(answer["runningPods"].integer(), 2);
}

// No autoscaler answers its ProvisioningRequest.
void LiveAnswers::compareAdmissionCheck() {
  cluster_.apply(readFile(sourcePath("examples/flex/queues.yaml")));
  cluster_.apply(readFile(sourcePath("examples/flex/job.yaml")));
  await("it asks for nodes",
        [&] { return !cluster_.client().list("/apis/autoscaling.x-k8s.io/v1/provisioningrequests").empty(); });
  const Value answer = askBoth({{"explain", "job/train"}})[0];
  EXPECT_TRUE(mentions(answer["message"].text(), "it has quota, and waits for"));
  EXPECT_TRUE(answer["expectedStartSeconds"].isNull());
}

TEST_F(LiveAnswers, AgreeWithASnapshotInEachDialect) {
  cluster_.apply(kQueues);
  const std::vector<Dialect> dialects{
      {"plain", "job", "default", &Work::job},
      {"kai", "job", "kai-team", kaiText},
      {"volcano", "job", "volcano-team", volcanoText},
      {"coscheduling", "job", "default", coschedulingText},
      {.name = "kueue", .kind = "job", .queue = "kueue-team", .text = kueueText, .isAdmitted = true},
      {.name = "jobset", .kind = "jobset", .queue = "kueue-team", .text = jobSetText, .isAdmitted = true}};
  for (const Dialect& dialect : dialects) compareDialect(dialect);
}

TEST_F(LiveAnswers, SayWhyAJobDoesNotRunOrHowItEnded) {
  cluster_.apply(kQueues);
  compareDeployment();
  compareFailedIndex();
  compareRefusals();
  compareImagePull();
  compareAdmissionCheck();
}

}  // namespace
}  // namespace muster::test
