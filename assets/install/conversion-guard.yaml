# Kueue's CRDs spell some fields otherwise in each version. Where nothing converts between the two, the API server drops
# those fields from an object that is written in the version that it does not store. This policy refuses such a write.
# It reads the CRD itself, so it holds while muster is down, and does nothing once the CRD has a conversion webhook.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: muster-conversion-guard}
spec:
  paramKind: {apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition}
  matchConstraints:
    matchPolicy: Exact
    resourceRules:
      - apiGroups: [kueue.x-k8s.io]
        apiVersions: [v1beta1, v1beta2]
        operations: [CREATE, UPDATE]
        resources: [clusterqueues, clusterqueues/status]
      # Not v1beta2, in which every admission is written.
      - apiGroups: [kueue.x-k8s.io]
        apiVersions: [v1beta1]
        operations: [CREATE, UPDATE]
        resources: [workloads, workloads/status]
  matchConditions:
    - name: is-not-converted
      expression: params.spec.conversion.strategy == 'None'
  variables:
    - name: stored
      expression: params.spec.versions.filter(version, version.storage)[0]
    - name: written
      expression: params.spec.versions.filter(version, version.name == request.kind.version)[0]
    - name: storedFields
      expression: variables.stored.schema.openAPIV3Schema.?properties.?spec.?properties.orValue({})
    - name: writtenFields
      expression: variables.written.schema.openAPIV3Schema.?properties.?spec.?properties.orValue({})
    # priorityClassSource has a default, and means nothing without priorityClassName.
    - name: fieldsOfOneVersion
      expression: >-
        variables.storedFields.filter(field, !(field in variables.writtenFields)) +
        variables.writtenFields.filter(field, !(field in variables.storedFields) && field != 'priorityClassSource')
    # The old object arrives with those fields dropped already, so only its managedFields tell that it has them.
    - name: lost
      expression: >-
        variables.fieldsOfOneVersion.filter(field,
          field in object.?spec.orValue({}) ||
          (oldObject != null && (!has(oldObject.metadata.managedFields) ||
            oldObject.metadata.managedFields.exists(entry, ('f:' + field) in entry.?fieldsV1[?'f:spec'].orValue({})))))
  validations:
    - expression: size(variables.lost) == 0
      messageExpression: >-
        'spec.' + string(variables.lost[0]) + ' would be lost, since nothing converts ' + request.kind.version +
        ' in this cluster. Write ' + string(variables.stored.name) + ', or run muster install --take-over'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: muster-conversion-guard-clusterqueues}
spec:
  policyName: muster-conversion-guard
  validationActions: [Deny]
  paramRef: {name: clusterqueues.kueue.x-k8s.io, parameterNotFoundAction: Allow}
  matchResources:
    resourceRules:
      - {apiGroups: [kueue.x-k8s.io], apiVersions: ["*"], operations: ["*"], resources: [clusterqueues, clusterqueues/status]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: muster-conversion-guard-workloads}
spec:
  policyName: muster-conversion-guard
  validationActions: [Deny]
  paramRef: {name: workloads.kueue.x-k8s.io, parameterNotFoundAction: Allow}
  matchResources:
    resourceRules:
      - {apiGroups: [kueue.x-k8s.io], apiVersions: ["*"], operations: ["*"], resources: [workloads, workloads/status]}
