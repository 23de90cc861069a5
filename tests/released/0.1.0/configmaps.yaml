apiVersion: v1
items:
- apiVersion: v1
  data:
    givenAt: "2027-01-01T01:00:51.824000Z"
    pause: evictions
    state.json: '{"obeyed":{"pause":"evictions","givenAt":"2027-01-01T01:00:51.824000Z"},"evicted":[{"at":"2027-01-01T01:00:42Z","accelerators":24}]}'
  kind: ConfigMap
  metadata:
    creationTimestamp: "2027-01-01T01:00:41Z"
    name: muster-brakes
    namespace: kube-system
    resourceVersion: "448"
    uid: ad9d66ac-1bb2-4b28-9be0-2d0a84c833c1
- apiVersion: v1
  data:
    state.json: '{"policy":"fragmentation","reserveAfterMilliseconds":1800000,"usageHalfLifeMilliseconds":3600000,"admitOnPlacement":true,"maxEvicted":-1,"requireQueue":false,"actions":{"allocate":true,"reserve":true,"preempt":true,"reclaim":true,"consolidate":false},"schedulerNames":["muster","default-scheduler","kai-scheduler","volcano"]}'
  kind: ConfigMap
  metadata:
    creationTimestamp: "2027-01-01T01:00:31Z"
    name: muster-settings
    namespace: kube-system
    resourceVersion: "295"
    uid: 949358e1-022b-448a-90e4-7457b2bed062
kind: List
metadata:
  resourceVersion: ""
