#include "control/controller.h"
#include "dialect/core/fields.h"
#include "dialect/core/selector_text.h"
#include "manifest/yaml.h"
#include "support/queue_texts.h"
#include "texts.h"

namespace muster::test {
namespace {

using manifest::Value;

std::string namespaceText(std::string_view name, std::string_view labels, std::string_view arrival = "0s") {
  return fmt::format(
      "---\n{{apiVersion: v1, kind: Namespace, metadata: {{name: {}, labels: {{{}}}, "
      "annotations: {{muster.dev/arrive-at: {}}}}}}}\n",
      name, labels, arrival);
}

std::string messageOf(const Value& answer, std::string_view pod) {
  for (const Value& each : answer["pods"].items()) {
    if (each["name"].text().starts_with(pod)) return std::string(each["message"].text());
  }
  return "no such pod";
}

std::string inNamespace(std::string text, std::string_view name) {
  constexpr std::string_view kUsual = "namespace: default";
  return text.replace(text.find(kUsual), kUsual.size(), fmt::format("namespace: {}", name));
}

TEST(Canary, SelectorsReadAsKubectlReadsThem) {
  const model::Labels labels{{"example.com/pool", "a"}, {"empty", ""}, {"zone", "west-1"}};
  const auto selects = [&](std::string_view text) {
    return model::matches(dialect::decodeRequirements(dialect::parseSelectorText(text)), labels);
  };
  for (const char* text : {"", "zone", "!spot", "zone=west-1", " zone == west-1 ", "zone!=east", "spot!=true",
                           "empty=", "example.com/pool in (a, b),zone notin (east),!spot", "zone in(west-1)"}) {
    EXPECT_TRUE(selects(text)) << text;
  }
  for (const char* text : {"spot", "!zone", "zone=", "zone!=west-1", "zone,spot", "zone notin (east,west-1)"}) {
    EXPECT_FALSE(selects(text)) << text;
  }
  for (const char* text :
       {" ", "zone,", "=a", "!zone=a", "zone=a b", "zone in a", "zone in (a", "zone: a", "a=b=c", "a>1", "zone='a'"}) {
    EXPECT_THROW(selects(text), InputError) << text;
  }
  for (const char* text : {"", "pool:a"}) {
    const RunResult refused = runSimulate(nodeText("n1"), {"--node-selector", text});
    EXPECT_EQ(refused.exitCode, 2);
    EXPECT_HAS(refused.errors, "--node-selector");
  }
}

TEST(Canary, BindsAndEvictsOnlyInItsPart) {
  const std::string input =
      nodeText("free") + nodeText("theirs") + nodeText("lent", "canary: x") + nodeText("ours", "canary: x") +
      namespaceText("trial", "canary: x") + podText("trial", "strayed", "nodeName: theirs") +
      podText("prod", "guest", "nodeName: lent") + podText("trial", "low", "nodeName: ours, priority: 5") +
      podText("prod", "waiting", "priority: 100") + podText("trial", "first", "priority: 50") +
      podText("trial", "second", "priority: 40, tolerations: [{operator: Exists}]");
  const Value answer = simulated(input, {"--node-selector", "canary", "--namespace-selector", "canary"});
  EXPECT_EQ(eventsOf(answer), "evict trial/low on ours; bind trial/first on ours; ");
  EXPECT_HAS(messageOf(answer, "second"), "--node-selector");
  EXPECT_HAS(messageOf(answer, "waiting"), "--namespace-selector");
  EXPECT_EQ(simulated(input)["summary"]["evictions"].integer(), 2);
}

TEST(Canary, RulesBetweenPodsCountThoseOutside) {
  const std::string input = nodeText("outside", "zone: a") + nodeText("near", "zone: a, canary: x") +
                            nodeText("far", "zone: b, canary: x") +
                            podText("default", "first", "nodeName: outside", "labels: {app: web}") +
                            podText("default", "second",
                                    "affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: "
                                    "[{topologyKey: zone, labelSelector: {matchLabels: {app: web}}}]}}");
  EXPECT_EQ(eventsOf(simulated(input, {"--node-selector", "canary"})), "bind default/second on near; ");
}

TEST(Canary, FollowsANamespaceInAndOut) {
  const std::string input = nodeText("n1") + namespaceText("trial", "canary: x") + podText("default", "early") +
                            namespaceText("default", "canary: x", "1m") + namespaceText("default", "other: x", "2m") +
                            podText("trial", "urgent", "priority: 50", "annotations: {muster.dev/arrive-at: 3m}");
  const Value answer = simulated(input, {"--namespace-selector", "canary"});
  EXPECT_EQ(eventsOf(answer), "bind default/early on n1; ");
  EXPECT_EQ(answer["events"].items()[0]["t"].integer(), 60);
}

TEST(Canary, WorkOutsideKeepsItsQuotaAndIsNeitherAdmittedNorPreempted) {
  const std::string queues =
      flavorAndClassesText() + clusterQueueText("team", 3, "preemption: {withinClusterQueue: LowerPriority}") +
      inNamespace(kueueObjectText("LocalQueue", "team", "spec: {clusterQueue: team}"), "trial") + nodeText("n1") +
      namespaceText("trial", "canary: x") + namespaceText("default", "canary: x");
  const auto later = [](const std::string& name, int pods, const std::string& priority) {
    return QueuedJobText{.name = name, .pods = pods, .priority = priority, .annotations = "muster.dev/arrive-at: 2m"}
        .text();
  };
  const std::string input = queues + QueuedJobText{.name = "old", .pods = 2, .priority = "low"}.text() +
                            namespaceText("default", "other: x", "1m") + later("ignored", 1, "high") +
                            inNamespace(later("large", 2, "high"), "trial") +
                            inNamespace(later("small", 1, "low"), "trial");
  const std::string events = eventsOf(simulated(input, {"--namespace-selector", "canary"}));
  EXPECT_HAS(events, "admit default/old");
  EXPECT_HAS(events, "admit trial/small");
  for (const char* word : {"evict", "ignored", "large"}) EXPECT_FALSE(events.contains(word)) << events;
  EXPECT_HAS(eventsOf(simulated(input)), "evict default/old");
}

TEST(Canary, NoWorkloadIsPreemptedOffANodeOutside) {
  const std::string input =
      flavorAndClassesText() + clusterQueueText("team", 1, "preemption: {withinClusterQueue: LowerPriority}") +
      nodeText("first", "canary: x") + QueuedJobText{.name = "old", .priority = "low"}.text() +
      nodeText("first", "", "1m") + nodeText("second", "canary: x", "1m") +
      QueuedJobText{.name = "new", .priority = "high", .annotations = "muster.dev/arrive-at: 2m"}.text();
  const std::string events = eventsOf(simulated(input, {"--node-selector", "canary"}));
  EXPECT_HAS(events, "on first");
  EXPECT_FALSE(events.contains("evict")) << events;
  EXPECT_HAS(eventsOf(simulated(input)), "evict default/old");
}

TEST(Canary, WritesAndReportsNothingUntilItHasSeenTheNamespace) {
  control::Controller controller({.schedulerNames = {"muster"}, .namespaceSelector = "!keep-out"});
  controller.keepReports();
  const auto apply = [&](const std::string& yaml) {
    manifest::forEachYamlObject(yaml, [&](const Value& object) {
      controller.apply(*control::findKind(object["apiVersion"].text(), object["kind"].text()), object, kHour);
    });
  };
  Time now = kHour;
  const auto output = [&] {
    size_t count = 0;
    for (int step = 0; step < 5; ++step) {
      now += 20 * kSecond;
      count += controller.step(now).writes.size() + controller.takeReports(now, 100).size();
    }
    return count;
  };
  apply(nodeText("n1") + podText("default", "fits") + podText("default", "waits") + R"(---
{apiVersion: batch/v1, kind: Job, spec: {suspend: true}, metadata: {name: evicted, namespace: default, uid: j,
 annotations: {muster.dev/suspended-for-eviction: by another}}}
---
{apiVersion: jobset.x-k8s.io/v1alpha2, kind: JobSet, metadata: {name: set, namespace: default, uid: s},
 spec: {replicatedJobs: [{name: w, template: {spec: {template: {spec: {containers: [{name: c}]}}}}}]}}
---
{apiVersion: scheduling.volcano.sh/v1beta1, kind: PodGroup, metadata: {name: g, namespace: default}, spec: {minMember: 1}}
---
{apiVersion: scheduling.volcano.sh/v1beta1, kind: Queue, metadata: {name: shared}, spec: {weight: 1}}
)");
  EXPECT_EQ(output(), 0);
  apply(namespaceText("default", "keep-out: x"));
  EXPECT_EQ(output(), 0);
  apply(namespaceText("default", ""));
  EXPECT_GE(output(), 4);
}

}  // namespace
}  // namespace muster::test
