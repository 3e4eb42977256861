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
      - Quick start: quickstart.md
      - Concepts and glossary: concepts.md
      - Comparison: comparison.md
  - The kinds:
      - Labelled jobs: labelled-jobs.md
      - DeadlineJob: deadlinejob.md
      - The planner: planner.md
      - Workflows: workflows.md
      - Progress and history: progress-and-history.md
      - BandwidthPool: bandwidthpool.md
      - LoadScaler: loadscaler.md
      - PowerPool: powerpool.md
      - Power drivers and hooks: power-drivers.md
      - Slurm and other batch systems: batch-systems.md
  - Operating:
      - Installing: install.md
      - Rolling out: rollout.md
      - Configuration: configuration.md
      - Security: security.md
      - Monitoring: monitoring.md
      - What was saved: reports.md
      - Troubleshooting: troubleshooting.md
  - Estimating savings:
      - Scanning a cluster: scan.md
      - Replaying a workload: savings.md
      - Recording a trace: traces.md
  - Migrating:
      - Mesos and the Supervisor: supervisor.md
      - CLUES: clues.md
  - Results: results.md
  - Developing:
      - Contributing: source/CONTRIBUTING.md
      - Architecture: architecture.md
      - Testing: testing.md
      - Compatibility: compatibility.md
  - Reference:
      - Fields: fields.md
      - Commands and flags: cli.md
      - Chart values: chart-values.md
      - Metrics: metrics.md
