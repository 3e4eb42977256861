# An ordinary CronJob that is done by 06:00 each night. From the second night on, it requests only
# the CPU that its earlier runs say it needs, and still uses idle CPU up to its limit.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: nightly-spin
  labels:
    kubepace.io/paced: "true"
  annotations:
    kubepace.io/deadline: "06:00"
    kubepace.io/margin: 15m
spec:
  schedule: "0 2 * * *"
  timeZone: Europe/Berlin
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: main
              image: python:3.13-slim
              command: [python3, -c, "import time\nwhile time.process_time() < 1800: pass"]
              resources:
                requests: {cpu: "1"}
                limits: {cpu: "1"}
