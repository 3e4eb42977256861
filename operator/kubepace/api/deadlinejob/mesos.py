"""The targets that run on Mesos: Chronos jobs and Marathon apps."""

from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from kubepace.api.base import Model, Name, rule, rules
from kubepace.api.deadlinejob.definitions import Definition
from kubepace.api.units import Duration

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


class MesosUsage(Model):
    connection: Name
    """A connection of type `monasca` or `mesos`."""
    dimensions: Dimensions | None = None
    """Monasca: what picks out the job's containers. By default `name`, with the job's name."""


class Publishing(Model):
    connection: Name
    """A connection of type `monasca`."""


class MesosTarget(Model):
    connection: Name
    """The connection to the framework."""
    definition: Definition | None = None
    """What to create, as the framework takes it. Without it, the job must exist."""
    usage: MesosUsage | None = None
    """Where its CPU time is read from."""
    publish: Publishing | None = None
    """Where to publish the Supervisor's metrics."""


class ChronosSpec(MesosTarget):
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
        """Without the leading slash."""
        return (self.id or str((self.definition or {}).get("id", ""))).removeprefix("/")
