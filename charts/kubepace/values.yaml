image:
  # No image is published: build the Dockerfile, push it and name it here.
  repository: kubepace
  # By default the chart's appVersion.
  tag: ""
  # sha256:..., which outranks the tag.
  digest: ""
  # Always, IfNotPresent or Never
  pullPolicy: IfNotPresent
# A list of {name: SECRET}.
imagePullSecrets: []

# The name of the release's objects. By default the release's name, with "-kubepace" if it lacks that.
fullnameOverride: ""

crds:
  # Installs and upgrades the CRDs. Only one release in a cluster may. An uninstall keeps them.
  enabled: true

# --- The operator's settings, as in docs/configuration.md. A change rolls the pods. ---

# Enforce or Recommend, which puts every resource in that mode, whatever its own says.
mode: Enforce
# The namespaces to serve, which must exist. The operator gets rights only there. By default all.
namespaces: []
# A label selector, such as "shard=a": the resources to serve. By default all.
selector: ""
# How many resources are reconciled at the same time.
workers: 32
# Status writes a second that only refresh figures.
refreshesPerSecond: 5
log:
  # text or json
  format: json
  # debug, info, warning or error
  level: info
usage:
  # kubelet (with metrics-server as its fall-back), metrics-server or prometheus. The rights follow it.
  source: kubelet
  # With prometheus, one of `connections`.
  connection: ""
  # How often the source is asked.
  period: 5s
prices:
  # The price of one core for one hour, by which freed requests are turned into money.
  coreHour: 0.032
  # The price of one GiB of memory for one hour.
  gibHour: 0.004
  # The unit of both, in letters.
  currency: USD
kubelet:
  # PEM certificates to trust for kubelets, beside the cluster's CA.
  ca: ""
  # Or the path of such a file, in one of extraVolumes.
  caFile: ""
  # Checks no kubelet's certificate. Whoever can pose as a kubelet then gets the operator's token.
  insecureSkipTlsVerify: false
  # InternalIP, ExternalIP, Hostname or InternalDNS
  addressType: InternalIP
  # host:port by node name, for kubelets that are not at their own address.
  endpoints: {}
# Outside servers by name. The operator may read just the Secrets that they name.
#   metrics:
#     type: prometheus
#     url: https://prometheus.example
#     basicAuth: {username: kubepace, passwordSecret: {name: metrics, key: password}}
#     grants: [{namespace: batch}]
#   provider:
#     type: command
#     command: [/opt/hooks/set-rate]   # mounted with extraVolumes
#     grants: [{namespace: batch}]
connections: {}
# Secrets for the chart to create: {NAME: {KEY: TEXT}}. Helm stores their text with the release,
# so prefer Secrets that are made elsewhere.
secrets: {}
leaderElection:
  # Without it there must be one replica, and an upgrade stops it before starting the next.
  enabled: true
  # The Lease. By default the name of the release's objects.
  name: ""
monitoring:
  # Where /healthz, /readyz and /metrics are served. "::" on an IPv6 cluster.
  address: 0.0.0.0
  # Their port, in the pod and on the Service.
  port: 8080
statusPage:
  # Serves the status page. Whoever opens it sees every resource that the operator serves.
  enabled: false
  # Its port, in the pod and on the Service.
  port: 8090
  # {name: SECRET, key: KEY}: the tokens that open the page, one a line. With them it is behind the
  # Service NAME-status. With none it is on the pod's loopback, for `kubectl port-forward`.
  tokenSecret: {}
  # More of the operator's `statusPage` section, such as allowedNetworks.
  settings: {}
  service:
    # ClusterIP, NodePort or LoadBalancer
    type: ClusterIP
    # Annotations for the Service.
    annotations: {}
supervisor:
  # Serves the Supervisor's routes, behind the Service NAME-supervisor.
  enabled: false
  # Their port, in the pod and on the Service.
  port: 30000
  # {name: SECRET, key: KEY}: the tokens that callers may present, one a line.
  # With none, whoever reaches the port can start jobs.
  tokenSecret: {}
  # More of the operator's `supervisor` section, such as namespace, cpu or allowedNetworks.
  settings: {}
  service:
    # ClusterIP, NodePort or LoadBalancer
    type: ClusterIP
    # Annotations for the Service.
    annotations: {}
# Any other settings. They are merged over those above, and the rights follow the result.
extraSettings: {}

# --- Jobs and pods with the label kubepace.io/paced, as in docs/labelled-jobs.md ---

adoption:
  # It lets whoever creates a pod have it resized, so `auto` means: while admission has a ceiling.
  enabled: auto
  # Serves PacingPolicies, for which it lists all namespaces. `auto` means: unless `namespaces` is set.
  policies: auto
  # How long their DeadlineJobs are kept once they have finished.
  deleteAfter: 12h
  # How many of those are kept that were on time, and whose Job or pod has been deleted.
  historyLimit: 1000
  # Those of `connections` that an annotation may read progress from.
  connections: []

# --- The planner, as in docs/planner.md ---

planner:
  # Plans all paced pods together. It installs the mutating webhook that gates them, and the safeguard.
  enabled: true
  # Lets the operator list and watch all pods, nodes and volumes. Without that it has no webhook, and
  # paces each job alone. `auto` means: unless `namespaces` is set.
  readCluster: auto
  # Gives each pod a preferred node affinity. Karpenter before 1.5 ignores such pods.
  steering: true
  # Set it where nodes are never added or removed. A pod is then held only while no node has room.
  fixedCluster: false
  # How long a new node takes to be Ready.
  nodeStart: 3m
  webhook:
    # Without it, only a DeadlineJob's own Jobs and templates that carry the gate are steered and held.
    enabled: true
    # Its port in the pod, which the API server must be able to reach.
    port: 9443
    # How long each certificate is valid. The operator replaces it after two thirds of that.
    certificateLifetime: 90d
  safeguard:
    # A CronJob that releases overdue pods, even while no replica of the operator runs.
    enabled: true
    # When it runs.
    schedule: "* * * * *"
    resources:
      # What each run asks of its node.
      requests: {cpu: 10m, memory: 96Mi}
      # The most that it may use.
      limits: {memory: 512Mi}

# --- LoadScalers, as in docs/loadscaler.md ---

scalers:
  # Serves LoadScalers. `auto` means: if scalableKinds is a list, or if an upgrade finds LoadScalers
  # that the release serves.
  enabled: auto
# The kinds that a LoadScaler may name. `auto` means Deployment, StatefulSet and ReplicaSet. Each needs
# a /scale subresource with a selector. The operator's rights and the admission policy follow the list:
#   - {group: apps, kind: Deployment, resource: deployments}
#   - {group: argoproj.io, kind: Rollout, resource: rollouts}
scalableKinds: auto

# --- BandwidthPools, as in docs/bandwidthpool.md ---

pools:
  # Serves BandwidthPools. `auto` means: with annotatePods, readKubelets or agent.enabled, or if an
  # upgrade finds BandwidthPools that the release serves.
  enabled: auto
  # Lets the operator write pods' bandwidth annotations, for enforcement.type: Annotations.
  annotatePods: false
  # Lets it read pods' traffic from the kubelets whatever usage.source is, for enforcement.type: Command
  # or mode: Recommend. annotatePods and agent.enabled imply it.
  readKubelets: false
agent:
  # A DaemonSet that shapes pods, for enforcement.type: Agent, and sends Wake-on-LAN packets. It
  # leaves its limits in place when it stops, so delete the BandwidthPools before you switch it off.
  enabled: false
  # It needs the host's network and NET_ADMIN, and so the privileged Pod Security profile. A namespace
  # of its own lets the operator's stay restricted. By default the release's.
  namespace: ""
  # Creates that namespace, with the privileged profile. An uninstall keeps it. Off for one that exists.
  createNamespace: true
  # Enforces the pools of every namespace, not only of `namespaces`. A node can have just one agent, so
  # where several releases split a cluster, one of them runs it for all.
  allNamespaces: false
  serviceAccount:
    # Creates the agent's service account.
    create: true
    # By default the name of the release's objects, with "-agent".
    name: ""
    # Annotations for that account.
    annotations: {}
  # Secrets in the agent's namespace. By default the names in imagePullSecrets.
  imagePullSecrets: []
  # Where /healthz is served, on each node's 127.0.0.1. It must be free there.
  healthPort: 9742
  # A node that is asleep or cut off counts against this, so any less than all can stall an upgrade.
  # Limits stay in force while an agent restarts.
  maxUnavailable: 100%
  resources:
    # What each agent asks of its node.
    requests: {cpu: 50m, memory: 128Mi}
    # The most that it may use.
    limits: {memory: 512Mi}
  podSecurityContext:
    # Kubernetes makes a capability effective only for user 0.
    runAsUser: 0
    # The agent's group.
    runAsGroup: 65532
    # The system calls that it may make.
    seccompProfile: {type: RuntimeDefault}
  securityContext:
    # Whether its processes may gain privileges.
    allowPrivilegeEscalation: false
    # Whether its image is mounted read-only.
    readOnlyRootFilesystem: true
    # It needs NET_ADMIN to change qdiscs.
    capabilities: {drop: [ALL], add: [NET_ADMIN]}
  # Annotations for the agent's pods.
  podAnnotations: {}
  # More labels for the agent's pods.
  podLabels: {}
  # Their PriorityClass.
  priorityClassName: ""
  # The labels of the nodes that get an agent.
  nodeSelector: {kubernetes.io/os: linux}
  # Every node, since a pool's pod can be on any.
  tolerations: [{operator: Exists}]
  # Their affinity, as in a pod's spec.
  affinity: {}
  # More variables for the agent's container.
  extraEnv: []

# --- PowerPools, as in docs/powerpool.md ---

power:
  # Lets the operator taint nodes and switch their machines. It cannot go with `namespaces`.
  # Run `kubepace release` before you switch it off again, or the upgrade is refused.
  enabled: false
  # The only Secrets in the release's namespace that pools may name. By default those with the
  # label kubepace.io/bmc=true.
  secretNames: []
  # Lets the operator evict pods, for pools with `drain`.
  drain: false
  # How long `helm uninstall` waits for the machines to come back on, before it fails.
  releaseTimeoutSeconds: 600
clues:
  # Serves CLUES's interface, behind the Service NAME-clues. It needs power.enabled.
  enabled: false
  # Its port, in the pod and on the Service.
  port: 8000
  # The PowerPool that the calls are about. Required.
  pool: ""
  # {name: SECRET, key: KEY}: the tokens that callers may present, one a line. Required.
  tokenSecret: {}
  # More of the operator's `clues` section, such as namespace or allowedNetworks.
  settings: {}
  service:
    # ClusterIP, NodePort or LoadBalancer
    type: ClusterIP
    # Annotations for the Service.
    annotations: {}

# --- Rights ---

rbac:
  # Creates the roles and bindings of the operator and the agent.
  create: true
serviceAccount:
  # Creates the operator's service account.
  create: true
  # By default the name of the release's objects.
  name: ""
  # Annotations for that account.
  annotations: {}
admission:
  # Lets a user write a DeadlineJob only if they could write its Job themselves, a BandwidthPool
  # only if they could patch its pods, and a LoadScaler only if they could scale its target. Lets the
  # operator change only its own marks and gate on a pod or a node, and only the certificate of its
  # webhook. Lets an agent write only the report of its own node.
  enabled: true
  # The ceiling on cpu.max, and on the size that a pod is restored to: a whole number, or a quantity in
  # a string. With the Supervisor's routes, at least their cpu.max.
  maxCpu: 64
uninstall:
  # `helm uninstall` first stops all pacing, and gives every pod its original size back. Held pods
  # are released either way.
  restorePods: true
  # How long it waits for that. A pod on a full node then gets its size once there is room.
  timeoutSeconds: 60
userRoles:
  # ClusterRoles for those who read and write kubepace's resources.
  enabled: true

# --- The pods ---

# One leads, and the others stand by.
replicas: 2
podDisruptionBudget:
  # Creates a PodDisruptionBudget, if there are several replicas.
  enabled: true
  # How many replicas may be evicted at once: a number or a percentage.
  maxUnavailable: 1
resources:
  # What each replica asks of its node. This suits about 1,500 running jobs.
  requests: {cpu: 150m, memory: 384Mi}
  # The most that it may use. This is enough for 10,000 running jobs.
  limits: {memory: 2Gi}
# It meets the restricted Pod Security profile. On OpenShift, which assigns users, the default user
# and group are left out.
podSecurityContext:
  # Refuses to start as user 0.
  runAsNonRoot: true
  # The operator's user.
  runAsUser: 65532
  # The operator's group.
  runAsGroup: 65532
  # The system calls that it may make.
  seccompProfile: {type: RuntimeDefault}
# That of the container, which meets the restricted profile too.
securityContext:
  # Whether its processes may gain privileges.
  allowPrivilegeEscalation: false
  # Whether its image is mounted read-only.
  readOnlyRootFilesystem: true
  # It needs none.
  capabilities: {drop: [ALL]}
# Annotations for the operator's pods.
podAnnotations: {}
# More labels for the operator's pods.
podLabels: {}
# Their PriorityClass.
priorityClassName: ""
# The labels of the nodes that they may run on.
nodeSelector: {kubernetes.io/os: linux}
# The taints that they put up with.
tolerations: []
# By default the replicas prefer different nodes.
affinity: {}
# How they are spread, as in a pod's spec.
topologySpreadConstraints: []
# More variables for the operator's container.
extraEnv: []
# More volumes, such as those that hold commands or certificates.
extraVolumes: []
# Where the operator's container mounts them.
extraVolumeMounts: []

# --- Monitoring and network ---

serviceMonitor:
  # A ServiceMonitor. Needs the Prometheus operator's CRDs.
  enabled: false
  # How often the metrics are scraped.
  interval: 30s
  # The labels by which your Prometheus selects ServiceMonitors.
  labels: {}
alerts:
  # A PrometheusRule. Needs the Prometheus operator's CRDs.
  enabled: false
  # The labels by which your Prometheus selects rules.
  labels: {}
dashboard:
  # A ConfigMap for Grafana's sidecar.
  enabled: false
  # The labels by which the sidecar finds dashboards.
  labels: {grafana_dashboard: "1"}
networkPolicy:
  # Closes every port but those that have a Service.
  enabled: false
  # Who may reach the probes and the metrics, as NetworkPolicy peers. By default anyone.
  monitoringFrom: []
  # Who may reach the status page, if it has tokens. By default anyone.
  statusPageFrom: []
  # Who may reach the Supervisor's routes. By default anyone.
  supervisorFrom: []
  # Who may reach CLUES's interface. By default anyone.
  cluesFrom: []
  # Who may reach the webhook. It must include the API servers. By default anyone.
  webhookFrom: []
  # Egress rules. With none, egress is open. They must allow DNS, the API server, the kubelets,
  # the connections, the BMCs and the pods that serve progress.
  egress: []
