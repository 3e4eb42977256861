"""Which container of a bare pod does the work, by the ways of the tools that make such pods."""

from kubepace.api.base import Json
from kubepace.api.units import millicores

DEFAULT_CONTAINER = "kubectl.kubernetes.io/default-container"
# Airflow's, and that of Argo Workflows.
_CUSTOMARY = ("base", "main")
_TEKTON_STEP = "step-"


def main_container(pod: Json) -> str:
    """Among Tekton's steps it goes by their requests, so ask before the pod is resized."""
    containers = {each["name"]: each for each in pod["spec"]["containers"]}
    annotated = (pod["metadata"].get("annotations") or {}).get(DEFAULT_CONTAINER)
    for name in (annotated, *_CUSTOMARY):
        if name in containers:
            return str(name)
    # Of equal steps the last, since the first ones mostly fetch what it works on.
    candidates = steps_of(pod)[::-1] or list(containers)[:1]
    return max(candidates, key=lambda name: _request(containers[name]))


def steps_of(pod: Json) -> list[str]:
    """Tekton starts all of these at once, and each waits for the one before it to end."""
    names = (each["name"] for each in pod["spec"]["containers"])
    return [name for name in names if name.startswith(_TEKTON_STEP)]


def _request(container: Json) -> int:
    return millicores(((container.get("resources") or {}).get("requests") or {}).get("cpu", 0))
