"""The pod's network, its ports, and the health check that uses them."""

from kubepace.api.base import Json
from kubepace.convert.fields import Fields, shown
from kubepace.convert.native.draft import PodDraft, verbatim

MAX_PORT = 65535

# Marathon's name and default for each, since the defaults of Kubernetes are far stricter.
_PROBE_TIMING = {
    "initialDelaySeconds": ("gracePeriodSeconds", 300),
    "periodSeconds": ("intervalSeconds", 60),
    "timeoutSeconds": ("timeoutSeconds", 20),
    "failureThreshold": ("maxConsecutiveFailures", 3),
}


def add_network(pod: PodDraft, job: Fields, container: Fields, docker: Fields) -> None:
    modes = [docker.text("network"), *(each.text("mode") for each in job.sections("networks"))]
    if any(mode.upper() == "HOST" for mode in modes):
        pod.spec |= {"hostNetwork": True, "dnsPolicy": "ClusterFirstWithHostNet"}
    elif not any(modes):
        docker.note(
            "network", "is not given, so the pod has its own network; Mesos used the host's"
        )
    holder = container if container.has("portMappings") else docker
    for mapping in holder.sections("portMappings"):
        _add_port(pod, mapping)


def _add_port(pod: PodDraft, mapping: Fields) -> None:
    port, host_port = mapping.count("containerPort", MAX_PORT), mapping.count("hostPort", MAX_PORT)
    protocols = (mapping.text("protocol") or "tcp").upper().split(",")
    if not set(protocols) <= {"TCP", "UDP"}:
        raise mapping.error("protocol", f"must be tcp or udp, not {shown(','.join(protocols))}")
    if not port or pod.spec.get("hostNetwork"):
        mapping.drop_whole("it needs a fixed containerPort, on a network other than the host's")
        return
    if host_port == 0:
        mapping.drop("hostPort", "Kubernetes does not pick a port on the host; use a Service")
    for protocol in protocols:
        exposed: Json = {"containerPort": port, "protocol": protocol}
        exposed |= {"hostPort": host_port} if host_port else {}
        pod.container.setdefault("ports", []).append(exposed)


def add_health_check(pod: PodDraft, job: Fields) -> None:
    for check in job.sections("healthChecks"):
        if "livenessProbe" in pod.container:
            check.drop_whole("a container has only one liveness probe")
        elif check.count("maxConsecutiveFailures") == 0:
            check.drop_whole("it never kills the task, and a liveness probe would")
        elif action := _probe_action(check, job):
            for name, (key, default) in _PROBE_TIMING.items():
                written = check.count(key)
                action[name] = default if written is None else written
            pod.container["livenessProbe"] = action
        else:
            check.drop_whole("it has neither a command nor a fixed port")


def _probe_action(check: Fields, job: Fields) -> Json | None:
    protocol = check.text("protocol").upper().removeprefix("MESOS_") or "HTTP"
    if protocol == "COMMAND":
        command = check.section("command").text("value")
        return {"exec": {"command": ["/bin/sh", "-c", verbatim(command)]}} if command else None
    port = check.count("port", MAX_PORT) or _mapped_port(job, check.count("portIndex") or 0)
    if port and protocol == "TCP":
        return {"tcpSocket": {"port": port}}
    if port and protocol in ("HTTP", "HTTPS"):
        return {"httpGet": {"path": check.text("path") or "/", "port": port, "scheme": protocol}}
    return None


def _mapped_port(job: Fields, index: int) -> int | None:
    container = job.section("container")
    holder = container if container.has("portMappings") else container.section("docker")
    mappings = holder.sections("portMappings")
    return mappings[index].count("containerPort", MAX_PORT) if index < len(mappings) else None
