#include "manifest/protobuf.h"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <set>

#include "kube/page.h"
#include "manifest/json.h"
#include "manifest/yaml.h"
#include "support/live_cluster.h"

namespace muster::manifest {
namespace {

constexpr std::string_view kRichObjects = R"(
{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}}
---
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: low}, value: -7, preemptionPolicy: Never}
---
{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: vm}, handler: vm, overhead: {podFixed: {cpu: 250m}}}
---
apiVersion: v1
kind: Node
metadata: {name: n1, labels: {rack: r1, blank: ""}}
spec:
  unschedulable: true
  podCIDR: 100.64.0.0/24
  providerID: fake://n1
  taints: [{key: a, value: b, effect: NoExecute, timeAdded: "2025-01-02T03:04:05Z"}]
---
apiVersion: v1
kind: Pod
metadata:
  name: rich
  generateName: rich-
  labels: {app: x}
  annotations: {note: "é\n"}
  finalizers: [example.com/keep]
  ownerReferences: [{apiVersion: batch/v1, kind: Job, name: j, uid: u, controller: true, blockOwnerDeletion: false}]
spec:
  priorityClassName: low
  runtimeClassName: vm
  schedulerName: muster
  activeDeadlineSeconds: 600
  terminationGracePeriodSeconds: 0
  hostNetwork: true
  nodeSelector: {rack: r1}
  resources: {requests: {cpu: 2}}
  readinessGates: [{conditionType: example.com/ready}]
  schedulingGates: [{name: example.com/gate}]
  resourceClaims: [{name: a, resourceClaimName: b}, {name: c, resourceClaimTemplateName: d}]
  tolerations: [{key: a, operator: Equal, value: b, effect: NoExecute, tolerationSeconds: 0}, {operator: Exists}]
  volumes: [{name: a, persistentVolumeClaim: {claimName: data}}, {name: b, emptyDir: {}}, {name: c, hostPath: {path: /}}]
  initContainers: [{name: side, image: i, restartPolicy: Always, resources: {requests: {memory: 1.5Gi}}}]
  containers:
  - name: main
    image: i
    ports: [{containerPort: 80, hostPort: 80, protocol: UDP, hostIP: 127.0.0.1}]
    resources: {limits: {nvidia.com/gpu: 2, cpu: 500m}, claims: [{name: a}]}
  topologySpreadConstraints:
  - {maxSkew: 2, topologyKey: rack, whenUnsatisfiable: DoNotSchedule, minDomains: 3, labelSelector: {},
     nodeAffinityPolicy: Ignore, nodeTaintsPolicy: Honor, matchLabelKeys: [other]}
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
        - {matchExpressions: [{key: a, operator: In, values: ["", b]}], matchFields: [{key: metadata.name, operator: In, values: [n1]}]}
        - {}
      preferredDuringSchedulingIgnoredDuringExecution: [{weight: 5, preference: {matchExpressions: [{key: a, operator: Exists}]}}]
    podAffinity: &pods
      requiredDuringSchedulingIgnoredDuringExecution:
      - {topologyKey: rack, labelSelector: {matchLabels: {a: b}}, namespaces: [x], namespaceSelector: {},
         matchLabelKeys: [app], mismatchLabelKeys: [other]}
      preferredDuringSchedulingIgnoredDuringExecution: [{weight: 9, podAffinityTerm: {topologyKey: rack}}]
    podAntiAffinity: *pods
---
{apiVersion: v1, kind: Pod, metadata: {name: plain}, spec: {containers: [{name: c, image: i}]}}
)";

// What the schema leaves out on purpose. Every other field of the JSON must come through.
Value withoutUnusedFields(const Value& value) {
  static const std::set<std::string_view> kUnused{"managedFields",
                                                  "image",
                                                  "imageID",
                                                  "imagePullPolicy",
                                                  "terminationMessagePath",
                                                  "terminationMessagePolicy",
                                                  "dnsPolicy",
                                                  "enableServiceLinks",
                                                  "securityContext",
                                                  "serviceAccount",
                                                  "serviceAccountName",
                                                  "volumeMounts",
                                                  "qosClass",
                                                  "podIPs",
                                                  "ready",
                                                  "daemonEndpoints",
                                                  "nodeInfo"};
  Value kept = value.isObject() ? Value::object() : value;
  if (value.isArray()) {
    for (Value& item : kept.editItems()) item = withoutUnusedFields(item);
  } else if (value.isObject()) {
    for (const auto& [key, member] : value.members()) {
      if (member.isNull() || kUnused.contains(key)) continue;
      kept.add(key, key == "hostPath" || key == "projected" ? Value::object() : withoutUnusedFields(member));
    }
  }
  return kept;
}

TEST(LiveProtobuf, AgreesWithTheServersJson) {
  test::LiveCluster cluster(test::apiServerOnly({.apiServerArguments = {"--feature-gates=ResourceHealthStatus=true"}}));
  kube::Client& client = cluster.client();
  cluster.apply(kRichObjects);
  const std::string pods = kube::resources::pods().path("default");
  const std::string node = kube::resources::nodes().path("", "n1");
  client
      .call(kube::Request::patch(pods + "/rich/status", parseYaml(R"(status:
  nominatedNodeName: n1
  podIP: 127.0.0.1
  reason: R
  message: M
  startTime: "2025-01-02T03:04:05Z"
  conditions: [{type: PodScheduled, status: "False", reason: Unschedulable, message: m, lastTransitionTime: "2025-01-02T03:04:06Z"}]
  containerStatuses:
  - {name: main, allocatedResources: {cpu: 1}, resources: {requests: {cpu: 2}}, restartCount: 2, containerID: "c://1",
     state: {waiting: {reason: CrashLoopBackOff}}, lastState: {terminated: {exitCode: 1}},
     allocatedResourcesStatus: [{name: nvidia.com/gpu, resources: [{resourceID: gpu-1, health: Unhealthy}]}]}
  initContainerStatuses:
  - {name: side, restartCount: 1, resources: {limits: {cpu: 3}}, state: {terminated: {exitCode: 137, reason: OOMKilled, finishedAt: "2025-01-02T03:04:07Z"}}}
)")))
      .check();
  client
      .call(kube::Request::patch(node + "/status", parseYaml(R"(status:
  capacity: {cpu: 64, memory: 512Gi}
  allocatable: {cpu: 63500m, nvidia.com/gpu: 8}
  addresses: [{type: InternalIP, address: 127.0.0.1}]
  conditions: [{type: Ready, status: "True", reason: r, message: m, lastHeartbeatTime: "2025-01-02T03:04:05Z", lastTransitionTime: "2025-01-02T03:04:06Z"}]
)")))
      .check();
  client.remove(pods + "/rich");
  const auto bytesOf = [&](const std::string& path) {
    return client.call({.path = path, .accept = kube::kProtobuf}).body;
  };

  const Value rich = withoutUnusedFields(client.get(pods + "/rich"));
  ASSERT_FALSE(rich["metadata"]["deletionTimestamp"].isNull());
  Value jsonNode = withoutUnusedFields(client.get(node));
  jsonNode.at("status").erase("phase");
  for (const auto& [path, expected] : {std::pair{pods + "/rich", rich}, {node, jsonNode}}) {
    const Value decoded = decodeProtobuf(bytesOf(path));
    EXPECT_TRUE(decoded == expected) << toJson(decoded) << "\n" << toJson(expected);
  }
  EXPECT_EQ(decodeProtobuf(bytesOf(pods + "/absent")), parseJson(client.call({.path = pods + "/absent"}).body));

  std::vector<Value> listed;
  const Value page =
      decodeProtobufList(bytesOf(pods + "?limit=1"), [&](Value pod) { listed.push_back(std::move(pod)); });
  EXPECT_EQ(listed, std::vector{withoutUnusedFields(cluster.pod("plain"))});
  EXPECT_FALSE(page["continue"].text().empty());

  const std::string frames = bytesOf(pods + "?watch=1&timeoutSeconds=1&fieldSelector=metadata.name%3Drich");
  std::string_view stream = frames;
  const kube::Frame frame = kube::takeFrame(stream).value();
  EXPECT_EQ(frame.type, "ADDED");
  EXPECT_EQ(decodeProtobuf(frame.object), rich);

  const auto post = [&](const std::string& path, const Value& object) {
    return client.call(
        {.method = kube::Method::Post, .path = path, .body = encodeProtobuf(object), .contentType = kube::kProtobuf});
  };
  Value binding = parseYaml(
      "{kind: Binding, metadata: {name: plain, uid: other, annotations: {a: b}}, target: {kind: Node, name: n1}}");
  EXPECT_TRUE(post(pods + "/plain/binding", binding).conflict());
  binding.at("metadata").at("uid") = cluster.pod("plain")["metadata"]["uid"];
  post(pods + "/plain/binding", binding).check();
  EXPECT_EQ(cluster.pod("plain")["spec"]["nodeName"].text(), "n1");
  EXPECT_EQ(cluster.pod("plain")["metadata"]["annotations"]["a"].text(), "b");

  const Value event = parseYaml(
      R"({apiVersion: v1, kind: Event, metadata: {name: e}, reason: Scheduled, message: m, type: Normal, count: 2,
    involvedObject: {apiVersion: v1, kind: Pod, namespace: default, name: plain, uid: u}, source: {component: muster},
    firstTimestamp: "2025-01-02T03:04:05Z", lastTimestamp: "2025-01-02T03:04:06Z", eventTime: "2025-01-02T03:04:05.123000Z",
    action: Binding, reportingComponent: muster, reportingInstance: one})");
  const Value stored = post("/api/v1/namespaces/default/events", event).value();
  for (const auto& [key, sent] : event.members()) {
    EXPECT_TRUE(key == "metadata" || stored[key] == sent) << key;
  }
}

}  // namespace
}  // namespace muster::manifest
