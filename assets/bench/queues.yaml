# The queues that a comparison makes for each pod_group, with no limit. PodGroups name the last.
kai:
  - apiVersion: scheduling.run.ai/v2
    kind: Queue
    metadata: {name: bench-parent}
    spec:
      resources: &unlimited
        gpu: &share {quota: 0, limit: -1, overQuotaWeight: 1}
        cpu: *share
        memory: *share
  - apiVersion: scheduling.run.ai/v2
    kind: Queue
    metadata: {name: default-queue}
    spec: {parentQueue: bench-parent, resources: *unlimited}
volcano:
  - apiVersion: scheduling.volcano.sh/v1beta1
    kind: Queue
    metadata: {name: default}
    spec: {weight: 1}
    # Volcano's controller, which does not run here, would set this.
    status: {state: Open}
