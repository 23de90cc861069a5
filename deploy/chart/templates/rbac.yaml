apiVersion: v1
kind: ServiceAccount
metadata: {name: muster, namespace: kube-system, labels: {app.kubernetes.io/name: muster}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: muster}
rules:
  # What it watches.
  - apiGroups: [""]
    resources: [pods, nodes, namespaces, limitranges, resourcequotas, podtemplates, persistentvolumes,
                persistentvolumeclaims]
    verbs: &read [get, list, watch]
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses, podgroups, compositepodgroups], verbs: *read}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: *read}
  - {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: *read}
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csinodes, csidrivers, csistoragecapacities, volumeattachments]
    verbs: *read
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, devicetaintrules, resourceslices, resourceclaims, resourceclaimtemplates]
    verbs: *read
  - {apiGroups: [batch], resources: [jobs], verbs: *read}
  - {apiGroups: [apps], resources: [deployments, replicasets, statefulsets], verbs: *read}
  - {apiGroups: [jobset.x-k8s.io], resources: [jobsets], verbs: *read}
  - {apiGroups: [kubeflow.org], resources: &kubeflow [pytorchjobs, tfjobs, xgboostjobs, jaxjobs, mpijobs], verbs: *read}
  - {apiGroups: [ray.io], resources: [rayclusters, rayjobs, rayservices], verbs: *read}
  - {apiGroups: [leaderworkerset.x-k8s.io], resources: [leaderworkersets], verbs: *read}
  - {apiGroups: [trainer.kubeflow.org], resources: [trainjobs], verbs: *read}
  - {apiGroups: [scheduling.run.ai, scheduling.volcano.sh], resources: [podgroups, queues], verbs: *read}
  - {apiGroups: [scheduling.x-k8s.io], resources: [podgroups], verbs: *read}
  - {apiGroups: [kai.scheduler], resources: [topologies], verbs: *read}
  - {apiGroups: [topology.volcano.sh], resources: [hypernodes], verbs: *read}
  - apiGroups: [kueue.x-k8s.io]
    resources: [resourceflavors, clusterqueues, localqueues, cohorts, workloadpriorityclasses, workloads, topologies,
                admissionchecks, provisioningrequestconfigs]
    verbs: *read
  - {apiGroups: [autoscaling.x-k8s.io], resources: [provisioningrequests], verbs: *read}
  # To tell whether Kueue's or JobSet's own controller is at work.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list, watch]}
  # To name what a stopped one has left behind.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    verbs: [list]
  - {apiGroups: [apiregistration.k8s.io], resources: [apiservices], verbs: [list]}

  # Owners that it only looks at, to group their pods.
  - {apiGroups: [batch], resources: [cronjobs], verbs: [get]}
  - {apiGroups: [apps], resources: [daemonsets], verbs: [get]}
  - {apiGroups: [""], resources: [replicationcontrollers], verbs: [get]}

  # To carry on with the actions of the Volcano that it replaces.
  - {apiGroups: [""], resources: [configmaps], resourceNames: [volcano-scheduler-configmap], verbs: [list]}

  # Binding and evicting.
  - {apiGroups: [""], resources: [pods/binding, pods/eviction, events], verbs: [create]}
  - {apiGroups: [""], resources: [pods], verbs: [patch, delete]}
  # To count a warning that repeats.
  - {apiGroups: [""], resources: [events], verbs: [patch]}
  # To learn by a dry run what a template's pods would be, and to show an autoscaler the pods that a job will have.
  - {apiGroups: [""], resources: [pods], verbs: [create]}
  - {apiGroups: [""], resources: [pods/status, persistentvolumes, persistentvolumeclaims], verbs: [patch]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims, resourceclaims/status], verbs: [patch]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims/binding], verbs: [update, patch]}
  # The claim of a pod that asks for an extended resource on a node whose devices come from a class.
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [create, delete]}
  # To tell a slow pull from a pod that is stuck, and to keep the last lines of the first rank to fail.
  - {apiGroups: [""], resources: [events], verbs: [list]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  - {apiGroups: [muster.dev], resources: [failurelogs], verbs: [create, patch]}
  # To note on a node that it is skipped, and when it had faults.
  - {apiGroups: [""], resources: [nodes], verbs: [patch]}

  # The status of groups and queues.
  - {apiGroups: [scheduling.run.ai, scheduling.volcano.sh], resources: [podgroups/status, queues/status], verbs: [patch]}
  - {apiGroups: [scheduling.run.ai, scheduling.volcano.sh, scheduling.x-k8s.io], resources: [podgroups], verbs: [patch]}
  - {apiGroups: [scheduling.x-k8s.io], resources: [podgroups/status], verbs: [patch]}
  - {apiGroups: [scheduling.k8s.io], resources: [podgroups/status, compositepodgroups/status], verbs: [patch]}
  - apiGroups: [kueue.x-k8s.io]
    resources: [clusterqueues/status, localqueues/status, cohorts/status, workloads/status, admissionchecks/status]
    verbs: [patch]

  # Admitting and suspending jobs, and running JobSets.
  - {apiGroups: [kueue.x-k8s.io], resources: [workloads], verbs: [create, patch, delete]}
  - {apiGroups: [batch], resources: [jobs], verbs: [create, patch, delete]}
  - {apiGroups: [batch], resources: [jobs/status], verbs: [patch]}
  - {apiGroups: [jobset.x-k8s.io], resources: [jobsets], verbs: [patch, delete]}
  - {apiGroups: [jobset.x-k8s.io], resources: [jobsets/status], verbs: [patch]}
  - {apiGroups: [kubeflow.org], resources: *kubeflow, verbs: [patch, delete]}
  - {apiGroups: [ray.io], resources: [rayclusters, rayjobs, rayservices], verbs: [patch, delete]}
  - {apiGroups: [trainer.kubeflow.org], resources: [trainjobs], verbs: [patch, delete]}
  # To mark the pod templates of a service that names a queue, if the webhook has not.
  - {apiGroups: [apps], resources: [deployments, statefulsets], verbs: [patch]}
  - {apiGroups: [leaderworkerset.x-k8s.io], resources: [leaderworkersets], verbs: [patch]}
  - {apiGroups: [""], resources: [services, persistentvolumeclaims], verbs: [get, create]}
  # Finalizers, and objects that were stored in the older version before the conversion webhook ran.
  - apiGroups: [kueue.x-k8s.io]
    resources: [clusterqueues, resourceflavors, topologies, admissionchecks]
    verbs: [patch]
  # Where the API server checks who may block an owner's deletion.
  - {apiGroups: [""], resources: [pods/finalizers], verbs: [update]}
  - apiGroups: [kubeflow.org]
    resources: [pytorchjobs/finalizers, tfjobs/finalizers, xgboostjobs/finalizers, jaxjobs/finalizers, mpijobs/finalizers]
    verbs: [update]
  - {apiGroups: [ray.io], resources: [rayclusters/finalizers, rayjobs/finalizers, rayservices/finalizers], verbs: [update]}
  - {apiGroups: [trainer.kubeflow.org], resources: [trainjobs/finalizers], verbs: [update]}
  - {apiGroups: [batch], resources: [jobs/finalizers], verbs: [update]}
  - {apiGroups: [jobset.x-k8s.io], resources: [jobsets/finalizers], verbs: [update]}
  - {apiGroups: [kueue.x-k8s.io], resources: [workloads/finalizers], verbs: [update]}

  # Flex start.
  - {apiGroups: [""], resources: [podtemplates], verbs: [create, patch, delete]}
  - {apiGroups: [autoscaling.x-k8s.io], resources: [provisioningrequests], verbs: [create, patch, delete]}

  # A pod that shares a GPU reads its device from a ConfigMap. The history is kept in others.
  - {apiGroups: [""], resources: [configmaps], verbs: [get, create, update]}

  # Its webhooks.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [muster-webhook]
    verbs: [get, patch]
  # The policy that it applies when Kueue's CRDs turn up with no conversion. An apply can be limited by name.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
    resourceNames: [muster-conversion-guard, muster-conversion-guard-clusterqueues, muster-conversion-guard-workloads]
    verbs: [create, patch]
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: *read}
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [clusterqueues.kueue.x-k8s.io, localqueues.kueue.x-k8s.io, workloads.kueue.x-k8s.io,
                    cohorts.kueue.x-k8s.io, multikueueclusters.kueue.x-k8s.io]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: muster}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: muster}
subjects:
  - {kind: ServiceAccount, name: muster, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: muster, namespace: kube-system}
rules:
  # Kubernetes cannot limit a create by name.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [muster], verbs: [get, patch]}
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [muster-webhook], verbs: [get, update]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [muster-settings, muster-usage], verbs: [patch]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [muster-brakes], verbs: [list, watch, patch]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [cluster-autoscaler-status], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: muster, namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: muster}
subjects:
  - {kind: ServiceAccount, name: muster, namespace: kube-system}
