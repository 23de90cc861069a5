# What `check --save` keeps of each kind. Whatever is not named here is left out.
#
#   keep     the value, whole
#   empty    only that it is set, which is all that matters of a field that muster does not support
#   drop     nothing
#   {...}    these members, of the value or of each of its items. A name that ends in * stands for all that begin so,
#            and `type=X` gives the rule for an item of that type.
#   [...]    the one of these that the text begins with
parts:
  - &annotations
    muster.dev/fleet-settings: drop
    muster.dev/storage: drop
    muster.dev/notify: drop
    muster.dev/*: keep
    kai.scheduler/*: keep
    pod-group-name: keep
    gpu-fraction*: keep
    gpu-memory: keep
    volcano.sh/*: keep
    scheduling.k8s.io/*: keep
    scheduling.volcano.sh/*: keep
    scheduling.x-k8s.io/*: keep
    kueue.x-k8s.io/*: keep
    provreq.kueue.x-k8s.io/maxRunDurationSeconds: keep
    autoscaling.x-k8s.io/*: keep
    jobset.sigs.k8s.io/*: keep
    alpha.jobset.sigs.k8s.io/*: keep
    leaderworkerset.sigs.k8s.io/exclusive-topology: keep
    batch.kubernetes.io/job-completion-index: keep
    deployment.kubernetes.io/revision: keep
    resource.kubernetes.io/extended-resource-claim: keep
    kubernetes.io/config.mirror: keep
    pv.kubernetes.io/bind-completed: keep
    storageclass.kubernetes.io/is-default-class: keep
    volume.beta.kubernetes.io/storage-class: keep
    volume.kubernetes.io/selected-node: keep
  - &object
    apiVersion: keep
    kind: keep
    metadata: {name: keep, namespace: keep, uid: keep, resourceVersion: keep, generation: keep, creationTimestamp: keep,
               deletionTimestamp: keep, deletionGracePeriodSeconds: keep, ownerReferences: keep, finalizers: keep,
               labels: keep, annotations: *annotations}
  # These kinds hold no template and no driver's settings, and muster must see any field that it does not know.
  - &whole {<<: *object, spec: keep, status: keep}
  - &condition {type: keep, status: keep, reason: keep, lastTransitionTime: keep, lastHeartbeatTime: keep,
                observedGeneration: keep}
  - &claim
    <<: *object
    spec: {accessModes: keep, resources: keep, selector: keep, storageClassName: keep, volumeAttributesClassName: keep,
           volumeMode: keep, volumeName: keep}
    status: {phase: keep}
  - &container
    name: keep
    resources: keep
    restartPolicy: keep
    restartPolicyRules: {action: keep}
    ports: {containerPort: keep, hostPort: keep, hostIP: keep, protocol: keep}
    volumeMounts: {name: keep}
  - &containerStatus
    name: keep
    resources: keep
    allocatedResources: keep
    restartCount: keep
    state: &containerState {waiting: {reason: keep}, running: empty,
                            terminated: {exitCode: keep, reason: keep, finishedAt: keep}}
    lastState: *containerState
  - &pod
    <<: *object
    spec:
      containers: *container
      initContainers: *container
      volumes: {name: keep, persistentVolumeClaim: keep, ephemeral: {volumeClaimTemplate: *claim}, "*": empty}
      activeDeadlineSeconds: keep
      affinity: keep
      hostNetwork: keep
      hostUsers: keep
      nodeName: keep
      nodeSelector: keep
      overhead: keep
      preemptionPolicy: keep
      priority: keep
      priorityClassName: keep
      resourceClaims: keep
      resources: keep
      restartPolicy: keep
      runtimeClassName: keep
      schedulerName: keep
      schedulingGates: keep
      schedulingGroup: keep
      terminationGracePeriodSeconds: keep
      tolerations: keep
      topologySpreadConstraints: keep
      workloadRef: empty
    status:
      phase: keep
      reason: keep
      message: [Pod was rejected]
      # The scheduler writes why the pod waits.
      conditions: {<<: *condition, type=PodScheduled: {<<: *condition, message: keep}}
      startTime: keep
      nominatedNodeName: keep
      resourceClaimStatuses: keep
      extendedResourceClaimStatus: keep
      resources: keep
      allocatedResources: keep
      containerStatuses: *containerStatus
      initContainerStatuses: *containerStatus
  - &job
    <<: *object
    spec: {template: *pod, parallelism: keep, completions: keep, completionMode: keep, suspend: keep, managedBy: keep,
           activeDeadlineSeconds: keep, backoffLimit*: keep, maxFailedIndexes: keep, podFailurePolicy: keep,
           podReplacementPolicy: keep, successPolicy: keep, manualSelector: keep, selector: keep,
           scheduling: keep, ttlSecondsAfterFinished: keep}
    status: keep
  - &roles {"*": {replicas: keep, restartPolicy: keep, template: *pod}}
  - &rayGroup {groupName: keep, replicas: keep, minReplicas: keep, maxReplicas: keep, numOfHosts: keep, suspend: keep,
               template: *pod}
  - &rayCluster {headGroupSpec: *rayGroup, workerGroupSpecs: *rayGroup, enableInTreeAutoscaling: keep, suspend: keep,
                 autoscalerOptions: {resources: keep}}
  - &deviceClaim {devices: {requests: keep, constraints: keep}}
  - &parameters {maxRunDurationSeconds: keep}

# By "group/Kind".
kinds:
  /Pod: *pod
  /Node:
    <<: *object
    spec: {taints: keep, unschedulable: keep}
    status: {allocatable: keep, capacity: keep, conditions: *condition, declaredFeatures: keep}
  # Only those that say that the API server refuses an object's pods are saved, with the message cut down to its cause.
  /Event: {<<: *object, involvedObject: keep, reason: keep, message: keep, lastTimestamp: keep}
  /LimitRange: *whole
  /ResourceQuota: *whole
  /PodTemplate: {<<: *object, template: *pod}
  policy/PodDisruptionBudget: *whole
  scheduling.k8s.io/PriorityClass: {<<: *object, value: keep, globalDefault: keep, preemptionPolicy: keep}
  node.k8s.io/RuntimeClass: {<<: *object, overhead: keep, scheduling: keep}

  batch/Job: *job
  apps/*:
    <<: *object
    spec: {template: *pod, replicas: keep, selector: keep, ordinals: keep, podManagementPolicy: keep,
           volumeClaimTemplates: *claim, paused: keep}
    status: {readyReplicas: keep}
  jobset.x-k8s.io/JobSet:
    <<: *object
    spec:
      replicatedJobs: {name: keep, groupName: keep, replicas: keep, dependsOn: keep, template: *job}
      volumeClaimPolicies: {retentionPolicy: keep, templates: *claim}
      coordinator: keep
      failurePolicy: keep
      managedBy: keep
      network: keep
      startupPolicy: keep
      successPolicy: keep
      suspend: keep
      ttlSecondsAfterFinished: keep
      "*": empty
    status: keep
  kubeflow.org/*:
    <<: *object
    spec: {runPolicy: keep, elasticPolicy: {minReplicas: keep}, launcherCreationPolicy: keep,
           pytorchReplicaSpecs: *roles, tfReplicaSpecs: *roles, xgbReplicaSpecs: *roles, jaxReplicaSpecs: *roles,
           mpiReplicaSpecs: *roles, mxReplicaSpecs: *roles, paddleReplicaSpecs: *roles}
    status: {conditions: *condition, replicaStatuses: keep, startTime: keep}
  ray.io/*:
    <<: *object
    spec: {<<: *rayCluster, rayClusterSpec: *rayCluster, rayClusterConfig: *rayCluster, submitterPodTemplate: *pod,
           activeDeadlineSeconds: keep, submissionMode: keep, shutdownAfterJobFinishes: keep, clusterSelector: keep}
    status: {conditions: *condition, state: keep, startTime: keep, jobDeploymentStatus: keep,
             rayClusterStatus: {state: keep}}
  leaderworkerset.x-k8s.io/LeaderWorkerSet:
    <<: *object
    spec: {replicas: keep, startupPolicy: keep,
           leaderWorkerTemplate: {size: keep, leaderTemplate: *pod, workerTemplate: *pod}}
    status: {readyReplicas: keep}
  trainer.kubeflow.org/TrainJob:
    <<: *object
    spec:
      runtimeRef: keep
      suspend: keep
      activeDeadlineSeconds: keep
      trainer: {numNodes: keep, resourcesPerNode: keep}
      runtimePatches:
        manager: keep
        trainingRuntimeSpec: {template: {metadata: {labels: keep}, spec: {replicatedJobs: {name: keep, template: *job}}}}
    status: {conditions: *condition}
  trainer.kubeflow.org/*:
    <<: *object
    spec: {mlPolicy: {numNodes: keep, mpi: {runLauncherAsNode: keep}},
           template: {spec: {replicatedJobs: {name: keep, replicas: keep, dependsOn: keep, template: *job}}}}

  scheduling.k8s.io/PodGroup: *whole
  scheduling.k8s.io/CompositePodGroup: *whole
  scheduling.run.ai/PodGroup: *whole
  scheduling.run.ai/Queue: *whole
  kai.scheduler/Topology: *whole
  scheduling.volcano.sh/PodGroup: *whole
  scheduling.volcano.sh/Queue: *whole
  topology.volcano.sh/HyperNode: *whole
  scheduling.x-k8s.io/PodGroup: *whole

  kueue.x-k8s.io/AdmissionCheck: *whole
  kueue.x-k8s.io/ClusterQueue: *whole
  kueue.x-k8s.io/Cohort: *whole
  kueue.x-k8s.io/LocalQueue: *whole
  kueue.x-k8s.io/ResourceFlavor: *whole
  kueue.x-k8s.io/Topology: *whole
  kueue.x-k8s.io/WorkloadPriorityClass: {<<: *object, value: keep}
  kueue.x-k8s.io/ProvisioningRequestConfig:
    <<: *object
    spec: {provisioningClassName: keep, parameters: *parameters, managedResources: keep, retryStrategy: keep,
           podSetUpdates: keep, podSetMergePolicy: keep, "*": empty}
  kueue.x-k8s.io/Workload:
    <<: *object
    spec:
      podSets: {name: keep, count: keep, minCount: keep, topologyRequest: keep, template: *pod}
      queueName: keep
      priority*: keep
      active: keep
      maximumExecutionTimeSeconds: keep
      preemptionGates: keep
    status:
      # The message of a Workload that has finished is its job's, which may quote a log.
      conditions: {<<: *condition, message: keep, type=Finished: *condition}
      admission: keep
      admissionChecks: {name: keep, state: keep, message: keep, lastTransitionTime: keep, requeueAfterSeconds: keep,
                        retryCount: keep,
                        podSetUpdates: {name: keep, labels: keep, annotations: *annotations, nodeSelector: keep,
                                        tolerations: keep}}
      accumulatedPast*: keep
      reclaimablePods: keep
      requeueState: keep
      resourceRequests: keep
      schedulingStats: keep
      unhealthyNodes: keep
  autoscaling.x-k8s.io/ProvisioningRequest:
    <<: *object
    spec: {provisioningClassName: keep, podSets: keep, parameters: *parameters}
    status: keep

  /PersistentVolumeClaim: *claim
  /PersistentVolume:
    <<: *object
    spec: {accessModes: keep, capacity: keep, claimRef: keep, csi: {driver: keep}, nodeAffinity: keep,
           storageClassName: keep, volumeAttributesClassName: keep, volumeMode: keep, awsElasticBlockStore: empty,
           azureDisk: empty, azureFile: empty, cinder: empty, gcePersistentDisk: empty, portworxVolume: empty,
           vsphereVolume: empty}
    status: {phase: keep}
  storage.k8s.io/StorageClass: {<<: *object, provisioner: keep, volumeBindingMode: keep, allowedTopologies: keep}
  storage.k8s.io/CSINode: {<<: *object, spec: {drivers: {name: keep, allocatable: keep, topologyKeys: keep}}}
  storage.k8s.io/CSIDriver: {<<: *object, spec: {storageCapacity: keep}}
  storage.k8s.io/CSIStorageCapacity: {<<: *object, storageClassName: keep, nodeTopology: keep, capacity: keep,
                                      maximumVolumeSize: keep}
  storage.k8s.io/VolumeAttachment:
    <<: *object
    spec: {attacher: keep, nodeName: keep, source: {persistentVolumeName: keep}}
  resource.k8s.io/DeviceClass: {<<: *object, spec: {selectors: keep, extendedResourceName: keep}}
  resource.k8s.io/ResourceSlice: *whole
  resource.k8s.io/DeviceTaintRule: *whole
  resource.k8s.io/ResourceClaim:
    <<: *object
    spec: *deviceClaim
    status: {allocation: {devices: {results: keep}, nodeSelector: keep}, reservedFor: keep,
             devices: {driver: keep, pool: keep, device: keep, conditions: *condition}}
  resource.k8s.io/ResourceClaimTemplate: {<<: *object, spec: {spec: *deviceClaim}}

  # Namespaces, and owners of other kinds.
  "*": *object
