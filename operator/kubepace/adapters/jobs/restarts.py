"""Whether the kubelet starts a container again after it has exited."""

from kubepace.api.base import Json

ALL_RESTARTING = "AllContainersRestarting"


def restart_policy(pod: Json, name: str) -> str | None:
    """The container's own policy, or else its pod's."""
    policy: str | None = _container(pod, name).get("restartPolicy")
    return policy or pod["spec"].get("restartPolicy")


def is_restarted(pod: Json, name: str, exit_code: int | None) -> bool:
    """Whether that exit leads to a restart. The status shows the container as terminated first."""
    status = pod["status"]
    if status.get("phase") in ("Succeeded", "Failed"):
        return False
    if any((c["type"], c["status"]) == (ALL_RESTARTING, "True") for c in status["conditions"]):
        return True
    # Every action that a rule can have restarts at least this container.
    for rule in _container(pod, name).get("restartPolicyRules") or ():
        codes = rule.get("exitCodes") or {}
        if (exit_code in (codes.get("values") or ())) == (codes.get("operator") == "In"):
            return True
    policy = restart_policy(pod, name)
    return policy == "Always" or (policy == "OnFailure" and exit_code != 0)


def _container(pod: Json, name: str) -> Json:
    found: Json = next(each for each in pod["spec"]["containers"] if each["name"] == name)
    return found
