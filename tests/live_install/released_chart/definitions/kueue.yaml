# Kueue's kinds. Both versions of a kind share one schema, with the spellings of both, so that nothing is pruned where
# no conversion webhook is registered. It is one list so that the kinds can share their parts.
apiVersion: v1
kind: List
items:
  - apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata: {name: clusterqueues.kueue.x-k8s.io, labels: &own {muster.dev/definition: "true"}}
    spec:
      group: kueue.x-k8s.io
      scope: Cluster
      names: {kind: ClusterQueue, plural: clusterqueues, shortNames: [cq]}
      versions:
        - &clusterQueue
          name: v1beta2
          served: true
          storage: true
          subresources: {status: {}}
          additionalPrinterColumns:
            - {name: Cohort, type: string, jsonPath: .spec.cohortName}
            - &strategyColumn {name: Strategy, type: string, jsonPath: .spec.queueingStrategy, priority: 1}
            - &pendingColumn {name: Pending Workloads, type: integer, jsonPath: .status.pendingWorkloads}
            - &admittedColumn {name: Admitted Workloads, type: integer, jsonPath: .status.admittedWorkloads, priority: 1}
          schema:
            openAPIV3Schema:
              type: object
              description: Quota for each flavor of each resource, and the rules for sharing it.
              properties:
                spec:
                  type: object
                  x-kubernetes-validations:
                    - rule: "!has(self.cohort) || !has(self.cohortName) || self.cohort == self.cohortName"
                      message: cohort and cohortName are two spellings of one field, and they differ; remove one
                  properties:
                    cohortName: &text {type: string}
                    cohort: {type: string, description: cohortName in v1beta1.}
                    resourceGroups: &resourceGroups
                      type: array
                      items:
                        type: object
                        required: [coveredResources, flavors]
                        properties:
                          coveredResources: &texts {type: array, items: *text}
                          flavors:
                            <<: &byName {type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [name]}
                            items:
                              type: object
                              required: [name, resources]
                              properties:
                                name: *text
                                resources:
                                  <<: *byName
                                  items:
                                    type: object
                                    required: [name, nominalQuota]
                                    properties:
                                      name: *text
                                      nominalQuota: &quantity
                                        x-kubernetes-int-or-string: true
                                        pattern: '^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([numkMGTPE]|[KMGTPE]i|[eE][+-]?[0-9]+)?$'
                                      borrowingLimit: *quantity
                                      lendingLimit: *quantity
                    namespaceSelector:
                      type: object
                      description: The namespaces that may use the queue. Absent matches none, and {} matches all.
                      x-kubernetes-map-type: atomic
                      properties:
                        matchLabels: &labels {type: object, additionalProperties: *text}
                        matchExpressions:
                          type: array
                          items:
                            {type: object, required: [key, operator], properties: {key: *text, operator: *text, values: *texts}}
                    queueingStrategy: {type: string, enum: [BestEffortFIFO, StrictFIFO], default: BestEffortFIFO}
                    flavorFungibility:
                      type: object
                      default: {}
                      properties:
                        whenCanBorrow: {type: string, enum: [MayStopSearch, TryNextFlavor, Borrow], default: MayStopSearch}
                        whenCanPreempt: {type: string, enum: [MayStopSearch, TryNextFlavor, Preempt], default: TryNextFlavor}
                        preference: {type: string, enum: [BorrowingOverPreemption, PreemptionOverBorrowing]}
                    preemption:
                      type: object
                      default: {}
                      properties:
                        withinClusterQueue: {type: string, enum: [Never, LowerPriority, LowerOrNewerEqualPriority], default: Never}
                        reclaimWithinCohort: {type: string, enum: [Never, LowerPriority, Any], default: Never}
                        borrowWithinCohort:
                          type: object
                          default: {}
                          properties:
                            policy: {type: string, enum: [Never, LowerPriority], default: Never}
                            maxPriorityThreshold: &number {type: integer, format: int32}
                    admissionChecks: {<<: *texts, description: "In v1beta1, checks for every flavor."}
                    admissionChecksStrategy:
                      type: object
                      properties:
                        admissionChecks:
                          {<<: *byName, items: {type: object, required: [name], properties: {name: *text, onFlavors: *texts}}}
                    admissionScope:
                      type: object
                      properties: {admissionMode: {type: string, enum: [UsageBasedAdmissionFairSharing, NoAdmissionFairSharing]}}
                    stopPolicy: &stopPolicy {type: string, enum: [None, Hold, HoldAndDrain], default: None}
                    fairSharing: &fairSharing {type: object, properties: {weight: {<<: *quantity, default: 1}}}
                    concurrentAdmissionPolicy: &anything {type: object, x-kubernetes-preserve-unknown-fields: true}
                status:
                  type: object
                  properties:
                    <<: &queueStatus
                      pendingWorkloads: *number
                      reservingWorkloads: *number
                      admittedWorkloads: *number
                      flavorsReservation: &flavorUse
                        type: array
                        items:
                          type: object
                          properties:
                            name: *text
                            resources:
                              type: array
                              items: {type: object, properties: {name: *text, total: *quantity, borrowed: *quantity}}
                      flavorsUsage: *flavorUse
                      fairSharing: &share
                        type: object
                        properties:
                          weightedShare: {type: integer, format: int64}
                          admissionFairSharingStatus:
                            type: object
                            properties:
                              consumedResources: &resources {type: object, additionalProperties: *quantity}
                              lastUpdate: &time {type: string, format: date-time}
                      conditions: &conditions
                        type: array
                        x-kubernetes-list-type: map
                        x-kubernetes-list-map-keys: [type]
                        items:
                          type: object
                          required: [type, status]
                          x-kubernetes-map-type: atomic
                          properties:
                            type: *text
                            status: *text
                            reason: *text
                            message: *text
                            lastTransitionTime: *time
                            observedGeneration: {type: integer, format: int64}
                    pendingWorkloadsStatus: *anything
        - <<: *clusterQueue
          name: v1beta1
          storage: false
          additionalPrinterColumns:
            [{name: Cohort, type: string, jsonPath: .spec.cohort}, *strategyColumn, *pendingColumn, *admittedColumn]

  - apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata: {name: localqueues.kueue.x-k8s.io, labels: *own}
    spec:
      group: kueue.x-k8s.io
      scope: Namespaced
      names: {kind: LocalQueue, plural: localqueues, shortNames: [queue, queues, lq]}
      versions:
        - &localQueue
          name: v1beta2
          served: true
          storage: true
          subresources: {status: {}}
          additionalPrinterColumns:
            - {name: ClusterQueue, type: string, jsonPath: .spec.clusterQueue}
            - *pendingColumn
            - {<<: *admittedColumn, priority: 0}
          schema:
            openAPIV3Schema:
              type: object
              description: A namespace's way into a ClusterQueue. One named default takes the jobs that name no queue.
              properties:
                spec:
                  type: object
                  properties:
                    clusterQueue: &fixedText
                      {type: string, x-kubernetes-validations: [{rule: self == oldSelf, message: cannot change}]}
                    stopPolicy: *stopPolicy
                    fairSharing: *fairSharing
                status:
                  type: object
                  properties: {<<: *queueStatus, flavorUsage: *flavorUse, flavors: &anythings {type: array, items: *anything}}
        - {<<: *localQueue, name: v1beta1, storage: false}

  - apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata: {name: cohorts.kueue.x-k8s.io, labels: *own}
    spec:
      group: kueue.x-k8s.io
      scope: Cluster
      names: {kind: Cohort, plural: cohorts, shortNames: [co]}
      versions:
        - &cohort
          name: v1beta2
          served: true
          storage: true
          subresources: {status: {}}
          schema:
            openAPIV3Schema:
              type: object
              description: Queues and cohorts that lend to each other, with any quota that they have in common.
              properties:
                spec: {type: object, properties: {parentName: *text, resourceGroups: *resourceGroups, fairSharing: *fairSharing}}
                status: {type: object, properties: {fairSharing: *share}}
        - {<<: *cohort, name: v1beta1, storage: false}

  - apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata: {name: resourceflavors.kueue.x-k8s.io, labels: *own}
    spec:
      group: kueue.x-k8s.io
      scope: Cluster
      names: {kind: ResourceFlavor, plural: resourceflavors, shortNames: [flavor, flavors, rf]}
      versions:
        - &flavor
          name: v1beta2
          served: true
          storage: true
          schema:
            openAPIV3Schema:
              type: object
              description: A kind of node that quota is counted for.
              properties:
                spec:
                  type: object
                  properties:
                    nodeLabels: {<<: *labels, x-kubernetes-map-type: atomic}
                    nodeTaints:
                      type: array
                      items:
                        type: object
                        required: [key, effect]
                        properties: {key: *text, value: *text, effect: *text, timeAdded: *time}
                    tolerations: &tolerations
                      type: array
                      items:
                        type: object
                        properties:
                          {key: *text, operator: *text, value: *text, effect: *text, tolerationSeconds: {type: integer}}
                    topologyName: *fixedText
        - {<<: *flavor, name: v1beta1, storage: false}

  - apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata: {name: topologies.kueue.x-k8s.io, labels: *own}
    spec:
      group: kueue.x-k8s.io
      scope: Cluster
      names: {kind: Topology, plural: topologies, shortNames: [topo]}
      versions:
        - &topology
          name: v1beta2
          served: true
          storage: true
          schema:
            openAPIV3Schema:
              type: object
              description: The node labels that make up the network's levels, widest first.
              properties:
                spec:
                  type: object
                  required: [levels]
                  properties:
                    levels:
                      type: array
                      minItems: 1
                      maxItems: 16
                      items: {type: object, required: [nodeLabel], properties: {nodeLabel: &name {type: string, minLength: 1}}}
        - {<<: *topology, name: v1beta1, storage: false}

  - apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata: {name: workloadpriorityclasses.kueue.x-k8s.io, labels: *own}
    spec:
      group: kueue.x-k8s.io
      scope: Cluster
      names: {kind: WorkloadPriorityClass, plural: workloadpriorityclasses, shortNames: [wpc]}
      versions:
        - &priorityClass
          name: v1beta2
          served: true
          storage: true
          additionalPrinterColumns: [{name: Value, type: integer, jsonPath: .value}]
          schema:
            openAPIV3Schema:
              type: object
              description: A priority for queueing and preemption, which leaves the pods' own alone.
              required: [value]
              properties: {value: *number, description: *text}
        - {<<: *priorityClass, name: v1beta1, storage: false}

  - apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata: {name: admissionchecks.kueue.x-k8s.io, labels: *own}
    spec:
      group: kueue.x-k8s.io
      scope: Cluster
      names: {kind: AdmissionCheck, plural: admissionchecks, shortNames: [ac]}
      versions:
        - &check
          name: v1beta2
          served: true
          storage: true
          subresources: {status: {}}
          schema:
            openAPIV3Schema:
              type: object
              description: A controller that must agree before a workload that holds quota starts.
              properties:
                spec:
                  type: object
                  required: [controllerName]
                  properties:
                    controllerName: *fixedText
                    parameters:
                      {type: object, required: [apiGroup, kind, name], properties: {apiGroup: *text, kind: *text, name: *text}}
                    retryDelayMinutes: {type: integer, description: Accepted for v1beta1. It has no effect.}
                status: {type: object, properties: {conditions: *conditions}}
        - {<<: *check, name: v1beta1, storage: false}

  - apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata: {name: provisioningrequestconfigs.kueue.x-k8s.io, labels: *own}
    spec:
      group: kueue.x-k8s.io
      scope: Cluster
      names: {kind: ProvisioningRequestConfig, plural: provisioningrequestconfigs, shortNames: [prc]}
      versions:
        - &provisioning
          name: v1beta2
          served: true
          storage: true
          schema:
            openAPIV3Schema:
              type: object
              description: How an admission check asks the autoscaler for nodes.
              properties:
                spec:
                  type: object
                  required: [provisioningClassName]
                  properties:
                    provisioningClassName: *name
                    parameters: *labels
                    managedResources: *texts
                    podSetMergePolicy: {type: string, enum: [IdenticalPodTemplates, IdenticalWorkloadSchedulingRequirements]}
                    podSetUpdates:
                      type: object
                      properties:
                        nodeSelector:
                          type: array
                          items:
                            type: object
                            required: [key, valueFromProvisioningClassDetail]
                            properties: {key: *name, valueFromProvisioningClassDetail: *name}
                    retryStrategy:
                      type: object
                      default: {backoffBaseSeconds: 60, backoffLimitCount: 3, backoffMaxSeconds: 1800}
                      properties:
                        backoffBaseSeconds: {<<: *number, default: 60}
                        backoffLimitCount: {<<: *number, default: 3}
                        backoffMaxSeconds: {<<: *number, default: 1800}
        - {<<: *provisioning, name: v1beta1, storage: false}

  - apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata: {name: workloads.kueue.x-k8s.io, labels: *own}
    spec:
      group: kueue.x-k8s.io
      scope: Namespaced
      names: {kind: Workload, plural: workloads, shortNames: [kwl, wl, kueueworkload, kueueworkloads]}
      versions:
        - &workload
          name: v1beta2
          served: true
          storage: true
          subresources: {status: {}}
          selectableFields: [{jsonPath: .status.admission.clusterQueue}]
          additionalPrinterColumns:
            - {name: Queue, type: string, jsonPath: .spec.queueName}
            - {name: Reserved in, type: string, jsonPath: .status.admission.clusterQueue}
            - {name: Admitted, type: string, jsonPath: ".status.conditions[?(@.type=='Admitted')].status"}
            - {name: Finished, type: string, jsonPath: ".status.conditions[?(@.type=='Finished')].status"}
            - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
          schema:
            openAPIV3Schema:
              type: object
              description: A job's request for quota, and the answer.
              x-kubernetes-validations:
                - rule: >-
                    !has(oldSelf.status) || !has(oldSelf.status.admission) || !has(self.status) ||
                    !has(self.status.admission) || !has(oldSelf.spec.queueName) ||
                    has(self.spec.queueName) && self.spec.queueName == oldSelf.spec.queueName
                  message: spec.queueName cannot change while the workload holds quota
              properties:
                spec:
                  type: object
                  required: [podSets]
                  properties:
                    queueName: {type: string, maxLength: 253}
                    active: {type: boolean, default: true}
                    priority: *number
                    priorityClassRef:
                      type: object
                      required: [group, kind, name]
                      properties: {group: *text, kind: {type: string, enum: [WorkloadPriorityClass, PriorityClass]}, name: *text}
                    priorityClassName: *text
                    priorityClassSource:
                      {type: string, enum: ["", kueue.x-k8s.io/workloadpriorityclass, scheduling.k8s.io/priorityclass]}
                    maximumExecutionTimeSeconds: &positive {<<: *number, minimum: 1}
                    preemptionGates: *anythings
                    podSets:
                      type: array
                      minItems: 1
                      items:
                        type: object
                        required: [template]
                        properties:
                          name: &podSetName {type: string, default: main}
                          count: {<<: &count {<<: *number, minimum: 0}, default: 1}
                          minCount: *positive
                          template: *anything
                          topologyRequest:
                            type: object
                            properties:
                              required: *text
                              preferred: *text
                              unconstrained: {type: boolean}
                              podIndexLabel: *text
                              subGroupIndexLabel: *text
                              subGroupCount: *count
                              podSetGroupName: *text
                              podSetSliceRequiredTopology: *text
                              podSetSliceSize: *positive
                              podsetSliceRequiredTopologyConstraints:
                                type: array
                                items: {type: object, required: [topology, size], properties: {topology: *text, size: *positive}}
                status:
                  type: object
                  properties:
                    conditions: *conditions
                    admission:
                      type: object
                      properties:
                        clusterQueue: *text
                        podSetAssignments:
                          type: array
                          items:
                            type: object
                            properties:
                              name: *podSetName
                              count: *count
                              flavors: *labels
                              resourceUsage: *resources
                              delayedTopologyRequest: {type: string, enum: [Pending, Ready]}
                              topologyAssignment:
                                type: object
                                required: [levels]
                                properties:
                                  levels: *texts
                                  domains: {type: array, items: {type: object, properties: {values: *texts, count: *count}}}
                                  slices: *anythings
                    admissionChecks:
                      <<: *byName
                      items:
                        type: object
                        required: [name, state]
                        properties:
                          name: *text
                          state: {type: string, enum: [Pending, Ready, Retry, Rejected]}
                          message: *text
                          lastTransitionTime: *time
                          requeueAfterSeconds: *count
                          retryCount: *count
                          podSetUpdates:
                            type: array
                            items:
                              type: object
                              required: [name]
                              properties:
                                {name: *text, labels: *labels, annotations: *labels, nodeSelector: *labels, tolerations: *tolerations}
                    reclaimablePods:
                      {<<: *byName, items: {type: object, required: [name, count], properties: {name: *text, count: *count}}}
                    resourceRequests: {type: array, items: {type: object, properties: {name: *text, resources: *resources}}}
                    requeueState: {type: object, properties: {count: *count, requeueAt: *time}}
                    accumulatedPastExecutionTimeSeconds: *number
                    accumulatedPastExexcutionTimeSeconds: *number
                    schedulingStats:
                      type: object
                      properties:
                        evictions:
                          {type: array, items: {type: object, properties: {reason: *text, underlyingCause: *text, count: *count}}}
                    unhealthyNodes: {type: array, items: {type: object, properties: {name: *text}}}
                    preemptionGates: *anythings
                    clusterName: *text
                    nominatedClusterNames: *texts
        - {<<: *workload, name: v1beta1, storage: false}
