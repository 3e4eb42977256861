"""The spec of a DeadlineJob: its deadline, CPU, work, source of progress, and target."""

from enum import StrEnum
from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from kubepace.api.base import Json, Model, Name, exactly_one, rule, rules
from kubepace.api.deadline import Deadline
from kubepace.api.deadlinejob.status import Definition
from kubepace.api.resource import Spec
from kubepace.api.units import MAX_CORES, MAX_SIZE, Cpu, Duration, Time, cel_is_cpu, cel_quantity

# The bounds that the Supervisor kept its jobs within, which their owners rely on.
SUPERVISOR_CPU_MIN = 0.1
SUPERVISOR_CPU_MAX = 2.0

CHRONOS_NAME = "^[A-Za-z0-9_][A-Za-z0-9_.# -]*$"
_SEGMENT = "[a-z0-9]([-.a-z0-9]*[a-z0-9])?"
MARATHON_ID = f"^/?{_SEGMENT}(/{_SEGMENT})*$"

# Monasca has no escapes, so the characters that its queries are built from cannot be allowed.
Dimensions = Annotated[
    dict[str, Annotated[str, Field(max_length=255, pattern='^[^<>={},"\\\\;&|]+$')]],
    Field(min_length=1, max_length=16),
]

DEFAULT_MIN_CPU = 0.1
DEFAULT_RESERVE = 1.0

Total = Annotated[float, Field(gt=0)]
WorkflowName = Annotated[str, Field(min_length=1, max_length=253)]

_CPU_RANGE = f'must be an amount of CPU from 1m to {MAX_CORES}, such as 2, "1.5" or 1500m'


class LimitMode(StrEnum):
    """What a resize does to the container's CPU limit."""

    BURST = "Burst"
    FOLLOW = "Follow"
    NONE = "None"
    KEEP = "Keep"


class CpuSpec(Model):
    """The bounds on the CPU of the paced container."""

    model_config = ConfigDict(
        json_schema_extra=rules(
            rule(cel_is_cpu("max"), _CPU_RANGE, "max"),
            rule(f"!has(self.min) || {cel_is_cpu('min')}", _CPU_RANGE, "min"),
            rule(
                f"!has(self.min) || !{cel_is_cpu('min')} || !{cel_is_cpu('max')}"
                f" || !{cel_quantity('self.min')}.isGreaterThan({cel_quantity('self.max')})",
                "cpu.min must not be above cpu.max",
                "min",
            ),
        )
    )

    max: Cpu
    """The most CPU that one pod may hold. Write a fraction as `"1.5"` or `1500m`."""
    min: Cpu | None = None
    """The least CPU that one pod holds. By default 100m, or `max` if that is less."""
    limit: LimitMode | None = None
    """`Burst`: the limit is never below the original one, and above it only as far as the request
    is. `Follow`: the limit moves with the request. `None`: no limit. `Keep`: the limit is never
    changed. By default `Burst` where the admitted container has a limit, else `None`."""

    @property
    def least(self) -> float:
        return min(self.min or DEFAULT_MIN_CPU, self.max)


class WorkSpec(Model):
    """What is known about the amount of work."""

    cpu_seconds: Annotated[float, Field(gt=0, le=10**12)] | None = None
    """An estimate of the CPU time of one iteration, over all of its pods."""
    uncertainty: Annotated[float, Field(ge=0, le=3)] | None = None
    """The standard deviation of ln(work / estimate): 0.05 for work that is known, 0.25 for a
    rough guess."""
    iterations: Annotated[int, Field(ge=1, le=100_000)] = 1
    """How many times the job runs, one run after another, before the deadline."""
    history_key: Annotated[str, Field(min_length=1, max_length=253)] | None = None
    """Names the recurring work that this job belongs to. It learns from earlier jobs with this key
    in its namespace, and leaves its own successful runs in their WorkHistory."""
    size: Annotated[float, Field(ge=0, le=MAX_SIZE)] | None = None
    """How large this job's input is, in any unit that stays the same for the key: rows, bytes."""


class LogProgress(Model):
    """Progress that is read from the container's log."""

    pattern: Annotated[str, Field(min_length=1, max_length=1000)] | None = None
    """An RE2 pattern. By default the common forms of progress are recognised."""
    total: Total | None = None
    """The value of a counter at the end, or the seconds of an h:m:s position."""


class HttpProgress(Model):
    """Progress that the pod serves over HTTP."""

    port: Annotated[int, Field(ge=1, le=65535)]
    """The port on the pod's own address."""
    path: Annotated[str, Field(max_length=1024, pattern="^/[!-~]*$")] = "/progress"
    """The path to get, with any query."""
    total: Total | None = None
    """The value at the end, if the reply is a count."""


class PrometheusProgress(Model):
    """Progress that is read with a PromQL query."""

    connection: Name
    """A Prometheus connection in the operator's configuration."""
    query: Annotated[str, Field(min_length=1, max_length=4096)]
    """PromQL that gives one sample. `$namespace`, `$job` and `$pod` stand for those names."""
    total: Total | None = None
    """The value at the end, if the sample is a count and not a fraction from 0 to 1."""


class MonascaProgress(Model):
    """Progress that is read from a Monasca metric."""

    connection: Name
    """A Monasca connection in the operator's configuration."""
    metric: Annotated[str, Field(max_length=255, pattern='^[^<>={},"\\\\;&|() ]+$')]
    """The name of the metric."""
    dimensions: Dimensions | None = None
    """What picks out one series. `$namespace`, `$job` and `$pod` stand for those names."""
    total: Total | None = None
    """The value at the end, if it is a count and not a fraction from 0 to 1."""


class ProgressSpec(Model):
    """The one source of a job's progress."""

    model_config = ConfigDict(
        json_schema_extra=rules(exactly_one("log", "http", "prometheus", "monasca"))
    )

    log: LogProgress | None = None
    """Read progress from the container's log."""
    http: HttpProgress | None = None
    """Ask the pod for its progress."""
    prometheus: PrometheusProgress | None = None
    """Read progress from a PromQL query."""
    monasca: MonascaProgress | None = None
    """Read progress from a Monasca metric."""


class PolicySpec(Model):
    """The pacing policy and its settings."""

    model_config = ConfigDict(
        json_schema_extra=rules(
            rule(
                "self.type == 'Step' || !(has(self.size) || has(self.period)"
                " || has(self.tolerance))",
                "size, period and tolerance belong to type Step",
                "type",
            ),
            rule(f"!has(self.size) || {cel_is_cpu('size')}", _CPU_RANGE, "size"),
            rule("!has(self.period) || self.period.matches('[1-9]')", "must not be 0", "period"),
        )
    )

    type: Literal["Predictive", "Step"] = "Predictive"
    """`Predictive` plans for the work that is likely left. `Step` moves by a fixed amount
    whenever the CPU time used is off the CPU time due."""
    size: Cpu | None = None
    """`Step`: the size of one step. By default 400m."""
    period: Duration | None = None
    """`Step`: the time between steps. By default 120s."""
    tolerance: Annotated[float, Field(ge=0, le=100)] | None = None
    """`Step`: how far ahead the job may get before it shrinks. By default 0.2."""


class JobRef(Model):
    """A reference to an existing Job."""

    name: Name
    """A Job in the same namespace."""


class PodRef(Model):
    """A reference to an existing pod."""

    name: Name
    """A pod in the same namespace."""
    uid: Annotated[str, Field(max_length=64)] | None = None
    """If present, a later pod of that name is not taken for it, and the job fails if this
    one is gone."""


class NextRun(Model):
    """The next run of the schedule that started this job."""

    at: Time
    """When the next run is scheduled."""
    replaces: bool = False
    """Whether it ends this job, as under `concurrencyPolicy: Replace`, or else waits for it."""


class WorkflowStep(Model):
    """The place of a job in a workflow. Only jobs in one namespace share a workflow."""

    name: WorkflowName
    """The name that all runs of the workflow share."""
    run: WorkflowName
    """The name of this run."""
    step: WorkflowName
    """The name of this step, which is the same in every run, and for its retries and parallel
    jobs."""
    scheduled_at: Time | None = None
    """The time that the run was scheduled for. Its deadline counts from then, or else from the
    start of its first step."""


class MesosUsage(Model):
    """The source of a Mesos task's CPU time."""

    connection: Name
    """A connection of type `monasca` or `mesos`."""
    dimensions: Dimensions | None = None
    """Monasca: what picks out the job's containers. By default `name`, with the job's name."""


class Publishing(Model):
    """The Monasca to which a Mesos job's metrics are sent."""

    connection: Name
    """A connection of type `monasca`."""


class MesosTarget(Model):
    """The settings that Chronos jobs and Marathon apps share."""

    connection: Name
    """The connection to the framework."""
    definition: Definition | None = None
    """What to create, as the framework takes it. Without it, the job must exist."""
    usage: MesosUsage | None = None
    """Where its CPU time is read from."""
    publish: Publishing | None = None
    """Where to publish the job's CPU and progress as Monasca metrics."""


class ChronosSpec(MesosTarget):
    """A Chronos job as the target of a DeadlineJob."""

    model_config = ConfigDict(
        json_schema_extra=rules(
            rule("has(self.name) || has(self.definition)", "set name or definition", "name")
        )
    )

    name: Annotated[str, Field(max_length=255, pattern=CHRONOS_NAME)] | None = None
    """The job's name. By default the one in `definition`."""
    duration: Duration | None = None
    """A first guess of how long one run takes with the `cpus` that the job has at the start."""
    count_earlier_runs: bool = False
    """Count the runs that had succeeded before the operator first saw the job."""
    max_failures: Annotated[int, Field(ge=0, le=1000)] = 3
    """How many runs in a row may fail, after Chronos's own retries, before the job has failed."""
    on_finish: Literal["Keep", "Disable", "Delete"] = "Keep"
    """What becomes of the Chronos job at the end."""

    @property
    def job_name(self) -> str:
        return self.name or str((self.definition or {}).get("name", ""))


class MarathonSpec(MesosTarget):
    """A Marathon app as the target of a DeadlineJob."""

    model_config = ConfigDict(
        json_schema_extra=rules(
            rule("has(self.id) || has(self.definition)", "set id or definition", "id")
        )
    )

    id: Annotated[str, Field(max_length=255, pattern=MARATHON_ID)] | None = None
    """The app's id. By default the one in `definition`."""
    checkpoints: bool = False
    """The app keeps its work when its task is replaced, as every resize does."""
    restart_time: Duration = 45.0
    """The working time that is lost when its task is replaced."""
    deployment_timeout: Duration = 300.0
    """How long a resize may take before it is rolled back."""
    on_finish: Literal["Suspend", "Delete"] = "Suspend"
    """What keeps Marathon from running it again: `Suspend` sets `instances` to 0."""

    @property
    def job_name(self) -> str:
        """The app's id, without the leading slash."""
        return (self.id or str((self.definition or {}).get("id", ""))).removeprefix("/")


class DeadlineJobSpec(Spec):
    """What a job must achieve, and within which bounds."""

    model_config = ConfigDict(
        json_schema_extra=rules(
            exactly_one("job", "jobRef", "podRef", "chronos", "marathon"),
            rule(
                "!(has(self.jobRef) || has(self.podRef) || has(self.marathon)) || !has(self.work)"
                " || self.work.iterations == 1",
                "must be 1 with jobRef, podRef or marathon, which run only once",
                "work.iterations",
            ),
            rule(
                "has(self.job) || has(self.jobRef) || has(self.podRef) || !has(self.progress)"
                " || !(has(self.progress.log) || has(self.progress.http))",
                "log and http need pods; with chronos or marathon, use prometheus or monasca",
                "progress",
            ),
            rule(
                "!has(self.podRef) || self.onMiss != 'Stop'",
                "a bare pod is never stopped; set activeDeadlineSeconds on the pod instead",
                "onMiss",
            ),
        )
    )

    deadline: Deadline
    """When the job must be done: a duration from the creation of this object (`45m`), an instant
    (`2026-12-26T06:00:00Z`), or the next time that the clock shows (`"06:00"`)."""
    deadline_scope: Literal["Run", "Step"] | None = None
    """With `Run`, the default where there is a `workflow`, the deadline and the reserve are those
    of the workflow's whole run. With `Step`, they are this job's own."""
    workflow: WorkflowStep | None = None
    """The workflow that this job is a step of. It has no effect with `chronos` or `marathon`."""
    time_zone: Annotated[str, Field(min_length=1, max_length=64)] | None = None
    """The IANA zone of a deadline that has no offset of its own. By default UTC."""
    margin: Duration | None = None
    """Aim to finish this much before the deadline."""
    reserve: Annotated[float, Field(ge=0, le=100)] = DEFAULT_RESERVE
    """How many more whole runs at full speed must still fit before the deadline, for a retry or a
    larger input. 0 means just in time. It has no effect with `chronos` or `marathon`."""
    next_run: NextRun | None = None
    """The next run of a schedule whose runs must not overlap. The job aims to end before it, but
    only `deadline` decides whether it was late. It has no effect with `chronos` or `marathon`."""
    evictable: bool = False
    """Unless this is true, node autoscalers are told not to evict a pod while it holds less CPU
    than it asked for."""
    start: Literal["Now", "Planned"] = "Now"
    """`Now` starts each pod at once. `Planned` lets the planner hold a pod until a node has room,
    for as long as the deadline, the reserve and any kill timer allow."""
    start_by: Time | None = None
    """With `start: Planned`, no pod is held beyond this time. For a CronJob's run, it is the next
    scheduled time."""
    cpu: CpuSpec
    """The bounds on the CPU of the paced container, in each pod."""
    memory: Literal["Keep", "Learn"] = "Keep"
    """`Learn` lowers the paced container's memory request to the peaks of earlier jobs with the
    same `work.historyKey`, plus headroom. It needs three of them, and never changes the limit."""
    work: WorkSpec = WorkSpec()
    """What is known about the amount of work."""
    progress: ProgressSpec | None = None
    """Where the program reports its progress: exactly one source."""
    policy: PolicySpec = PolicySpec()
    """The rule that sizes the job."""
    on_miss: Literal["Continue", "Stop"] = "Continue"
    """At the deadline, `Continue` runs on at `cpu.max`, and `Stop` ends the job."""
    container: Name | None = None
    """The container to pace. By default the one that the annotation
    `kubectl.kubernetes.io/default-container` names, else the first of the Job's template; with
    `podRef`, the customary one of Airflow, Argo Workflows or Tekton comes before the first."""
    delete_after: Duration | None = None
    """If present, this object is deleted that long after it has finished."""
    job: Definition | None = None
    """A batch/v1 JobSpec, which the operator starts once for each iteration."""
    job_ref: JobRef | None = None
    """An existing Job to pace."""
    pod_ref: PodRef | None = None
    """An existing pod to pace, which no Job controls."""
    chronos: ChronosSpec | None = None
    """A Chronos job, which is run once for each iteration and sized between runs."""
    marathon: MarathonSpec | None = None
    """A Marathon app of one instance that does a finite piece of work."""

    @property
    def run_step(self) -> WorkflowStep | None:
        """Its place in a workflow, if it shares the deadline of that workflow's run."""
        return None if self.deadline_scope == "Step" or self.mesos else self.workflow

    @property
    def mesos(self) -> ChronosSpec | MarathonSpec | None:
        return self.chronos or self.marathon

    @property
    def definition(self) -> Json | None:
        """What the operator creates, if anything."""
        return self.mesos.definition if self.mesos else self.job
