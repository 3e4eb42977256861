# As this version stored it. Never edit.
apiVersion: kubepace.io/v1alpha1
kind: SavingsReport
metadata:
  name: '2026-03-02'
  uid: '2026-03-02'
  generation: 1
  creationTimestamp: '2027-01-15T08:00:00Z'
  annotations: {example.kubepace.io/stored-at: '2026-03-02T00:01:00Z'}
spec: {weekOf: '2026-03-02'}
status:
  currency: EUR
  runs: 2
  money: 0.29
  days:
  - date: '2026-03-02'
    workloads:
    - workload: cronjob/backup
      runs: 2
      deadlinesMet: 2
      failed: 0
      saved: {runs: 1, coreHours: 1.0, coreHoursUnpaced: 4.0, gibHours: 3.0, gibHoursUnpaced: 2.0, money: 0.29,
        estimatedRuns: 0}
      forecast: {runs: 1, coreHours: 1.0, coreHoursUnpaced: 4.0, gibHours: 3.0, gibHoursUnpaced: 2.0,
        money: 0.29, estimatedRuns: 0}
    bandwidth: []
    power: []
  counted: ca978112ca1b:1772409660 3e23e8160039:1772409660
  counters: {}
