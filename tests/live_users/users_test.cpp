// What someone with a stock role in one namespace can do and see.
#include <fmt/core.h>
#include <gtest/gtest.h>

#include <set>

#include "base/files.h"
#include "manifest/json.h"
#include "manifest/yaml.h"
#include "support/live_cluster.h"

#define EXPECT_CONTAINS(text, part) EXPECT_PRED_FORMAT2(testing::IsSubstring, part, std::string(text))

namespace muster::test {
namespace {

using manifest::Value;
using Words = std::vector<std::string>;

constexpr std::string_view kSharedQueues = R"(
{apiVersion: v1, kind: Namespace, metadata: {name: rivals}}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: ResourceFlavor, metadata: {name: any}}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: ClusterQueue, metadata: {name: shared}, spec: {namespaceSelector: {},
 resourceGroups: [{coveredResources: [nvidia.com/gpu], flavors: [{name: any, resources: [
   {name: nvidia.com/gpu, nominalQuota: 16}]}]}]}}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: ClusterQueue, metadata: {name: rivals-own}, spec: {namespaceSelector: {}}}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: LocalQueue, metadata: {name: team, namespace: rivals},
 spec: {clusterQueue: shared}}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: LocalQueue, metadata: {name: team, namespace: default},
 spec: {clusterQueue: shared}})";

struct UsersJob {
  std::string name;
  std::string space = "default";
  int pods = 1;
  bool queued = true;
  std::string annotations;
  std::string spec;

  std::string yaml() const {
    return fmt::format(
        "{{apiVersion: batch/v1, kind: Job, metadata: {{name: {0}, namespace: {1}, labels: {{{2}}}, annotations: "
        "{{{3}}}}}, "
        "spec: {{completionMode: Indexed, parallelism: {4}, completions: {4}, activeDeadlineSeconds: 3600, template: "
        "{{metadata: {{annotations: {{muster.dev/run-for: 24h}}}}, spec: {{restartPolicy: Never, containers: [{{name: "
        "c, "
        "image: i, resources: {{limits: {{nvidia.com/gpu: 8}}}}}}]}}}}, {5}}}}}",
        name, space, queued ? "kueue.x-k8s.io/queue-name: team" : "", annotations, pods, spec);
  }
};

Value jobNamed(std::string_view name, const Value& listing) {
  for (const Value& job : listing["jobs"].items()) {
    if (job["name"].text() == name) return job;
  }
  return {};
}

class Users : public testing::Test {
 protected:
  void SetUp() override {
    cluster_.apply(kSharedQueues);
    ada_ = userWith("ada", "edit");
    vic_ = userWith("vic", "view");
  }

  // Returns the flag that chooses the user's kubeconfig.
  std::string userWith(const std::string& name, const std::string& role) {
    cluster_.kubectl({"create", "rolebinding", name, "--clusterrole", role, "--user", name});
    EXPECT_TRUE(cluster_.eventually([&] {
      return cluster_.kubectl({"auth", "can-i", "create", "questions.muster.dev", "--as", name}).exitCode == 0;
    }));
    Value config = manifest::parseYaml(readFile(cluster_.kubeconfig()));
    config.at("users").editItems()[0].at("user").at("as") = name;
    return "--kubeconfig=" + folder_.write(name, manifest::toYaml(config));
  }

  RunResult create(const std::string& yaml) { return cluster_.kubectl({"create", "-f", "-", ada_}, yaml); }
  Value ask(Words words) {
    words.insert(words.end(), {"-o", "json"});
    const RunResult result = cluster_.muster(words);
    EXPECT_EQ(result.exitCode, 0) << result.errors;
    return result.exitCode == 0 ? manifest::parseJson(result.output) : Value();
  }
  Value listed(std::string_view name) { return jobNamed(name, ask({"jobs", "-A", "--all"})); }
  [[nodiscard]] bool reaches(std::string_view name, std::string_view state) {
    return cluster_.eventually([&] { return listed(name)["state"].text() == state; });
  }
  std::string userOf(const std::string& object) {
    return cluster_.kubectl({"get", object, "-o", "jsonpath={.metadata.annotations.muster\\.dev/user}"}).output;
  }

  LiveCluster cluster_{{.fleet = {.nodeCount = 2, .gpus = 8}}};
  ScratchFolder folder_;
  std::string ada_;
  std::string vic_;
};

TEST_F(Users, GetTheirOwnAnswersAndNoOtherNamespacesNames) {
  cluster_.apply(UsersJob{.name = "hidden-first", .space = "rivals", .pods = 2}.yaml());
  ASSERT_TRUE(reaches("hidden-first", "Running"));
  cluster_.apply(UsersJob{.name = "hidden-second", .space = "rivals", .pods = 2}.yaml());
  cluster_.loop().runFor(kSecond);
  ASSERT_EQ(create(UsersJob{.name = "train", .pods = 2}.yaml()).exitCode, 0);
  ASSERT_TRUE(cluster_.eventually([&] { return listed("train")["place"].integer() == 2; }));
  cluster_.apply(UsersJob{.name = "unqueued", .queued = false}.yaml());
  ASSERT_TRUE(reaches("unqueued", "Waiting"));

  const Value mine = ask({"jobs", "--mine", ada_})["jobs"];
  ASSERT_EQ(mine.items().size(), 1);
  const Value& train = mine.items()[0];
  EXPECT_EQ(fmt::format("{} {} {} {} {}", train["name"].text(), train["user"].text(), train["queue"].text(),
                        train["gpus"].integer(), train["place"].integer()),
            "train ada team 16 2");
  EXPECT_NEAR(train["expectedStartSeconds"].number(), 7200, 120);

  const Value answer = ask({"explain", "train", vic_});
  EXPECT_EQ(answer["blocker"].text(), "Quota");
  EXPECT_EQ(answer["aheadCount"].integer(), 1);
  EXPECT_EQ(answer["holderCount"].integer(), 1);
  EXPECT_FALSE(answer["suggestions"].items().empty());
  EXPECT_NEAR(answer["expectedStartSeconds"].number(), 7200, 120);
  const Value queues = ask({"queues", vic_})["queues"];
  EXPECT_CONTAINS(manifest::toJson(queues), "shared");

  // An administrator's answer has the names, and is the one that a replay gives.
  const Value whole = ask({"explain", "train"});
  const Value replayed = ask({"explain", "train", "--patience", "3m"});
  EXPECT_CONTAINS(manifest::toJson(whole["holders"]), "rivals/");
  EXPECT_EQ(replayed["source"].text(), "simulation");
  for (const char* key : {"message", "ahead", "holders", "suggestions", "queue", "workload", "pods"})
    EXPECT_EQ(manifest::toJson(whole[key]), manifest::toJson(replayed[key])) << key;

  for (const Words& words :
       {Words{"jobs", "--all"}, Words{"explain", "train"}, Words{"explain", "unqueued"}, Words{"queues"}}) {
    for (const char* form : {"table", "json"}) {
      Words command = words;
      command.insert(command.end(), {"-o", form, vic_});
      const RunResult result = cluster_.muster(command);
      EXPECT_EQ(result.exitCode, 0) << result.errors;
      EXPECT_FALSE(result.output.contains("rivals") || result.output.contains("hidden")) << result.output;
    }
  }
  for (const Words& words : {Words{"jobs", "-A", ada_}, Words{"jobs", "-n", "rivals", ada_},
                             Words{"explain", "hidden-first", "-n", "rivals", ada_}})
    EXPECT_EQ(cluster_.muster(words).exitCode, 1) << words[1];
  const RunResult stored =
      create("{apiVersion: muster.dev/v1alpha1, kind: Question, metadata: {name: q}, topic: jobs}");
  EXPECT_CONTAINS(stored.errors, "dry run");
  EXPECT_EQ(cluster_.kubectl({"get", "questions", "-A", "-o", "name"}).output, "");
  for (const char* resource : {"workloads.kueue.x-k8s.io", "localqueues.kueue.x-k8s.io"})
    EXPECT_NE(cluster_.kubectl({"auth", "can-i", "patch", resource, ada_}).exitCode, 0) << resource;
}

TEST_F(Users, SeeNoNamesInAQueueThatNamespacesShare) {
  cluster_.kubectl({"create", "namespace", "strangers"});
  for (const char* name : {"hidden-first", "hidden-second"}) {
    cluster_.apply(UsersJob{.name = name, .space = "strangers", .pods = 2, .queued = false}.yaml());
    cluster_.loop().runFor(kSecond);
  }
  ASSERT_EQ(create(UsersJob{.name = "train", .pods = 2, .queued = false}.yaml()).exitCode, 0);
  ASSERT_TRUE(cluster_.eventually([&] { return listed("train")["place"].integer() == 2; }));
  EXPECT_CONTAINS(cluster_.muster({"explain", "train"}).output, "strangers/hidden-second");
  const std::string shown = cluster_.muster({"explain", "train", vic_}).output;
  EXPECT_CONTAINS(shown, "a job of another namespace");
  EXPECT_FALSE(shown.contains("strangers") || shown.contains("hidden")) << shown;
}

TEST_F(Users, GetALongListWhole) {
  constexpr size_t kJobs = 200;
  cluster_.client().sendAll(kJobs, [](size_t index) {
    const std::string yaml = UsersJob{.name = fmt::format("job-{}", index), .pods = 2}.yaml();
    return kube::Request::post(kube::resources::jobs().path("default"), manifest::parseYaml(yaml));
  });
  std::set<int64_t> places;
  EXPECT_TRUE(cluster_.eventually([&] {
    places.clear();
    const Value listing = ask({"jobs", vic_});
    for (const Value& job : listing["jobs"].items()) places.insert(job["place"].integer());
    return places.size() == kJobs && *places.rbegin() == kJobs - 1;
  })) << places.size();
}

TEST_F(Users, AreRecordedForGoodEvenWhileMusterIsDown) {
  const std::string pod =
      "{apiVersion: v1, kind: Pod, metadata: {name: shell}, spec: {schedulerName: muster, containers: [{name: c, "
      "image: i}]}}";
  for (const std::string& yaml :
       {UsersJob{.name = "queued"}.yaml(), UsersJob{.name = "plain", .queued = false}.yaml(), pod,
        UsersJob{.name = "forged", .queued = false, .annotations = "muster.dev/user: bob"}.yaml()})
    EXPECT_EQ(create(yaml).exitCode, 0) << yaml;
  for (const std::string object : {"job/queued", "job/plain", "pod/shell", "job/forged"}) {
    EXPECT_CONTAINS(cluster_.kubectl({"annotate", object, "muster.dev/user=bob", "--overwrite"}).errors,
                    "cannot be changed");
    EXPECT_EQ(cluster_.kubectl({"annotate", object, "muster.dev/user-"}).exitCode, 0);
    EXPECT_EQ(userOf(object), "ada") << object;
  }

  cluster_.apply(UsersJob{.name = "doomed", .space = "rivals", .queued = false}.yaml());
  cluster_.processes().stopProcess("scheduler");
  EXPECT_NE(create(UsersJob{.name = "sly", .queued = false, .annotations = "muster.dev/user: bob"}.yaml()).exitCode, 0);
  EXPECT_NE(cluster_.kubectl({"annotate", "job/plain", "muster.dev/user=bob", "--overwrite"}).exitCode, 0);
  EXPECT_EQ(cluster_.kubectl({"label", "job/plain", "note=kept", ada_}).exitCode, 0);
  EXPECT_EQ(create(UsersJob{.name = "nameless", .queued = false}.yaml()).exitCode, 0);
  EXPECT_EQ(userOf("job/nameless"), "");

  const RunResult discovery = cluster_.kubectl({"api-resources"});
  EXPECT_EQ(discovery.exitCode, 0) << discovery.errors;
  const RunResult deletion = cluster_.kubectl({"delete", "namespace", "rivals", "--timeout=60s"});
  EXPECT_EQ(deletion.exitCode, 0) << deletion.errors;
  const RunResult unanswered = cluster_.muster({"jobs", "--mine", ada_});
  EXPECT_CONTAINS(unanswered.errors, "the scheduler does not answer");
  EXPECT_CONTAINS(unanswered.output, "forged");
  EXPECT_FALSE(unanswered.output.contains("nameless"));
  EXPECT_EQ(listed("nameless")["state"].text(), "Waiting");
}

TEST_F(Users, CanChainJobsWhoseRecordsVanishAtOnce) {
  ASSERT_EQ(create(UsersJob{.name = "train", .spec = "ttlSecondsAfterFinished: 0"}.yaml()).exitCode, 0);
  const std::string after = "muster.dev/after: Job/train";
  ASSERT_EQ(create(UsersJob{.name = "eval", .annotations = after}.yaml()).exitCode, 0);
  ASSERT_EQ(create(UsersJob{.name = "report", .queued = false, .annotations = after, .spec = "suspend: true"}.yaml())
                .exitCode,
            0);
  ASSERT_TRUE(reaches("train", "Running"));
  EXPECT_EQ(listed("eval")["reason"].text(), "after train");
  EXPECT_CONTAINS(ask({"explain", "report", ada_})["message"].text(), "it waits for Job train");
  const std::vector<Value> pods = cluster_.pods();
  ASSERT_EQ(pods.size(), 1);
  cluster_.kubectl({"patch", "pod", std::string(pods[0]["metadata"]["name"].text()), "--subresource=status", "-p",
                    R"({"status": {"phase": "Succeeded"}})"});
  EXPECT_TRUE(reaches("eval", "Running"));
  EXPECT_TRUE(reaches("report", "Running"));

  ASSERT_TRUE(cluster_.eventually([&] { return cluster_.kubectl({"get", "job/train"}).exitCode != 0; }));
  ASSERT_TRUE(reaches("train", "Succeeded"));
  const Value past = jobNamed("train", ask({"jobs", "--all", "--mine", ada_}));
  EXPECT_EQ(fmt::format("{} {} {}", past["name"].text(), past["gpus"].integer(), past["deleted"].boolean()),
            "train 8 true");
  const Value answer = ask({"explain", "train", ada_});
  EXPECT_EQ(answer["outcome"].text(), "Succeeded");
  EXPECT_EQ(answer["attempts"].items().size(), 1);
}

}  // namespace
}  // namespace muster::test
