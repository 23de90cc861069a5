# pretrain borrows 8 GPUs from product, and is put back in line when finetune needs them.
apiVersion: batch/v1
kind: Job
metadata:
  name: pretrain
  labels: {kueue.x-k8s.io/queue-name: research, kueue.x-k8s.io/max-exec-time-seconds: "10800"}
  annotations: {muster.dev/arrive-at: 0s}
spec:
  suspend: true
  completionMode: Indexed
  parallelism: 3
  completions: 3
  template:
    metadata:
      annotations: {muster.dev/run-for: 2h}
    spec:
      schedulerName: muster
      restartPolicy: Never
      containers:
        - name: train
          image: example.com/train
          resources:
            limits: {nvidia.com/gpu: 8}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: finetune
  labels: {kueue.x-k8s.io/queue-name: product, kueue.x-k8s.io/max-exec-time-seconds: "3600"}
  annotations: {muster.dev/arrive-at: 10m}
spec:
  suspend: true
  completionMode: Indexed
  parallelism: 2
  completions: 2
  template:
    metadata:
      annotations: {muster.dev/run-for: 30m}
    spec:
      schedulerName: muster
      restartPolicy: Never
      containers:
        - name: train
          image: example.com/train
          resources:
            limits: {nvidia.com/gpu: 8}
