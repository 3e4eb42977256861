# Reports what pacing would save for every Job, CronJob and batch pod in the namespaces that are
# labelled tier=batch. It changes no pod until its mode is Enforce. See docs/rollout.md.
apiVersion: kubepace.io/v1alpha1
kind: PacingPolicy
metadata:
  name: nightly
spec:
  namespaceSelector:
    matchLabels: {tier: batch}
  mode: Recommend
  defaults:
    deadline: "06:00"
    time-zone: Europe/Berlin
