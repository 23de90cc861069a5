# A training job loses a node after 50 minutes, and goes on from its checkpoint on its spare:
#   muster simulate -f examples/dead-node.yaml
#   muster explain jobset/train -f examples/dead-node.yaml --until 2h
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: train
  annotations:
    muster.dev/replace-after: 1m
    muster.dev/spares: "1"
    muster.dev/checkpoint-every: 30m
    muster.dev/start-up: 5m
    muster.dev/run-for: 3h
spec:
  replicatedJobs:
    - name: workers
      template:
        spec:
          parallelism: 2
          completions: 2
          backoffLimit: 0
          template:
            spec:
              schedulerName: muster
              restartPolicy: Never
              containers:
                - name: main
                  image: trainer
                  resources: {limits: {nvidia.com/gpu: 8}}
---
{apiVersion: v1, kind: Node, metadata: {name: node-0}, status: {allocatable: {nvidia.com/gpu: 8}}}
---
{apiVersion: v1, kind: Node, metadata: {name: node-1}, status: {allocatable: {nvidia.com/gpu: 8}}}
---
{apiVersion: v1, kind: Node, metadata: {name: node-2}, status: {allocatable: {nvidia.com/gpu: 8}}}
---
# A later copy of an object changes it.
apiVersion: v1
kind: Node
metadata:
  name: node-0
  annotations: {muster.dev/arrive-at: 50m}
status:
  allocatable: {nvidia.com/gpu: 8}
  conditions: [{type: Ready, status: Unknown}]
