# muster's own kinds.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: failurelogs.muster.dev
  labels: {muster.dev/definition: "true"}
spec:
  group: muster.dev
  scope: Namespaced
  names: {kind: FailureLog, plural: failurelogs}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Pod, type: string, jsonPath: .pod}
        - {name: Node, type: string, jsonPath: .node}
        - {name: Exit code, type: integer, jsonPath: .exitCode}
        - {name: Failed, type: date, jsonPath: .failedAt}
      schema:
        openAPIV3Schema:
          type: object
          description: The last lines of the first pod to fail in a job's latest fault.
          properties:
            pod: {type: string}
            rank: {type: integer, format: int32}
            node: {type: string}
            container: {type: string}
            exitCode: {type: integer, format: int32}
            failedAt: {type: string, format: date-time}
            log: {type: string}
