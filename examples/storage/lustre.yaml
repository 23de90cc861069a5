# An existing Managed Lustre instance. Put in your own handle, address and size, then:
#   muster storage attach checkpoints --type lustre --manifest examples/storage/lustre.yaml \
#     --mount-point /checkpoints --readonly false --auto-mount true
apiVersion: v1
kind: PersistentVolume
metadata: {name: checkpoints}
spec:
  storageClassName: ""
  capacity: {storage: 18000Gi}
  accessModes: [ReadWriteMany]
  persistentVolumeReclaimPolicy: Retain
  csi:
    driver: lustre.csi.storage.gke.io
    volumeHandle: my-project/us-central1-a/my-instance
    volumeAttributes: {ip: 10.0.0.2, filesystem: lustrefs}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: checkpoints}
spec:
  storageClassName: ""
  volumeName: checkpoints
  accessModes: [ReadWriteMany]
  resources: {requests: {storage: 18000Gi}}
