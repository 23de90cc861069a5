// The numbers are those of generated.proto in k8s.io/api (core/v1) and k8s.io/apimachinery (meta/v1).
#include "manifest/protobuf_schema.h"

#include "base/error.h"

namespace muster::manifest::schema {
namespace {

constexpr Field one(uint32_t number, std::string_view name, std::span<const Field> fields = {}) {
  return {number, name, Type::Message, fields.data(), fields.size()};
}

constexpr Field many(uint32_t number, std::string_view name, std::span<const Field> fields) {
  return {number, name, Type::MessageList, fields.data(), fields.size()};
}

constexpr Field inlined(uint32_t number, std::span<const Field> fields) {
  return {number, "", Type::Inline, fields.data(), fields.size()};
}

constexpr Field kOwnerReference[] = {{1, "kind"},
                                     {3, "name"},
                                     {4, "uid"},
                                     {5, "apiVersion"},
                                     {6, "controller", Type::OptionalBoolean},
                                     {7, "blockOwnerDeletion", Type::OptionalBoolean}};
constexpr Field kObjectMeta[] = {{1, "name"},
                                 {2, "generateName"},
                                 {3, "namespace"},
                                 {5, "uid"},
                                 {6, "resourceVersion"},
                                 {7, "generation", Type::Integer},
                                 {8, "creationTimestamp", Type::Timestamp},
                                 {9, "deletionTimestamp", Type::Timestamp},
                                 {10, "deletionGracePeriodSeconds", Type::OptionalInteger},
                                 {11, "labels", Type::TextMap},
                                 {12, "annotations", Type::TextMap},
                                 many(13, "ownerReferences", kOwnerReference),
                                 {14, "finalizers", Type::TextList}};
constexpr Field kListMeta[] = {
    {2, "resourceVersion"}, {3, "continue"}, {4, "remainingItemCount", Type::OptionalInteger}};

constexpr Field kNamed[] = {{1, "name"}};
constexpr Field kRequirement[] = {{1, "key"}, {2, "operator"}, {3, "values", Type::TextList}};
constexpr Field kLabelSelector[] = {{1, "matchLabels", Type::TextMap}, many(2, "matchExpressions", kRequirement)};
constexpr Field kNodeTerm[] = {many(1, "matchExpressions", kRequirement), many(2, "matchFields", kRequirement)};
constexpr Field kNodeSelector[] = {many(1, "nodeSelectorTerms", kNodeTerm)};
constexpr Field kPreferredNodeTerm[] = {{1, "weight", Type::Integer}, one(2, "preference", kNodeTerm)};
constexpr Field kNodeAffinity[] = {one(1, "requiredDuringSchedulingIgnoredDuringExecution", kNodeSelector),
                                   many(2, "preferredDuringSchedulingIgnoredDuringExecution", kPreferredNodeTerm)};
constexpr Field kPodTerm[] = {one(1, "labelSelector", kLabelSelector),
                              {2, "namespaces", Type::TextList},
                              {3, "topologyKey"},
                              one(4, "namespaceSelector", kLabelSelector),
                              {5, "matchLabelKeys", Type::TextList},
                              {6, "mismatchLabelKeys", Type::TextList}};
constexpr Field kPreferredPodTerm[] = {{1, "weight", Type::Integer}, one(2, "podAffinityTerm", kPodTerm)};
constexpr Field kPodAffinity[] = {many(1, "requiredDuringSchedulingIgnoredDuringExecution", kPodTerm),
                                  many(2, "preferredDuringSchedulingIgnoredDuringExecution", kPreferredPodTerm)};
constexpr Field kAffinity[] = {one(1, "nodeAffinity", kNodeAffinity), one(2, "podAffinity", kPodAffinity),
                               one(3, "podAntiAffinity", kPodAffinity)};
constexpr Field kToleration[] = {
    {1, "key"}, {2, "operator"}, {3, "value"}, {4, "effect"}, {5, "tolerationSeconds", Type::OptionalInteger}};
constexpr Field kSpread[] = {{1, "maxSkew", Type::Integer},
                             {2, "topologyKey"},
                             {3, "whenUnsatisfiable"},
                             one(4, "labelSelector", kLabelSelector),
                             {5, "minDomains", Type::OptionalInteger},
                             {6, "nodeAffinityPolicy"},
                             {7, "nodeTaintsPolicy"},
                             {8, "matchLabelKeys", Type::TextList}};

constexpr Field kResources[] = {
    {1, "limits", Type::QuantityMap}, {2, "requests", Type::QuantityMap}, many(3, "claims", kNamed)};
constexpr Field kPort[] = {
    {2, "hostPort", Type::Integer}, {3, "containerPort", Type::Integer}, {4, "protocol"}, {5, "hostIP"}};
constexpr Field kRestartRule[] = {{1, "action"}};
constexpr Field kContainer[] = {{1, "name"},
                                many(6, "ports", kPort),
                                one(8, "resources", kResources),
                                {24, "restartPolicy"},
                                many(25, "restartPolicyRules", kRestartRule)};
constexpr Field kClaimSource[] = {{1, "claimName"}};
constexpr Field kVolumeSource[] = {one(1, "hostPath"),
                                   one(2, "emptyDir"),
                                   one(3, "gcePersistentDisk"),
                                   one(4, "awsElasticBlockStore"),
                                   one(5, "gitRepo"),
                                   one(6, "secret"),
                                   one(7, "nfs"),
                                   one(8, "iscsi"),
                                   one(9, "glusterfs"),
                                   one(10, "persistentVolumeClaim", kClaimSource),
                                   one(11, "rbd"),
                                   one(12, "flexVolume"),
                                   one(13, "cinder"),
                                   one(14, "cephfs"),
                                   one(15, "flocker"),
                                   one(16, "downwardAPI"),
                                   one(17, "fc"),
                                   one(18, "azureFile"),
                                   one(19, "configMap"),
                                   one(20, "vsphereVolume"),
                                   one(21, "quobyte"),
                                   one(22, "azureDisk"),
                                   one(23, "photonPersistentDisk"),
                                   one(24, "portworxVolume"),
                                   one(25, "scaleIO"),
                                   one(26, "projected"),
                                   one(27, "storageos"),
                                   one(28, "csi"),
                                   one(29, "ephemeral"),
                                   one(30, "image")};
constexpr Field kVolume[] = {{1, "name"}, inlined(2, kVolumeSource)};
constexpr Field kReadinessGate[] = {{1, "conditionType"}};
constexpr Field kResourceClaim[] = {{1, "name"}, {3, "resourceClaimName"}, {4, "resourceClaimTemplateName"}};
constexpr Field kSchedulingGroup[] = {{1, "podGroupName"}};
constexpr Field kPodSpec[] = {many(1, "volumes", kVolume),
                              many(2, "containers", kContainer),
                              {3, "restartPolicy"},
                              {4, "terminationGracePeriodSeconds", Type::OptionalInteger},
                              {5, "activeDeadlineSeconds", Type::OptionalInteger},
                              {7, "nodeSelector", Type::TextMap},
                              {10, "nodeName"},
                              {11, "hostNetwork", Type::Boolean},
                              one(18, "affinity", kAffinity),
                              {19, "schedulerName"},
                              many(20, "initContainers", kContainer),
                              many(22, "tolerations", kToleration),
                              {24, "priorityClassName"},
                              {25, "priority", Type::OptionalInteger},
                              many(28, "readinessGates", kReadinessGate),
                              {29, "runtimeClassName"},
                              {31, "preemptionPolicy"},
                              {32, "overhead", Type::QuantityMap},
                              many(33, "topologySpreadConstraints", kSpread),
                              {37, "hostUsers", Type::OptionalBoolean},
                              many(38, "schedulingGates", kNamed),
                              many(39, "resourceClaims", kResourceClaim),
                              one(40, "resources", kResources),
                              one(42, "workloadRef"),
                              one(43, "schedulingGroup", kSchedulingGroup)};
constexpr Field kPodCondition[] = {
    {1, "type"}, {2, "status"}, {4, "lastTransitionTime", Type::Timestamp}, {5, "reason"}, {6, "message"}};
constexpr Field kTerminated[] = {
    {1, "exitCode", Type::OptionalInteger}, {3, "reason"}, {4, "message"}, {6, "finishedAt", Type::Timestamp}};
constexpr Field kWaiting[] = {{1, "reason"}};
constexpr Field kContainerState[] = {one(1, "waiting", kWaiting), one(2, "running"), one(3, "terminated", kTerminated)};
constexpr Field kResourceHealth[] = {{1, "resourceID"}, {2, "health"}};
constexpr Field kResourceStatus[] = {{1, "name"}, many(2, "resources", kResourceHealth)};
constexpr Field kContainerStatus[] = {{1, "name"},
                                      one(2, "state", kContainerState),
                                      one(3, "lastState", kContainerState),
                                      {5, "restartCount", Type::Integer},
                                      {8, "containerID"},
                                      {10, "allocatedResources", Type::QuantityMap},
                                      one(11, "resources", kResources),
                                      many(14, "allocatedResourcesStatus", kResourceStatus)};
constexpr Field kClaimStatus[] = {{1, "name"}, {2, "resourceClaimName"}};
constexpr Field kExtendedClaimStatus[] = {{2, "resourceClaimName"}};
constexpr Field kPodStatus[] = {{1, "phase"},
                                many(2, "conditions", kPodCondition),
                                {3, "message"},
                                {4, "reason"},
                                {6, "podIP"},
                                {7, "startTime", Type::Timestamp},
                                many(8, "containerStatuses", kContainerStatus),
                                many(10, "initContainerStatuses", kContainerStatus),
                                {11, "nominatedNodeName"},
                                many(15, "resourceClaimStatuses", kClaimStatus),
                                one(18, "extendedResourceClaimStatus", kExtendedClaimStatus),
                                {19, "allocatedResources", Type::QuantityMap},
                                one(20, "resources", kResources)};
constexpr Field kPod[] = {one(1, "metadata", kObjectMeta), one(2, "spec", kPodSpec), one(3, "status", kPodStatus)};

constexpr Field kTaint[] = {{1, "key"}, {2, "value"}, {3, "effect"}, {4, "timeAdded", Type::Timestamp}};
constexpr Field kNodeSpec[] = {{1, "podCIDR"},
                               {3, "providerID"},
                               {4, "unschedulable", Type::Boolean},
                               many(5, "taints", kTaint),
                               {7, "podCIDRs", Type::TextList}};
constexpr Field kNodeCondition[] = {
    {1, "type"},   {2, "status"}, {3, "lastHeartbeatTime", Type::Timestamp}, {4, "lastTransitionTime", Type::Timestamp},
    {5, "reason"}, {6, "message"}};
constexpr Field kNodeAddress[] = {{1, "type"}, {2, "address"}};
constexpr Field kNodeStatus[] = {{1, "capacity", Type::QuantityMap},
                                 {2, "allocatable", Type::QuantityMap},
                                 many(4, "conditions", kNodeCondition),
                                 many(5, "addresses", kNodeAddress),
                                 {14, "declaredFeatures", Type::TextList}};
constexpr Field kNode[] = {one(1, "metadata", kObjectMeta), one(2, "spec", kNodeSpec), one(3, "status", kNodeStatus)};

constexpr Field kStatusCause[] = {{1, "reason"}, {2, "message"}, {3, "field"}};
constexpr Field kStatusDetails[] = {
    {1, "name"}, {2, "group"}, {3, "kind"}, many(4, "causes", kStatusCause), {5, "retryAfterSeconds", Type::Integer},
    {6, "uid"}};
constexpr Field kStatus[] = {
    one(1, "metadata", kListMeta), {2, "status"}, {3, "message"}, {4, "reason"}, one(5, "details", kStatusDetails),
    {6, "code", Type::Integer}};

constexpr Field kReference[] = {{1, "kind"},       {2, "namespace"},       {3, "name"},     {4, "uid"},
                                {5, "apiVersion"}, {6, "resourceVersion"}, {7, "fieldPath"}};
constexpr Field kBinding[] = {one(1, "metadata", kObjectMeta), one(2, "target", kReference)};
constexpr Field kEventSource[] = {{1, "component"}, {2, "host"}};
constexpr Field kEventSeries[] = {{1, "count", Type::Integer}, {2, "lastObservedTime", Type::MicroTimestamp}};
constexpr Field kEvent[] = {one(1, "metadata", kObjectMeta),
                            one(2, "involvedObject", kReference),
                            {3, "reason"},
                            {4, "message"},
                            one(5, "source", kEventSource),
                            {6, "firstTimestamp", Type::Timestamp},
                            {7, "lastTimestamp", Type::Timestamp},
                            {8, "count", Type::Integer},
                            {9, "type"},
                            {10, "eventTime", Type::MicroTimestamp},
                            one(11, "series", kEventSeries),
                            {12, "action"},
                            one(13, "related", kReference),
                            {14, "reportingComponent"},
                            {15, "reportingInstance"}};

}  // namespace

Message ofKind(std::string_view kind) {
  if (kind == "Pod") return kPod;
  if (kind == "Node") return kNode;
  if (kind == "Status") return kStatus;
  if (kind == "Binding") return kBinding;
  if (kind == "Event") return kEvent;
  fail("no protobuf schema for the kind \"{:.60}\"", kind);
}

Message listMetadata() { return kListMeta; }

}  // namespace muster::manifest::schema
