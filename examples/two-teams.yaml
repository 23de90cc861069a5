# Two teams share 16 GPUs. Research borrows them all, and gives half back when production's gang arrives.
#
#   muster simulate -f examples/two-teams.yaml --nodes 2:cpu=64,memory=512Gi,nvidia.com/gpu=8 --until 10m
apiVersion: scheduling.run.ai/v2
kind: Queue
metadata:
  name: research
spec:
  resources:
    gpu: {quota: 8, limit: -1, overQuotaWeight: 1}
    cpu: {quota: -1, limit: -1}
    memory: {quota: -1, limit: -1}
---
apiVersion: scheduling.run.ai/v2
kind: Queue
metadata:
  name: production
spec:
  resources:
    gpu: {quota: 8, limit: -1, overQuotaWeight: 1}
    cpu: {quota: -1, limit: -1}
    memory: {quota: -1, limit: -1}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: sweep
  labels: {kai.scheduler/queue: research}
spec:
  parallelism: 4
  completions: 4
  template:
    metadata:
      annotations: {muster.dev/run-for: 1h}
    spec:
      schedulerName: muster
      restartPolicy: Never
      containers:
        - name: main
          image: busybox
          command: [sleep, "3600"]
          resources: {limits: {nvidia.com/gpu: 4}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: retrain
  labels: {kai.scheduler/queue: production}
  annotations: {muster.dev/arrive-at: 5m}
spec:
  completionMode: Indexed
  parallelism: 2
  completions: 2
  template:
    metadata:
      annotations: {muster.dev/run-for: 1h}
    spec:
      schedulerName: muster
      restartPolicy: Never
      containers:
        - name: main
          image: busybox
          command: [sleep, "3600"]
          resources: {limits: {nvidia.com/gpu: 4}}
