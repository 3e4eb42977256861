"""Builds the batch/v1 JobSpec that does what a Chronos job or a Marathon app did.

Each field that has no counterpart in Kubernetes gets a note, so that nothing is lost in silence.
"""

import math
import re
from dataclasses import dataclass, field

from kubepace.api.base import Json
from kubepace.api.names import GROUP
from kubepace.api.units import format_cpu
from kubepace.supervisor.convert.job_file import Fields, MesosJob, quoted

DNS_LABEL = "[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?"
DNS_NAME = rf"(?=[^/]{{1,253}}(/|$)){DNS_LABEL}(\.{DNS_LABEL})*"
CHRONOS_DEFAULT_RETRIES = 2
MAX_PORT = 65535
# Each probe field has Marathon's name and default, since Kubernetes's defaults are far stricter.
_PROBE_TIMING = {
    "initialDelaySeconds": ("gracePeriodSeconds", 300),
    "periodSeconds": ("intervalSeconds", 60),
    "timeoutSeconds": ("timeoutSeconds", 20),
    "failureThreshold": ("maxConsecutiveFailures", 3),
}
_LABEL_NAME = "[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
LABEL_VALUE = f"({_LABEL_NAME})?"
# The Job controller and the operator find their pods by these labels.
_RESERVED_LABELS = re.compile(
    rf"job-name|controller-uid|(batch\.kubernetes\.io|{re.escape(GROUP)})/.*"
)
_SET_BY_FRAMEWORK = re.compile(
    r"\$\{?((?:MESOS|MARATHON|CHRONOS|PORT)_\w+|PORT[0-9]*|PORTS|HOST|mesos_task_id)\b"
)


@dataclass
class _PodBuilder:
    """The parts of a pod with one container, while they are being filled in."""

    metadata: Json = field(default_factory=dict)
    spec: Json = field(default_factory=dict)
    container: Json = field(default_factory=dict)

    @property
    def security(self) -> Json:
        context: Json = self.container.setdefault("securityContext", {})
        return context


def kubernetes_job_spec(source: MesosJob) -> Json:
    job = source.fields
    container = job.section("container")
    # Marathon keeps Docker's settings one level further down than Chronos does.
    docker = container.section("docker") if container.has("docker") else container
    pod = _PodBuilder(spec={"restartPolicy": "Never"}, container={"name": "main"})
    _add_image(pod, docker, source)
    _add_process(pod, source, docker_runtime=container.text("type") != "MESOS")
    _add_resources(pod, job, source.cpus)
    _add_volumes(pod, container)
    _add_network(pod, job, container, docker)
    _add_health_check(pod, job)
    _add_labels(pod, job)
    _add_docker_parameters(pod, docker)
    _add_placement(pod, job)
    if docker.flag("privileged"):
        pod.security["privileged"] = True
    if (grace := job.count("taskKillGracePeriodSeconds")) is not None:
        pod.spec["terminationGracePeriodSeconds"] = grace
    spec: Json = {}
    if source.framework == "chronos":
        retries = job.count("retries")
        spec["backoffLimit"] = CHRONOS_DEFAULT_RETRIES if retries is None else retries
    spec["template"] = {"metadata": pod.metadata} if pod.metadata else {}
    spec["template"]["spec"] = pod.spec | {"containers": [pod.container]}
    for key in ("uris", "fetch"):
        job.drop(key, "put these files in the image, or fetch them in an init container")
    job.drop("secrets", "create Secrets, and refer to them")
    job.notes.extend(f"{path}: not carried over" for path in job.unread())
    return spec


def _add_image(pod: _PodBuilder, docker: Fields, source: MesosJob) -> None:
    image = docker.text("image").strip()
    if not image:
        field = "container.image" if source.framework == "chronos" else "container.docker.image"
        problem = "is missing; a Kubernetes Job needs an image, so add one or use --to mesos"
        raise source.fields.error(field, problem)
    pod.container["image"] = image
    # This is always set, since Kubernetes would otherwise pull an untagged image for every run.
    pod.container["imagePullPolicy"] = "Always" if docker.flag("forcePullImage") else "IfNotPresent"


def _add_resources(pod: _PodBuilder, job: Fields, cpus: float) -> None:
    requests, limits = {"cpu": format_cpu(max(cpus, 0.001))}, {}
    # Mesos kills a task that outgrows its memory, but by default caps neither CPU nor disk.
    if memory := job.number("mem"):
        requests["memory"] = limits["memory"] = f"{math.ceil(memory)}Mi"
    if disk := job.number("disk"):
        requests["ephemeral-storage"] = f"{math.ceil(disk)}Mi"
    if gpus := job.count("gpus"):
        limits["nvidia.com/gpu"] = str(gpus)
    pod.container["resources"] = {"requests": requests} | ({"limits": limits} if limits else {})


def _add_placement(pod: _PodBuilder, job: Fields) -> None:
    for constraint in job.items("constraints"):
        match constraint:
            case ["hostname", "CLUSTER" | "EQUALS" | "IS", str(host)] if (
                host and re.fullmatch(LABEL_VALUE, host) and "nodeSelector" not in pod.spec
            ):
                pod.spec["nodeSelector"] = {"kubernetes.io/hostname": host}
            case _:
                remark = f"not carried over: {quoted(constraint)}; use node affinity"
                job.note("constraints", remark)


def escape_expansion(text: str) -> str:
    """Keep the kubelet from expanding `$(VAR)` and halving `$$`, since Mesos did neither."""
    return re.sub(r"\$(?=[$(])", "$$", text)


def _add_labels(pod: _PodBuilder, job: Fields) -> None:
    labels = job.section("labels")
    for key in labels.values:
        if remark := _set_label(pod, key, labels.text(key)):
            labels.note(key, remark)
    for key in ("owner", "ownerName", "description"):
        if value := job.text(key):
            pod.metadata.setdefault("annotations", {})[key] = value


def _set_label(pod: _PodBuilder, key: str, value: str) -> str | None:
    """Set a label or, if it cannot be one, return a note on what became of it."""
    if not re.fullmatch(f"({DNS_NAME}/)?{_LABEL_NAME}", key) or _RESERVED_LABELS.fullmatch(key):
        return "not carried over: Kubernetes does not allow this key here"
    if not re.fullmatch(LABEL_VALUE, value):
        pod.metadata.setdefault("annotations", {})[key] = value
        return "becomes an annotation, since a label cannot have this value"
    pod.metadata.setdefault("labels", {})[key] = value
    return None


def _add_network(pod: _PodBuilder, job: Fields, container: Fields, docker: Fields) -> None:
    modes = [docker.text("network"), *(each.text("mode") for each in job.sections("networks"))]
    if any(mode.upper() == "HOST" for mode in modes):
        pod.spec |= {"hostNetwork": True, "dnsPolicy": "ClusterFirstWithHostNet"}
    elif not any(modes):
        remark = "is not given, so the pod has its own network; Mesos used the host's"
        docker.note("network", remark)
    holder = container if container.has("portMappings") else docker
    for mapping in holder.sections("portMappings"):
        _add_port(pod, mapping)


def _add_port(pod: _PodBuilder, mapping: Fields) -> None:
    port, host_port = mapping.count("containerPort", MAX_PORT), mapping.count("hostPort", MAX_PORT)
    protocols = (mapping.text("protocol") or "tcp").upper().split(",")
    if not set(protocols) <= {"TCP", "UDP"}:
        raise mapping.error("protocol", f"must be tcp or udp, not {quoted(','.join(protocols))}")
    if not port or pod.spec.get("hostNetwork"):
        mapping.drop_whole("it needs a fixed containerPort, on a network other than the host's")
        return
    if host_port == 0:
        mapping.drop("hostPort", "Kubernetes does not pick a port on the host; use a Service")
    for protocol in protocols:
        exposed: Json = {"containerPort": port, "protocol": protocol}
        exposed |= {"hostPort": host_port} if host_port else {}
        pod.container.setdefault("ports", []).append(exposed)


def _add_health_check(pod: _PodBuilder, job: Fields) -> None:
    for check in job.sections("healthChecks"):
        if "livenessProbe" in pod.container:
            check.drop_whole("a container has only one liveness probe")
        elif check.count("maxConsecutiveFailures") == 0:
            check.drop_whole("it never kills the task, and a liveness probe would")
        elif action := _probe_action(check, job):
            for name, (key, default) in _PROBE_TIMING.items():
                value = check.count(key)
                action[name] = default if value is None else value
            pod.container["livenessProbe"] = action
        else:
            check.drop_whole("it has neither a command nor a fixed port")


def _probe_action(check: Fields, job: Fields) -> Json | None:
    protocol = check.text("protocol").upper().removeprefix("MESOS_") or "HTTP"
    if protocol == "COMMAND":
        command = escape_expansion(check.section("command").text("value"))
        return {"exec": {"command": ["/bin/sh", "-c", command]}} if command else None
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


def _add_process(pod: _PodBuilder, source: MesosJob, *, docker_runtime: bool) -> None:
    job = source.fields
    if source.framework == "chronos":
        command, args = _chronos_command(job, docker_runtime=docker_runtime)
        command_key, user_key = "command", "runAsUser"
        for variable in job.sections("environmentVariables"):
            if not _set_variable(pod, variable.text("name"), variable.text("value")):
                variable.drop_whole("Kubernetes does not allow its name")
    else:
        command, args = _marathon_command(job)
        command_key, user_key = "cmd", "user"
        _add_marathon_environment(pod, job.section("env"))
    for key, words in (("command", command), ("args", args)):
        if words:
            pod.container[key] = [escape_expansion(word) for word in words]
    defined = {variable["name"] for variable in pod.container.get("env", ())}
    for name in sorted(set(_SET_BY_FRAMEWORK.findall(job.text(command_key))) - defined):
        job.note(command_key, f"uses ${name}, which Kubernetes does not set")
    if (user := job.text(user_key)) and not _set_user(pod, user):
        job.drop(user_key, f"Kubernetes needs the number of the user {quoted(user)}")
    if job.flag("tty"):
        pod.container["tty"] = True


def _set_variable(pod: _PodBuilder, name: str, value: str) -> bool:
    """Set a variable, and say whether Kubernetes allows its name."""
    if not re.fullmatch("[ -<>-~]+", name):
        return False
    others = [each for each in pod.container.get("env", ()) if each["name"] != name]
    pod.container["env"] = [*others, {"name": name, "value": escape_expansion(value)}]
    return True


def _set_user(pod: _PodBuilder, user: str) -> bool:
    """Set `USER[:GROUP]`, and say whether it was numeric or root, as Kubernetes requires."""
    parts = ["0" if part == "root" else part for part in user.split(":", 1)]
    if not all(re.fullmatch("[0-9]{1,10}", part) and int(part) < 2**31 for part in parts):
        return False
    pod.security.update(zip(("runAsUser", "runAsGroup"), map(int, parts), strict=False))
    return True


def _chronos_command(job: Fields, *, docker_runtime: bool) -> tuple[list[str], list[str]]:
    command = job.text("command")
    if job.flag("shell", default=True) and command:
        job.drop("arguments", "Mesos ignores them unless shell is false")
        return ["/bin/sh", "-c"], [command]
    arguments = job.texts("arguments")
    if not command:
        return [], arguments
    # Docker hands both to the image's entrypoint. Mesos's own runtime takes `arguments` as the
    # whole of argv, with the program's name first.
    return ([], [command, *arguments]) if docker_runtime else ([command], arguments[1:])


def _marathon_command(job: Fields) -> tuple[list[str], list[str]]:
    if command := job.text("cmd"):
        job.drop("args", "cmd is given too, and takes its place")
        return ["/bin/sh", "-c"], [command]
    return [], job.texts("args")


def _add_marathon_environment(pod: _PodBuilder, env: Fields) -> None:
    for name, value in env.values.items():
        if isinstance(value, dict):
            env.drop(name, "create a Secret, and refer to it with secretKeyRef")
        elif not _set_variable(pod, name, env.text(name)):
            env.note(name, "not carried over: Kubernetes does not allow its name")


def _add_volumes(pod: _PodBuilder, container: Fields) -> None:
    for volume in container.sections("volumes"):
        if any(volume.has(kind) for kind in ("persistent", "external", "secret")):
            volume.drop_whole("use a PersistentVolumeClaim or a Secret")
            continue
        mode = volume.text("mode").upper() or "RW"
        if mode not in ("RO", "RW"):
            raise volume.error("mode", f"must be RO or RW, not {quoted(mode)}")
        source, target = volume.text("hostPath"), volume.text("containerPath")
        if problem := _mount(pod, source, target, read_only=mode == "RO"):
            volume.drop_whole(problem)


def _mount(pod: _PodBuilder, source: str, target: str, *, read_only: bool) -> str | None:
    """Mount a host path, or an emptyDir if there is none. Return what prevents it, if anything."""
    mounts = pod.container.get("volumeMounts", [])
    if not target.startswith("/") or (source and not source.startswith("/")):
        return "it needs absolute paths, as a pod has no Mesos sandbox and no named Docker volumes"
    if ".." in source.split("/"):
        return "a host path must not contain .."
    if any(each["mountPath"] == target for each in mounts):
        return f"{quoted(target)} is mounted already"
    name = f"volume-{len(mounts) + 1}"
    origin: Json = {"hostPath": {"path": source}} if source else {"emptyDir": {}}
    pod.spec.setdefault("volumes", []).append({"name": name} | origin)
    added: Json = {"name": name, "mountPath": target}
    pod.container["volumeMounts"] = [*mounts, added | ({"readOnly": True} if read_only else {})]
    return None


def _add_docker_parameters(pod: _PodBuilder, docker: Fields) -> None:
    for parameter in docker.sections("parameters"):
        key, value = parameter.text("key"), parameter.text("value")
        if key == "label":
            name, _, content = value.partition("=")
            if remark := _set_label(pod, name, content):
                parameter.note("value", remark)
        elif not _apply_docker_option(pod, key, value):
            parameter.drop_whole(f"Docker's option {quoted(key)}")


def _apply_docker_option(pod: _PodBuilder, key: str, value: str) -> bool:
    match key:
        case "user":
            return _set_user(pod, value)
        case "env" if "=" in value:
            return _set_variable(pod, *value.split("=", 1))
        case "volume" if found := re.fullmatch("([^:]+):([^:]+)(?::(ro|rw))?", value):
            return _mount(pod, found[1], found[2], read_only=found[3] == "ro") is None
        case "workdir":
            pod.container["workingDir"] = value
        case "hostname" if re.fullmatch(DNS_LABEL, value):
            pod.spec["hostname"] = value
        case "cap-add" | "cap-drop":
            listed = pod.security.setdefault("capabilities", {}).setdefault(key[4:], [])
            listed.append(value.upper().removeprefix("CAP_"))
        case "ipc" | "pid" if value == "host":
            pod.spec[f"host{key.upper()}"] = True
        case _:
            return False
    return True
