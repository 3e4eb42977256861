# Applies DeadlineJobs. Until the CRD is installed, it fails and is retried.
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: jobs, namespace: flux-system}
spec:
  interval: 10m
  retryInterval: 30s
  timeout: 2m
  sourceRef: {kind: GitRepository, name: kubepace}
  path: ./examples/gitops/jobs
  targetNamespace: default
  prune: true
  # `wait: true` would also check a Job of `jobRef`, which fails when `onMiss: Stop` ends it.
  healthChecks:
    - {apiVersion: kubepace.io/v1alpha1, kind: DeadlineJob, name: report-1, namespace: default}
