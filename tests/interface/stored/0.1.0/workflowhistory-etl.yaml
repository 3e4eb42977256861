# As this version stored it. Never edit.
apiVersion: kubepace.io/v1alpha1
kind: WorkflowHistory
metadata:
  name: etl
  uid: etl
  generation: 1
  creationTimestamp: '2027-01-15T08:00:00Z'
  annotations: {example.kubepace.io/stored-at: '2027-01-15T08:05:00Z'}
spec: {workflow: etl}
status:
  learntFrom: 1
  runSeconds: 520
  steps:
  - name: extract
    seconds: 100
    pods: 1
    tails: [420]
    usualTail: 420
    isCritical: true
    isOptional: false
  - name: transform
    seconds: 300
    pods: 1
    tails: [110]
    usualTail: 110
    isCritical: true
    isOptional: false
  - name: load
    seconds: 100
    pods: 1
    tails: [0]
    usualTail: 0
    isCritical: false
    isOptional: false
  runs:
  - run: run-1800000000
    phase: Running
    startedAt: '2027-01-15T08:00:00Z'
    deadlineAt: '2027-01-15T08:11:40Z'
    predictedFinish: '2027-01-15T08:11:50Z'
    risk: {step: transform, reason: RunBehind, message: 'Step transform has not started, and the run will
        be about 1m late'}
    steps:
    - name: extract
      phase: Succeeded
      jobs:
      - [0, 0, 100, 100]
  - run: run-1799913600
    phase: Succeeded
    startedAt: '2027-01-14T08:00:00Z'
    deadlineAt: '2027-01-14T08:11:40Z'
    finishedAt: '2027-01-14T08:08:40Z'
    steps:
    - name: extract
      phase: Succeeded
      jobs:
      - [0, 0, 100, 100]
    - name: transform
      phase: Succeeded
      jobs:
      - [1, 110, 410, 300]
    - name: load
      phase: Succeeded
      jobs:
      - [2, 420, 520, 100]
