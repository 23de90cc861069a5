# The PodGroup of the scheduler plugins' coscheduling.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: podgroups.scheduling.x-k8s.io
  labels: {muster.dev/definition: "true"}
spec:
  group: scheduling.x-k8s.io
  scope: Namespaced
  names: {kind: PodGroup, plural: podgroups, shortNames: [pg, pgs]}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Phase, type: string, jsonPath: .status.phase}
        - {name: Minimum, type: integer, jsonPath: .spec.minMember}
        - {name: Running, type: integer, jsonPath: .status.running}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          type: object
          description: Pods that start together or not at all.
          properties:
            spec:
              type: object
              properties:
                minMember: {type: integer, format: int32, minimum: 1}
                minResources: {type: object, additionalProperties: {x-kubernetes-int-or-string: true}}
                scheduleTimeoutSeconds: &count {type: integer, format: int32}
            status:
              type: object
              properties:
                phase: {type: string}
                occupiedBy: {type: string}
                scheduleStartTime: {type: string, format: date-time}
                running: *count
                succeeded: *count
                failed: *count
