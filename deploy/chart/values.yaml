# `muster install` reads these too, and renders the same templates. It knows one form of action, which the .yaml
# templates keep to: a top-level value, piped to toJson.

# An image of muster that the cluster can pull. docs/packages.md says how to make one.
image: ""
imagePullSecrets: []
# One decides, and the others stand by.
replicas: 2
# More flags for `muster serve`, such as --scheduler-name=volcano.
args: []
# The URLs at or beneath which jobs may have notices posted, with commas between them. See docs/notifications.md.
notifyAllow: ""
# Kueue's Configuration, for `muster serve --config`.
config: |
  apiVersion: config.kueue.x-k8s.io/v1beta2
  kind: Configuration
# No limits: memory grows with the cluster, and a throttled leader can lose its lease.
resources:
  requests: {cpu: 500m, memory: 256Mi}
nodeSelector: {}
tolerations: []
priorityClassName: system-cluster-critical
