# What KWOK does when it serves a fleet: nodes turn Ready, pods start, Jobs' pods finish, deleted pods go.
apiVersion: config.kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: revive-node}
spec:
  resourceRef: {apiGroup: v1, kind: Node}
  selector:
    matchExpressions:
      - {key: '.status.conditions.[] | select(.type == "Ready") | .status', operator: NotIn, values: ["True"]}
  next:
    statusTemplate: |
      conditions:
      {{ range NodeConditions }}
      - {type: "{{ .type }}", status: "{{ .status }}", reason: "{{ .reason }}", lastHeartbeatTime: "{{ Now }}"}
      {{ end }}
---
apiVersion: config.kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: start-pod}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - {key: .status.phase, operator: In, values: [Pending]}
      - {key: .metadata.deletionTimestamp, operator: DoesNotExist}
  next:
    statusTemplate: |
      {{ $at := Now }}{{ $m := .metadata }}
      phase: Running
      startTime: "{{ $at }}"
      hostIP: "{{ NodeIPWith .spec.nodeName }}"
      podIP: "{{ PodIPWith .spec.nodeName (or .spec.hostNetwork false) $m.uid $m.name $m.namespace }}"
      conditions:
      - {type: Initialized, status: "True", lastTransitionTime: "{{ $at }}"}
      - {type: ContainersReady, status: "True", lastTransitionTime: "{{ $at }}"}
      - {type: Ready, status: "True", lastTransitionTime: "{{ $at }}"}
      containerStatuses:
      {{ range .spec.containers }}
      - {name: "{{ .name }}", image: {{ Quote .image }}, ready: true, state: {running: {startedAt: "{{ $at }}"} } }
      {{ end }}
---
apiVersion: config.kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: finish-pod}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - {key: .status.phase, operator: In, values: [Running]}
      - {key: '.metadata.ownerReferences.[].kind', operator: In, values: [Job]}
      - {key: .metadata.deletionTimestamp, operator: DoesNotExist}
  delay:
    durationFrom: {expressionFrom: '.metadata.annotations["muster.dev/run-for"]'}
  next:
    statusTemplate: |
      phase: Succeeded
      containerStatuses:
      {{ range .spec.containers }}
      - {name: "{{ .name }}", image: {{ Quote .image }}, state: {terminated: {exitCode: 0, finishedAt: "{{ Now }}"} } }
      {{ end }}
---
apiVersion: config.kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: remove-pod}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - {key: .metadata.deletionTimestamp, operator: Exists}
  next: {delete: true}
