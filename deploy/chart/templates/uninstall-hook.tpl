{{- /* `helm uninstall` first runs `muster uninstall`. Piped to kubectl, the Job would run at once, so it is rendered only
where Helm has a cluster. `helm template --dry-run=server` has one too, which is what --helm-release is for. */}}
{{- if lookup "v1" "Namespace" "" "kube-system" }}
{{- $events := "pre-delete" }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-uninstall
  annotations: {{ include "muster.hookAnnotations" $events }}
rules:
  # To tell whether Kueue or JobSet runs, and what still names muster as its scheduler.
  - {apiGroups: [apps], resources: [deployments], verbs: [list, watch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list, watch]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [cluster-autoscaler-status], verbs: [list, watch]}
  - {apiGroups: [""], resources: [services], verbs: [get]}
  - {apiGroups: [apps], resources: [statefulsets], verbs: [list]}
  - {apiGroups: [batch], resources: [cronjobs], verbs: [list]}
  - {apiGroups: [leaderworkerset.x-k8s.io], resources: [leaderworkersets], verbs: [list]}
  - {apiGroups: [ray.io], resources: [rayservices], verbs: [list]}

  # Gates, finalizers, suspensions and annotations, and objects that are stored in an older version.
  - {apiGroups: [""], resources: [pods, nodes], verbs: [list, patch]}
  - {apiGroups: [batch], resources: [jobs], verbs: [list, patch]}
  - {apiGroups: [jobset.x-k8s.io], resources: [jobsets], verbs: [list, patch]}
  - {apiGroups: [kubeflow.org], resources: [pytorchjobs, tfjobs, xgboostjobs, jaxjobs, mpijobs], verbs: [list, patch]}
  - {apiGroups: [ray.io], resources: [rayclusters, rayjobs], verbs: [list, patch]}
  - {apiGroups: [trainer.kubeflow.org], resources: [trainjobs], verbs: [list, patch]}
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads, clusterqueues, localqueues, cohorts, multikueueclusters, resourceflavors, admissionchecks,
                topologies]
    verbs: [list, patch]

  # CRDs that call muster's webhook.
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [get]}
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions, customresourcedefinitions/status]
    resourceNames: [clusterqueues.kueue.x-k8s.io, localqueues.kueue.x-k8s.io, workloads.kueue.x-k8s.io,
                    cohorts.kueue.x-k8s.io, multikueueclusters.kueue.x-k8s.io, resourceflavors.kueue.x-k8s.io,
                    topologies.kueue.x-k8s.io, admissionchecks.kueue.x-k8s.io, workloadpriorityclasses.kueue.x-k8s.io,
                    provisioningrequestconfigs.kueue.x-k8s.io, multikueueconfigs.kueue.x-k8s.io, jobsets.jobset.x-k8s.io]
    verbs: [patch]
  {{- include "muster.guardRules" (list "get" "create" "patch" "delete") }}

  # What a take-over saved. Its names are not known when the chart is rendered.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    verbs: [get, create]
  - {apiGroups: [apiregistration.k8s.io], resources: [apiservices], verbs: [get, create]}

  # muster's own objects. The pods are its placeholders.
  - {apiGroups: [""], resources: [pods], verbs: [delete]}
  - apiGroups: ["", apps, policy, coordination.k8s.io, rbac.authorization.k8s.io, flowcontrol.apiserver.k8s.io,
                admissionregistration.k8s.io]
    resources: [namespaces, serviceaccounts, services, configmaps, deployments, poddisruptionbudgets, leases, roles,
                rolebindings, clusterroles, clusterrolebindings, flowschemas, prioritylevelconfigurations,
                mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [muster, muster-conversion, muster-lease, muster-webhook, muster-gpu-reservation, muster-settings,
                    muster-view, muster-edit, muster-usage, muster-brakes, muster-take-over]
    verbs: [get, delete]
  - {apiGroups: [""], resources: [configmaps], resourceNames: [muster-history], verbs: [get]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [muster-webhook], verbs: [delete]}
---
{{ include "muster.hookJob" (dict "name" "muster-uninstall" "events" $events "args" (list "uninstall" "--helm-release" .Release.Name) "retries" 0 "values" .Values) }}
{{- end }}
