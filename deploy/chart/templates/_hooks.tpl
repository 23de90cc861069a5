{{- /* `muster install` reads only the .yaml templates. The .tpl ones have Helm do what the commands do themselves. */}}

{{- /* The names of the CRDs in definitions/, as a JSON list. */}}
{{- define "muster.crdNames" }}
{{- $names := list }}
{{- range $path, $_ := .Files.Glob "definitions/*.yaml" }}
{{- range $.Files.Get $path | splitList "\n---\n" }}
{{- $document := fromYaml . }}
{{- range $document.items | default (list $document) }}
{{- $names = append $names .metadata.name }}
{{- end }}
{{- end }}
{{- end }}
{{- toJson $names }}
{{- end }}

{{- /* The annotations of a hook's account and rights. Helm deletes them once the Job has ended. */}}
{{- define "muster.hookAnnotations" -}}
{helm.sh/hook: {{ quote . }}, helm.sh/hook-delete-policy: "before-hook-creation,hook-succeeded"}
{{- end }}

{{- /* A Job that runs one muster command under an account of its own, bound to the ClusterRole of the same name.
It takes name, events, args, retries, and the chart's values. */}}
{{- define "muster.hookJob" -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .name }}
  namespace: kube-system
  annotations: {{ include "muster.hookAnnotations" .events }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ .name }}
  annotations: {{ include "muster.hookAnnotations" .events }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ .name }}}
subjects:
  - {kind: ServiceAccount, name: {{ .name }}, namespace: kube-system}
---
apiVersion: batch/v1
kind: Job
metadata:
  # A Job's pod cannot be changed, so `kubectl apply` needs a new Job for new values.
  name: {{ .name }}-{{ toJson .values | sha256sum | trunc 8 }}
  namespace: kube-system
  # Not muster's own name, by which its Service finds its pods.
  labels: {app.kubernetes.io/name: {{ .name }}}
  annotations:
    helm.sh/hook: {{ quote .events }}
    helm.sh/hook-weight: "1"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-succeeded,hook-failed
spec:
  backoffLimit: {{ .retries }}
  ttlSecondsAfterFinished: 3600
  template:
    metadata:
      labels: {app.kubernetes.io/name: {{ .name }}}
    spec:
      restartPolicy: Never
      serviceAccountName: {{ .name }}
      priorityClassName: {{ toJson .values.priorityClassName }}
      imagePullSecrets: {{ toJson .values.imagePullSecrets }}
      nodeSelector: {{ toJson .values.nodeSelector }}
      tolerations: {{ toJson .values.tolerations }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: muster
          image: {{ toJson .values.image }}
          command: [muster]
          args: {{ toJson .args }}
          resources:
            requests: {cpu: 50m, memory: 64Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
{{- end }}

{{- /* The rules that let a hook put the conversion guard in place. An apply can be limited by name. */}}
{{- define "muster.guardRules" }}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
    resourceNames: [muster-conversion-guard, muster-conversion-guard-clusterqueues, muster-conversion-guard-workloads]
    verbs: {{ toJson . }}
{{- end }}
