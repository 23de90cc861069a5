# One gang from two Jobs: the coordinator and both workers start together, or none of them does.
#
# You create this PodGroup, so you must delete it. muster never owns or deletes it, and it outlives the Jobs:
#   kubectl delete -f examples/gangs/external-podgroup.yaml
apiVersion: scheduling.run.ai/v2alpha2
kind: PodGroup
metadata:
  name: training
spec:
  subGroups:
    - {name: coordinator, minMember: 1}
    - {name: workers, minMember: 2}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: coordinator
  annotations:
    kai.scheduler/skip-podgrouper: "true" # No automatic group for this Job.
spec:
  template:
    metadata:
      annotations:
        pod-group-name: training
        muster.dev/run-for: 1h # How long it runs on a fake node, or in a simulation.
      labels: {gang: training, kai.scheduler/subgroup-name: coordinator}
    spec:
      schedulerName: muster
      restartPolicy: Never
      containers:
        - name: main
          image: busybox
          command: [sleep, "3600"]
          resources:
            limits: {cpu: "2", memory: 4Gi}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: workers
  annotations:
    kai.scheduler/skip-podgrouper: "true"
spec:
  parallelism: 2
  completions: 2
  template:
    metadata:
      annotations:
        pod-group-name: training
        muster.dev/run-for: 1h
      labels: {gang: training, kai.scheduler/subgroup-name: workers}
    spec:
      schedulerName: muster
      restartPolicy: Never
      containers:
        - name: main
          image: busybox
          command: [sleep, "3600"]
          resources:
            limits: {cpu: "16", memory: 128Gi, nvidia.com/gpu: 8}
