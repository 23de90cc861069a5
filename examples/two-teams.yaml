# Two teams share four 8-GPU nodes. Research borrows the idle half, product takes it back, and a wide job waits.
#   muster simulate -f examples/two-teams.yaml --report report.html
#   muster explain job/pretrain -f examples/two-teams.yaml
#   muster queues -f examples/two-teams.yaml
apiVersion: v1
kind: NodeList
items:
  - metadata: {name: r1-a, labels: {example.com/rack: r1}}
    status: &shape
      allocatable: {cpu: 64, memory: 512Gi, nvidia.com/gpu: 8}
  - {metadata: {name: r1-b, labels: {example.com/rack: r1}}, status: *shape}
  - {metadata: {name: r2-a, labels: {example.com/rack: r2}}, status: *shape}
  - {metadata: {name: r2-b, labels: {example.com/rack: r2}}, status: *shape}
---
apiVersion: scheduling.run.ai/v2
kind: QueueList
items:
  - metadata: {name: research}
    spec: &half
      resources:
        gpu: {quota: 16, limit: -1, overQuotaWeight: 1}
        cpu: {quota: -1, limit: -1}
        memory: {quota: -1, limit: -1}
  - {metadata: {name: product}, spec: *half}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: sweep
  labels: {kai.scheduler/queue: research}
spec:
  parallelism: 4
  template:
    metadata:
      annotations: {muster.dev/run-for: 50m}
    spec:
      restartPolicy: Never
      activeDeadlineSeconds: 3600
      containers:
        - {name: main, image: trainer, resources: {limits: {nvidia.com/gpu: 8}}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: finetune
  labels: {kai.scheduler/queue: product}
  annotations: {muster.dev/arrive-at: 10m}
spec:
  completionMode: Indexed
  parallelism: 2
  completions: 2
  activeDeadlineSeconds: 7200
  template:
    metadata:
      annotations: {muster.dev/run-for: 90m}
    spec:
      restartPolicy: Never
      containers:
        - {name: main, image: trainer, resources: {limits: {nvidia.com/gpu: 8}}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: pretrain
  labels: {kai.scheduler/queue: research}
  annotations: {muster.dev/arrive-at: 20m}
spec:
  completionMode: Indexed
  parallelism: 3
  completions: 3
  template:
    metadata:
      annotations: {muster.dev/run-for: 1h}
    spec:
      restartPolicy: Never
      containers:
        - {name: main, image: trainer, resources: {limits: {nvidia.com/gpu: 8}}}
