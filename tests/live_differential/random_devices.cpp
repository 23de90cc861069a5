// The features of devices that Kubernetes 1.34 has behind alpha gates.
#include "live_differential/recipe.h"

namespace muster::test {
namespace {

const Patterns::Parts kNewerParts = {
    {"DRA", "apiVersion: resource.k8s.io/v1, kind"},
    {"RULE", "apiVersion: resource.k8s.io/v1alpha3, kind: DeviceTaintRule"},
    {"POOL", "nodeName: @, pool: {name: @, resourceSliceCount: 1}"},
    // kube-scheduler 1.34 judges each device of a slice by the first one's capacity, so each NIC has its own slice.
    // It also lets two NICs with the same port pass a distinctAttribute, so their ports differ.
    {"PAIRED", "nodeName: @, pool: {name: @, resourceSliceCount: 2}"},
    {"EFFECT", "effect: <NoSchedule|NoExecute>"},
    {"TAINTS", "<|||, taints: [{key: broken, value: <ecc|xid>, $EFFECT}<||, {key: hot, $EFFECT}>]>"},
    {"WHOLE",
     "attributes: {size: {int: 4}}, consumesCounters: [{counterSet: gpu, counters: {memory: {value: 80Gi}, "
     "cores: {value: '4'}}}]"},
    {"HALF",
     "attributes: {size: {int: 2}}, consumesCounters: [{counterSet: gpu, counters: {memory: {value: 40Gi}, "
     "cores: {value: '2'}}}]"},
    {"QUARTER",
     "attributes: {size: {int: 1}}, consumesCounters: [{counterSet: gpu, counters: {memory: {value: "
     "<20Gi|20Gi|40Gi>}, cores: {value: '1'}}}]"},
    {"SIZED",
     "deviceClassName: part, selectors: [{cel: {expression: \"device.attributes['part.example.com'].size "
     "== <1|1|2|4>\"}}]"},
    {"POLICY",
     "<|, requestPolicy: {default: 20G, validValues: [20G, 50G, 100G]}|, requestPolicy: {default: 10G, "
     "validRange: {min: 10G<|, max: 70G><|, step: 30G>}}>"},
    {"BANDWIDTH", "capacity: {requests: {bandwidth: <5G|25G|45G|60G|80G>}}"},
    {"WAITS", "bindingConditions: [Attached], bindingFailureConditions: [Lost]"},
    {"CLAIM",
     "{spec: {resourceClaims: [{name: main, resourceClaimName: @}]}}, {$DRA: ResourceClaim, metadata: {name: @}"},
    {"OTHER",
     "{spec: {resourceClaims: [{name: other, resourceClaimName: @-other}]}}, {$DRA: ResourceClaim, metadata: "
     "{name: @-other}"},
    {"HELD",
     "status: {reservedFor: [{resource: pods, name: @, uid: @}], allocation: {nodeSelector: {nodeSelectorTerms: "
     "[{matchFields: [{key: metadata.name, operator: In, values: [^]}]}]}, devices: {results: [{request: r, "
     "pool: ^"},
    {"ACCELERATORS", "image: i, resources: {limits: {example.com/accelerator: <1|1|2|3>}}"},
};

// Each rule has a selector. kube-scheduler 1.34 lets one that has none taint every device, which Kubernetes has since
// fixed.
constexpr std::string_view kNewerOnce = R"([
  {$DRA: DeviceClass, metadata: {name: gpu}, spec: {selectors: [{cel: {expression: "device.driver == 'gpu.example.com'"}}]}},
  {$DRA: DeviceClass, metadata: {name: ruled}, spec: {selectors: [{cel: {expression: "device.driver == 'ruled.example.com'"}}]}},
  {$DRA: DeviceClass, metadata: {name: part}, spec: {selectors: [{cel: {expression: "device.driver == 'part.example.com'"}}]}},
  {$DRA: DeviceClass, metadata: {name: nic}, spec: {selectors: [{cel: {expression: "device.driver == 'nic.example.com'"}}]}},
  {$DRA: DeviceClass, metadata: {name: far}, spec: {selectors: [{cel: {expression: "device.driver == 'far.example.com'"}}]}},
  {$DRA: DeviceClass, metadata: {name: accelerator}, spec: {extendedResourceName: example.com/accelerator,
   selectors: [{cel: {expression: "device.driver == 'accelerator.example.com'"}}]}},
  {$RULE, metadata: {name: old}, spec: {taint: {key: old, $EFFECT}, deviceSelector: {deviceClassName: ruled, selectors: [
    {cel: {expression: "device.attributes['ruled.example.com'].?age.orValue(0) == 2"}}]}}},
])";

constexpr std::string_view kNewerNode = R"([
  {apiVersion: v1, kind: Node, metadata: {name: @, labels: {kubernetes.io/hostname: @}},
   status: {conditions: [{type: Ready, status: 'True'}], capacity: {pods: 110<|||, example.com/accelerator: <1|4>>}}},
  {$DRA: ResourceSlice, metadata: {name: gpu-@}, spec: {driver: gpu.example.com, $POOL,
   devices: [{name: g0$TAINTS}, {name: g1$TAINTS}, {name: g2$TAINTS}]}},
  {$DRA: ResourceSlice, metadata: {name: ruled-@}, spec: {driver: ruled.example.com, $POOL,
   devices: [{name: r0, attributes: {age: {int: <0|1|1|2>}}}, {name: r1}]}},
  <|{$RULE, metadata: {name: @}, spec: {taint: {key: broken, value: <ecc|xid>, $EFFECT},
     deviceSelector: {driver: ruled.example.com, pool: @<|, device: r<0|1|9>>}}},>
  {$DRA: ResourceSlice, metadata: {name: part-@}, spec: {driver: part.example.com, $POOL,
   sharedCounters: [{name: gpu, counters: {memory: {value: 80Gi}, cores: {value: '4'}}}],
   devices: [{name: whole, $WHOLE}, {name: h0, $HALF}, {name: h1, $HALF},
             {name: q0, $QUARTER}, {name: q1, $QUARTER}, {name: q2, $QUARTER}, {name: q3, $QUARTER}]}},
  {$DRA: ResourceSlice, metadata: {name: nic-@}, spec: {driver: nic.example.com, $PAIRED,
   devices: [{name: n0, allowMultipleAllocations: true, attributes: {port: {int: 0}}, capacity: {bandwidth: {value: 100G$POLICY}}}]}},
  {$DRA: ResourceSlice, metadata: {name: second-nic-@}, spec: {driver: nic.example.com, $PAIRED,
   devices: [<||{name: n1, attributes: {port: {int: 1}}, capacity: {bandwidth: {value: 50G}}}>]}},
  <|{$DRA: ResourceSlice, metadata: {name: far-@}, spec: {driver: far.example.com, $POOL,
     devices: [{name: f0, $WAITS<|, bindsToNode: true>}<|, {name: f1<|, $WAITS>}>]}},>
  <|{$DRA: ResourceSlice, metadata: {name: accelerator-@}, spec: {driver: accelerator.example.com, $POOL,
     devices: [{name: a0$TAINTS}, {name: a1}<|, {name: a2}, {name: a3}>]}},
   |{$DRA: ResourceSlice, metadata: {name: accelerator-@}, spec: {driver: accelerator.example.com, $POOL,
     devices: [{name: a0}, {name: a1}]}},>
])";

constexpr std::string_view kNewerHoldings[] = {
    "[$CLAIM, spec: {devices: {requests: [{name: r, exactly: {deviceClassName: part}}]}}, $HELD, driver: "
    "part.example.com, device: <whole|h0|h1|q0|q3>}]}}}}]",
    "[$CLAIM, spec: {devices: {requests: [{name: r, exactly: {deviceClassName: nic}}]}}, $HELD, driver: "
    "nic.example.com, device: n0, shareID: 6b1f0c52-7d34-4e8a-9c21-0a5d3e7f9b4<0|1|2|3|4|5|6|7|8|9>, consumedCapacity: "
    "{bandwidth: <20G|50G|70G>}}]}}}}]",
    "[$CLAIM, spec: {devices: {requests: [{name: r, exactly: {deviceClassName: accelerator}}]}}, $HELD, driver: "
    "accelerator.example.com, device: a1}]}}}}]",
};

constexpr std::pair<std::string_view, std::string_view> kClaimFeatures[] = {
    {"device taint",
     "[$CLAIM, spec: {devices: {requests: [{name: a, exactly: {deviceClassName: gpu, <count: 1|count: "
     "2|count: 3|allocationMode: All>}}]}}}]"},
    {"device toleration",
     "[$CLAIM, spec: {devices: {requests: [{name: a, exactly: {deviceClassName: gpu, count: <2|3>%, tolerations: "
     "[<{operator: Exists}|{key: broken, <operator: Exists|value: ecc><|, $EFFECT>}<|, {key: hot, operator: "
     "Exists}>>]%}}]}}}]"},
    {"tolerating alternative",
     "[$CLAIM, spec: {devices: {requests: [{name: a, firstAvailable: [{name: x, deviceClassName: gpu, count: 3}, "
     "{name: "
     "z, deviceClassName: gpu, count: 3%, tolerations: [{key: broken, operator: Exists}]%}]}]}}}]"},
    {"taint rule",
     "[$CLAIM, spec: {devices: {requests: [{name: a, exactly: {deviceClassName: ruled, count: <1|2><|, "
     "tolerations: [{key: <old|broken>, operator: Exists}]>}}]}}}]"},
    {"partition", "[$CLAIM, spec: {devices: {requests: [{name: a, exactly: {$SIZED, count: <1|1|2|3>}}]}}}]"},
    {"competing partitions",
     "[$CLAIM, spec: {devices: {requests: [{name: a, exactly: {deviceClassName: part, count: "
     "<1|2>}}%, {name: b, exactly: {$SIZED}}%]}}}]"},
    {"consumable capacity",
     "[$CLAIM, spec: {devices: {requests: [{name: a, exactly: {deviceClassName: nic%, $BANDWIDTH%}}]}}}]"},
    {"two shares",
     "[$CLAIM, spec: {devices: {requests: [{name: a, exactly: {deviceClassName: nic, $BANDWIDTH}}%, {name: "
     "b, exactly: {deviceClassName: nic<|, $BANDWIDTH>}}%]}}}]"},
    {"distinct attribute",
     "[$CLAIM, spec: {devices: {requests: [{name: a, exactly: {deviceClassName: nic, capacity: {requests: {bandwidth: "
     "5G}}}}, {name: b, exactly: {deviceClassName: nic, capacity: {requests: {bandwidth: 5G}}}}]%, constraints: "
     "[{distinctAttribute: nic.example.com/port}]%}}}]"},
    {"binding conditions",
     "[$CLAIM, spec: {devices: {requests: [{name: a, exactly: {deviceClassName: far, count: <1|2>}}]}}}]"},
};

constexpr std::pair<std::string_view, std::string_view> kExtendedFeatures[] = {
    {"extended resource", "[{spec: {containers: [{name: c, $ACCELERATORS}]}}]"},
    {"extended resource in two containers",
     "[{spec: {containers: [{name: c, $ACCELERATORS}%, {name: d, $ACCELERATORS}%]}}]"},
    {"extended resource beside a claim",
     "[{spec: {containers: [{name: c, $ACCELERATORS}]}}%, $OTHER, spec: {devices: "
     "{requests: [{name: a, exactly: {deviceClassName: accelerator}}]}}}%]"},
};

}  // namespace

Recipe newerDevicesRecipe() {
  return {kNewerParts, kNewerOnce, kNewerNode, kNewerHoldings, {0, 1, 2}, kClaimFeatures, kExtendedFeatures};
}

}  // namespace muster::test
