# What docs/metrics.md says of each metric, in the order of the page. One that is not here comes
# last, with its help text. Run `make generate` after an edit.
kubepace_trouble_seconds: How long a resource has been in the trouble that `condition` names. There are
  at most 500 series.
kubepace_advised_cpu_cores: The `status.advice.cpuMax` of such a job.
kubepace_advised_deadline_timestamp_seconds: Its `status.advice.deadline`.
kubepace_troubles_omitted: Troubles beyond those 500.
kubepace_deadlinejobs: DeadlineJobs, finished ones included. `pace` is `OnPlan`, `Behind`, `Ahead` or
  `None`. A pair with no jobs has no series.
kubepace_deadlinejobs_at_risk: Those with `AtRisk` true, by [its reason](deadlinejob.md#reasons-for-atrisk).
  A reason with no jobs has no series.
kubepace_deadlinejobs_stalled: Unfinished ones with `Stalled` true.
kubepace_deadlines_total: '`met` or `missed`, counted when `DeadlineMet` becomes true or false. A job
  that fails is `missed`. A missed job whose deadline is moved counts again.'
kubepace_cpu_held_seconds_total: The growth of `status.cpuSecondsHeld`, over all jobs. It moves when
  a status is written.
kubepace_cpu_used_seconds_total: The same for `status.cpuSecondsUsed`.
kubepace_gain_cpu_seconds_total: The core-seconds in [`status.gain`](deadlinejob.md#gain), counted once, when a
  job ends. `size` is `paced` or `written`. `mode` is `Enforce`, or `Recommend` where `paced` is the
  estimate `ifPaced`.
kubepace_gain_memory_byte_seconds_total: The same for memory.
kubepace_resizes_total: '`requested`, `confirmed` or `refused`.'
kubepace_planning: 1 on the leader, unless the planner is off, lacks its rights or fails, or jobs are
  released.
kubepace_gated_pods: 'Pods with the gate `kubepace.io/plan` in the served namespaces: `held`, `new` or
  `overdue`. 0 on a standby.'
kubepace_next_release_timestamp_seconds: When the first of them must be released, or `+Inf` if there
  is none. 0 on a standby.
kubepace_pod_releases_total: Gates that the leader saw lifted, by a pod's `DeadlineJob` or for
  [another cause](troubleshooting.md#a-pod-stays-gated).
kubepace_bandwidthpools: '[BandwidthPools](bandwidthpool.md), by their condition `Enforced`: `True`,
  `False` or `Unknown`.'
kubepace_bandwidthpools_stalled: Those with `Stalled` true.
kubepace_bandwidthpools_troubled: Those with `BudgetCapped`, `Contested`, `NoMetrics` or `HookFailed`
  true.
kubepace_bandwidth_workers: The workers of all pools, `confirmed` at their rate or `unconfirmed`.
kubepace_bandwidth_workers_saturated: Those that use 90% of their tier or more.
kubepace_bandwidth_bought_bits_per_second: The paid rates of all workers together.
kubepace_bandwidth_cost_total: The growth of `status.cost`, over all pools. It adds up their own prices,
  so it means something only if they share a currency.
kubepace_bandwidth_top_tier_cost_total: The same for `status.topTierCost`.
kubepace_bandwidth_purchases_total: 'Tiers bought: a group''s `first`, or a move `up` or `down`.'
kubepace_loadscalers: '[LoadScalers](loadscaler.md).'
kubepace_loadscalers_stalled: Those with `Stalled` true.
kubepace_loadscalers_troubled: Those with `Contested`, `NoMetrics`, `ScaleFailed` or `AtMaximum` true.
kubepace_scaling_replicas: 'The replicas of all targets: `wanted` by the target, `ready`, `measured`
  and `recommended`. A LoadScaler with no recommendation adds its wanted count to the last.'
kubepace_scaling_steps_total: Changes of a count that the operator made, `up` or `down`, whatever their
  size.
kubepace_powerpools: '[PowerPools](powerpool.md).'
kubepace_powerpools_stalled: Those with `Stalled` true.
kubepace_powerpools_troubled: Those with `Contested`, `DriverFailing`, `MachinesFailing` or `Blind`
  true.
kubepace_power_machines: 'The machines of all PowerPools: `Unknown`, `Idle`, `Used`, `Off`, `PoweringOn`,
  `PoweringOff`, `OnError` or `OffError`.'
kubepace_power_waiting_pods: Unschedulable pods for which machines are being woken.
kubepace_power_off_hours: The sum of `status.hoursOff`. It falls when a pool is deleted.
kubepace_power_saved_kwh: The same for `status.kwhSaved`, which follows from the stated `watts` and
  is not measured.
kubepace_power_operations_total: Commands to switch a machine `on`, to stop it (`soft`) or to cut its
  power (`off`). Each ends `ok`, `failed` or `called_off`.
kubepace_capacityrequests: '[CapacityRequests](powerpool.md#book-capacity-ahead).'
kubepace_queue_depth: Resources that wait for a reconcile. 0 on a standby.
kubepace_queue_oldest_seconds: How long the first of them has waited.
kubepace_reconcile_seconds: The time of one reconcile, which ends `ok` or in an `error`. The kind `Adoption`
  is for labelled Jobs and pods.
kubepace_unreadable_objects_total: Objects that could not be read or handled, by the plural of their kind.
  Each has the condition `Stalled` or the Event `Unreadable`, and all others are served as usual.
kubepace_outside_calls_total: Calls to `kubernetes`, a `kubelet`, a `pod` for `progress.http`, a power
  driver (`ipmi`, `redfish` or `plugin`), or a type of connection, such as `command` or `webhook`. Marathon's
  event stream counts each time it is opened. `failed` is no usable answer, 429 or 5xx; `refused` is
  any other 4xx, routine 404s and 409s included; the rest are `ok`.
kubepace_refused_statuses_total: Status writes that were too large, or that the API server refused. The resource
  has the condition or the Event `StatusNotWritten`.
kubepace_unserved_resources: Resources that nobody serves, since [their kind is switched off](install.md#the-other-kinds).
  Only such kinds have a series.
kubepace_leader: 1 on the replica that acts, else 0.
