# JobSet. The Job templates are kept as written, and checked when their Jobs are created.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: jobsets.jobset.x-k8s.io, labels: {muster.dev/definition: "true"}}
spec:
  group: jobset.x-k8s.io
  scope: Namespaced
  names: {kind: JobSet, plural: jobsets}
  versions:
    - name: v1alpha2
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: TerminalState, type: string, jsonPath: .status.terminalState}
        - {name: Restarts, type: string, jsonPath: .status.restarts}
        - {name: Completed, type: string, jsonPath: ".status.conditions[?(@.type=='Completed')].status"}
        - {name: Suspended, type: string, jsonPath: .spec.suspend}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          type: object
          description: Jobs that start, fail and restart as one.
          properties:
            spec:
              type: object
              properties:
                suspend: &switch {type: boolean}
                managedBy: &text {type: string}
                ttlSecondsAfterFinished: &count {type: integer, format: int32, minimum: 0}
                replicatedJobs:
                  <<: &byName {type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [name]}
                  items:
                    type: object
                    required: [name, template]
                    properties:
                      name: *text
                      groupName: {type: string, default: default}
                      replicas: {<<: *count, default: 1}
                      template: &anything {type: object, x-kubernetes-preserve-unknown-fields: true}
                      dependsOn:
                        <<: *byName
                        maxItems: 5
                        items:
                          type: object
                          required: [name, status]
                          properties: {name: *text, status: {type: string, enum: [Ready, Complete]}}
                coordinator:
                  {type: object, required: [replicatedJob], properties: {replicatedJob: *text, jobIndex: *count, podIndex: *count}}
                network:
                  type: object
                  properties: {enableDNSHostnames: *switch, publishNotReadyAddresses: *switch, subdomain: *text}
                startupPolicy:
                  type: object
                  required: [startupPolicyOrder]
                  properties: {startupPolicyOrder: {type: string, enum: [AnyOrder, InOrder]}}
                successPolicy:
                  type: object
                  required: [operator]
                  properties:
                    operator: {type: string, enum: [All, Any]}
                    targetReplicatedJobs: &texts {type: array, items: *text}
                failurePolicy:
                  type: object
                  properties:
                    maxRestarts: *count
                    restartStrategy: {type: string, enum: [Recreate, BlockingRecreate, InPlaceRestart], default: Recreate}
                    rules:
                      type: array
                      items:
                        type: object
                        required: [action]
                        properties:
                          name: *text
                          action:
                            type: string
                            enum: [FailJobSet, RestartJobSet, RestartJobSetAndIgnoreMaxRestarts, RestartJob,
                                   RestartJobAndIgnoreMaxRestarts]
                          onJobFailureReasons: *texts
                          onJobFailureMessagePatterns: *texts
                          targetReplicatedJobs: *texts
                volumeClaimPolicies:
                  type: array
                  items:
                    type: object
                    properties:
                      templates: {type: array, items: *anything}
                      retentionPolicy:
                        {type: object, properties: {whenDeleted: {type: string, enum: [Delete, Retain], default: Delete}}}
            status:
              type: object
              properties:
                terminalState: *text
                restarts: *count
                restartsCountTowardsMax: *count
                currentInPlaceRestartAttempt: *count
                previousInPlaceRestartAttempt: *count
                replicatedJobsStatus:
                  type: array
                  items:
                    type: object
                    properties:
                      name: *text
                      ready: *count
                      succeeded: *count
                      failed: *count
                      active: *count
                      suspended: *count
                      jobRestarts: &counts {type: array, items: *count}
                      jobRestartsCountTowardsMax: *counts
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
