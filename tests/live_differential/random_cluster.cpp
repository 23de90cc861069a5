#include "live_differential/random_cluster.h"

#include <fmt/core.h>

#include "live_differential/patterns.h"

namespace muster::test {
namespace {

using manifest::Value;

constexpr int kNodes = 24;
constexpr int kBoundPods = 50;
constexpr int kProbesPerFeature = 5;

const Patterns::Parts kParts = {
    {"REQUIRED", "requiredDuringSchedulingIgnoredDuringExecution"},
    {"DOMAIN", "topologyKey: <zone|rack|kubernetes.io/hostname>"},
    {"SELECTOR",
     "labelSelector: <{matchLabels: {app: <web|db|cache|absent>}}|{matchLabels: {app: <web|db>}}|{}|"
     "{matchExpressions: [{key: <app|shard>, operator: <<In|NotIn>, values: [web, s1]|Exists|DoesNotExist>}]}>"},
    {"NAMESPACES",
     "<|||, namespaces: [<red|blue|red, blue>]|, namespaceSelector: <{}|{matchLabels: {tier: <gold|lead>}}>|"
     ", namespaces: [blue], namespaceSelector: {matchLabels: {tier: gold}}>"},
    {"PODTERM",
     "{$DOMAIN, <$SELECTOR|$SELECTOR|labelSelector: {}, <matchLabelKeys|mismatchLabelKeys>: [shard]>$NAMESPACES}"},
    {"NODETERM",
     "<{matchExpressions: [{key: <zone|disk>, operator: <In|NotIn>, values: [<z1|z2, z3|ssd, z1>]}"
     "<|, {key: <disk|rack>, operator: <Exists|DoesNotExist>}>]}|"
     "{matchExpressions: [{key: <generation|generation|zone>, operator: <Gt|Lt>, values: ['<2|3|10>']}]}|"
     "{matchFields: [{key: metadata.name, operator: <In|NotIn>, values: [n<1|2|3>]}]}|{}>"},
    {"SPREAD",
     "maxSkew: <1|1|2>, whenUnsatisfiable: DoNotSchedule, <$SELECTOR|$SELECTOR|labelSelector: {}, matchLabelKeys: "
     "[shard]><||, minDomains: <2|5|30>><||, nodeAffinityPolicy: Ignore><|, nodeTaintsPolicy: Honor>"},
};

struct Feature {
  std::string_view name;
  // Merged into the pod, with lists appended.
  std::string_view pattern;
  // One in this many bound pods has it; 0 for none.
  int amongBound = 0;
};

constexpr Feature kFeatures[] = {
    {"cpu", "spec: {containers: [{name: cpu, resources: {requests: {cpu: <500m|1|1500m|3>}}}]}", 2},
    {"memory", "spec: {containers: [{name: memory, resources: {requests: {memory: <1Gi|2G|4Gi|7e9>}}}]}", 3},
    {"storage", "spec: {containers: [{name: disk, resources: {requests: {ephemeral-storage: <5Gi|20Gi>}}}]}", 5},
    {"limits alone", "spec: {containers: [{name: capped, resources: {limits: {cpu: <1|2|3>}}}]}", 8},
    {"gpus", "spec: {containers: [{name: gpu, resources: {limits: {nvidia.com/gpu: <1|2|4>}}}]}", 4},
    {"extended resource", "spec: {containers: [{name: nic, resources: {limits: {example.com/nic: <1|2>}}}]}", 6},
    {"huge pages", "spec: {containers: [{name: huge, resources: {limits: {memory: 1Mi, hugepages-2Mi: <256Mi|1Gi>}}}]}",
     6},
    {"init container", "spec: {initContainers: [{name: setup, resources: {requests: {cpu: <2|3|5>}}}]}", 8},
    {"sidecar",
     "spec: {initContainers: [<|{name: before, resources: {requests: {cpu: 3}}}, >"
     "{name: sidecar, restartPolicy: Always, resources: {requests: {cpu: <1|2>}}<|, ports: [{containerPort: 81, "
     "hostPort: 81}]>}<|, {name: after, resources: {requests: {cpu: 3}}<|, ports: [{containerPort: 80, hostPort: "
     "80}]>}>]}",
     8},
    {"overhead", "spec: {runtimeClassName: heavy}", 10},
    {"pod-level resources", "spec: {resources: {requests: {<cpu: <8|12>|memory: <8Gi|12Gi>>}}}", 12},
    {"node selector", "spec: {nodeSelector: {<zone: z1|disk: ssd|zone: z2, disk: hdd|disk: ''>}}"},
    {"node affinity", "spec: {affinity: {nodeAffinity: {$REQUIRED: {nodeSelectorTerms: [$NODETERM<|, $NODETERM>]}}}}"},
    {"toleration",
     "spec: {tolerations: [<{operator: Exists<|, effect: <NoSchedule|NoExecute>>}|{key: <team|broken>, "
     "<operator: Exists|value: <a|b>><|, effect: <NoSchedule|NoExecute|PreferNoSchedule>>}>]}"},
    {"cordon", "spec: {tolerations: [{key: node.kubernetes.io/unschedulable, operator: Exists}]}"},
    {"host port",
     "spec: {containers: [{name: server, ports: [{containerPort: 80, hostPort: <80|80|82|90><||, protocol: UDP>"
     "<||, hostIP: <0.0.0.0|127.0.0.1|127.0.0.2>>}]}]}",
     3},
    {"host network", "spec: {hostNetwork: true, containers: [{name: host, ports: [{containerPort: 90}]}]}", 10},
    {"pod affinity", "spec: {affinity: {podAffinity: {$REQUIRED: [$PODTERM<||, $PODTERM>]}}}"},
    {"pod anti-affinity", "spec: {affinity: {podAntiAffinity: {$REQUIRED: [$PODTERM<||, $PODTERM>]}}}"},
    {"bound pods' anti-affinity", "metadata: {labels: {noisy: <loud|louder>}}"},
    {"topology spread",
     "spec: {topologySpreadConstraints: [<{$DOMAIN, $SPREAD}|"
     "{topologyKey: zone, $SPREAD}, {topologyKey: <rack|kubernetes.io/hostname>, $SPREAD}>]}"},
    {"scheduling gate", "spec: {schedulingGates: [{name: example.com/hold}]}"},
};

constexpr std::string_view kPodPattern =
    "{apiVersion: v1, kind: Pod, metadata: {namespace: <red|red|blue>, labels: {app: <web|db|cache|absent><|, shard: "
    "<s1|s2>>}}, spec: {containers: [{name: main}]}}";

constexpr std::string_view kRepellentPattern =
    "spec: {affinity: {podAntiAffinity: {$REQUIRED"
    ": [{topologyKey: <rack|kubernetes.io/hostname>, labelSelector: {matchLabels: {<noisy: loud|noisy: louder|app: "
    "cache>}}<|, namespaceSelector: <{}|{matchLabels: {tier: gold}}>>}]}}}";

constexpr std::string_view kNodePattern = R"(
apiVersion: v1
kind: Node
metadata:
  labels: {generation: '<1|2|3|10|new>'<|, zone: z1|, zone: z1|, zone: z2|, zone: z2|, zone: z3|, zone: z3><
    |, rack: r1|, rack: r2|, rack: r3|, rack: r4|, rack: r5|, rack: r6><|, disk: <ssd|hdd|''>>}
spec: {<||||||unschedulable: true|taints: [{key: team, value: <a|b>, effect: <NoSchedule|NoExecute|PreferNoSchedule>}<
    ||, {key: broken, effect: NoSchedule}>]|taints: [{key: team, value: a, effect: NoSchedule}]>}
status:
  conditions: [{type: Ready, status: 'True'}]
  capacity: {cpu: <2|3500m|6|8|16>, memory: <4Gi|8G|16Gi|32Gi>, pods: <2|4|110|110|110>, ephemeral-storage: <10Gi|40Gi><
    |, nvidia.com/gpu: <0|2|4|8>><|, example.com/nic: <1|2>><|, hugepages-2Mi: <512Mi|2Gi>>}
)";

class Generator : Patterns {
 public:
  explicit Generator(unsigned seed) : Patterns(seed, kParts) {}

  RandomCluster generate() {
    RandomCluster cluster;
    for (int index = 0; index < kNodes; ++index) cluster.nodes.push_back(node(fmt::format("n{}", index)));
    for (int index = 0; index < kBoundPods; ++index) cluster.boundPods.push_back(boundPod(index));
    for (const Feature& feature : kFeatures) {
      for (int repeat = 0; repeat < kProbesPerFeature; ++repeat) {
        cluster.probes.push_back(probePair(feature, cluster.probes.size()));
      }
    }
    return cluster;
  }

 private:
  static Value finished(Value pod, const std::string& name) {
    pod.at("metadata").at("name") = name;
    for (const char* list : {"containers", "initContainers"}) {
      if (pod["spec"][list].isNull()) continue;
      for (Value& container : pod.at("spec").at(list).editItems()) container.at("image") = "pause";
    }
    return pod;
  }

  Value node(const std::string& name) {
    Value made = pick(kNodePattern);
    made.at("metadata").at("name") = name;
    made.at("metadata").at("labels").at("kubernetes.io/hostname") = name;
    return made;
  }

  Value boundPod(int index) {
    Value pod = pick(kPodPattern);
    // The label that only probes carry lets a pod be the first of its own affinity group.
    if (pod["metadata"]["labels"]["app"].text() == "absent") pod.at("metadata").at("labels").erase("app");
    for (const Feature& feature : kFeatures) {
      if (oneIn(feature.amongBound)) merge(pod, pick(feature.pattern));
    }
    if (oneIn(7)) merge(pod, pick(kRepellentPattern));
    pod.at("spec").at("nodeName") = fmt::format("n{}", below(kNodes));
    return finished(pod, fmt::format("bound-{}", index));
  }

  ProbePair probePair(const Feature& focus, size_t index) {
    Value without = pick(kPodPattern);
    for (const Feature& other : kFeatures) {
      if (&other != &focus && other.name != "scheduling gate" && oneIn(14)) merge(without, pick(other.pattern));
    }
    Value with = without;
    merge(with, pick(focus.pattern));
    return {std::string(focus.name), finished(with, fmt::format("with-{}", index)),
            finished(without, fmt::format("without-{}", index))};
  }
};

}  // namespace

std::string_view supportingObjects() {
  return R"(
{apiVersion: v1, kind: Namespace, metadata: {name: red, labels: {tier: gold}}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: blue, labels: {tier: lead}}}
---
{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: heavy}, handler: heavy,
 overhead: {podFixed: {cpu: 1500m, memory: 2Gi}}}
)";
}

std::vector<std::string> featureNames() {
  std::vector<std::string> names;
  for (const Feature& feature : kFeatures) names.emplace_back(feature.name);
  return names;
}

RandomCluster randomCluster(unsigned seed) { return Generator(seed).generate(); }

}  // namespace muster::test
