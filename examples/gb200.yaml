# A job of 12 pods on GB200 racks. Each pod claims a channel of a ComputeDomain, so all of them go to one NVLink clique.
# On real nodes, NVIDIA's controller makes the template from your ComputeDomain.
#   muster up --gb200 --nodes 36
#   kubectl apply -f examples/gb200.yaml
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: channel}
spec:
  spec:
    devices:
      requests:
        - name: channel
          exactly: {deviceClassName: compute-domain-default-channel.nvidia.com}
---
apiVersion: batch/v1
kind: Job
metadata: {name: pretrain}
spec:
  parallelism: 12
  completions: 12
  completionMode: Indexed
  template:
    metadata: {annotations: {muster.dev/run-for: 1h}}
    spec:
      schedulerName: muster
      restartPolicy: Never
      containers:
        - name: train
          image: train
          resources: {limits: {nvidia.com/gpu: 4}, claims: [{name: channel}]}
      resourceClaims:
        - {name: channel, resourceClaimTemplateName: channel}
