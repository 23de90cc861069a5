# The kinds of Volcano that muster reads.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: podgroups.scheduling.volcano.sh
  labels: {muster.dev/definition: "true"}
spec:
  group: scheduling.volcano.sh
  scope: Namespaced
  names: {kind: PodGroup, plural: podgroups, shortNames: [pg, podgroup-v1beta1]}
  versions:
    - name: v1beta1
      served: true
      storage: true
      # No status subresource: Volcano's controllers write the status through the object itself.
      additionalPrinterColumns:
        - {name: Phase, type: string, jsonPath: .status.phase}
        - {name: Minimum, type: integer, jsonPath: .spec.minMember}
        - {name: Running, type: integer, jsonPath: .status.running}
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
                queue: {type: string, default: default}
                priorityClassName: &text {type: string}
                minMember: &count {type: integer, format: int32, minimum: 0}
                minTaskMember: {type: object, additionalProperties: {type: integer, format: int32}}
                minResources: {type: object, additionalProperties: {x-kubernetes-int-or-string: true}}
                networkTopology: &topology
                  type: object
                  properties:
                    mode: {type: string, enum: [hard, soft], default: hard}
                    highestTierAllowed: *count
                    highestTierName: *text
                subGroupPolicy:
                  type: array
                  items:
                    type: object
                    properties:
                      name: *text
                      subGroupSize: {type: integer, format: int32, minimum: 1, default: 1}
                      minSubGroups: {type: integer, format: int32, minimum: 0, default: 0}
                      matchLabelKeys: &texts {type: array, items: *text}
                      networkTopology: *topology
                      labelSelector:
                        type: object
                        properties:
                          matchLabels: &textMap {type: object, additionalProperties: *text}
                          matchExpressions:
                            type: array
                            items:
                              type: object
                              required: [key, operator]
                              properties: {key: *text, operator: *text, values: *texts}
            status:
              type: object
              properties:
                phase: {type: string, enum: [Pending, Inqueue, Running, Completed, Unknown]}
                running: *count
                succeeded: *count
                failed: *count
                conditions: {type: array, items: *textMap}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: queues.scheduling.volcano.sh
  labels: {muster.dev/definition: "true"}
spec:
  group: scheduling.volcano.sh
  scope: Cluster
  names: {kind: Queue, plural: queues, shortNames: [q, queue-v1beta1]}
  versions:
    - name: v1beta1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Parent, type: string, jsonPath: .spec.parent}
        - {name: Weight, type: integer, jsonPath: .spec.weight}
        - {name: State, type: string, jsonPath: .status.state}
      schema:
        openAPIV3Schema:
          type: object
          description: A share of the cluster, in a tree of shares.
          properties:
            spec:
              type: object
              properties:
                parent: &text {type: string}
                type: *text
                weight: {type: integer, format: int32, minimum: 1, maximum: 65535, default: 1}
                priority: &count {type: integer, format: int32, minimum: 0}
                reclaimable: {type: boolean}
                dequeueStrategy: {type: string, enum: [fifo, traverse], default: traverse}
                capability: &amounts {type: object, additionalProperties: {x-kubernetes-int-or-string: true}}
                deserved: *amounts
                guarantee: {type: object, properties: {resource: *amounts}}
                affinity:
                  type: object
                  properties:
                    nodeGroupAffinity: &nodeGroups
                      type: object
                      properties:
                        requiredDuringSchedulingIgnoredDuringExecution: &texts {type: array, items: *text}
                        preferredDuringSchedulingIgnoredDuringExecution: *texts
                    nodeGroupAntiAffinity: *nodeGroups
                extendClusters:
                  type: array
                  items: {type: object, properties: {name: *text, weight: {type: integer}, capacity: *amounts}}
            status:
              type: object
              properties:
                state: {type: string, enum: [Open, Closing, Closed, Unknown]}
                pending: *count
                inqueue: *count
                running: *count
                completed: *count
                unknown: *count
                allocated: *amounts
                reservation: {type: object, properties: {nodes: *texts, resource: *amounts}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: hypernodes.topology.volcano.sh
  labels: {muster.dev/definition: "true"}
spec:
  group: topology.volcano.sh
  scope: Cluster
  names: {kind: HyperNode, plural: hypernodes, shortNames: [hn]}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Tier, type: integer, jsonPath: .spec.tier}
        - {name: Tier name, type: string, jsonPath: .spec.tierName}
      schema:
        openAPIV3Schema:
          type: object
          description: A network domain, made of nodes or of smaller domains.
          properties:
            spec:
              type: object
              required: [tier]
              properties:
                tier: &count {type: integer, minimum: 0}
                tierName: &text {type: string}
                members:
                  type: array
                  minItems: 1
                  items:
                    type: object
                    required: [type]
                    properties:
                      type: {type: string, enum: [Node, HyperNode]}
                      selector:
                        type: object
                        minProperties: 1
                        maxProperties: 1
                        properties:
                          exactMatch: {type: object, required: [name], properties: {name: *text}}
                          regexMatch: {type: object, required: [pattern], properties: {pattern: *text}}
                          labelMatch:
                            type: object
                            properties:
                              matchLabels: {type: object, additionalProperties: *text}
                              matchExpressions:
                                type: array
                                items:
                                  type: object
                                  required: [key, operator]
                                  properties: {key: *text, operator: *text, values: {type: array, items: *text}}
            status:
              type: object
              properties:
                nodeCount: *count
                conditions:
                  type: array
                  items: {type: object, additionalProperties: {x-kubernetes-int-or-string: true}}
