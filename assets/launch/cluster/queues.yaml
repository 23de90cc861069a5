- apiVersion: kueue.x-k8s.io/v1beta1
  kind: ResourceFlavor
  metadata: {name: "{{flavor}}", annotations: "{{flavorAnnotations}}"}
  spec: {nodeLabels: "{{nodeLabels}}", topologyName: "{{topology}}"}
- apiVersion: kueue.x-k8s.io/v1beta1
  kind: ProvisioningRequestConfig
  metadata: {name: dws-config}
  spec:
    provisioningClassName: queued-provisioning.gke.io
    managedResources: ["{{resource}}"]
    podSetUpdates:
      nodeSelector:
        - {key: autoscaling.gke.io/provisioning-request, valueFromProvisioningClassDetail: ResizeRequestName}
- apiVersion: kueue.x-k8s.io/v1beta1
  kind: AdmissionCheck
  metadata: {name: dws-prov}
  spec:
    controllerName: kueue.x-k8s.io/provisioning-request
    parameters: {apiGroup: kueue.x-k8s.io, kind: ProvisioningRequestConfig, name: dws-config}
- apiVersion: kueue.x-k8s.io/v1beta1
  kind: ClusterQueue
  metadata: {name: "{{clusterQueue}}"}
  spec:
    namespaceSelector: {}
    preemption: {withinClusterQueue: LowerPriority, reclaimWithinCohort: Never}
    resourceGroups: "{{resourceGroups}}"
    admissionChecks: "{{checks}}"
- apiVersion: kueue.x-k8s.io/v1beta1
  kind: LocalQueue
  metadata: {name: "{{localQueue}}", namespace: default}
  spec: {clusterQueue: "{{clusterQueue}}"}
