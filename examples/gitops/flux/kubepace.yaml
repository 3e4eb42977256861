# Installs the operator. Put in your own repository and image.
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata: {name: kubepace, namespace: flux-system}
spec:
  interval: 10m
  url: https://git.example/platform/kubepace
  ref: {branch: main}
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: kubepace, namespace: flux-system}
spec:
  interval: 10m
  releaseName: kubepace
  targetNamespace: kubepace-system
  install: {createNamespace: true}
  driftDetection: {mode: enabled}
  chart:
    spec:
      chart: charts/kubepace
      sourceRef: {kind: GitRepository, name: kubepace}
  values:
    image: {repository: registry.example/kubepace}
    admission: {maxCpu: "8"}
