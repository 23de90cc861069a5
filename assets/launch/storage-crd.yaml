# What `muster storage attach` records. xpk reads and writes the same objects.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: storages.xpk.x-k8s.io}
spec:
  group: xpk.x-k8s.io
  scope: Cluster
  names: {kind: Storage, singular: storage, plural: storages, shortNames: [stg]}
  versions:
    - name: v1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Type, type: string, jsonPath: .spec.type}
        - {name: Mount Point, type: string, jsonPath: .spec.mount_point}
        - {name: Claim, type: string, jsonPath: .spec.pvc}
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [type, cluster, auto_mount, mount_point, readonly, manifest, pv, pvc]
              properties:
                type: {type: string, description: "gcsfuse, gcpfilestore, parallelstore, pd or lustre."}
                cluster: {type: string}
                auto_mount: {type: boolean, description: Every new workload mounts it.}
                mount_point: {type: string}
                readonly: {type: boolean}
                manifest: {type: string, description: "The file that the volume came from, if any."}
                pv: {type: string}
                pvc: {type: string}
