# Each SECRET must be missing from a snapshot. The rest decides who starts where, and must be in it.
apiVersion: v1
kind: Node
metadata: {name: a, labels: {pool: gpu}, annotations: {example.com/bootstrap-token: SECRET}}
spec: {providerID: SECRET, taints: [{key: gpu, effect: NoSchedule}]}
status: {allocatable: {cpu: 64, nvidia.com/gpu: 8}, images: [{names: [SECRET]}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: running
  managedFields: [{manager: SECRET}]
  annotations: &annotations
    kubectl.kubernetes.io/last-applied-configuration: SECRET
    kubernetes.io/change-cause: SECRET
    runai/command: SECRET
spec: &spec
  restartPolicy: Never
  nodeSelector: {pool: gpu}
  tolerations: [{key: gpu, operator: Exists}]
  imagePullSecrets: [{name: SECRET}]
  containers:
    - &container
      name: main
      image: SECRET
      command: [SECRET]
      args: [SECRET]
      env: [{name: SECRET, value: SECRET}, {name: B, valueFrom: {secretKeyRef: {name: SECRET, key: SECRET}}}]
      envFrom: [{secretRef: {name: SECRET}}]
      lifecycle: {preStop: {exec: {command: [SECRET]}}}
      livenessProbe: {httpGet: {port: 80, httpHeaders: [{name: Authorization, value: SECRET}]}}
      volumeMounts: [{name: keys, mountPath: /SECRET}]
      resources: {limits: {nvidia.com/gpu: 1}}
      fieldOfNextYear: SECRET
  initContainers: [*container]
  ephemeralContainers: [*container]
  volumes:
    - {name: keys, secret: {secretName: SECRET}}
    - {name: bucket, csi: {driver: d, volumeAttributes: {key: SECRET}}}
    - {name: code, gitRepo: {repository: SECRET}}
status:
  message: SECRET
  conditions: [{type: Ready, status: "False", message: SECRET}]
  containerStatuses: [{name: main, image: SECRET, lastState: {terminated: {message: SECRET}},
                       state: {terminated: {exitCode: 1, message: SECRET}}}]
---
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: PodTemplate
    metadata: {name: template}
    template: &template
      metadata: {annotations: {example.com/password: SECRET}}
      spec:
        restartPolicy: Never
        tolerations: [{key: gpu, operator: Exists}]
        containers: [{name: c, command: [SECRET], env: [{name: A, value: SECRET}], resources: {limits: {nvidia.com/gpu: 1}}}]
  - {apiVersion: batch/v1, kind: Job, metadata: {name: job}, spec: {template: *template}}
  - {apiVersion: batch/v1, kind: CronJob, metadata: {name: cron}, spec: {jobTemplate: {spec: {template: *template}}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: 0, template: *template}}
  - {apiVersion: apps/v1, kind: DaemonSet, metadata: {name: agent}, spec: {template: *template}}
  - {apiVersion: batch.volcano.sh/v1alpha1, kind: Job, metadata: {name: vc},
     spec: {plugins: {ssh: [SECRET]}, tasks: [{template: *template}]}}
  - {apiVersion: argoproj.io/v1alpha1, kind: Workflow, metadata: {name: flow}, spec: {templates: [{script: {source: SECRET}}]}}
  - {apiVersion: jobset.x-k8s.io/v1alpha2, kind: JobSet, metadata: {name: set},
     spec: {replicatedJobs: [{name: w, replicas: 2, template: {metadata: {annotations: {a: SECRET}}, spec: {template: *template}}}]}}
  - {apiVersion: jobset.x-k8s.io/v1alpha2, kind: JobSet, metadata: {name: newer},
     spec: {hooks: {run: SECRET}, replicatedJobs: [{name: w, template: {spec: {template: *template}}}]}}
  - {apiVersion: kubeflow.org/v1, kind: PyTorchJob, metadata: {name: torch},
     spec: {elasticPolicy: {rdzvConf: [{value: SECRET}]}, pytorchReplicaSpecs: {Worker: {replicas: 2, template: *template}}},
     status: {conditions: [{type: Running, status: "True", message: SECRET}]}}
  - {apiVersion: ray.io/v1, kind: RayJob, metadata: {name: ray}, status: {message: SECRET},
     spec: {entrypoint: SECRET, runtimeEnvYAML: SECRET, submitterPodTemplate: *template,
            rayClusterSpec: {headGroupSpec: {rayStartParams: {redis-password: SECRET}, template: *template}}}}
  - {apiVersion: ray.io/v1, kind: RayService, metadata: {name: served}, spec: {serveConfigV2: SECRET}}
  - {apiVersion: leaderworkerset.x-k8s.io/v1, kind: LeaderWorkerSet, metadata: {name: lws},
     spec: {leaderWorkerTemplate: {size: 2, workerTemplate: *template}}}
  - {apiVersion: kueue.x-k8s.io/v1beta2, kind: Workload, metadata: {name: done},
     spec: {queueName: q, podSets: [{name: main, count: 1, template: *template}]},
     status: {conditions: [{type: Finished, status: "True", reason: Failed, message: SECRET}]}}
  - {apiVersion: kueue.x-k8s.io/v1beta2, kind: ProvisioningRequestConfig, metadata: {name: p},
     spec: {provisioningClassName: c, parameters: {token: SECRET}}}
  - {apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: s}, provisioner: d, parameters: {restuserkey: SECRET}}
  - {apiVersion: v1, kind: PersistentVolume, metadata: {name: v},
     spec: {capacity: {storage: 1Gi}, mountOptions: [password=SECRET], csi: {driver: d, volumeAttributes: {key: SECRET}}}}
  - {apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: {name: d}, spec: {config: [{opaque: {parameters: {key: SECRET}}}]}}
  - {apiVersion: resource.k8s.io/v1, kind: ResourceClaim, metadata: {name: c},
     spec: {devices: {config: [{opaque: {parameters: {key: SECRET}}}]}}}
