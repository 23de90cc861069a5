# The one namespace in which serve makes pods.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: muster, namespace: muster-gpu-reservation}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [create]}
  - {apiGroups: [rbac.authorization.k8s.io], resources: [rolebindings], resourceNames: [muster-gpu-reservation], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: muster, namespace: muster-gpu-reservation}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: muster}
subjects:
  - {kind: ServiceAccount, name: muster, namespace: kube-system}
