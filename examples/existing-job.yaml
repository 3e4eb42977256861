# Steers a Job that something else creates. Its pods need a CPU request of their own.
apiVersion: kubepace.io/v1alpha1
kind: DeadlineJob
metadata:
  name: nightly-report
spec:
  deadline: "06:00"
  timeZone: Europe/Berlin
  margin: 15m
  cpu:
    min: 250m
    max: 4
  work:
    cpuSeconds: 14400
    uncertainty: 0.2
  jobRef:
    name: nightly-report
