"""The steps of a scan, from reading the cluster to the result that the reports show."""

import asyncio
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial

from kubepace.api.connections import Connection
from kubepace.api.prices import Prices
from kubepace.clients.connections import Server
from kubepace.common.errors import TransientError
from kubepace.kube.auth import Credentials
from kubepace.kube.client import KubeClient
from kubepace.scan.cluster import LiveCluster, read_cluster
from kubepace.scan.estimate import Estimate, estimate, rank
from kubepace.scan.model import History
from kubepace.scan.pacing_policy import Policies, suggest_policies
from kubepace.scan.prometheus import read_prometheus
from kubepace.scan.recorded import read_recorded
from kubepace.scan.runs import with_runs
from kubepace.scan.total import USUAL_NODE, Total, replay_total

OnStage = Callable[[str, float], None]
"""A callback that takes the name of a stage, and the share of it that is done."""
_NO_HISTORY = (
    "With neither --prometheus nor --trace, real use and savings cannot be known. Run times and"
    " slack come from the few finished Jobs and pods that the cluster still keeps."
)


@dataclass(frozen=True, slots=True, kw_only=True)
class Options:
    """The flags, which `cli.scan` describes."""

    kubeconfig: str | None = None
    context: str | None = None
    namespaces: Sequence[str] = ()
    trace: str | None = None
    prometheus: Connection | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    labels: Mapping[str, str] = field(default_factory=dict)
    window: float
    prices: Prices
    min_saving: float
    replay_pods: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Scan:
    """What a scan found."""

    options: Options
    source: str | None
    """Where the history is from, if there is one."""
    estimates: Sequence[Estimate]
    """The largest saving comes first."""
    total: Total | None
    policies: Policies
    notes: Sequence[str]


def run_scan(options: Options, on_stage: OnStage) -> Scan:
    now = time.time()
    history = read_recorded(options.trace, options.namespaces) if options.trace else None
    on_stage("Reading the cluster", 0.0)
    live = asyncio.run(_read_live(options, now))
    if options.prometheus:
        history = asyncio.run(_read_history(options.prometheus, options, int(now), on_stage))
    return judge(live, history, options, on_stage)


async def _read_live(options: Options, now: float) -> LiveCluster:
    async with KubeClient(await Credentials.load(options.kubeconfig, options.context)) as kube:
        return await read_cluster(kube, options.namespaces, now)


async def _read_history(
    connection: Connection, options: Options, now: int, on_stage: OnStage
) -> History:
    since, show = now - max(int(options.window), 1), partial(on_stage, "Reading Prometheus")
    with closing(Server("--prometheus", connection)) as server:
        server.session.headers.update(options.headers)
        try:
            return await read_prometheus(
                server, options.namespaces, options.labels, since, now, show
            )
        except TransientError as error:
            # The client speaks of the operator's settings, for which this command has flags.
            flags = "--prometheus-user or --prometheus-token-file"
            text = str(error).replace("its basicAuth or bearerTokenFile", flags)
            raise TransientError(text.replace("connection --prometheus", "Prometheus")) from None


def judge(live: LiveCluster, history: History | None, options: Options, on_stage: OnStage) -> Scan:
    """Judge every workload. The result depends only on what was read."""
    found, estimates = with_runs(live, history), []
    until, covered = (history.until, history.seconds) if history else (0.0, 0.0)
    for done, each in enumerate(found):
        on_stage("Judging workloads", done / len(found))
        estimates.append(estimate(each, until, covered, options.prices, options.min_saving))
    estimates.sort(key=rank)
    node, show = live.node or USUAL_NODE, partial(on_stage, "Replaying the planner")
    notes = [*(history.notes if history else [_NO_HISTORY]), *live.notes]
    if history and not history.pods:
        notes.insert(0, f"No finished batch pod was found in {history.source}.")
    return Scan(
        options=options,
        source=history.source if history else None,
        estimates=estimates,
        total=replay_total(estimates, node, options.prices, options.replay_pods, show),
        policies=suggest_policies(estimates),
        notes=notes,
    )
