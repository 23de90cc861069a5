# Each pod claims two large GPUs on one NUMA node. The node has one such pair, so the second pod waits.
#   muster simulate -f examples/devices.yaml
apiVersion: v1
kind: Node
metadata: {name: gpu-1}
status: {allocatable: {cpu: 64}}
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: gpu.nvidia.com}
spec:
  selectors:
    - cel: {expression: device.driver == 'gpu.nvidia.com'}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: gpu-1}
spec:
  driver: gpu.nvidia.com
  nodeName: gpu-1
  pool: {name: gpu-1, generation: 1, resourceSliceCount: 1}
  devices:
    - {name: gpu-0, attributes: {numa: {int: 0}}, capacity: {memory: {value: 80Gi}}}
    - {name: gpu-1, attributes: {numa: {int: 0}}, capacity: {memory: {value: 40Gi}}}
    - {name: gpu-2, attributes: {numa: {int: 1}}, capacity: {memory: {value: 80Gi}}}
    - {name: gpu-3, attributes: {numa: {int: 1}}, capacity: {memory: {value: 80Gi}}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: pair}
spec:
  spec:
    devices:
      requests:
        - name: gpus
          exactly:
            deviceClassName: gpu.nvidia.com
            count: 2
            selectors:
              - cel:
                  expression: device.capacity['gpu.nvidia.com'].memory.isGreaterThan(quantity('64Gi'))
      constraints:
        - matchAttribute: gpu.nvidia.com/numa
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: serve}
spec:
  replicas: 2
  selector: {matchLabels: {app: serve}}
  template:
    metadata: {labels: {app: serve}}
    spec:
      schedulerName: muster
      containers:
        - {name: serve, image: server, resources: {claims: [{name: gpus}]}}
      resourceClaims:
        - {name: gpus, resourceClaimTemplateName: pair}
