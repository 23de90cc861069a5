# A backlog of binds waits in a priority level of its own, so that it neither is refused nor crowds out other
# controllers. The lease's renewals must not wait behind it.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata: {name: muster}
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: 100
    lendablePercent: 50
    limitResponse:
      type: Queue
      queuing: {queues: 4, handSize: 4, queueLengthLimit: 256}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {name: muster-lease}
spec:
  matchingPrecedence: 190
  priorityLevelConfiguration: {name: leader-election}
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - {kind: ServiceAccount, serviceAccount: {name: muster, namespace: kube-system}}
      resourceRules:
        - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, patch], namespaces: [kube-system]}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {name: muster}
spec:
  # Ahead of the schema for all the accounts of kube-system, at 900.
  matchingPrecedence: 850
  priorityLevelConfiguration: {name: muster}
  rules:
    - subjects:
        - {kind: ServiceAccount, serviceAccount: {name: muster, namespace: kube-system}}
      resourceRules:
        - {apiGroups: ["*"], resources: ["*"], verbs: ["*"], namespaces: ["*"], clusterScope: true}
      nonResourceRules:
        - {nonResourceURLs: ["*"], verbs: [get]}
