apiVersion: batch/v1
kind: Job
metadata:
  name: {{.Name}}
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      nodeSelector: {type: kwok}
      tolerations:
        - {key: kwok.x-k8s.io/node, operator: Exists}
      containers:
        - name: trainer
          image: registry.k8s.io/pause:3.10
          resources:
            requests: {cpu: 12, memory: 96Gi}
            limits:
              nvidia.com/gpu: {{.JobGPU}}
