# One gang made of two Jobs: neither starts until all five pods fit.
#
# muster never owns or deletes a PodGroup. Whoever creates this one must delete it when the Jobs are done, or give it
# an ownerReference so that Kubernetes does.
apiVersion: scheduling.run.ai/v2alpha2
kind: PodGroup
metadata:
  name: finetune
spec:
  subGroups:
    - {name: trainers, minMember: 4}
    - {name: sampler, minMember: 1}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: trainers
  annotations:
    kai.scheduler/skip-podgrouper: "true"
spec:
  parallelism: 4
  completions: 4
  template:
    metadata:
      annotations: {pod-group-name: finetune, muster.dev/run-for: 10m}
      labels: {kai.scheduler/subgroup-name: trainers}
    spec:
      schedulerName: muster
      restartPolicy: Never
      containers:
        - name: main
          image: busybox
          command: [sleep, "600"]
          resources: {limits: {nvidia.com/gpu: 2}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: sampler
  annotations:
    kai.scheduler/skip-podgrouper: "true"
spec:
  template:
    metadata:
      annotations: {pod-group-name: finetune, muster.dev/run-for: 10m}
      labels: {kai.scheduler/subgroup-name: sampler}
    spec:
      schedulerName: muster
      restartPolicy: Never
      containers:
        - name: main
          image: busybox
          command: [sleep, "600"]
          resources: {limits: {nvidia.com/gpu: 1}}
