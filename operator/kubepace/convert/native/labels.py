"""The pod's labels and annotations."""

import re

from kubepace.api.names import GROUP
from kubepace.convert.fields import Fields
from kubepace.convert.native.draft import PodDraft
from kubepace.convert.options import DNS_NAME

_WORD = "[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
LABEL_VALUE = f"({_WORD})?"
# The Job controller and the operator find their pods by these.
_RESERVED = re.compile(rf"job-name|controller-uid|(batch\.kubernetes\.io|{re.escape(GROUP)})/.*")


def add_labels(pod: PodDraft, job: Fields) -> None:
    labels = job.section("labels")
    for key in labels.values:
        if remark := set_label(pod, key, labels.text(key)):
            labels.note(key, remark)
    for key in ("owner", "ownerName", "description"):
        if value := job.text(key):
            pod.metadata.setdefault("annotations", {})[key] = value


def set_label(pod: PodDraft, key: str, value: str) -> str | None:
    """Returns what became of it, if it could not be a label."""
    if not re.fullmatch(f"({DNS_NAME}/)?{_WORD}", key) or _RESERVED.fullmatch(key):
        return "not carried over: Kubernetes does not allow this key here"
    if not re.fullmatch(LABEL_VALUE, value):
        pod.metadata.setdefault("annotations", {})[key] = value
        return "becomes an annotation, since a label cannot have this value"
    pod.metadata.setdefault("labels", {})[key] = value
    return None
