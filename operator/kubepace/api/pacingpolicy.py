"""The PacingPolicy kind, by which an administrator opts workloads in without editing them."""

from typing import Annotated

from pydantic import Field

from kubepace.api.base import Column, Kind, Model
from kubepace.api.resource import Metadata, Mode, Spec, Status
from kubepace.api.selector import LabelSelector
from kubepace.api.units import Duration

MAX_SKIPS = 20


class PacingPolicySpec(Spec):
    """Which workloads are opted in, and with which settings."""

    mode: Mode = Mode.RECOMMEND
    """`Recommend` reports what pacing would save, and changes no pod. `Enforce` paces."""
    namespace_selector: LabelSelector = LabelSelector()
    """The namespaces that it applies to. By default all."""
    selector: LabelSelector = LabelSelector()
    """The Jobs, CronJobs and batch pods that it applies to. By default all."""
    priority: Annotated[int, Field(ge=-1000, le=1000)] = 0
    """Of the policies that select a workload, only one applies: that with the highest priority,
    then one in `Recommend` before one in `Enforce`, and then the first by name."""
    min_duration: Duration = 60.0
    """A Job or pod is left alone until it has run for this long, unless its last run did."""
    defaults: Annotated[
        dict[str, Annotated[str, Field(max_length=4096)]], Field(max_length=64)
    ] = {}
    """The names of annotations, without `kubepace.io/`, and their values. A workload's own
    annotation wins."""


class Skip(Model):
    """The workloads that a policy selects, but does not pace for one reason."""

    reason: str
    """The cause, as one token."""
    count: int
    """How many workloads it applies to."""
    message: str
    """The cause in plain words, for the first of them."""
    example: str
    """That workload, as `namespace/kind/name`."""


class PacingPolicyStatus(Status):
    """What a policy selects. A CronJob counts once, and any other Job or pod until it ends."""

    matched: int = 0
    """The workloads that its selectors match."""
    paced: int = 0
    """Those of them that it paces or, in `Recommend`, watches."""
    skipped: int = 0
    """The others."""
    skips: Annotated[list[Skip], Field(max_length=MAX_SKIPS)] = []
    """Why they are skipped, with the commonest reason first."""


class PacingPolicy(Model):
    """A rule that opts in every Job, CronJob and batch pod that it selects."""

    metadata: Metadata
    spec: PacingPolicySpec
    """Which workloads are opted in, and with which settings."""
    status: PacingPolicyStatus = PacingPolicyStatus()
    """What it selects."""


PACING_POLICY = Kind(
    model=PacingPolicy,
    plural="pacingpolicies",
    short_name="pacing",
    is_namespaced=False,
    columns=(
        Column("Mode", ".spec.mode"),
        Column("Priority", ".spec.priority", type="integer"),
        Column("Matched", ".status.matched", type="integer"),
        Column("Paced", ".status.paced", type="integer"),
        Column("Skipped", ".status.skipped", type="integer"),
        Column("Status", '.status.conditions[?(@.type=="Ready")].reason'),
        Column("Age", ".metadata.creationTimestamp", type="date"),
        Column("Message", '.status.conditions[?(@.type=="Ready")].message', wide=True),
    ),
)
