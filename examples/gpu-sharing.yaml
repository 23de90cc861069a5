# Three pods that together take one GPU.
apiVersion: v1
kind: Pod
metadata:
  name: notebook
  annotations: {gpu-fraction: "0.5"}
spec:
  schedulerName: muster
  containers:
    - {name: main, image: registry.k8s.io/pause:3.10}
---
apiVersion: v1
kind: Pod
metadata:
  name: embedder
  annotations: {gpu-fraction: "0.25"}
spec:
  schedulerName: muster
  containers:
    - {name: main, image: registry.k8s.io/pause:3.10}
---
apiVersion: v1
kind: Pod
metadata:
  name: ranker
  annotations: {gpu-fraction: "0.25", gpu-fraction-container-name: model}
spec:
  schedulerName: muster
  containers:
    - {name: proxy, image: registry.k8s.io/pause:3.10}
    - {name: model, image: registry.k8s.io/pause:3.10}
