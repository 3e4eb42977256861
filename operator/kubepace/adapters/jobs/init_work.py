"""What is done and said while a pod's init containers run, whose work cannot be paced."""

from dataclasses import replace

from kubepace.adapters.jobs.cpu_rules import CpuRules
from kubepace.adapters.jobs.reservation import plain_init_containers
from kubepace.api.base import Json
from kubepace.api.resource import Finding
from kubepace.api.units import parse_time
from kubepace.policy.deadlinejob.workload import Run, State

# An init container that takes longer than this does more than set the pod up.
LONG_INIT_SECONDS = 30


def init_notices(pod: Json, now: float) -> list[Finding]:
    """One notice for each init container that has run for long."""
    return [
        Finding(
            "WorkInInitContainer",
            f"Init container {name} has run for over {LONG_INIT_SECONDS}s. Its work cannot be"
            " measured or paced, and its time counts against the deadline; move it to the paced"
            " container",
        )
        for name, state in _states(pod).items()
        if _seconds_run(state, now) > LONG_INIT_SECONDS
    ]


def while_initializing(run: Run, pod: Json, rules: CpuRules, now: float) -> Run:
    """Holds a container at its size until the init containers before it have ended.

    It could not use more, and with less the whole pod would weigh less on a busy node.
    """
    ends = (state.get("terminated", {}).get("exitCode") for state in _states(pod).values())
    if run.state is not State.WAITING or run.bounds.why_fixed or all(code == 0 for code in ends):
        return run
    # Its own Job may have started it large, which is worth keeping only for a short wait.
    modest = min(run.requested, max(rules.written.cpu, rules.cpu.least))
    most = modest if init_notices(pod, now) else run.requested
    if run.placed_at is not None and most == run.requested:
        return replace(run, locked=True)
    lowest = max(run.bounds.lowest, min(run.requested, rules.written.cpu))
    bounds = replace(run.bounds, lowest=lowest, highest=max(lowest, min(run.bounds.highest, most)))
    return replace(run, bounds=bounds)


def _states(pod: Json) -> dict[str, Json]:
    known = {each["name"]: each.get("state") for each in pod["status"]["initContainerStatuses"]}
    names = (each["name"] for each in plain_init_containers(pod["spec"]))
    return {name: known.get(name) or {} for name in names}


def _seconds_run(state: Json, now: float) -> float:
    times = state.get("running") or state.get("terminated") or {}
    # A container that never started is reported with the start of the epoch.
    if not (started_at := times.get("startedAt") and parse_time(times["startedAt"])):
        return 0.0
    return (parse_time(times["finishedAt"]) if times.get("finishedAt") else now) - started_at
