# Two pods that are nearly idle. They start at 100M, and step down as a paid minute ends.
# It needs the node agent: the chart's agent.enabled.
apiVersion: kubepace.io/v1alpha1
kind: BandwidthPool
metadata:
  name: web
spec:
  tiers:
    - {rate: 10M, price: 1}
    - {rate: 50M, price: 4}
    - {rate: 100M, price: 7}
  billingPeriod: 1m
  strategy: Performance
  groups:
    - name: servers
      selector:
        matchLabels: {app: web}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 2
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: main
          image: python:3.13-slim
          command: [python3, -m, http.server, "8000", --directory, /usr/lib]
          resources:
            requests: {cpu: 10m, memory: 32Mi}
