# Three Slurm nodes, none of which runs Kubernetes. The Secret `bmc` is as in powerpool.yaml.
# `slurm` is a connection in the operator's configuration:
#   connections:
#     slurm: {type: slurm, command: [ssh, slurm@head.example]}
apiVersion: kubepace.io/v1alpha1
kind: PowerPool
metadata:
  name: batch
spec:
  # Reports what it would switch. Remove this once that looks right.
  mode: Recommend
  manager: {connection: slurm}
  # The names are Slurm's, in lower case and with `-` for `_`.
  nodes:
    - name: cn1
      ipmi: {address: "192.0.2.21:623", secretName: bmc}
    - name: cn2
      ipmi: {address: "192.0.2.22:623", secretName: bmc}
    - name: gpu1
      redfish: {address: "https://bmc-gpu1.example", secretName: bmc}
      watts: {idle: 400, standby: 15}
  idleAfter: 15m
  # Keeps one node idle, so that a small job need not wait for a boot.
  spare: {nodes: 1}
  watts: {idle: 120, standby: 8}
