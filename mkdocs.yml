site_name: kubepace
site_description: A Kubernetes operator that finishes batch jobs on time on fewer nodes
# So that site/index.html can be read with no server.
use_directory_urls: false
theme:
  name: readthedocs
  # It would be fetched from another host.
  highlightjs: false
extra_css: [site.css]
hooks: [manual/outside_links.py]
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Overview: index.md
  - Start:
      - Installing: install.md
      - Pacing the jobs that you have: adopting.md
      - Compared with other tools: comparison.md
  - On call:
      - kubepace status: status.md
      - The status page: status-page.md
      - kubepace doctor: doctor.md
      - Troubleshooting: troubleshooting.md
      - Monitoring: monitoring.md
      - Failure modes: failure-modes.md
      - Backing out: backing-out.md
  - Deadlines:
      - DeadlineJob: deadlinejob.md
      - Progress: progress.md
      - Learning from earlier jobs: history.md
      - What pacing gains: gain.md
      - Sharing a full node: sharing.md
      - How the size is chosen: pacing.md
      - Figures: figures.md
  - Bandwidth:
      - BandwidthPool: bandwidthpool.md
      - The node agent: agent.md
      - How tiers are chosen: bandwidth-policy.md
  - Replicas:
      - LoadScaler: loadscaler.md
      - How replicas are counted: scaling-policy.md
  - Power:
      - PowerPool: powerpool.md
      - CapacityRequest: capacityrequest.md
      - Drivers and hooks: power-drivers.md
      - Which machines are woken: power-waking.md
      - Which machines are stopped: power-policy.md
  - Estimating savings:
      - Recording and replaying: savings.md
      - Tracing a cluster: trace-kubernetes.md
      - Tracing Mesos: trace.md
      - The trace format: trace-format.md
      - Replaying jobs: simulate-jobs.md
      - Replaying traffic and load: simulate-series.md
  - Running it:
      - Configuration: configuration.md
      - Commands and web hooks: commands.md
      - Security: security.md
      - GitOps: gitops.md
      - Scale: scale.md
  - Mesos and CLUES:
      - Chronos, Marathon and Monasca: mesos.md
      - Moving from the Supervisor: supervisor.md
      - Converting job files: convert.md
      - Moving from CLUES: clues.md
  - Reference:
      - Fields: fields.md
      - Commands and flags: cli.md
      - Chart values: chart-values.md
      - Metrics: metrics.md
      - Compatibility: compatibility.md
  - Development:
      - Contributing: source/CONTRIBUTING.md
      - Architecture: architecture.md
      - Testing: testing.md
