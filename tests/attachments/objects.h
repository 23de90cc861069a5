#pragma once

#include <fmt/core.h>

#include <string>

// Manifests in YAML's flow style, for the tests of volumes and devices. `more` is a few further members.
namespace muster::test::objects {

inline std::string object(const std::string& apiVersion, const std::string& kind, const std::string& metadata,
                          const std::string& body) {
  return "---\n{apiVersion: " + apiVersion + ", kind: " + kind + ", metadata: {name: " + metadata + "}, " + body +
         "}\n";
}

inline std::string node(const std::string& name, const std::string& zone = "a", int cpus = 8) {
  return object("v1", "Node",
                name + ", labels: {topology.kubernetes.io/zone: " + zone + ", kubernetes.io/hostname: " + name + "}",
                fmt::format("status: {{allocatable: {{cpu: {}}}}}", cpus));
}

inline std::string podSpec(const std::string& more, int cpus = 1) {
  return fmt::format(
      "spec: {{restartPolicy: Never, terminationGracePeriodSeconds: 1, containers: [{{name: c, image: i, resources: "
      "{{requests: {{cpu: {}}}}}}}], {}}}",
      cpus, more);
}

inline std::string pod(const std::string& metadata, const std::string& more, int cpus = 1) {
  return object("v1", "Pod", metadata, podSpec(more, cpus));
}

// An Indexed Job, whose pods have the label app=NAME.
inline std::string gang(const std::string& name, int pods, const std::string& more, int cpus = 1,
                        const std::string& runFor = "1h") {
  return object(
      "batch/v1", "Job", name,
      fmt::format("spec: {{completionMode: Indexed, parallelism: {0}, completions: {0}, template: {{metadata: "
                  "{{labels: {{app: {1}}}, annotations: {{muster.dev/run-for: {2}}}}}, {3}}}}}",
                  pods, name, runFor, podSpec(more, cpus)));
}

inline std::string mounts(const std::string& claim) {
  return "volumes: [{name: data, persistentVolumeClaim: {claimName: " + claim + "}}]";
}

inline std::string claimSpec(const std::string& more, const std::string& mode = "ReadWriteOnce") {
  return "spec: {accessModes: [" + mode + "], resources: {requests: {storage: 10Gi}}, " + more + "}";
}

inline std::string mountsEphemeral(const std::string& className) {
  return "volumes: [{name: data, ephemeral: {volumeClaimTemplate: {" + claimSpec("storageClassName: " + className) +
         "}}}]";
}

inline std::string volumeClaim(const std::string& name, const std::string& more,
                               const std::string& mode = "ReadWriteOnce") {
  return object("v1", "PersistentVolumeClaim", name, claimSpec(more, mode));
}

inline std::string volume(const std::string& name, const std::string& more, const std::string& size = "10Gi") {
  return object("v1", "PersistentVolume", name,
                fmt::format("spec: {{accessModes: [ReadWriteOnce], capacity: {{storage: {}}}, csi: {{driver: "
                            "disk.example.com, volumeHandle: h}}, {}}}",
                            size, more));
}

inline std::string onlyAt(const std::string& value, const std::string& key = "kubernetes.io/hostname") {
  return "nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: " + key +
         ", operator: In, values: [" + value + "]}]}]}}";
}

// It waits for the first consumer.
inline std::string storageClass(const std::string& name, const std::string& provisioner = "disk.example.com",
                                const std::string& more = "") {
  return object("storage.k8s.io/v1", "StorageClass", name,
                "volumeBindingMode: WaitForFirstConsumer, provisioner: " + provisioner + ", " + more);
}

inline std::string gpuClass() {
  return object("resource.k8s.io/v1", "DeviceClass", "gpu.nvidia.com",
                "spec: {selectors: [{cel: {expression: \"device.driver == 'gpu.nvidia.com'\"}}]}");
}

// The GPUs alternate between two NUMA nodes.
inline std::string gpus(const std::string& nodeName, int count, const std::string& memory = "40Gi",
                        const std::string& more = "") {
  std::string devices;
  for (int index = 0; index < count; ++index) {
    devices +=
        fmt::format("{{name: gpu-{}, attributes: {{numa: {{int: {}}}}}, capacity: {{memory: {{value: {}}}}}, {}}}, ",
                    index, index % 2, memory, more);
  }
  return object(
      "resource.k8s.io/v1", "ResourceSlice", nodeName,
      fmt::format("spec: {{driver: gpu.nvidia.com, nodeName: {0}, pool: {{name: {0}, resourceSliceCount: 1}}, "
                  "devices: [{1}]}}",
                  nodeName, devices));
}

inline std::string gpuRequest(const std::string& more, const std::string& constraints = "") {
  return "spec: {devices: {requests: [{name: gpu, exactly: {deviceClassName: gpu.nvidia.com, " + more +
         "}}], constraints: [" + constraints + "]}}";
}

inline std::string deviceClaim(const std::string& metadata, const std::string& request) {
  return object("resource.k8s.io/v1", "ResourceClaim", metadata, request);
}

inline std::string claimTemplate(const std::string& name, const std::string& request) {
  return object("resource.k8s.io/v1", "ResourceClaimTemplate", name, "spec: {" + request + "}");
}

inline std::string claims(const std::string& name) {
  return "resourceClaims: [{name: gpu, resourceClaimName: " + name + "}]";
}

inline std::string claimsFrom(const std::string& name) {
  return "resourceClaims: [{name: gpu, resourceClaimTemplateName: " + name + "}]";
}

inline std::string urgentClass() { return object("scheduling.k8s.io/v1", "PriorityClass", "urgent", "value: 1000"); }

}  // namespace muster::test::objects
