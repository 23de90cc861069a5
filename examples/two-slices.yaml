# A queued JobSet trains on two slices, each with a node pool to itself, once its data is ready. A second one has
# quota, but waits for two whole pools.
#   muster simulate -f examples/two-slices.yaml
#   muster explain jobset/finetune -f examples/two-slices.yaml
apiVersion: v1
kind: NodeList
items:
  - metadata: {name: a-0, labels: {example.com/pool: a}}
    status: &shape
      allocatable: {cpu: 64, memory: 512Gi, nvidia.com/gpu: 8}
  - {metadata: {name: a-1, labels: {example.com/pool: a}}, status: *shape}
  - {metadata: {name: b-0, labels: {example.com/pool: b}}, status: *shape}
  - {metadata: {name: b-1, labels: {example.com/pool: b}}, status: *shape}
  - {metadata: {name: c-0, labels: {example.com/pool: c}}, status: *shape}
  - {metadata: {name: c-1, labels: {example.com/pool: c}}, status: *shape}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata: {name: gpu}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: research}
spec:
  namespaceSelector: {}
  resourceGroups:
    - coveredResources: [nvidia.com/gpu]
      flavors:
        - {name: gpu, resources: [{name: nvidia.com/gpu, nominalQuota: 48}]}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: research}
spec: {clusterQueue: research}
---
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: pretrain
  labels: {kueue.x-k8s.io/queue-name: research}
spec:
  failurePolicy: {maxRestarts: 3}
  coordinator: {replicatedJob: slice}
  replicatedJobs:
    - name: fetch
      template:
        spec:
          template:
            metadata:
              annotations: {muster.dev/run-for: 5m}
            spec:
              containers: [{name: main, image: fetch}]
    - name: slice
      replicas: 2
      dependsOn: [{name: fetch, status: Complete}]
      template:
        metadata:
          annotations: {alpha.jobset.sigs.k8s.io/exclusive-topology: example.com/pool}
        spec:
          parallelism: 2
          completions: 2
          backoffLimit: 0
          template:
            metadata:
              annotations: {muster.dev/run-for: 2h}
            spec:
              restartPolicy: Never
              containers: [{name: main, image: train, resources: {limits: {nvidia.com/gpu: 8}}}]
---
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: finetune
  labels: {kueue.x-k8s.io/queue-name: research}
  annotations:
    alpha.jobset.sigs.k8s.io/exclusive-topology: example.com/pool
    muster.dev/arrive-at: 1m
spec:
  replicatedJobs:
    - name: slice
      replicas: 2
      template:
        spec:
          parallelism: 2
          completions: 2
          template:
            metadata:
              annotations: {muster.dev/run-for: 30m}
            spec:
              containers: [{name: main, image: train, resources: {limits: {nvidia.com/gpu: 4}}}]
