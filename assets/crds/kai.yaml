# The kinds of KAI Scheduler that muster reads.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: podgroups.scheduling.run.ai
  labels: {muster.dev/definition: "true"}
spec:
  group: scheduling.run.ai
  scope: Namespaced
  names: {kind: PodGroup, plural: podgroups, shortNames: [pg]}
  versions:
    - name: v2alpha2
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Minimum, type: integer, jsonPath: .spec.minMember}
        - {name: Queue, type: string, jsonPath: .spec.queue}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          type: object
          description: Pods that start together or not at all.
          properties:
            spec:
              type: object
              properties:
                queue: &text {type: string}
                priorityClassName: *text
                minMember: &count {type: integer, format: int32, minimum: 0}
                minSubGroup: *count
                markUnschedulable: {type: boolean}
                preemptibility: {type: string, enum: [preemptible, non-preemptible]}
                preemptionDelay: *text
                stalenessGracePeriod: *text
                schedulingBackoff: &number {type: integer, format: int32}
                parallelism: *number
                completions: *number
                backoffLimit: *number
                topologyConstraint: &topology
                  type: object
                  properties: {topology: *text, requiredTopologyLevel: *text, preferredTopologyLevel: *text}
                subGroups:
                  type: array
                  items:
                    type: object
                    required: [name]
                    properties:
                      name: {type: string, minLength: 1}
                      parent: *text
                      minMember: *count
                      minSubGroup: *count
                      topologyConstraint: *topology
            status:
              type: object
              properties:
                conditions: {type: array, items: {type: object, additionalProperties: *text}}
                resourcesStatus:
                  type: object
                  properties:
                    requested: &amounts {type: object, additionalProperties: {x-kubernetes-int-or-string: true}}
                    allocated: *amounts
                    allocatedNonPreemptible: *amounts
                schedulingConditions:
                  type: array
                  items:
                    type: object
                    properties:
                      type: *text
                      status: *text
                      reason: *text
                      message: *text
                      nodePool: *text
                      transitionID: *text
                      lastTransitionTime: {type: string, format: date-time}
                      reasons:
                        type: array
                        items:
                          type: object
                          properties:
                            reason: *text
                            message: *text
                            details:
                              type: object
                              properties:
                                queueDetails:
                                  type: object
                                  properties:
                                    name: *text
                                    podGroupRequestedResources: *amounts
                                    podGroupRequestedNonPreemptibleResources: *amounts
                                    queueRequestedResources: *amounts
                                    queueAllocatedResources: *amounts
                                    queueAllocatedNonPreemptibleResources: *amounts
                                    queueDeservedResources: *amounts
                                    queueResourceLimits: *amounts
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: queues.scheduling.run.ai
  labels: {muster.dev/definition: "true"}
spec:
  group: scheduling.run.ai
  scope: Cluster
  names: {kind: Queue, plural: queues}
  versions:
    - name: v2
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Parent, type: string, jsonPath: .spec.parentQueue}
        - {name: GPU quota, type: number, jsonPath: .spec.resources.gpu.quota}
        - {name: Priority, type: integer, jsonPath: .spec.priority}
      schema:
        openAPIV3Schema:
          type: object
          description: A share of the cluster, in a tree of shares.
          properties:
            spec:
              type: object
              properties:
                displayName: &text {type: string}
                parentQueue: *text
                priority: {type: integer}
                preemptMinRuntime: *text
                reclaimMinRuntime: *text
                resources:
                  type: object
                  properties:
                    gpu: &share
                      type: object
                      properties: {quota: {type: number}, limit: {type: number}, overQuotaWeight: {type: number}}
                    cpu: *share
                    memory: *share
            status:
              type: object
              properties:
                requested: &amounts {type: object, additionalProperties: {x-kubernetes-int-or-string: true}}
                allocated: *amounts
                allocatedNonPreemptible: *amounts
                childQueues: {type: array, items: *text}
                conditions: {type: array, items: {type: object, additionalProperties: *text}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: topologies.kai.scheduler
  labels: {muster.dev/definition: "true"}
spec:
  group: kai.scheduler
  scope: Cluster
  names: {kind: Topology, plural: topologies}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          description: The node labels that make up the network's levels, widest first.
          required: [spec]
          properties:
            spec:
              type: object
              required: [levels]
              properties:
                levels:
                  type: array
                  minItems: 1
                  maxItems: 16
                  items:
                    type: object
                    required: [nodeLabel]
                    properties: {nodeLabel: &name {type: string, minLength: 1}, alias: *name}
