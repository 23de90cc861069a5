# Node pools for `muster up --nodes 0 --node-pools examples/flex/pools.yaml`. This one starts empty.
- name: h100
  nodes: 0
  maxNodes: 8
  queued: true
  resources: {cpu: 208, memory: 1872Gi, nvidia.com/gpu: 8}
  labels: {cloud.google.com/gke-accelerator: nvidia-h100-80gb}
  taints: ["nvidia.com/gpu=present:NoSchedule"]
