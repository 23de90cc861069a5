# Pieces that `muster workload create` and `muster run` lay over a pod template: mappings merge, and lists grow. `pod`
# goes on the template, and `container` on the container that runs the user's command.

variables:
  - &jobset-name
    name: JOBSET_NAME
    valueFrom: {fieldRef: {fieldPath: "metadata.annotations['jobset.sigs.k8s.io/jobset-name']"}}
  - &replicated-job
    name: REPLICATED_JOB_NAME
    valueFrom: {fieldRef: {fieldPath: "metadata.annotations['jobset.sigs.k8s.io/replicatedjob-name']"}}
  - &completion-index {fieldRef: {fieldPath: "metadata.annotations['batch.kubernetes.io/job-completion-index']"}}
  - &coordinator {fieldRef: {fieldPath: "metadata.labels['jobset.sigs.k8s.io/coordinator']"}}
  - &pathways-head {name: PATHWAYS_HEAD, valueFrom: *coordinator}
  - &nvidia-libraries {name: LD_LIBRARY_PATH, value: /usr/local/nvidia/lib64}

host-network:
  pod: {spec: {hostNetwork: true}}

shared-memory:
  pod: {spec: {volumes: [{name: dshm-2, emptyDir: {medium: Memory}}]}}
  container: {volumeMounts: [{name: dshm-2, mountPath: /dev/shm}]}

TPU:
  pod: {spec: {tolerations: [{key: google.com/tpu, operator: Exists}]}}

CPU:
  container:
    env:
      - *jobset-name
      - *replicated-job
      - name: JOB_INDEX
        valueFrom: {fieldRef: {fieldPath: "metadata.annotations['jobset.sigs.k8s.io/job-index']"}}
      - {name: JOB_COMPLETION_INDEX, valueFrom: *completion-index}

GPU:
  pod: {spec: {tolerations: [{key: nvidia.com/gpu, operator: Exists}]}}
  container:
    imagePullPolicy: Always
    env: [*jobset-name, *replicated-job]

# How torchrun, which takes the default of each flag from PET_FLAG, and JAX find their peers. A variable that is set
# later keeps its place here, so those that refer to it follow it.
rendezvous:
  pod:
    spec:
      volumes:
        - name: muster-python
          downwardAPI:
            items:
              - {path: sitecustomize.py, fieldRef: {fieldPath: "metadata.annotations['muster.dev/sitecustomize']"}}
  container:
    env:
      - {name: NNODES, value: "1"}
      - {name: MASTER_ADDR, value: $(JOBSET_NAME)-$(REPLICATED_JOB_NAME)-0-0.$(JOBSET_NAME)}
      - {name: MASTER_PORT, value: "29500"}
      - {name: JAX_COORDINATOR_PORT, value: "6002"}
      - {name: JAX_COORDINATOR_ADDRESS, value: $(MASTER_ADDR)}
      - {name: PET_NNODES, value: $(NNODES)}
      - {name: PET_MASTER_ADDR, value: $(MASTER_ADDR)}
      - {name: PET_MASTER_PORT, value: $(MASTER_PORT)}
    volumeMounts: [{name: muster-python, mountPath: /etc/muster/python, readOnly: true}]

rank-in-one-job:
  container:
    env:
      - {name: NODE_RANK, valueFrom: *completion-index}
      - {name: PET_NODE_RANK, value: $(NODE_RANK)}

# The job's name comes from the pod's labels, so that a copy under another name needs no change.
run-as-jobset:
  container:
    env:
      - *jobset-name
      - *replicated-job
      - {name: MUSTER_JOB_NAME, value: $(JOBSET_NAME)}
      - name: MUSTER_JOB_UID
        valueFrom: {fieldRef: {fieldPath: "metadata.labels['jobset.sigs.k8s.io/jobset-uid']"}}
      - &unbuffered {name: PYTHONUNBUFFERED, value: "1"}

run-as-array:
  container:
    env:
      - name: MUSTER_JOB_NAME
        valueFrom: {fieldRef: {fieldPath: "metadata.labels['batch.kubernetes.io/job-name']"}}
      - name: MUSTER_JOB_UID
        valueFrom: {fieldRef: {fieldPath: "metadata.labels['batch.kubernetes.io/controller-uid']"}}
      - {name: NODE_RANK, value: "0"}
      - *unbuffered

# A task that is evicted, or lost with its node, starts again and spends no restart.
array-failure-policy:
  rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget, status: "True"}]}]

workdir:
  pod: {spec: {volumes: [{name: workdir, emptyDir: {}}]}}
  container: {workingDir: /workdir, volumeMounts: [{name: workdir, mountPath: /workdir}]}

skypilot:
  container:
    env:
      - {name: MUSTER_POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
      - {name: SKYPILOT_NODE_RANK, value: $(NODE_RANK)}
      - {name: SKYPILOT_NUM_NODES, value: $(NNODES)}
      - {name: SKYPILOT_TASK_ID, value: sky-$(MUSTER_JOB_UID)_$(MUSTER_JOB_NAME)_1}

# What Kubernetes' restricted standard for pods demands.
restricted:
  pod:
    spec:
      securityContext: {runAsNonRoot: true, runAsUser: 1000, runAsGroup: 1000, seccompProfile: {type: RuntimeDefault}}
  container:
    env: [{name: HOME, value: /tmp}]
    securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}

arm:
  pod: {spec: {tolerations: [{key: kubernetes.io/arch, operator: Equal, value: arm64, effect: NoSchedule}]}}

# A sidecar proper, so that it ends with the command, however that ends.
stack-traces:
  pod:
    spec:
      initContainers:
        - name: stacktrace-explorer
          image: busybox:1.28
          restartPolicy: Always
          command:
            - /bin/sh
            - -c
            - |
              trap 'sleep 2; exit 0' TERM
              (until ls /tmp/debugging/* >/dev/null 2>&1; do sleep 1; done; tail -n +1 -f /tmp/debugging/*) &
              wait
          volumeMounts: [{name: tpu-stack-trace, mountPath: /tmp/debugging, readOnly: true}]
      volumes: [{name: tpu-stack-trace, emptyDir: {}}]
  container: {volumeMounts: [{name: tpu-stack-trace, mountPath: /tmp/debugging}]}

fast-network:
  pod:
    metadata: {annotations: {networking.gke.io/default-interface: eth0}}
    spec: {tolerations: [{key: user-workload, operator: Equal, value: "true", effect: NoSchedule}]}
  container:
    env: [*nvidia-libraries]
    volumeMounts: [{name: dshm, mountPath: /dev/shm}]

tcpx:
  pod:
    spec:
      initContainers:
        - name: tcpx-daemon
          image: us-docker.pkg.dev/gce-ai-infra/gpudirect-tcpx/tcpgpudmarxd-dev:v2.0.11
          imagePullPolicy: Always
          restartPolicy: Always
          command: [/tcpgpudmarxd/build/app/tcpgpudmarxd, --gpu_nic_preset, a3vm, --gpu_shmem_type, fd,
                    --uds_path, /run/tcpx, --setup_param, '"--verbose 128 2 0 "']
          env: [*nvidia-libraries]
          securityContext: {capabilities: {add: [NET_ADMIN]}}
          volumeMounts:
            - {name: libraries, mountPath: /usr/local/nvidia/lib64}
            - {name: tcpx-socket, mountPath: /run/tcpx}
            - &sys-mount {name: sys, mountPath: /hostsysfs}
            - &proc-mount {name: proc-sys, mountPath: /hostprocsysfs}
      volumes:
        - {name: libraries, hostPath: {path: /home/kubernetes/bin/nvidia/lib64}}
        - {name: tcpx-socket, hostPath: {path: /run/tcpx}}
        - &sys {name: sys, hostPath: {path: /sys}}
        - &proc {name: proc-sys, hostPath: {path: /proc/sys}}
        - &bounded-memory {name: dshm, emptyDir: {medium: Memory, sizeLimit: 128Gi}}
  container:
    volumeMounts:
      - {name: tcpx-socket, mountPath: /tmp}
      - {name: libraries, mountPath: /usr/local/nvidia/lib64}

tcpxo:
  pod:
    spec:
      initContainers:
        - name: tcpxo-daemon
          image: us-docker.pkg.dev/gce-ai-infra/gpudirect-tcpxo/tcpgpudmarxd-dev:v1.0.12
          imagePullPolicy: Always
          restartPolicy: Always
          command: [/bin/sh, -c]
          args:
            - |
              set -ex
              chmod 755 /fts/entrypoint_rxdm_container.sh
              /fts/entrypoint_rxdm_container.sh --num_hops=2 --num_nics=8 --uid= --alsologtostderr
          env: [*nvidia-libraries]
          securityContext: {capabilities: {add: [NET_ADMIN, NET_BIND_SERVICE]}}
          volumeMounts: [{name: libraries, mountPath: /usr/local/nvidia}, *sys-mount, *proc-mount]
      volumes:
        - {name: libraries, hostPath: {path: /home/kubernetes/bin/nvidia}}
        - {name: aperture-devices, hostPath: {path: /dev/aperture_devices}}
        - *sys
        - *proc
        - *bounded-memory
  container:
    env: [{name: NCCL_FASTRAK_LLCM_DEVICE_DIRECTORY, value: /dev/aperture_devices}]
    volumeMounts:
      - {name: aperture-devices, mountPath: /dev/aperture_devices}
      - {name: libraries, mountPath: /usr/local/nvidia}

rdma:
  pod:
    spec:
      volumes:
        - {name: library-dir-host, hostPath: {path: /home/kubernetes/bin/nvidia}}
        - {name: gib, hostPath: {path: /home/kubernetes/bin/gib}}
        - {name: dshm, emptyDir: {medium: Memory}}
  container:
    volumeMounts:
      - {name: library-dir-host, mountPath: /usr/local/nvidia}
      - {name: gib, mountPath: /usr/local/gib}

# By type of storage. A limit of 0 lets the mounting sidecar use what the node has.
gcsfuse:
  pod:
    metadata:
      annotations:
        gke-gcsfuse/volumes: "true"
        gke-gcsfuse/cpu-limit: "0"
        gke-gcsfuse/memory-limit: "0"
        gke-gcsfuse/ephemeral-storage-limit: "0"

parallelstore:
  pod: {metadata: {annotations: {gke-parallelstore/volumes: "true"}}}

shared-tmp:
  pod: {spec: {volumes: [{name: shared-tmp, hostPath: {path: /tmp, type: DirectoryOrCreate}}]}}
  container: {volumeMounts: &shared-tmp [{name: shared-tmp, mountPath: /tmp}]}

pathways-client:
  container:
    imagePullPolicy: Always
    env:
      - *pathways-head
      - {name: JAX_PLATFORMS, value: proxy}
      - {name: XCLOUD_ENVIRONMENT, value: GCP}
      - {name: JAX_BACKEND_TARGET, value: "grpc://$(PATHWAYS_HEAD):29000"}
    resources: {limits: {cpu: "24", memory: 100G}}

# Whole containers, but for what flags decide.
pathways-proxy:
  name: pathways-proxy
  image: us-docker.pkg.dev/cloud-tpu-v2-images/pathways/proxy_server:latest
  imagePullPolicy: Always
  args: [--server_port=29000, &manager "--resource_manager_address=$(PATHWAYS_HEAD):29001"]
  env: [*pathways-head]
  ports: [{containerPort: 29000, protocol: TCP}]
  resources: {limits: {cpu: "16", memory: 100G}}

pathways-rm:
  name: pathways-rm
  image: &pathways-server us-docker.pkg.dev/cloud-tpu-v2-images/pathways/server:latest
  imagePullPolicy: Always
  args: [--server_port=29001]
  env:
    - *replicated-job
    - *jobset-name
    - {name: HOST_ADDRESS, valueFrom: *coordinator}
    - {name: TPU_SKIP_MDS_QUERY, value: "true"}
  ports: [{containerPort: 29001, protocol: TCP}, {containerPort: 29002, protocol: TCP}]
  resources: {limits: {cpu: "8", memory: 32G}}

pathways-worker:
  name: pathways-worker
  image: *pathways-server
  imagePullPolicy: Always
  args: [--server_port=29005, *manager]
  env:
    - {name: TPU_MIN_LOG_LEVEL, value: "0"}
    - {name: TF_CPP_MIN_LOG_LEVEL, value: "0"}
    - {name: XCLOUD_ENVIRONMENT, value: GCP}
    - {name: MEGASCALE_GRPC_ENABLE_XOR_TRACER, value: "false"}
    - name: MEGASCALE_NUM_SLICES
      valueFrom: {fieldRef: {fieldPath: "metadata.labels['jobset.sigs.k8s.io/replicatedjob-replicas']"}}
    - *jobset-name
    - *replicated-job
    - name: MEGASCALE_SLICE_ID
      valueFrom: {fieldRef: {fieldPath: "metadata.labels['jobset.sigs.k8s.io/job-index']"}}
    - *pathways-head
    - {name: MEGASCALE_COORDINATOR_ADDRESS, valueFrom: *coordinator}
  ports:
    - {containerPort: 29005, protocol: TCP}
    - {containerPort: 29006, protocol: TCP}
    - {containerPort: 8471, protocol: TCP}
    - {containerPort: 8080, protocol: TCP}

colocated-python-sidecar:
  name: colocated-python-sidecar
  imagePullPolicy: Always
  restartPolicy: Always
  env: [{name: GRPC_SERVER_ADDRESS, value: "0.0.0.0:50051"}, {name: PYTHONUNBUFFERED, value: "1"}]
  ports: [{containerPort: 50051, protocol: TCP}]
  volumeMounts: *shared-tmp
