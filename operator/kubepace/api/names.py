"""The names that kubepace writes into the cluster."""

GROUP = "kubepace.io"
VERSION = "v1alpha1"
FIELD_MANAGER = "kubepace"

NAME_LABEL = f"{GROUP}/deadline-job"
UID_LABEL = f"{GROUP}/deadline-job-uid"

SPEC_HASH_ANNOTATION = f"{GROUP}/spec-hash"
TTL_ANNOTATION = f"{GROUP}/ttl-seconds-after-finished"
STOPPED_ANNOTATION = f"{GROUP}/stopped-at"
