"""The checks that keep a small CPU request from failing a container's probes.

Beside a busy neighbour, a small request starves a probe just as a low limit does. The kubelet
reports a failed probe only in an Event, so one watch follows those for all pods that have probes.
"""

from contextlib import suppress

from kubepace.api.base import Json
from kubepace.api.resource import Reason
from kubepace.api.units import format_duration, parse_time
from kubepace.common.errors import TerminalError, TransientError
from kubepace.common.subscriptions import Subscriber
from kubepace.deadlinejob.policy.workload import Run
from kubepace.deadlinejob.targets.kubernetes.containers import sidecars_of, status_of
from kubepace.kube.client import EVENTS
from kubepace.kube.informer import Informers, WatchSpec
from kubepace.kube.objects import pick

# The Event must reach the operator, and the kubelet must apply the resize, with time to spare.
REACTION_SECONDS = 15
# Events expire, so the status remembers a failure. All of a job's pods have the same probes.
FAILED_NOTE = "probeFailed"
PROBE_FAILED = Reason(
    "ProbeFailed", "A probe has failed, so this job's pods are not shrunk below their original CPU"
)


def unhealthy_events(namespace: str | None) -> WatchSpec:
    fields = "reason=Unhealthy,involvedObject.kind=Pod"
    return WatchSpec(EVENTS, namespace, "", _trim_event, _subject, fields)


async def read_failures(
    informers: Informers, subscriber: Subscriber, pod: Json, container: Json
) -> list[Json] | None:
    """Return the Events about a container's failed probes, or None if those cannot be followed.

    The other containers' liveness probes count too, since they share the whole pod's CPU weight.
    """
    meta, spec = pod["metadata"], pod["spec"]
    is_probed = any("livenessProbe" in each for each in spec["containers"] + sidecars_of(spec))
    if not (is_probed or "readinessProbe" in container):
        return []
    watch = unhealthy_events(informers.widest(meta["namespace"]))
    own = f"spec.containers{{{container['name']}}}"
    with suppress(TerminalError, TransientError):
        events = await informers.read(subscriber, watch, f"{meta['namespace']}/{meta['uid']}")
        if not informers.stale_reason(watch):
            return [each for each in events if each["probe"] == "Liveness" or each["of"] == own]
    return None


def has_failed(events: list[Json], run: Run, resized_at: float | None) -> bool:
    """Tell whether any of the Events shows a probe that cannot spare CPU.

    Startup and readiness probes fail as a matter of course while a program starts, so the first
    never counts, and the second only while the pod has less than its original size.
    """
    is_shrunk = run.original is not None and (
        run.allocated < run.original.cpu or (run.limit or 0.0) < (run.original.limit or 0.0)
    )
    return any(
        event["probe"] == "Liveness"
        or (event["probe"] == "Readiness" and is_shrunk and event["at"] >= int(resized_at or 0))
        for event in events
    )


def why_not_yet_safe(container: Json) -> Reason | None:
    """Say why a container that is still starting needs its original CPU."""
    if not (container.get("startupProbe") or container.get("livenessProbe")):
        return None
    message = "The container is not shrunk until its startup and liveness probes have passed"
    return Reason("AwaitingProbe", message)


def why_unsafe_to_shrink(
    pod: Json, container: Json, run: Run, now: float, *, is_watched: bool
) -> Reason | None:
    """Say why a probe could kill the container before a raise would take effect."""
    liveness = container.get("livenessProbe")
    if liveness and (warning := _warning_seconds(liveness)) < REACTION_SECONDS:
        message = (
            f"The liveness probe leaves only {format_duration(warning)} to react to a failure, so"
            " the pod is not shrunk; raise the probe's failureThreshold or periodSeconds until it"
            f" leaves {REACTION_SECONDS}s"
        )
        return Reason("ProbeTooStrict", message)
    if liveness and not is_watched:
        message = (
            "A failing liveness probe would go unnoticed, so the pod is not shrunk; the"
            " operator must be able to list and watch Events"
        )
        return Reason("ProbesUnwatched", message)
    # A program that has fallen behind with its start does not catch up between two probes.
    is_starting = run.started_at is None or not status_of(pod, container["name"]).get("started")
    is_unproven = liveness and now < (run.started_at or now) + _first_answer_seconds(liveness)
    return why_not_yet_safe(container) if is_starting or is_unproven else None


def _warning_seconds(probe: Json) -> float:
    """Return the time from a first failure to the start of the attempt that must not fail."""
    timeout = probe.get("timeoutSeconds") or 1
    period = max(probe.get("periodSeconds") or 10, timeout)
    return float(max(((probe.get("failureThreshold") or 3) - 1) * period - timeout, 0))


def _first_answer_seconds(probe: Json) -> float:
    """Return the time from a container's start by which the probe has surely run once."""
    times = {"initialDelaySeconds": 0, "periodSeconds": 10, "timeoutSeconds": 1}
    return float(sum(probe.get(name) or default for name, default in times.items()))


def _trim_event(event: Json) -> Json:
    meta, message = event["metadata"], event.get("message") or ""
    last = event.get("lastTimestamp") or meta["creationTimestamp"]
    kinds = ("Startup", "Liveness", "Readiness")
    # The message goes on with the probe's own output, and may begin with a note on merged Events.
    named = [(message.find(f"{kind} probe"), kind) for kind in kinds if f"{kind} probe" in message]
    return {
        "metadata": pick(meta, "namespace", "uid", "resourceVersion"),
        "involvedObject": pick(event["involvedObject"], "uid"),
        "of": event["involvedObject"].get("fieldPath"),
        "probe": min(named)[1] if named else None,
        "at": parse_time(last),
    }


def _subject(event: Json) -> str:
    return f"{event['metadata']['namespace']}/{event['involvedObject'].get('uid')}"
