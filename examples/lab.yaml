# Four teams share 32 H100s and 16 L4s. The three that train lend each other what they do not use. `serving` lends none
# of its 8 L4s, so its Deployment can scale into them at any time without waiting for an eviction.
#   muster simulate -f examples/lab.yaml --until 1h \
#     --nodes 4:nvidia.com/gpu=8,label:gpu=h100 --nodes 2:nvidia.com/gpu=8,label:gpu=l4
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata: {name: h100}
spec: {nodeLabels: {gpu: h100}}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata: {name: l4}
spec: {nodeLabels: {gpu: l4}}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: serving}
spec:
  namespaceSelector: {}
  cohortName: lab
  preemption: {reclaimWithinCohort: Any, withinClusterQueue: LowerPriority}
  resourceGroups:
    - coveredResources: [nvidia.com/gpu]
      flavors:
        - {name: l4, resources: [{name: nvidia.com/gpu, nominalQuota: 8, lendingLimit: 0}]}
        - {name: h100, resources: [{name: nvidia.com/gpu, nominalQuota: 0}]}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: serving}
spec: {clusterQueue: serving}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: language}
spec:
  namespaceSelector: {}
  cohortName: lab
  preemption: {reclaimWithinCohort: Any, withinClusterQueue: LowerPriority}
  resourceGroups:
    - coveredResources: [nvidia.com/gpu]
      flavors:
        - {name: l4, resources: [{name: nvidia.com/gpu, nominalQuota: 0}]}
        - {name: h100, resources: [{name: nvidia.com/gpu, nominalQuota: 16}]}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: language}
spec: {clusterQueue: language}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: vision}
spec:
  namespaceSelector: {}
  cohortName: lab
  preemption: {reclaimWithinCohort: Any, withinClusterQueue: LowerPriority}
  resourceGroups:
    - coveredResources: [nvidia.com/gpu]
      flavors:
        - {name: l4, resources: [{name: nvidia.com/gpu, nominalQuota: 4}]}
        - {name: h100, resources: [{name: nvidia.com/gpu, nominalQuota: 8}]}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: vision}
spec: {clusterQueue: vision}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: speech}
spec:
  namespaceSelector: {}
  cohortName: lab
  preemption: {reclaimWithinCohort: Any, withinClusterQueue: LowerPriority}
  resourceGroups:
    - coveredResources: [nvidia.com/gpu]
      flavors:
        - {name: l4, resources: [{name: nvidia.com/gpu, nominalQuota: 4}]}
        - {name: h100, resources: [{name: nvidia.com/gpu, nominalQuota: 8}]}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: speech}
spec: {clusterQueue: speech}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: chat
  labels: {kueue.x-k8s.io/queue-name: serving}
spec:
  replicas: 2
  selector: {matchLabels: {app: chat}}
  template:
    metadata: {labels: {app: chat}}
    spec:
      nodeSelector: {gpu: l4}
      containers: [{name: server, image: server, resources: {limits: {nvidia.com/gpu: 1}}}]
---
apiVersion: batch/v1
kind: Job
metadata:
  name: pretrain
  labels: {kueue.x-k8s.io/queue-name: language}
spec:
  parallelism: 3
  completions: 3
  completionMode: Indexed
  template:
    metadata: {annotations: {muster.dev/run-for: 8h}}
    spec:
      restartPolicy: Never
      nodeSelector: {gpu: h100}
      containers: [{name: train, image: train, resources: {limits: {nvidia.com/gpu: 8}}}]
---
apiVersion: batch/v1
kind: Job
metadata:
  name: transcribe
  labels: {kueue.x-k8s.io/queue-name: speech}
spec:
  parallelism: 1
  completions: 1
  completionMode: Indexed
  template:
    metadata: {annotations: {muster.dev/run-for: 8h}}
    spec:
      restartPolicy: Never
      nodeSelector: {gpu: h100}
      containers: [{name: train, image: train, resources: {limits: {nvidia.com/gpu: 8}}}]
---
# It would take every L4, and runs on as many as it can borrow.
apiVersion: batch/v1
kind: Job
metadata:
  name: sweep
  labels: {kueue.x-k8s.io/queue-name: vision}
  annotations: {kueue.x-k8s.io/elastic-job: "true", kueue.x-k8s.io/job-min-parallelism: "1"}
spec:
  parallelism: 16
  completions: 16
  completionMode: Indexed
  template:
    metadata: {annotations: {muster.dev/run-for: 8h}}
    spec:
      restartPolicy: Never
      nodeSelector: {gpu: l4}
      containers: [{name: train, image: train, resources: {limits: {nvidia.com/gpu: 1}}}]
