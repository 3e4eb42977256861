apiVersion: v2
name: kubepace
description: A Kubernetes operator that finishes batch jobs on time on fewer nodes
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.33.0-0"
keywords: [operator, batch, deadline, in-place-resize, bandwidth]
annotations:
  licenses: Apache-2.0
