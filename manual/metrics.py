"""The reference of metrics: names, types and labels from the code that exports them."""

from collections.abc import Iterator
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import yaml
from prometheus_client import REGISTRY

from kubepace.common.troubles import TroubleMetrics
from manual.markdown import ROOT, codes, page, table

INTRODUCTION = """\
What the operator serves at [`/metrics`](monitoring.md#the-listener).

Only a resource that is [in trouble](monitoring.md#alerts) has series of its own. Only the leader
reports the gauges of resources, so a sum over the operator's pods is right.
Those of power need [power to be on](install.md#powerpools)."""
ENDING = """\
The Prometheus client adds its usual `process_*` and `python_*` metrics. The node agent serves
no metrics; what it reports reaches those of the pools."""


@dataclass(frozen=True)
class Exported:
    type: str
    labels: tuple[str, ...]
    help: str


def exported() -> dict[str, Exported]:
    found = {}
    for family, owner in _families():
        if family.name.startswith("kubepace_"):
            name = family.name + ("_total" if family.type == "counter" else "")
            # Only a private name tells the labels of a metric that has no series yet.
            found[name] = Exported(family.type, owner._labelnames, family.documentation)
    return found


def _families() -> Iterator[tuple[Any, Any]]:
    import_module("kubepace.app.operator")
    for collector in list(REGISTRY._collector_to_names):
        for family in collector.describe() if hasattr(collector, "describe") else ():
            yield family, collector
    yield from ((family, family) for family in TroubleMetrics().collect([], 0.0))
    for kind in ("deadlinejob", "bandwidthpool", "loadscaler", "powerpool"):
        for name, member in vars(import_module(f"kubepace.{kind}.metrics")).items():
            if name.startswith("collect_") and callable(member):
                yield from ((family, family) for family in member([]))


def metric_reference() -> str:
    found = exported()
    told = yaml.safe_load((ROOT / "manual" / "metrics.yaml").read_text(encoding="utf-8"))
    if gone := told.keys() - found.keys():
        raise LookupError(f"manual/metrics.yaml explains metrics that are gone: {sorted(gone)}")
    rows = [
        [f"`{name}`", found[name].type, codes(found[name].labels), told.get(name, found[name].help)]
        for name in [*told, *sorted(found.keys() - told.keys())]
    ]
    parts = [INTRODUCTION, table(["Metric", "Type", "Labels", "Meaning"], rows), ENDING]
    return page("Metrics", "the operator's code and manual/metrics.yaml", parts)
