"""Builders for the frozen views that decisions are made from. Time starts at `START`."""

from kubepace.api.deadlinejob import DeadlineJob
from kubepace.api.deadlinejob.status import WorkloadRef
from kubepace.common.samples import Usage
from kubepace.deadlinejob.policy.action_results import after_success
from kubepace.deadlinejob.policy.decide import decide, definition_hash
from kubepace.deadlinejob.policy.workload import Readings, Run, RunState, Workload
from tests.support.manifests import deadline_job

START = 1_800_000_000


def resource(**spec):
    body = deadline_job("job", **({"deadline": "1000s", "cpu": {"max": "2"}} | spec))
    body["metadata"] |= {"namespace": "team", "uid": "0123456789", "creationTimestamp": START}
    return DeadlineJob.model_validate(body)


def run(allocated=1.0, *, used=None, name="pod", start=0, end=None, state=RunState.RUNNING, **more):
    """`used` is a time and the CPU-seconds by then."""
    usage = used and Usage(START + used[0], used[1])
    fields = {
        "id": name,
        "name": name,
        "state": state,
        "created_at": START + start,
        "placed_at": START + start,
        "started_at": None if state is RunState.WAITING else START + start,
        "ended_at": end and START + end,
        "requested": allocated,
        "allocated": allocated,
        "capped": True,
        "readings": Readings(usage=usage),
    }
    return Run(**fields | more)


class Life:
    """Takes one DeadlineJob through decisions, storing its status as JSON between them."""

    def __init__(self, **spec):
        self.job = resource(**spec)
        self._hash = definition_hash(self.job.spec.job or {})

    @property
    def status(self):
        return self.job.status

    def edit(self, **spec):
        body = self.job.to_json()
        body["spec"] |= spec
        body["metadata"]["generation"] += 1
        self.job = DeadlineJob.model_validate(body)

    def see(self, at, *runs, hurried=frozenset(), **workload):
        """Returns the actions, which are taken to succeed."""
        ref = WorkloadRef(name="job-1", uid="job-1")
        fields = {
            "state": RunState.RUNNING,
            "ref": ref,
            "created_at": START,
            "spec_hash": self._hash,
        }
        before = self.job.to_json()
        result = decide(self.job, Workload(runs=runs, **fields | workload), START + at, hurried)
        assert self.job.to_json() == before, "a decision changed its snapshot"
        status = result.status
        for action in result.actions:
            status = after_success(status, action, START + at)
        self.store(status)
        return result.actions

    def store(self, status):
        self.job = DeadlineJob.model_validate(self.job.to_json() | {"status": status.to_json()})

    def reason(self, kind):
        return self.status.condition(kind).reason
