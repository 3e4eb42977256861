# Five machines, one for each driver. The Secrets go in the operator's namespace:
#   kubectl -n kubepace-system create secret generic bmc \
#     --from-literal=username=admin --from-file=password=./password
#   kubectl -n kubepace-system label secret bmc kubepace.io/bmc=true
# `shutdown` and `pdu` are connections in the operator's configuration.
apiVersion: kubepace.io/v1alpha1
kind: PowerPool
metadata:
  name: rack
spec:
  # Reports what it would switch. Remove this once that looks right.
  mode: Recommend
  nodes:
    - name: node2
      ipmi: {address: "192.0.2.12:623", secretName: bmc}
    - name: node3
      redfish: {address: "https://bmc-node3.example", secretName: bmc}
    - name: node4
      # Needs the node agent on node1.
      wakeOnLan:
        mac: "00:00:5e:00:53:04"
        senders: [node1]
        broadcast: 198.51.100.255
        stopConnection: shutdown
    - name: node5
      command: {connection: pdu, address: outlet-5, reportsPower: true}
    - name: node6
      # Needs an image with a package that registers this driver.
      plugin: {driver: blades, options: {chassis: chassis.example, slot: "6"}}
  idleAfter: 10m
  minOn: 1
  timeZone: Europe/Madrid
  windows:
    - {days: [Mon, Tue, Wed, Thu, Fri], start: "08:00", end: "18:00", minOn: 3}
  watts: {idle: 120, standby: 8}
