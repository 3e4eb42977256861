# The operator, and some DeadlineJobs. Put in your own repository and image.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: kubepace, namespace: argocd}
spec:
  project: default
  source:
    repoURL: https://git.example/platform/kubepace
    targetRevision: main
    path: charts/kubepace
    helm:
      valuesObject:
        image: {repository: registry.example/kubepace}
        admission: {maxCpu: "8"}
        # Argo CD cannot tell the chart which kinds are in use, so switch on those that you have.
        pools: {enabled: false}
        scalers: {enabled: false}
  destination: {server: "https://kubernetes.default.svc", namespace: kubepace-system}
  syncPolicy:
    # Nothing is pruned here: deleting the CRD would delete every DeadlineJob.
    automated: {selfHeal: true}
    syncOptions: [CreateNamespace=true, ServerSideApply=true]
---
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: jobs, namespace: argocd}
spec:
  project: default
  source:
    repoURL: https://git.example/platform/kubepace
    targetRevision: main
    path: examples/gitops/jobs
  destination: {server: "https://kubernetes.default.svc", namespace: default}
  syncPolicy:
    automated: {prune: true, selfHeal: true}
    # ApplyOutOfSyncOnly keeps a job that is at risk or late from failing the syncs of later commits.
    syncOptions: [ServerSideApply=true, ApplyOutOfSyncOnly=true]
    # Until the CRD is installed, and past a job that is Degraded from its start.
    retry: {limit: 10}
