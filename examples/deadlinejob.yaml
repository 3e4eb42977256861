# A job that reports its progress, and must be done three minutes after it is applied.
apiVersion: kubepace.io/v1alpha1
kind: DeadlineJob
metadata:
  name: count
spec:
  deadline: 3m
  cpu:
    max: "1"
    limit: Follow
  work:
    cpuSeconds: 20
  progress:
    log: {}
  job:
    template:
      spec:
        restartPolicy: Never
        containers:
          - name: main
            image: python:3.13-slim
            command:
              - python3
              - -c
              - |
                import time
                for percent in range(1, 101):
                    while time.process_time() < 0.5 * percent:
                        pass
                    print(f"{percent}%")
