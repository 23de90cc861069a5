#include <fmt/core.h>
#include <gtest/gtest.h>

#include "manifest/json.h"
#include "manifest/yaml.h"
#include "support/live_cluster.h"

namespace muster::test {
namespace {

using manifest::Value;

std::string gangJob(std::string_view name, int pods, std::string_view more) {
  return fmt::format(R"(---
apiVersion: batch/v1
kind: Job
metadata: {{name: {0}, namespace: default}}
spec:
  parallelism: {1}
  completions: {1}
  completionMode: Indexed
  template:
    metadata: {{labels: {{kai.scheduler/queue: team}}, annotations: {{muster.dev/run-for: 5h}}}}
    spec: {{restartPolicy: Never, schedulerName: muster, {2} containers: [{{name: c, image: i, resources: {{limits: {{nvidia.com/gpu: 8}}}}}}]}}
)",
                     name, pods, more);
}

constexpr std::string_view kTeam = R"(
apiVersion: scheduling.run.ai/v2
kind: Queue
metadata: {name: team}
spec: {resources: {gpu: {quota: 16, limit: -1, overQuotaWeight: 1}, cpu: {quota: -1, limit: -1}, memory: {quota: -1, limit: -1}}}
---
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 90}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: reader}
rules: [{apiGroups: ["", batch], resources: [pods, jobs, events], verbs: [get, list]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: reader}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: reader}
subjects: [{kind: User, name: tenant}]
)";

TEST(LiveQuestions, ExplainQueuesAndWhatIfReadARunningCluster) {
  LiveCluster cluster({.fleet = {.nodeCount = 2, .gpus = 8}});
  const auto ask = [&](std::vector<std::string> arguments, const std::string& input = "") {
    arguments.insert(arguments.end(), {"-o", "json"});
    const RunResult result = cluster.muster(arguments, input);
    EXPECT_EQ(result.exitCode, 0) << result.errors;
    return manifest::parseJson(result.output);
  };
  const auto bothPods = [&](const std::string& job, std::string_view word) {
    return cluster.eventually([&] {
      return std::ranges::count_if(cluster.pods("job-name=" + job), [&](const Value& pod) {
               return manifest::toJson(pod["status"]).contains(word);
             }) == 2;
    });
  };
  cluster.apply(std::string(kTeam) + gangJob("first", 2, "activeDeadlineSeconds: 3600,"));
  ASSERT_TRUE(bothPods("first", "Running"));
  cluster.apply(gangJob("second", 2, ""));
  ASSERT_TRUE(bothPods("second", "Unschedulable"));

  const Value answer = ask({"explain", "job/second"});
  EXPECT_EQ(answer["queue"].text(), "team");
  EXPECT_EQ(answer["podsNeeded"].integer(), 2);
  EXPECT_NEAR(answer["expectedStartSeconds"].number(), 3540, 60);
  EXPECT_EQ(ask({"explain", "job/first"})["state"].text(), "Running");

  const Value queues = ask({"queues"});
  const auto team =
      std::ranges::find(queues["queues"].items(), "team", [](const Value& queue) { return queue["name"].text(); });
  ASSERT_NE(team, queues["queues"].items().end());
  EXPECT_EQ((*team)["resources"]["nvidia.com/gpu"]["used"].number(), 16);
  EXPECT_EQ((*team)["pendingPods"].integer(), 2);

  const std::vector<Value> before = cluster.pods();
  const auto whatIf = [&](const std::string& change) {
    const Value result = ask({"simulate", "--from-cluster", "-f", "-", "--until", "5m"}, change);
    std::string events;
    for (const Value& event : result["events"].items()) {
      const std::string_view pod = event["pod"].text();
      events += fmt::format("{} {} at {}; ", event["type"].text(), pod.substr(0, pod.find('-')), event["t"].number());
    }
    return events;
  };
  EXPECT_EQ(whatIf(""), "");
  EXPECT_EQ(whatIf(gangJob("rush", 1, "priorityClassName: high,")),
            "evict first at 0; evict first at 0; bind rush at 30; ");
  EXPECT_EQ(whatIf("{apiVersion: batch/v1, kind: Job, metadata: {name: first}, spec: {suspend: true}}"),
            "evict first at 0; evict first at 0; bind second at 30; bind second at 30; ");
  EXPECT_EQ(cluster.pods(), before);

  Value config = manifest::parseYaml(cluster.kubectl({"config", "view", "--raw", "--flatten", "--minify"}).output);
  config.at("users").editItems()[0].at("user").at("as") = "tenant";
  const ScratchFolder folder;
  const std::string tenant = folder.write("tenant", manifest::toYaml(config));
  const Value secondHand = ask({"explain", "job/second", "--kubeconfig", tenant});
  EXPECT_EQ(secondHand["source"].text(), "scheduler");
  EXPECT_EQ(secondHand["message"].text(), answer["message"].text());
  const RunResult refused = cluster.muster({"queues", "--kubeconfig", tenant});
  EXPECT_EQ(refused.exitCode, 1);
  EXPECT_TRUE(refused.errors.contains("you may not list")) << refused.errors;

  // A pod whose group is missing may have an event and no condition.
  cluster.apply(
      "{apiVersion: v1, kind: Pod, metadata: {name: lost, annotations: {pod-group-name: absent}}, "
      "spec: {schedulerName: muster, containers: [{name: c, image: i}]}}");
  EXPECT_TRUE(cluster.eventually(
      [&] { return ask({"explain", "pod/lost", "--kubeconfig", tenant})["message"].text().contains("absent"); }));

  config.at("users").editItems()[0].at("user") = Value::object({{"token", "wrong"}});
  const RunResult rejected =
      cluster.muster({"queues", "--kubeconfig", folder.write("wrong", manifest::toYaml(config))});
  EXPECT_EQ(rejected.exitCode, 1);
  EXPECT_EQ(std::ranges::count(rejected.errors, '\n'), 1) << rejected.errors;
  cluster.processes().stop();
  const RunResult unreachable = cluster.muster({"simulate", "--from-cluster", "--kubeconfig", tenant});
  EXPECT_EQ(unreachable.exitCode, 1);
  EXPECT_EQ(std::ranges::count(unreachable.errors, '\n'), 1) << unreachable.errors;
}

}  // namespace
}  // namespace muster::test
