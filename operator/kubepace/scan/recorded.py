"""The past pods in a trace that `kubepace trace --kubernetes` has recorded.

A trace has neither labels nor peak memory, and gives requests for whole pods only. A workflow is
known by its name alone, so `runs` tells its runs apart by the pauses between them.
"""

from collections.abc import Sequence

from kubepace.deadlinejob.adoption.policy.engines import EngineStep
from kubepace.scan.model import History, PastPod, Requests
from kubepace.trace.input_files import InputError
from kubepace.trace.model import FINISHED, SERVICE
from kubepace.trace.reader import Trace, read_trace


def read_recorded(path: str, namespaces: Sequence[str]) -> History:
    """Read the batch pods that have ended, in those namespaces or else in all."""
    trace = read_trace(path)
    if not isinstance(trace, Trace):
        raise InputError(
            f"{trace.name} names no pods. Record a trace with `kubepace trace --kubernetes`, or"
            " replay this file with `kubepace simulate`."
        )
    pods = tuple(
        PastPod(
            namespace=task.framework_id,
            name=task.task_id,
            started=task.time_started,
            ended=task.time_ended,
            requests=Requests(task.cpus or 0.0, (task.mem or 0.0) * 2**20),
            has_failed=task.terminated != FINISHED,
            cpu_seconds=task.cpu_seconds,
            job=task.job_id,
            step=EngineStep("", task.workflow) if task.workflow else None,
        )
        for task in trace.tasks
        if task.time_started and task.time_ended and task.kind != SERVICE
        if not namespaces or task.framework_id in namespaces
    )
    return History(trace.name, pods, max((pod.ended for pod in pods), default=0.0))
