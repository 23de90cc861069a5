# What reservation pods need in order to report their devices. serve applies this itself where it is absent.
apiVersion: v1
kind: Namespace
metadata:
  name: muster-gpu-reservation
  # `muster uninstall` deletes it unless its pods still hold GPUs. Helm would delete them with it.
  annotations: {helm.sh/resource-policy: keep}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: muster-gpu-reservation, namespace: muster-gpu-reservation}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: muster-gpu-reservation, namespace: muster-gpu-reservation}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: muster-gpu-reservation, namespace: muster-gpu-reservation}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: muster-gpu-reservation}
subjects:
  - {kind: ServiceAccount, name: muster-gpu-reservation, namespace: muster-gpu-reservation}
