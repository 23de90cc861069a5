# Objects that only some clusters have. See launch/cluster/template.h for the placeholders.
topology:
  apiVersion: kueue.x-k8s.io/{{version}}
  kind: Topology
  metadata: {name: gke-default}
  spec:
    levels:
      - nodeLabel: cloud.google.com/gce-topology-block
      - nodeLabel: cloud.google.com/gce-topology-subblock
      - nodeLabel: cloud.google.com/gce-topology-host
      - nodeLabel: kubernetes.io/hostname

pathwaysFlavor:
  apiVersion: kueue.x-k8s.io/v1beta1
  kind: ResourceFlavor
  metadata: {name: cpu-user, annotations: {muster.dev/autoscaled: "true"}}
  spec: {nodeLabels: {cloud.google.com/gke-nodepool: "{{pool}}"}}

autoprovisioning:
  management: {autoRepair: true, autoUpgrade: true}
  scopes: ["https://www.googleapis.com/auth/devstorage.read_write"]
  autoprovisioningLocations: ["{{zone}}"]
  resourceLimits:
    - {resourceType: cpu, minimum: 1, maximum: 1000000}
    - {resourceType: memory, minimum: 1, maximum: 10000000}
    - {resourceType: "{{accelerator}}", minimum: "{{minimum}}", maximum: "{{maximum}}"}

gpuNetwork:
  - apiVersion: networking.gke.io/v1
    kind: GKENetworkParamSet
    metadata: {name: "{{name}}"}
    spec: {vpc: "{{network}}", vpcSubnet: "{{subnet}}", deviceMode: NetDevice}
  - apiVersion: networking.gke.io/v1
    kind: Network
    metadata: {name: "{{name}}"}
    spec:
      type: Device
      parametersRef: {group: networking.gke.io, kind: GKENetworkParamSet, name: "{{name}}"}

# A3 Ultra machines need the kernel's multi-generational LRU off.
mglru:
  apiVersion: apps/v1
  kind: DaemonSet
  metadata: {name: disable-mglru, namespace: kube-system}
  spec:
    selector: {matchLabels: {app: disable-mglru}}
    template:
      metadata: {labels: {app: disable-mglru}}
      spec:
        nodeSelector: "{{nodeLabels}}"
        tolerations: [{operator: Exists}]
        hostNetwork: true
        volumes: [{name: lru, hostPath: {path: /sys/kernel/mm/lru_gen}}]
        containers:
          - name: tune
            image: busybox:1.37
            securityContext: {privileged: true}
            volumeMounts: [{name: lru, mountPath: /lru}]
            command:
              - sh
              - -c
              - >-
                echo n >/lru/enabled;
                for setting in /proc/sys/net/ipv4/conf/gpu*rdma*/log_martians; do echo 0 >"$setting"; done;
                exec sleep 2147483647

ray:
  - {apiVersion: v1, kind: Namespace, metadata: {name: ray}}
  - apiVersion: ray.io/v1
    kind: RayCluster
    metadata: {name: raycluster, namespace: ray}
    spec:
      rayVersion: "{{version}}"
      headGroupSpec:
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: ray-head
                image: rayproject/ray:{{version}}
                resources: {requests: "{{head}}", limits: "{{head}}"}
                ports:
                  - {name: gcs-server, containerPort: 6379}
                  - {name: dashboard, containerPort: 8265}
                  - {name: client, containerPort: 10001}
                  - {name: multislice, containerPort: 8081}
      workerGroupSpecs:
        - groupName: workergroup0
          replicas: "{{slices}}"
          minReplicas: "{{slices}}"
          maxReplicas: "{{slices}}"
          numOfHosts: "{{hosts}}"
          rayStartParams: {block: "true"}
          template:
            spec:
              nodeSelector: "{{nodeLabels}}"
              containers:
                - name: ray-worker
                  image: rayproject/ray:{{version}}
                  resources: {requests: "{{worker}}", limits: "{{worker}}"}

checkpoints:
  apiVersion: checkpointing.gke.io/v1
  kind: CheckpointConfiguration
  metadata: {name: my-checkpointconfiguration}
  spec:
    cloudStorageBucketName: "{{bucket}}"
    inMemoryVolumeSize: "{{size}}"
    nodeSelector: {node.kubernetes.io/instance-type: "{{machine}}"}
    tolerations: [{key: "{{toleration}}", operator: Exists, effect: NoSchedule}]

imageCache:
  apiVersion: apps/v1
  kind: DaemonSet
  metadata: {name: "{{key}}", namespace: default, labels: {k8s-app: "{{key}}"}}
  spec:
    selector: {matchLabels: {k8s-app: "{{key}}"}}
    updateStrategy: {type: RollingUpdate, rollingUpdate: {maxUnavailable: 100%}}
    template:
      metadata:
        labels: {k8s-app: "{{key}}", name: "{{key}}"}
        # A tag may have moved, so each run pulls again.
        annotations: {kubectl.kubernetes.io/restartedAt: "{{now}}"}
      spec:
        tolerations: [{operator: Exists}]
        affinity:
          nodeAffinity:
            requiredDuringSchedulingIgnoredDuringExecution:
              nodeSelectorTerms: [{matchExpressions: ["{{nodes}}"]}]
        containers: [{name: "{{key}}", image: "{{image}}", imagePullPolicy: Always, command: [sleep, inf]}]
