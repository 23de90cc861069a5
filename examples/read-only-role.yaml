# All that `muster check` and `muster serve --dry-run` read. It can change nothing, and cannot read a Secret.
apiVersion: v1
kind: ServiceAccount
metadata: {name: muster-check, namespace: default}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: muster-check}
rules:
  - apiGroups: [""]
    resources: [pods, nodes, namespaces, limitranges, resourcequotas, podtemplates, persistentvolumes,
                persistentvolumeclaims, events]
    verbs: &read [get, list, watch]
  - apiGroups: [apps, batch, policy, coordination.k8s.io, node.k8s.io, resource.k8s.io, scheduling.k8s.io, storage.k8s.io,
                autoscaling.x-k8s.io, jobset.x-k8s.io, kueue.x-k8s.io, leaderworkerset.x-k8s.io, scheduling.x-k8s.io,
                kai.scheduler, scheduling.run.ai, batch.volcano.sh, scheduling.volcano.sh, topology.volcano.sh,
                kubeflow.org, trainer.kubeflow.org, ray.io]
    resources: ["*"]
    verbs: *read
  # What a stopped Kueue or JobSet leaves behind.
  - apiGroups: [admissionregistration.k8s.io, apiextensions.k8s.io, apiregistration.k8s.io]
    resources: ["*"]
    verbs: *read
  # The settings of the schedulers that are there.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [kueue-manager-config, volcano-scheduler-configmap, cluster-autoscaler-status, muster-settings,
                    muster-usage, muster-brakes]
    verbs: *read
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: muster-check}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: muster-check}
subjects:
  - {kind: ServiceAccount, name: muster-check, namespace: default}
