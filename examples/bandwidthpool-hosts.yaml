# Machines outside the cluster. The operator's configuration must grant this namespace the connections
# `metrics`, which has their traffic, and `provider`, which sets their rate. See docs/configuration.md.
apiVersion: kubepace.io/v1alpha1
kind: BandwidthPool
metadata:
  name: render-farm
spec:
  tiers:
    - {rate: 100M, price: "0.02"}
    - {rate: 500M, price: "0.08"}
    - {rate: 1G, price: "0.15"}
  billingPeriod: 1h
  budget: "0.50"
  groups:
    - name: east
      hosts: [render-1.example, render-2.example]
    - name: west
      hosts: [render-3.example, render-4.example]
  metrics:
    connection: metrics
  enforcement:
    type: Command
    connection: provider
