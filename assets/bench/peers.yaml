# How a comparison runs the schedulers of other projects: rate limits lifted, a cycle of 100 ms, and no port beyond
# loopback. {folder} is the local cluster's.
kai:
  podGroup: kai
  programs:
    - [kai-scheduler, --scheduler-name=default-scheduler, --schedule-period=100ms, --qps=10000, --burst=10000, --v=0,
       "--listen-address=127.0.0.1:0", --plugin-server-port=0]
    - [kai-binder, --scheduler-name=default-scheduler, --qps=10000, --burst=10000, --max-concurrent-reconciles=256,
       --zap-log-level=error, --metrics-bind-address=0, --health-probe-bind-address=0]
  # The scheduler hands each pod to the binder in one of these.
  definitions:
    - apiVersion: apiextensions.k8s.io/v1
      kind: CustomResourceDefinition
      metadata: {name: bindrequests.scheduling.run.ai}
      spec:
        group: scheduling.run.ai
        scope: Namespaced
        names: {kind: BindRequest, plural: bindrequests}
        versions:
          - name: v1alpha2
            served: true
            storage: true
            subresources: {status: {}}
            schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
volcano:
  podGroup: volcano
  programs:
    - [vc-scheduler, --scheduler-name=default-scheduler, --schedule-period=100ms, --kube-api-qps=10000,
       --kube-api-burst=10000, "--kubeconfig={folder}/kubeconfig", --leader-elect=false, --cache-dumper=false,
       --feature-gates=ResourceTopology=false]
  environment: ["DEBUG_SOCKET_DIR={folder}/config"]
