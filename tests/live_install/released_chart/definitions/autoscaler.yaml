# The cluster autoscaler's ProvisioningRequest, for clusters where a fleet plays the autoscaler.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: provisioningrequests.autoscaling.x-k8s.io, labels: {muster.dev/definition: "true"}}
spec:
  group: autoscaling.x-k8s.io
  scope: Namespaced
  names: {kind: ProvisioningRequest, plural: provisioningrequests, shortNames: [provreq, provreqs]}
  versions:
    - &request
      name: v1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Accepted, type: string, jsonPath: ".status.conditions[?(@.type=='Accepted')].status"}
        - {name: Provisioned, type: string, jsonPath: ".status.conditions[?(@.type=='Provisioned')].status"}
        - {name: Failed, type: string, jsonPath: ".status.conditions[?(@.type=='Failed')].status"}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          type: object
          description: Asks for the nodes that some pods need, all at once.
          required: [spec]
          properties:
            spec:
              type: object
              required: [provisioningClassName, podSets]
              x-kubernetes-validations: [{rule: self == oldSelf, message: cannot change}]
              properties:
                provisioningClassName: &text {type: string}
                parameters: &texts {type: object, additionalProperties: *text}
                podSets:
                  type: array
                  minItems: 1
                  maxItems: 32
                  items:
                    type: object
                    required: [count, podTemplateRef]
                    properties:
                      count: {type: integer, format: int32, minimum: 1}
                      podTemplateRef: {type: object, required: [name], properties: {name: *text}}
            status:
              type: object
              properties:
                provisioningClassDetails: *texts
                conditions:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: *text
                      status: *text
                      reason: *text
                      message: *text
                      lastTransitionTime: {type: string, format: date-time}
                      observedGeneration: {type: integer, format: int64}
    - {<<: *request, name: v1beta1, storage: false}
