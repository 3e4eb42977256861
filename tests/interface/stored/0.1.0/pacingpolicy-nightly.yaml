# As this version stored it. Never edit.
apiVersion: kubepace.io/v1alpha1
kind: PacingPolicy
metadata:
  name: nightly
  uid: nightly
  generation: 1
  creationTimestamp: '2027-01-15T08:00:00Z'
  annotations: {example.kubepace.io/stored-at: '2027-01-15T08:00:00Z'}
spec:
  suspend: false
  mode: Recommend
  namespaceSelector:
    matchLabels: {}
    matchExpressions: []
  selector:
    matchLabels: {tier: batch}
    matchExpressions: []
  priority: 0
  minDuration: 1m
  defaults: {deadline: '06:00'}
status:
  observedGeneration: -1
  conditions: []
  decisions: []
  matched: 3
  paced: 2
  skipped: 1
  skips:
  - {reason: Hook, count: 1, message: It is a hook, example: team/job/migrate}
