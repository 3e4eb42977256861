"""The Job as a whole: its image, resources, retries and placement."""

import math
import re

from kubepace.api.base import Json
from kubepace.api.units import format_cpu
from kubepace.convert.fields import Fields, shown
from kubepace.convert.native.draft import PodDraft
from kubepace.convert.native.labels import LABEL_VALUE, add_labels
from kubepace.convert.native.network import add_health_check, add_network
from kubepace.convert.native.parameters import add_docker_parameters
from kubepace.convert.native.process import add_process
from kubepace.convert.native.volumes import add_volumes
from kubepace.convert.submission import Submission

CHRONOS_DEFAULT_RETRIES = 2


def native_job(submission: Submission) -> Json:
    job = submission.fields
    container = job.section("container")
    # Marathon keeps Docker's settings one level further down than Chronos does.
    docker = container.section("docker") if container.has("docker") else container
    pod = PodDraft(spec={"restartPolicy": "Never"}, container={"name": "main"})
    _add_image(pod, docker, submission)
    add_process(pod, submission, docker_runtime=container.text("type") != "MESOS")
    _add_resources(pod, job, submission.cpus)
    add_volumes(pod, container)
    add_network(pod, job, container, docker)
    add_health_check(pod, job)
    add_labels(pod, job)
    add_docker_parameters(pod, docker)
    _add_placement(pod, job)
    if docker.flag("privileged"):
        pod.security["privileged"] = True
    if (grace := job.count("taskKillGracePeriodSeconds")) is not None:
        pod.spec["terminationGracePeriodSeconds"] = grace
    spec = _retries(submission) | {"template": pod.template()}
    for key in ("uris", "fetch"):
        job.drop(key, "put these files in the image, or fetch them in an init container")
    job.drop("secrets", "create Secrets, and refer to them")
    job.notes.extend(f"{path}: not carried over" for path in job.unread())
    return spec


def _add_image(pod: PodDraft, docker: Fields, submission: Submission) -> None:
    image = docker.text("image").strip()
    if not image:
        field = "container.image" if submission.framework == "chronos" else "container.docker.image"
        raise submission.fields.error(
            field, "is missing; a Kubernetes Job needs an image, so add one or use --to mesos"
        )
    pod.container["image"] = image
    # Always stated, since Kubernetes would otherwise pull an untagged image for every run.
    pod.container["imagePullPolicy"] = "Always" if docker.flag("forcePullImage") else "IfNotPresent"


def _add_resources(pod: PodDraft, job: Fields, cpus: float) -> None:
    requests, limits = {"cpu": format_cpu(max(cpus, 0.001))}, {}
    # Mesos kills a task that outgrows its memory, but by default caps neither CPU nor disk.
    if memory := job.number("mem"):
        requests["memory"] = limits["memory"] = f"{math.ceil(memory)}Mi"
    if disk := job.number("disk"):
        requests["ephemeral-storage"] = f"{math.ceil(disk)}Mi"
    if gpus := job.count("gpus"):
        limits["nvidia.com/gpu"] = str(gpus)
    pod.container["resources"] = {"requests": requests} | ({"limits": limits} if limits else {})


def _retries(submission: Submission) -> Json:
    if submission.framework == "marathon":
        return {}
    retries = submission.fields.count("retries")
    return {"backoffLimit": CHRONOS_DEFAULT_RETRIES if retries is None else retries}


def _add_placement(pod: PodDraft, job: Fields) -> None:
    for constraint in job.items("constraints"):
        match constraint:
            case ["hostname", "CLUSTER" | "EQUALS" | "IS", str(host)] if (
                host and re.fullmatch(LABEL_VALUE, host) and "nodeSelector" not in pod.spec
            ):
                pod.spec["nodeSelector"] = {"kubernetes.io/hostname": host}
            case _:
                job.note("constraints", f"not carried over: {shown(constraint)}; use node affinity")
