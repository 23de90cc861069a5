{{- /* The chart renders no CRD. Only the cluster can tell whose a CRD is, and `helm template` and Argo CD ask none. So a
Job installs them. With `kubectl apply` it is an ordinary Job, and serve notices the CRDs when they come. */}}
{{- $events := "pre-install,pre-upgrade" }}
{{- $names := include "muster.crdNames" . | fromJsonArray }}

{{- /* A release whose account has no label rendered the CRDs that were missing, so an upgrade from it deletes each of
those that no longer says "keep". Helm made the account first, so an older CRD is none of them. */}}
{{- $account := lookup "v1" "ServiceAccount" "kube-system" "muster" }}
{{- if and .Release.IsUpgrade $account (not (dig "metadata" "labels" "app.kubernetes.io/name" "" $account)) }}
{{- $atRisk := list }}
{{- range $names }}
{{- $crd := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" . }}
{{- $kept := eq (dig "metadata" "annotations" "helm.sh/resource-policy" "" $crd) "keep" }}
{{- if and $crd (not $kept) (ge $crd.metadata.creationTimestamp $account.metadata.creationTimestamp) }}
{{- $atRisk = append $atRisk . }}
{{- end }}
{{- end }}
{{- if $atRisk }}
{{- fail (printf "Helm would delete CRDs that were replaced since it made them, and their objects. First run: kubectl annotate --overwrite crd %s helm.sh/resource-policy=keep" (join " " $atRisk)) }}
{{- end }}
{{- end }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-crds
  annotations: {{ include "muster.hookAnnotations" $events }}
rules:
  # Whoever writes the conversion guard must be able to read any CRD.
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [get]}
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: {{ toJson $names }}
    verbs: [create, patch]
  {{- include "muster.guardRules" (list "create" "patch") }}
---
{{ include "muster.hookJob" (dict "name" "muster-crds" "events" $events "args" (list "install" "--crds-only") "retries" 3 "values" .Values) }}
