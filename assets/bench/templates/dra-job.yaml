apiVersion: batch/v1
kind: Job
metadata:
  name: {{.Name}}
spec:
  template:
    spec:
      restartPolicy: Never
      nodeSelector: {type: kwok}
      tolerations:
        - {key: kwok.x-k8s.io/node, operator: Exists}
      containers:
        - name: work
          image: registry.k8s.io/pause:3.10
          resources:
            requests: {cpu: 1, memory: 1Gi}
            claims: [{name: gpu}]
      resourceClaims:
        - {name: gpu, resourceClaimTemplateName: gpu-0}
