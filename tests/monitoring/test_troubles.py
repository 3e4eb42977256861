"""Which resources get series of their own, for how long, and with which labels."""

from collections import Counter
from types import SimpleNamespace

import pytest
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.parser import text_string_to_metric_families

from kubepace.api.settings import Settings
from kubepace.api.units import format_time
from kubepace.api.workflowhistory import RunRisk, StepRecord, WorkflowRun
from kubepace.app.trouble_collector import TroubleCollector
from kubepace.common.troubles import MAX_TEXT, MAX_TROUBLES
from kubepace.deadlinejob.troubles import ENDED_SECONDS
from kubepace.reconcile.manager import Manager

START = 1_900_000_000.0
HOUR = 3600


def condition(kind, reason, message="", status="True", at=START):
    times = {"lastTransitionTime": format_time(at)}
    return {"type": kind, "status": status, "reason": reason, "message": message} | times


def resource(name, *conditions, namespace="team", spec=None, meta=None, **status):
    metadata = {"name": name, "namespace": namespace, "uid": name, "generation": 1} | (meta or {})
    status |= {"conditions": list(conditions)}
    return {"metadata": metadata, "spec": spec or {}, "status": status}


def ended(name, reason, met="False", due=START + HOUR, seen_at=START, **more):
    times = {"finishedAt": format_time(START), "deadlineAt": format_time(due)}
    return resource(
        name, condition("DeadlineMet", reason, "It ended", met, seen_at), **times | more
    )


def at_risk(late, cpu, reason="CpuMaxTooLow", **more):
    due = f"2030-03-18T06:{late}:00Z"
    message = f"raise spec.cpu.max to {cpu}, or move the deadline to {due}"
    advice = {"message": message, "cpuMax": str(cpu), "deadline": due}
    why = condition("AtRisk", reason, f"It will be {late}m late")
    return resource("encode", why, advice=advice, **more)


class Exporter:
    """The real cache and collector, on a clock that the test sets."""

    def __init__(self, monkeypatch):
        self.now, self.is_leading, self.runs, self.version = START, True, [], 0
        clock = SimpleNamespace(time=lambda: self.now)
        monkeypatch.setattr("kubepace.app.trouble_collector.time", clock)
        self.manager, self.registry = Manager(None, [], Settings()), CollectorRegistry()
        scope = SimpleNamespace(lease="system/own")
        leadership = SimpleNamespace(is_leading=lambda: self.is_leading, scope=scope)
        self.registry.register(TroubleCollector(self.manager, leadership, lambda: self.runs))

    def see(self, *bodies, plural="deadlinejobs", event="MODIFIED"):
        for body in bodies:
            self.version += 1
            body["metadata"]["resourceVersion"] = str(self.version)
            self.manager.on_event(plural, event, body)

    def scrape(self, name="kubepace_trouble_seconds"):
        families = text_string_to_metric_families(generate_latest(self.registry).decode())
        return [sample for each in families for sample in each.samples if sample.name == name]

    def troubles(self, after=0):
        self.now = START + after
        return {(each.labels["name"], each.labels["condition"]) for each in self.scrape()}


@pytest.fixture
async def exporter(monkeypatch):
    return Exporter(monkeypatch)


async def test_only_jobs_in_trouble_have_series(exporter):
    late = condition("DeadlineMet", "Missed", "Not done by 06:00", "False")
    exporter.see(
        resource("new"),
        resource("fine", condition("AtRisk", "OnTrack", status="False")),
        resource("stuck", condition("Stalled", "JobNotFound")),
        resource("overdue", late, condition("AtRisk", "NodeFull", "The node is full")),
        resource("foreign", condition("Stalled", "JobNotFound"), servedBy={"lease": "other/one"}),
        resource("garbled", condition("Stalled", "Odd") | {"lastTransitionTime": "soon"}),
        at_risk(10, 2),
        ended("done", "OnTime", met="True"),
        ended("removed", "JobDeleted", met="Unknown"),
    )
    assert exporter.troubles() == {
        ("stuck", "Stalled"),
        ("overdue", "Missed"),
        ("encode", "AtRisk"),
    }
    [overdue] = [each.labels for each in exporter.scrape() if each.labels["name"] == "overdue"]
    assert overdue["reason"] == "NodeFull"
    assert overdue["cause"].startswith("Not done by 06:00. The node is full")
    exporter.is_leading = False
    assert exporter.troubles() == set()


async def test_a_failure_lasts_until_its_deadline_and_every_bad_end_long_enough(exporter):
    exporter.see(
        ended("crashed", "JobFailed", advice={"message": "run it again by 05:30 UTC"}),
        ended("crashed-late", "JobFailed", due=START - 60),
        ended("late", "Late", due=START - 60),
        ended("stopped", "Stopped", due=START),
        ended("seen-after-outage", "Late", due=START - 60, seen_at=START + HOUR),
    )
    lasting = {("crashed", "Failed"), ("seen-after-outage", "Missed")}
    brief = {("crashed-late", "Failed"), ("late", "Missed"), ("stopped", "Missed")}
    assert exporter.troubles(after=ENDED_SECONDS - 1) == lasting | brief
    assert "run it again by 05:30 UTC" in {each.labels["advice"] for each in exporter.scrape()}
    assert exporter.troubles(after=HOUR - 1) == lasting
    assert exporter.troubles(after=HOUR) == {("seen-after-outage", "Missed")}


async def test_a_job_that_is_deleted_before_any_scrape_still_alerts(exporter):
    jobs = ended("crashed", "JobFailed"), ended("done", "OnTime", met="True"), at_risk(10, 2)
    exporter.see(*jobs)
    exporter.see(*jobs, event="DELETED")
    assert exporter.troubles(after=60) == {("crashed", "Failed")}
    exporter.see(ended("crashed", "JobFailed", meta={"uid": "again"}))
    assert len(exporter.scrape()) == 1
    exporter.see(ended("crashed", "JobFailed", meta={"uid": "again"}), event="DELETED")
    assert exporter.troubles(after=ENDED_SECONDS) == set()


async def test_changing_figures_make_no_new_series_and_stay_current(exporter):
    exporter.see(at_risk(10, 2.5))
    [first] = exporter.scrape()
    assert first.labels["advice"] == "raise spec.cpu.max, or move the deadline"
    assert first.labels["cause"] == f"It will be 10m late (as of {format_time(START)})"
    exporter.now += 200
    exporter.see(at_risk(25, 3.1))
    [second] = exporter.scrape()
    assert (second.labels, second.value) == (first.labels, 200)
    assert [each.value for each in exporter.scrape("kubepace_advised_cpu_cores")] == [3.1]
    [deadline] = exporter.scrape("kubepace_advised_deadline_timestamp_seconds")
    assert format_time(deadline.value) == "2030-03-18T06:25:00Z"


@pytest.mark.parametrize("change", [{"reason": "NodeFull"}, {"meta": {"generation": 2}}])
async def test_a_new_reason_or_an_edit_renews_the_cause_and_keeps_the_time(exporter, change):
    exporter.see(at_risk(10, 2))
    exporter.scrape()
    exporter.now += 200
    exporter.see(at_risk(25, 3, **change))
    [sample] = exporter.scrape()
    assert sample.labels["cause"].startswith("It will be 25m late")
    assert sample.value == 200


async def test_a_users_text_stays_one_short_label(exporter):
    text = 'x"} 1\nkubepace_leader{a="\\ \x1b \ud800' + "y" * 900
    exporter.see(resource("odd", condition("Stalled", "InvalidSpec", text)))
    [sample] = exporter.scrape()
    assert sample.labels["cause"].startswith('x"} 1 kubepace_leader{a="\\ \\x1b \\ud800y')
    assert len(sample.labels["cause"].partition(" (as of")[0]) == MAX_TEXT


async def test_a_job_names_its_workload_and_its_workflow(exporter):
    step = {"workflow": {"name": "Nightly ETL", "run": "7", "step": "load"}}
    adopted = {"annotations": {"kubepace.io/workload": "cronjob/backup"}}
    exporter.see(
        ended("own", "JobFailed"),
        ended("step", "JobFailed", spec=step),
        ended("adopted", "JobFailed", meta=adopted),
    )
    keys = "name", "workload", "workflow", "run"
    assert {tuple(each.labels[key] for key in keys) for each in exporter.scrape()} == {
        ("own", "deadlinejob/own", "", ""),
        ("step", "workflow/Nightly ETL", "Nightly ETL", "7"),
        ("adopted", "cronjob/backup", "", ""),
    }


async def test_a_run_is_in_trouble_while_no_running_step_says_so(exporter):
    def run(name, job=None, **more):
        risk = RunRisk(step="load", reason="RunBehind", message="It has not started", job=job)
        steps = [StepRecord(name="extract", phase="Succeeded", jobs=[[1, 0, 100, 100]])]
        found = WorkflowRun(run=name, started_at=START - 400, risk=risk, steps=steps, **more)
        return "team", "nightly", found

    exporter.runs = [run("waiting"), run("busy", job="load-1"), run("over", phase="Succeeded")]
    [sample] = exporter.scrape()
    assert (sample.labels["workload"], sample.labels["run"]) == ("workflow/nightly", "waiting")
    assert sample.value == 300


async def test_the_other_kinds_are_named_too(exporter):
    unenforced = condition("Enforced", "NoAgent", status="False")
    capped, failing = condition("BudgetCapped", "Spent"), condition("MachinesFailing", "NoBoot")
    exporter.see(resource("uploads", unenforced, capped), plural="bandwidthpools")
    exporter.see(resource("web", condition("AtMaximum", "Busy")), plural="loadscalers")
    rack = resource("rack", failing, namespace="", states={"offError": 1})
    exporter.see(rack, resource("calm", states={"off": 2}), plural="powerpools")
    keys = "resource_namespace", "workload", "condition", "reason"
    assert {tuple(each.labels[key] for key in keys) for each in exporter.scrape()} == {
        ("team", "bandwidthpool/uploads", "NotEnforced", "NoAgent"),
        ("team", "bandwidthpool/uploads", "BudgetCapped", "Spent"),
        ("team", "loadscaler/web", "AtMaximum", "Busy"),
        ("", "powerpool/rack", "MachinesFailing", "NoBoot"),
        ("", "powerpool/rack", "MachinesInError", "NoBoot"),
    }


async def test_the_cap_is_shared_between_namespaces_and_their_workloads(exporter):
    wide = {"annotations": {"kubepace.io/workload": "workflow/wide"}}
    for namespace, count in (("flood", 700), ("busy", 400), ("quiet", 10)):
        names = (f"{namespace}-{number}" for number in range(count))
        exporter.see(*(ended(name, "JobFailed", namespace=namespace, meta=wide) for name in names))
    exporter.see(resource("last", condition("AtRisk", "NodeFull", at=START + 9), namespace="flood"))
    named = [each.labels for each in exporter.scrape()]
    share = (MAX_TROUBLES - 10) // 2
    counts = Counter(each["resource_namespace"] for each in named)
    assert counts == {"flood": share, "busy": share, "quiet": 10}
    assert "last" in {each["name"] for each in named}
    omitted = exporter.scrape("kubepace_troubles_omitted")
    counts = {each.labels["resource_namespace"]: each.value for each in omitted if each.value}
    assert counts == {"flood": 701 - share, "busy": 400 - share}
