// Volumes, and the devices of Kubernetes 1.34 without a feature gate.
#include "live_differential/recipe.h"

namespace muster::test {
namespace {

const Patterns::Parts kAttachmentParts = {
    {"PVC", "apiVersion: v1, kind: PersistentVolumeClaim"},
    {"PV", "apiVersion: v1, kind: PersistentVolume"},
    {"STORAGE", "apiVersion: storage.k8s.io/v1, kind"},
    {"DRA", "apiVersion: resource.k8s.io/v1, kind"},
    {"ZONE", "topology.kubernetes.io/zone"},
    {"SIZE", "resources: {requests: {storage: <5Gi|10Gi|20Gi>}}"},
    {"ASKS", "accessModes: [ReadWriteOnce], $SIZE"},
    {"DISK",
     "accessModes: [ReadWriteOnce], capacity: {storage: 20Gi}, csi: {driver: disk.example.com, volumeHandle: @}"},
    {"SHARE", "accessModes: [ReadWriteMany], capacity: {storage: 20Gi}, nfs: {server: s, path: /}"},
    {"BOUND",
     "{$PVC, metadata: {name: @, annotations: {pv.kubernetes.io/bind-completed: 'yes'}}, spec: {volumeName: @"},
    {"MOUNT", "{spec: {volumes: [{name: data, persistentVolumeClaim: {claimName: @}}]}}"},
    {"AFFINITY",
     "nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [<{key: kubernetes.io/hostname, operator: In, "
     "values: [^]}|{key: $ZONE, operator: <In|In|NotIn>, values: [<z1|z2|z1, z3>]}>]}<||, {matchExpressions: [{key: "
     "kubernetes.io/hostname, operator: In, values: [n1]}]}>]}}"},
    {"WAITS", "volumeBindingMode: WaitForFirstConsumer"},
    {"GPU",
     "attributes: {numa: {int: <0|1>}, model: {string: <A100|H100|H100 NVL>}, driverVersion: {version: "
     "<535.1.0|550.54.15|550.54.15-rc.1>}<|, mig: {bool: <true|false>}><|, example.com/root: {string: <p0|p1>}|, "
     "example.com/root: {string: <p0|p1>}>}, capacity: {memory: {value: <40Gi|80Gi|94G>}}"},
    {"OF", "device.attributes['gpu.example.com']"},
    {"CEL",
     "{cel: {expression: \"<$OF.model == 'A100'|$OF.model.lowerAscii().matches('h1.0 ')|$OF.numa in [1, 2] && "
     "$OF.model.startsWith('H')|has($OF.mig) && !$OF.mig|$OF.?mig.orValue(true)|'root' in "
     "device.attributes['example.com']|device.capacity[device.driver].memory.<isLessThan(quantity('85Gi'))|compareTo("
     "quantity('80Gi')) != -1>|cel.bind(v, $OF.driverVersion, v.<isGreaterThan(semver('550.54.15-rc.1'))|major() == "
     "535>)|['A100', 'H100'].exists(m, m == $OF.model) ? $OF.numa == 0 : false>\"}}"},
    {"GPUS", "deviceClassName: gpu"},
    {"CLAIM",
     "{spec: {resourceClaims: [{name: gpu, resourceClaimName: @}]}}, {$DRA: ResourceClaim, metadata: {name: @}"},
};

constexpr std::string_view kAttachmentNode = R"([
  {apiVersion: v1, kind: Node, metadata: {name: @, labels: {kubernetes.io/hostname: @<|, $ZONE: z1|, $ZONE: z1|, $ZONE: z2|
     , $ZONE: z2|, $ZONE: z3|, failure-domain.beta.kubernetes.io/zone: z1|, topology.kubernetes.io/region: r>}},
   status: {conditions: [{type: Ready, status: 'True'}], capacity: {pods: 110}}},
  {$STORAGE: CSINode, metadata: {name: @}, spec: {drivers: [
    {name: disk.example.com, nodeID: @<|, allocatable: {count: <0|1|2|3>}|, allocatable: {count: <1|2>}>}]}},
  <|{$STORAGE: CSIStorageCapacity, metadata: {name: @}, storageClassName: tracked, capacity: <5Gi|15Gi|50Gi><||
     , maximumVolumeSize: 8Gi>, nodeTopology: {matchLabels: {kubernetes.io/hostname: @}}},>
  <|{$PV, metadata: {name: @<|, labels: {tier: fast}>}, status: {phase: <Available|Available|Available|Failed>},
     spec: {storageClassName: <local|local|mixed>, accessModes: [ReadWriteOnce<|, ReadWriteMany>], $AFFINITY,
            capacity: {storage: <5Gi|10Gi|20Gi>}, local: {path: /d}<|||, volumeMode: Block>}},>
  <||{$PV, metadata: {name: left-@}, spec: {$DISK}},
     {$STORAGE: VolumeAttachment, metadata: {name: @},
      spec: {attacher: disk.example.com, nodeName: @, source: {persistentVolumeName: left-@}}},>
  <|||{$DRA: ResourceSlice, metadata: {name: old-@}, spec: {driver: gpu.example.com, nodeName: @,
       pool: {name: @, generation: 1, resourceSliceCount: 1}, devices: [{name: stale, $GPU}]}},>
  {$DRA: ResourceSlice, metadata: {name: @}, spec: {driver: gpu.example.com, nodeName: @,
   pool: {name: @, generation: 2, resourceSliceCount: 1},
   devices: [{name: g0, $GPU}<|, {name: g1, $GPU}<|, {name: g2, $GPU}, {name: g3, $GPU}>|, {name: g1, $GPU}, {name: g2, $GPU}>]}},
  <|{$DRA: ResourceSlice, metadata: {name: nic-@}, spec: {driver: nic.example.com, nodeName: @,
     pool: {name: @, resourceSliceCount: 1}, devices: [{name: n0, attributes: {example.com/root: {string: <p0|p1>}}}]}},>
])";

constexpr std::string_view kAttachmentClasses = R"([
  {$STORAGE: StorageClass, metadata: {name: local}, provisioner: kubernetes.io/no-provisioner, $WAITS},
  {$STORAGE: StorageClass, metadata: {name: disk}, provisioner: disk.example.com, $WAITS},
  {$STORAGE: StorageClass, metadata: {name: eager}, provisioner: disk.example.com},
  {$STORAGE: StorageClass, metadata: {name: mixed}, provisioner: other.example.com, $WAITS,
   allowedTopologies: [{matchLabelExpressions: [{key: $ZONE, values: [<z1|z2, z3>]}]}]},
  {$STORAGE: StorageClass, metadata: {name: tracked}, provisioner: lvm.example.com, $WAITS<|,
   allowedTopologies: [{matchLabelExpressions: [{key: $ZONE, values: [z1, z2]}]}]>},
  {$STORAGE: CSIDriver, metadata: {name: lvm.example.com}, spec: {storageCapacity: true}},
  {$STORAGE: CSIStorageCapacity, metadata: {name: zonal}, storageClassName: tracked, capacity: 10Gi,
   nodeTopology: {matchExpressions: [{key: $ZONE, operator: In, values: [z2]}]}},
  {$DRA: DeviceClass, metadata: {name: gpu}, spec: {selectors: [{cel: {expression: "device.driver == 'gpu.example.com'"}}]}},
  {$DRA: DeviceClass, metadata: {name: nic}, spec: {selectors: [{cel: {expression: "device.driver == 'nic.example.com'"}}]}},
  {$DRA: DeviceClass, metadata: {name: link}, spec: {selectors: [{cel: {expression: "device.driver == 'link.example.com'"}}]}},
  {$DRA: ResourceSlice, metadata: {name: links}, spec: {driver: link.example.com, pool: {name: z, resourceSliceCount: 1},
   nodeSelector: {nodeSelectorTerms: [{matchExpressions: [{key: $ZONE, operator: In, values: [z1]}]}]},
   devices: [{name: l0}, {name: l1}]}},
  {$DRA: ResourceSlice, metadata: {name: link}, spec: {driver: link.example.com, pool: {name: all, resourceSliceCount: 1},
   allNodes: true, devices: [{name: l0}]}},
])";

constexpr std::string_view kHoldings[] = {
    "[$MOUNT, $BOUND, $ASKS}}, {$PV, metadata: {name: @}, spec: {$DISK}}]",
    "[$CLAIM, spec: {devices: {requests: [{name: r, exactly: {$GPUS}}]}}, status: {reservedFor: [{resource: pods, "
    "name: "
    "@, uid: @}], allocation: {devices: {results: [{request: r, driver: gpu.example.com, pool: ^, device: g<0|1>}]}, "
    "nodeSelector: {nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [^]}]}]}}}}]",
    "[$MOUNT, $BOUND, accessModes: [ReadWriteOncePod], $SIZE}}, {$PV, metadata: {name: @}, spec: {$SHARE}}]",
};

constexpr std::pair<std::string_view, std::string_view> kVolumeFeatures[] = {
    {"volume affinity", "[$MOUNT, $BOUND, $ASKS}}, {$PV, metadata: {name: @}, spec: {$SHARE, $AFFINITY}}]"},
    {"volume zone",
     "[$MOUNT, $BOUND, $ASKS}}, {$PV, metadata: {name: @, labels: {<$ZONE|failure-domain.beta.kubernetes.io/zone>: "
     "<z1|z2__z3><||, topology.kubernetes.io/region: r>}}, spec: {$SHARE}}]"},
    {"attach limit", "[$MOUNT, $BOUND, $ASKS}}, {$PV, metadata: {name: @}, spec: {$DISK}}]"},
    {"attached already", "[{spec: {volumes: [{name: data, persistentVolumeClaim: {claimName: holder-<0|3|6|9>}}]}}]"},
    {"ReadWriteOncePod", "[{spec: {volumes: [{name: data, persistentVolumeClaim: {claimName: holder-<2|5|8|17>}}]}}]"},
    {"unusable claim",
     "[$MOUNT<|, {$PVC, metadata: {name: @}, spec: {$ASKS, storageClassName: <eager|absent>}}|, $BOUND, $ASKS}}>]"},
    {"static volume",
     "[$MOUNT, {$PVC, metadata: {name: @}, spec: {storageClassName: local, accessModes: "
     "[<ReadWriteOnce|ReadWriteMany>], "
     "$SIZE<||, selector: {matchLabels: {tier: fast}}|, volumeMode: Block>}}]"},
    {"static or provisioned", "[$MOUNT, {$PVC, metadata: {name: @}, spec: {storageClassName: mixed, $ASKS}}]"},
    {"storage capacity", "[$MOUNT, {$PVC, metadata: {name: @}, spec: {storageClassName: tracked, $ASKS}}]"},
    {"selected node",
     "[$MOUNT, {$PVC, metadata: {name: @, annotations: {volume.kubernetes.io/selected-node: ^}}, spec: "
     "{storageClassName: disk, $ASKS}}]"},
    {"ephemeral volume",
     "[{spec: {volumes: [{name: scratch, ephemeral: {volumeClaimTemplate: {spec: {$ASKS}}}}]}}, {$PVC, metadata: "
     "{name: "
     "@-scratch, ownerReferences: [{apiVersion: v1, kind: Pod, name: @, uid: <@|@|@|holder-0>, controller: true}]}, "
     "spec: {storageClassName: <disk|local>, $ASKS}}]"},
};

constexpr std::pair<std::string_view, std::string_view> kDeviceFeatures[] = {
    {"device count", "[$CLAIM, spec: {devices: {requests: [{name: a, exactly: {$GPUS, count: <1|2|3|4>}}]}}}]"},
    {"device selector",
     "[$CLAIM, spec: {devices: {requests: [{name: a, exactly: {$GPUS, selectors: [$CEL<||, $CEL>]}}]}}}]"},
    {"competing requests",
     "[$CLAIM, spec: {devices: {requests: [{name: a, exactly: {$GPUS, count: <1|2>}}, {name: b, exactly: {$GPUS, "
     "selectors: [$CEL]}}]}}}]"},
    {"all devices",
     "[$CLAIM, spec: {devices: {requests: [{name: a, exactly: {$GPUS, allocationMode: All<|, selectors: "
     "[$CEL]>}}]}}}]"},
    {"match constraint",
     "[$CLAIM, spec: {devices: {requests: [{name: a, exactly: {$GPUS, count: <1|2>}}, {name: b, exactly: "
     "{deviceClassName: <nic|gpu>}}], constraints: [{matchAttribute: "
     "<example.com/root|gpu.example.com/<numa|model>><|, "
     "requests: [a]>}]}}}]"},
    {"alternatives",
     "[$CLAIM, spec: {devices: {requests: [{name: a, firstAvailable: [{name: x, $GPUS, count: <2|4>, selectors: "
     "[$CEL]}, "
     "{name: z, deviceClassName: <nic|gpu, count: 3>}]}]}}}]"},
    {"devices on the network",
     "[$CLAIM, spec: {devices: {requests: [{name: a, exactly: {deviceClassName: link, count: <1|2|3|4>}}]}}}]"},
    {"two claims",
     "[$CLAIM, spec: {devices: {requests: [{name: a, exactly: {$GPUS}}]}}}, {spec: {resourceClaims: [{name: more, "
     "resourceClaimName: @-more}]}}, {$DRA: ResourceClaim, metadata: {name: @-more}, spec: {devices: {requests: "
     "[{name: "
     "a, exactly: {$GPUS, selectors: [$CEL]}}]}}}]"},
    {"allocated claim", "[{spec: {resourceClaims: [{name: gpu, resourceClaimName: holder-<1|4|7|10>}]}}]"},
    {"missing class", "[$CLAIM, spec: {devices: {requests: [{name: a, exactly: {deviceClassName: absent}}]}}}]"},
};

}  // namespace

Recipe attachmentRecipe() {
  return {kAttachmentParts, kAttachmentClasses, kAttachmentNode, kHoldings, {1}, kVolumeFeatures, kDeviceFeatures};
}

}  // namespace muster::test
