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
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: questions.muster.dev
  labels: {muster.dev/definition: "true"}
spec:
  group: muster.dev
  scope: Namespaced
  names: {kind: Question, plural: questions}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          description: A question to the scheduler about one namespace. It is created as a dry run, and never stored.
          properties:
            topic: {type: string, maxLength: 63}
            parameters: {type: string, maxLength: 4096}
            answer: {type: string}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusterquestions.muster.dev
  labels: {muster.dev/definition: "true"}
spec:
  group: muster.dev
  scope: Cluster
  names: {kind: ClusterQuestion, plural: clusterquestions}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          description: A Question from someone who may see every namespace.
          properties:
            topic: {type: string, maxLength: 63}
            inNamespace: {type: string, maxLength: 63}
            parameters: {type: string, maxLength: 4096}
            answer: {type: string}
