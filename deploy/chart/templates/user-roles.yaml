# These add to the stock view, edit and admin roles. Each of those has the rights of the one before it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-view
  labels: {rbac.authorization.k8s.io/aggregate-to-view: "true"}
rules:
  # They may read pods' logs, so they may read what muster keeps of them.
  - {apiGroups: [muster.dev], resources: [failurelogs], verbs: &read [get, list, watch]}
  # A question changes nothing. Only a ClusterRoleBinding grants the second kind.
  - {apiGroups: [muster.dev], resources: [questions, clusterquestions], verbs: [create]}
  - {apiGroups: [jobset.x-k8s.io], resources: [jobsets], verbs: *read}
  - {apiGroups: [kubeflow.org], resources: [pytorchjobs, tfjobs, xgboostjobs, jaxjobs, mpijobs], verbs: *read}
  - {apiGroups: [trainer.kubeflow.org], resources: [trainjobs], verbs: *read}
  - {apiGroups: [ray.io], resources: [rayclusters, rayjobs, rayservices], verbs: *read}
  - {apiGroups: [leaderworkerset.x-k8s.io], resources: [leaderworkersets], verbs: *read}
  - {apiGroups: [kueue.x-k8s.io], resources: [localqueues, workloads], verbs: *read}
  - apiGroups: [scheduling.run.ai, scheduling.volcano.sh, scheduling.x-k8s.io, scheduling.k8s.io]
    resources: [podgroups]
    verbs: *read
---
# Whoever could write a Workload or a LocalQueue could help themselves to quota, and KAI's and Volcano's PodGroups can
# name any priority. So those rights are an administrator's to give.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-edit
  labels: {rbac.authorization.k8s.io/aggregate-to-edit: "true"}
rules:
  - {apiGroups: [jobset.x-k8s.io], resources: [jobsets], verbs: &write [create, update, patch, delete, deletecollection]}
  - {apiGroups: [scheduling.x-k8s.io], resources: [podgroups], verbs: *write}
