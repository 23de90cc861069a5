apiVersion: v1
kind: Service
metadata:
  name: muster
  namespace: kube-system
  labels: {app.kubernetes.io/name: muster}
spec:
  selector: {app.kubernetes.io/name: muster}
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
    - {name: metrics, port: 8080, targetPort: metrics}
---
# For a CRD of Kueue's that stores objects in both versions. No pod is ready until it has read them, which takes its own
# conversion webhook.
apiVersion: v1
kind: Service
metadata: {name: muster-conversion, namespace: kube-system}
spec:
  selector: {app.kubernetes.io/name: muster}
  publishNotReadyAddresses: true
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: muster, namespace: kube-system}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: muster}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: muster
  namespace: kube-system
  labels: {app.kubernetes.io/name: muster}
spec:
  replicas: {{ .Values.replicas | toJson }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: muster}
  template:
    metadata:
      labels: {app.kubernetes.io/name: muster}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8080"
        # Here, and not in a ConfigMap, so that a change replaces the pods one by one.
        muster.dev/config: {{ .Values.config | toJson }}
    spec:
      serviceAccountName: muster
      priorityClassName: {{ .Values.priorityClassName | toJson }}
      imagePullSecrets: {{ .Values.imagePullSecrets | toJson }}
      nodeSelector: {{ .Values.nodeSelector | toJson }}
      tolerations: {{ .Values.tolerations | toJson }}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {app.kubernetes.io/name: muster}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      volumes:
        - name: config
          downwardAPI:
            items:
              - {path: config.yaml, fieldRef: {fieldPath: "metadata.annotations['muster.dev/config']"}}
      containers:
        - name: muster
          image: {{ .Values.image | required "set image: muster has no published one" | toJson }}
          command:
            - muster
            - serve
            - --leader-elect
            - --config=/etc/muster/config.yaml
            - --log-format=json
            - --metrics-address=:8080
            - --webhook-port=9443
            - --webhook-service=muster
            - --notify-allow
            - {{ .Values.notifyAllow | toJson }}
            - --gpu-reservation-image
            - {{ .Values.image | toJson }}
          args: {{ .Values.args | toJson }}
          ports:
            - {name: webhook, containerPort: 9443}
            - {name: metrics, containerPort: 8080}
          volumeMounts:
            - {name: config, mountPath: /etc/muster}
          resources: {{ .Values.resources | toJson }}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 5
          lifecycle:
            # API servers go on calling the webhook until they hear that this pod has left the Service.
            preStop:
              sleep: {seconds: 5}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
