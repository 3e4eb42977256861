"""The names that kubepace writes into the cluster."""

GROUP = "kubepace.io"
VERSION = "v1alpha1"
FIELD_MANAGER = "kubepace"

NAME_LABEL = f"{GROUP}/deadline-job"
UID_LABEL = f"{GROUP}/deadline-job-uid"

SPEC_HASH_ANNOTATION = f"{GROUP}/spec-hash"
TTL_ANNOTATION = f"{GROUP}/ttl-seconds-after-finished"
STOPPED_ANNOTATION = f"{GROUP}/stopped-at"

FINALIZER = f"{GROUP}/release"

# What a job says of itself, on its DeadlineJob. The values are RFC 3339 times.
STARTED_ANNOTATION = f"{GROUP}/started-at"
FINISHED_ANNOTATION = f"{GROUP}/finished-at"
LAST_RUN_ANNOTATION = f"{GROUP}/last-run"
"""The start and the end of the newest run, with a slash between them."""

SUPERVISOR_UUID_LABEL = f"{GROUP}/supervisor-uuid"
