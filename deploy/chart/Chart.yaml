apiVersion: v2
name: muster
description: "Gets AI jobs onto a Kubernetes cluster's GPUs and TPUs: whole, fairly and fast."
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.30.0-0"
