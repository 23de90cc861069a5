# What a Kueue that has been scaled to zero leaves in a cluster, in outline. Its Services have no endpoints.
{apiVersion: v1, kind: Namespace, metadata: {name: kueue-system}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: site-settings, namespace: kueue-system}
data:
  manager.yaml: |
    apiVersion: config.kueue.x-k8s.io/v1beta2
    kind: Configuration
    integrations: {frameworks: [batch/job, pod]}
    waitForPodsReady: {timeout: 17m}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: kueue-controller-manager, namespace: kueue-system}
spec:
  replicas: 0
  selector: {matchLabels: {app: kueue}}
  template:
    metadata: {labels: {app: kueue}}
    spec:
      containers: [{name: manager, image: kueue}]
      volumes: [{name: settings, configMap: {name: site-settings}}]
---
{apiVersion: v1, kind: Service, metadata: {name: kueue-webhook-service, namespace: kueue-system}, spec: {ports: [{port: 443}]}}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1beta2.visibility.kueue.x-k8s.io}
spec:
  {group: visibility.kueue.x-k8s.io, version: v1beta2, groupPriorityMinimum: 100, versionPriority: 100,
   insecureSkipTLSVerify: true, service: {name: kueue-visibility-server, namespace: kueue-system}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: kueue-mutating-webhook-configuration, annotations: {site: kept}}
webhooks:
  - name: jobs.kueue.x-k8s.io
    admissionReviewVersions: [v1]
    sideEffects: None
    rules: [{operations: [CREATE], apiGroups: [batch, apps], apiVersions: [v1], resources: [jobs, deployments]}]
    clientConfig: {service: {name: kueue-webhook-service, namespace: kueue-system}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: jobset-validating-webhook-configuration}
webhooks:
  - name: pods.jobset.x-k8s.io
    admissionReviewVersions: [v1]
    sideEffects: None
    rules: [{operations: [CREATE, UPDATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}]
    clientConfig: {service: {name: jobset-webhook-service, namespace: jobset-system}}
