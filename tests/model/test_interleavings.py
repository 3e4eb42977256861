"""Users, faults and restarts in any order. `Referee` judges each write, and `teardown` the end."""

import sys

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

from kubepace.api.names import TTL_ANNOTATION
from kubepace.api.units import parse_cpu
from kubepace.reconcile.queue import BACKOFF
from tests.model.cluster import ending
from tests.model.link import WRITE_FAULTS
from tests.model.referee import deadline_of
from tests.model.world import World
from tests.support.manifests import deadline_job, job_spec
from tests.support.space import condition

ESTIMATE = 40
# A job could be on time if it has this long to spare for each iteration, at its maximum.
SPARE_SECONDS = 30
LONGEST_JOB = 1000

names = st.sampled_from(["a", "b"])
plurals = st.sampled_from(["deadlinejobs", "jobs", "pods"])
spans = st.sampled_from([4, 20, 70])
pauses = st.sampled_from([0, 2, 6, 30])
deadlines = st.sampled_from(["240s", "400s", "60s"])
bounds = st.sampled_from(
    [{"min": "100m", "max": "2"}, {"min": "50m", "max": "400m"}, {"min": "600m", "max": "1"}]
)
works = st.builds(
    dict, cpuSeconds=st.just(ESTIMATE), uncertainty=st.just(0.25), iterations=st.integers(1, 3)
)
on_misses = st.sampled_from(["Continue", "Stop"])
templates = st.builds(
    lambda work, ttl: job_spec({"name": "main", "image": "work", "command": [str(work)]}, **ttl),
    st.sampled_from([ESTIMATE, ESTIMATE * 1.1, ESTIMATE / 8]),
    st.sampled_from([{"ttlSecondsAfterFinished": 0}, {}]),
)
fields = {
    "deadline": deadlines,
    "cpu": bounds,
    "work": works,
    "onMiss": on_misses,
    "job": templates,
}
specs = st.fixed_dictionaries(fields)
edits = st.one_of(
    st.fixed_dictionaries({key: values})
    for key, values in (fields | {"suspend": st.booleans()}).items()
)
write_faults = st.lists(st.sampled_from([None, *WRITE_FAULTS]), min_size=1, max_size=4)


class Interleavings(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.world = World()
        self.api, self.faults = self.world.api, self.world.faults

    def after(self, seconds):
        return self.world.clock.now + seconds

    def story(self, body):
        return self.world.referee.stories[body["metadata"]["uid"]]

    @initialize(spec=specs, plural=plurals, faults=write_faults, pause=pauses)
    def begin(self, spec, plural, faults, pause):
        self.fail_writes(plural, faults)
        self.submit_anew("a", spec, pause)

    @rule(name=names, spec=specs, pause=pauses)
    def submit_anew(self, name, spec, pause):
        self.delete(name)
        self.api.create("deadlinejobs", deadline_job(name, **spec))
        self.wait(pause)

    @rule(name=names)
    def delete(self, name):
        if self.api.find("deadlinejobs", name):
            self.api.delete("deadlinejobs", name)

    @rule(name=names, change=edits, pause=pauses)
    def edit(self, name, change, pause):
        if self.api.find("deadlinejobs", name):
            self.api.merge("deadlinejobs", name, {"spec": change})
        self.wait(pause)

    @rule(name=names, by_deletion=st.booleans())
    def break_job(self, name, by_deletion):
        """Only one that is on record: any other, once deleted, cannot be told from none."""
        body = self.api.find("deadlinejobs", name) or {}
        job_name = body.get("status", {}).get("workload", {}).get("name")
        job, pod = self.api.find("jobs", job_name), self.api.find("pods", job_name)
        if job and not ending(job) and pod and pod["status"]["phase"] == "Running":
            self.story(body).is_broken = True
            if by_deletion:
                self.api.delete("jobs", job_name)
            else:
                self.world.cluster.end_pod(job_name, 1)

    @rule(seconds=spans)
    def wait(self, seconds):
        self.world.advance(seconds)

    @rule(plural=plurals, faults=write_faults)
    def fail_writes(self, plural, faults):
        self.faults.writes[plural] += faults

    @rule(plural=plurals, seconds=spans, expires=st.booleans(), pause=pauses)
    def hold_back_watch(self, plural, seconds, expires, pause):
        self.faults.lags_until[plural] = self.after(seconds)
        if expires and plural != "deadlinejobs":
            self.faults.expired.add(plural)
        self.wait(pause)

    @rule(seconds=spans, pause=pauses)
    def lose_api_server(self, seconds, pause):
        self.faults.api_away_until = self.after(seconds)
        self.wait(pause)

    @rule(frozen=st.booleans(), seconds=spans)
    def lose_samples(self, frozen, seconds):
        if frozen:
            self.world.cluster.frozen_until = self.after(2 * seconds)
        else:
            self.faults.kubelet_away_until = self.after(2 * seconds)
        self.wait(seconds)

    @rule(down=spans, versions_behind=st.sampled_from([0, 3, 10, 30]), pause=pauses)
    def restart(self, down, versions_behind, pause):
        self.world.kill()
        self.wait(down)
        if versions_behind:
            self.faults.lags_until["deadlinejobs"] = self.after(4)
        self.world.start(versions_behind)
        self.wait(pause)

    def teardown(self):
        try:
            if sys.exception() is None:
                self.settle()
        finally:
            self.world.kill()

    def settle(self):
        """Once the faults stop, every job ends, and on time if it still can."""
        self.world.heal()
        for name in ("a", "b"):
            self.edit(name, {"suspend": None}, pause=0)
        self.wait(BACKOFF.longest + 1)
        promised = [body for body in self.unfinished() if self.could_be_on_time(body)]
        self.world.advance(LONGEST_JOB, until=lambda: not self.unfinished())
        assert not self.unfinished(), "a job was lost"
        for body in promised:
            status = self.api.get("deadlinejobs", body["metadata"]["name"])["status"]
            assert condition(status, "DeadlineMet")["reason"] == "OnTime", "a job was late"
        self.wait(10)
        for job in self.api.items("jobs"):
            assert ending(job), "a Job outlived its DeadlineJob's end"
            assert TTL_ANNOTATION not in job["metadata"]["annotations"], "a Job never got its TTL"

    def unfinished(self):
        return [body for body in self.api.items("deadlinejobs") if not self.story(body).outcome]

    def could_be_on_time(self, body):
        story, spec = self.story(body), body["spec"]
        running = set(story.started) - story.completed
        left = max(spec["work"]["iterations"] - len(story.completed), len(running))
        work = left * ESTIMATE * 1.1 - sum(self.world.cluster.used.get(job, 0) for job in running)
        needs = work / parse_cpu(spec["cpu"]["max"]) + left * SPARE_SECONDS
        return not story.is_broken and self.after(needs) < deadline_of(body)


TestInterleavings = Interleavings.TestCase
TestInterleavings.settings = settings(max_examples=60, stateful_step_count=20)
