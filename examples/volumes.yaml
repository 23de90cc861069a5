# A gang follows its data set into zone b, and each member gets a scratch disk there.
#   muster simulate -f examples/volumes.yaml
apiVersion: v1
kind: Node
metadata: {name: a-1, labels: {topology.kubernetes.io/zone: a}}
status: {allocatable: {cpu: 64, nvidia.com/gpu: 8}}
---
apiVersion: v1
kind: Node
metadata: {name: b-1, labels: {topology.kubernetes.io/zone: b}}
status: {allocatable: {cpu: 64, nvidia.com/gpu: 8}}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: scratch}
provisioner: disk.example.com
volumeBindingMode: WaitForFirstConsumer
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: corpus}
spec:
  accessModes: [ReadOnlyMany]
  capacity: {storage: 2Ti}
  csi: {driver: disk.example.com, volumeHandle: corpus}
  nodeAffinity:
    required:
      nodeSelectorTerms:
        - matchExpressions: [{key: topology.kubernetes.io/zone, operator: In, values: [b]}]
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: corpus}
spec: {accessModes: [ReadOnlyMany], storageClassName: "", volumeName: corpus, resources: {requests: {storage: 2Ti}}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: train}
spec:
  completionMode: Indexed
  parallelism: 2
  completions: 2
  template:
    spec:
      schedulerName: muster
      restartPolicy: Never
      containers:
        - {name: train, image: trainer, resources: {limits: {nvidia.com/gpu: 4}}}
      volumes:
        - {name: corpus, persistentVolumeClaim: {claimName: corpus}}
        - name: scratch
          ephemeral:
            volumeClaimTemplate:
              spec: {accessModes: [ReadWriteOnce], storageClassName: scratch, resources: {requests: {storage: 100Gi}}}
