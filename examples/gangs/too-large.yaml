# An Indexed Job whose parallelism equals its completions is one gang, with no PodGroup. This one needs three whole
# nodes, and starts no pod until it can have them all.
apiVersion: batch/v1
kind: Job
metadata:
  name: too-large
spec:
  completionMode: Indexed
  parallelism: 3
  completions: 3
  template:
    metadata:
      annotations: {muster.dev/run-for: 1h}
      labels: {gang: too-large}
    spec:
      schedulerName: muster
      restartPolicy: Never
      containers:
        - name: main
          image: busybox
          command: [sleep, "3600"]
          resources:
            limits: {cpu: "16", memory: 128Gi, nvidia.com/gpu: 8}
