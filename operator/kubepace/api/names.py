"""The names that kubepace writes into the cluster."""

GROUP = "kubepace.io"
VERSION = "v1alpha1"
FIELD_MANAGER = "kubepace"

NAME_LABEL = f"{GROUP}/deadline-job"
UID_LABEL = f"{GROUP}/deadline-job-uid"

SPEC_HASH_ANNOTATION = f"{GROUP}/spec-hash"
WRITTEN_CPU_ANNOTATION = f"{GROUP}/written-cpu"
"""On a Job or a pod: the request and the limit before pacing, as in `400m/0m`. Zero is none."""
RESIZED_CONTAINER_ANNOTATION = f"{GROUP}/resized-container"
"""On a pod: the container whose original CPU that is."""
EVICTION_MARKS = {
    "karpenter.sh/do-not-disrupt": "true",
    "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
}
"""The annotations that keep Karpenter and Cluster Autoscaler from evicting a pod."""
OWN_MARKS_ANNOTATION = f"{GROUP}/eviction-marks"
"""On a pod: those of the annotations above that kubepace has set, with commas between them."""
JOBS_RELEASED_ANNOTATION = f"{GROUP}/jobs-released"
"""On an operator's Lease: `true`, or the RFC 3339 time until which it paces no pod."""
PLAN_GATE = f"{GROUP}/plan"
"""The scheduling gate by which a pod waits for the planner."""
RELEASE_BY_ANNOTATION = f"{GROUP}/release-by"
"""On a gated pod: the RFC 3339 time by which it must be released."""
HOLD_REASON_ANNOTATION = f"{GROUP}/hold-reason"
"""On a held pod: why it waits."""
RELEASED_AT_ANNOTATION = f"{GROUP}/released-at"
"""On a pod that had the gate: the RFC 3339 time at which it was lifted."""
RELEASE_CAUSE_ANNOTATION = f"{GROUP}/release-cause"
"""On a pod whose gate was not lifted by its DeadlineJob: why it was lifted."""
WRITTEN_MEMORY_ANNOTATION = f"{GROUP}/written-memory"
"""On a pod whose memory request was learnt: the bytes that its paced container asked for."""
INSTANCE_LABEL = f"{GROUP}/instance"
SCOPE_ANNOTATION = f"{GROUP}/scope"
"""On an operator's Lease, which has that label: its account, and what it serves."""
TTL_ANNOTATION = f"{GROUP}/ttl-seconds-after-finished"
STOPPED_ANNOTATION = f"{GROUP}/stopped-at"

FINALIZER = f"{GROUP}/release"

# What a job says of itself, on its DeadlineJob. The values are RFC 3339 times.
STARTED_ANNOTATION = f"{GROUP}/started-at"
FINISHED_ANNOTATION = f"{GROUP}/finished-at"
LAST_RUN_ANNOTATION = f"{GROUP}/last-run"
"""The start and the end of the newest run, with a slash between them."""

# What a pod or its Job says of the phase that it works on.
PHASE_LABEL = f"{GROUP}/phase"
PHASE_TOTAL_ANNOTATION = f"{GROUP}/phase-total"
PHASE_DONE_ANNOTATION = f"{GROUP}/phase-done"

# On a pod whose bandwidth annotations are a pool's.
POOL_UID_LABEL = f"{GROUP}/bandwidth-pool-uid"
LIMITED_AT_ANNOTATION = f"{GROUP}/limited-at"

SUPERVISOR_UUID_LABEL = f"{GROUP}/supervisor-uuid"

IDLEST_ANNOTATION = f"{GROUP}/idlest"
"""On a pod whose deletion cost is a LoadScaler's, and not its owner's."""
DELETION_COST_ANNOTATION = "controller.kubernetes.io/pod-deletion-cost"

POWER_OFF_TAINT = f"{GROUP}/power-off"
IDLE_TAINT = f"{GROUP}/idle"
BMC_LABEL = f"{GROUP}/bmc"
"""With the value `true`, a Secret may be named by a PowerPool."""
RELEASE_ANNOTATION = f"{GROUP}/release-until"
"""On a PowerPool: until this RFC 3339 time it releases its machines, as if it were deleted."""

# On a CapacityRequest that was made through CLUES's interface.
CLUES_ID_LABEL = f"{GROUP}/clues-id"
CLUES_EXPRESSION_ANNOTATION = f"{GROUP}/clues-expression"

PACED_LABEL = f"{GROUP}/paced"
"""With the value `true`, a Job or a bare pod asks to be paced."""

# On the DeadlineJob that is made for it.
ADOPTED_UID_LABEL = f"{GROUP}/adopted-uid"
WORKLOAD_ANNOTATION = f"{GROUP}/workload"
"""What it is a run of, as `kind/name`: `cronjob/backup`, `workflow/nightly`, `job/x` or `pod/x`."""
POLICY_ANNOTATION = f"{GROUP}/pacing-policy"
"""The PacingPolicy that has opted it in, or whose defaults it has."""
DUE_ANNOTATION = f"{GROUP}/due"
"""The deadline as an instant, and the words that it was worked out from."""
