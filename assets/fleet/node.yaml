# The built-in node template. The fleet adds its own labels, the address and the conditions.
apiVersion: v1
kind: Node
metadata:
  name: "{{node_name}}"
  labels:
    type: kwok
    kubernetes.io/hostname: "{{node_name}}"
    kubernetes.io/os: linux
    kubernetes.io/arch: amd64
status:
  capacity: {cpu: "{{node_cpu}}", memory: "{{node_memory}}", pods: "{{node_pods}}", nvidia.com/gpu: "{{node_gpu}}"}
  nodeInfo: {operatingSystem: linux, architecture: amd64, kubeletVersion: fake}
