"""The invariants, judged from what happens on the API server."""

from collections import defaultdict
from dataclasses import dataclass, field

from kubepace.api.names import STOPPED_ANNOTATION, UID_LABEL
from kubepace.api.units import parse_cpu, parse_time
from kubepace.deadlinejob.pacing.parameters import PARAMETERS
from kubepace.deadlinejob.targets.kubernetes.watches import controller_uid
from tests.model.api_server import NAMESPACE
from tests.model.cluster import ending, requested
from tests.support.space import condition

# A decision may be this much older than its write.
IN_FLIGHT = 1.0


@dataclass
class Story:
    """All that has happened to one DeadlineJob."""

    specs: dict = field(default_factory=dict)
    """By generation."""
    started: list = field(default_factory=list)
    completed: set = field(default_factory=set)
    outcome: tuple | None = None
    is_broken: bool = False
    """Its pod was made to fail, or its Job was deleted."""
    may_stop: bool = False


def deadline_of(body):
    return parse_time(body["metadata"]["creationTimestamp"]) + int(body["spec"]["deadline"][:-1])


def outcome_of(status):
    met = condition(status, "DeadlineMet")
    facts = (status.get(key) for key in ("phase", "finishedAt", "iterationsDone"))
    return (*facts, met.get("status"), met.get("reason"))


class Referee:
    def __init__(self, api, clock, kubelet, shown):
        self._api, self._clock, self._kubelet, self._shown = api, clock, kubelet, shown
        self._sizes = {}
        self.stories = defaultdict(Story)
        self.fouls = []
        """Kept for later, since the operator would catch an exception and carry on."""
        api.listeners.append(self._on_change)

    def note_the_time(self):
        for body in self._api.items("deadlinejobs"):
            if body["spec"]["onMiss"] == "Stop" and self._clock.now > deadline_of(body):
                self.stories[body["metadata"]["uid"]].may_stop = True

    def _require(self, holds, foul):
        if not holds:
            self.fouls.append(f"at {self._clock.elapsed:.1f} s: {foul}")

    def _on_change(self, change):
        self.note_the_time()
        if change.type != "DELETED" and change.plural != "workhistories":
            judges = {"deadlinejobs": self._on_resource, "jobs": self._on_job, "pods": self._on_pod}
            judges[change.plural](change.type, change.object)

    def _on_resource(self, _, body):
        name, status = body["metadata"]["name"], body.get("status", {})
        story, outcome = self.stories[body["metadata"]["uid"]], outcome_of(status)
        story.specs[body["metadata"]["generation"]] = body["spec"]
        if story.outcome:
            self._require(outcome == story.outcome, f"{name} changed its outcome to {outcome}")
        elif status.get("phase") == "Succeeded":
            story.outcome = outcome
            asked = {spec["work"]["iterations"] for spec in story.specs.values()}
            done = len(story.completed)
            is_right = done in asked and done == len(story.started) == status["iterationsDone"]
            self._require(is_right, f"{name} succeeded with {done} of {asked} iterations")
        elif status.get("phase") == "Failed":
            story.outcome = outcome
            had_cause = story.may_stop if outcome[-1] == "Stopped" else story.is_broken
            self._require(had_cause, f"{name} failed for no cause: {outcome}")

    def _on_job(self, event_type, job):
        name, owner = job["metadata"]["name"], controller_uid(job)
        story = self.stories[owner]
        if event_type == "ADDED":
            self._require(name not in story.started, f"{name} was started twice")
            self._require(story.completed >= set(story.started), f"{name} was started too soon")
            self._require(not story.outcome, f"{name} was started after the end")
            story.started.append(name)
            self._check_size(name, owner, requested(job["spec"]["template"]))
        elif (end := ending(job)) and end["type"] == "Complete":
            story.completed.add(name)
        elif STOPPED_ANNOTATION in job["metadata"]["annotations"]:
            self._require(story.may_stop, f"{name} was stopped for no cause")

    def _on_pod(self, _, pod):
        name, owner = pod["metadata"]["name"], pod["metadata"]["labels"][UID_LABEL]
        size = requested(pod)
        before, self._sizes[name] = self._sizes.get(name, size), size
        if size != before:
            self._check_size(name, owner, size)
        # Coming down to a lowered maximum needs no sample, nor does a pod that has not started.
        was_allowed = all(before <= most for _, most in self._bounds(owner))
        if size < before and was_allowed and self._has_run(pod):
            sample = self._kubelet.served.get((NAMESPACE, name, "main"))
            is_fresh = sample and self._clock.now - sample.at <= PARAMETERS.stale_after + IN_FLIGHT
            self._require(is_fresh, f"{name} was shrunk without a fresh sample")

    def _has_run(self, pod):
        states = [status["state"] for status in pod["status"].get("containerStatuses", ())]
        return any("running" in state for state in states)

    def _check_size(self, name, owner, size):
        fits = any(least <= size <= most for least, most in self._bounds(owner))
        self._require(fits, f"{name} was given {size}, outside {self._bounds(owner)}")

    def _bounds(self, uid):
        """Those of each spec that the operator may still take for the present one."""
        known = [
            body["metadata"]["generation"]
            for at, body in self._shown()
            if body["metadata"]["uid"] == uid and at < self._clock.now - IN_FLIGHT
        ]
        return [
            (parse_cpu(spec["cpu"]["min"]), parse_cpu(spec["cpu"]["max"]))
            for generation, spec in self.stories[uid].specs.items()
            if generation >= max(known, default=0)
        ]
