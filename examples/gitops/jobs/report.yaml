# A DeadlineJob runs once. To run it again, give it a new name.
apiVersion: kubepace.io/v1alpha1
kind: DeadlineJob
metadata: {name: report-1}
spec:
  deadline: 30m
  cpu: {max: 1}
  work: {cpuSeconds: 60}
  job:
    template:
      spec:
        restartPolicy: Never
        containers:
          - name: main
            image: busybox:1.37
            command: [sh, -c, "head -c 10000000000 /dev/zero | sha256sum"]
