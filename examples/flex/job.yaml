apiVersion: batch/v1
kind: Job
metadata:
  name: train
  labels: {kueue.x-k8s.io/queue-name: flex}
  annotations: {provreq.kueue.x-k8s.io/maxRunDurationSeconds: "3600"}
spec:
  suspend: true
  completionMode: Indexed
  completions: 4
  parallelism: 4
  template:
    metadata:
      annotations: {muster.dev/run-for: 5m}
    spec:
      restartPolicy: Never
      containers:
        - name: trainer
          image: trainer
          resources:
            limits: {nvidia.com/gpu: 8}
