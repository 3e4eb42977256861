"""The manifest of `kubepace simulate -f`, whose kind decides which simulation runs.

The file is YAML or JSON with one BandwidthPool or LoadScaler, among other documents or in a List.
No API server checks it, so the CEL rules that a replay depends on are repeated here.
"""

import json
from collections import Counter
from collections.abc import Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import yaml
from pydantic import ValidationError

from kubepace.api.bandwidthpool import BandwidthPoolSpec
from kubepace.api.base import Json
from kubepace.api.loadscaler import LoadScalerSpec
from kubepace.api.units import NOT_A_RATE
from kubepace.common.text import quoted
from kubepace.simulate.bandwidth.simulation import simulate_bandwidth
from kubepace.simulate.load.simulation import simulate_load
from kubepace.simulate.report import OnProgress, SimulationReport, ignore_progress, listed
from kubepace.simulate.series import SeriesOptions, reading
from kubepace.trace.input_files import InputError

_NOT_A_PRICE = "must be a decimal that is not negative, of at most 12 digits"
MAX_MIB = 1
_SPECS: dict[str, type[BandwidthPoolSpec | LoadScalerSpec]] = {
    "BandwidthPool": BandwidthPoolSpec,
    "LoadScaler": LoadScalerSpec,
}
_PLAIN_CAUSES = {"extra_forbidden": "there is no such field", "model_type": "must be a map"}


@dataclass(frozen=True, slots=True)
class Manifest:
    """The resource to simulate and, for a LoadScaler, its target if the file has that too."""

    name: str
    spec: BandwidthPoolSpec | LoadScalerSpec
    workload: Json | None = None


class _Loader(yaml.SafeLoader):
    """A YAML loader that refuses repeated keys, and withstands merge bombs."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        keys = Counter(key.value for key, _ in node.value if isinstance(key, yaml.ScalarNode))
        if twice := next((key for key, count in keys.items() if count > 1), None):
            raise InputError(f"the map at line {node.start_mark.line + 1} sets {twice!r} twice")
        return super().construct_mapping(node, deep)

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        super().flatten_mapping(node)
        # Merges of merges would otherwise grow exponentially.
        node.value = list(dict.fromkeys(reversed(node.value)))[::-1]


def simulate_manifest(
    path: str | None,
    manifest: str,
    options: SeriesOptions,
    on_progress: OnProgress = ignore_progress,
) -> SimulationReport:
    """Replay a CSV file or, with no path, a generated day, against the resource in `manifest`."""
    found = read_manifest(manifest)
    if isinstance(found.spec, BandwidthPoolSpec):
        report = simulate_bandwidth(path, found.name, found.spec, options, on_progress)
    else:
        report = simulate_load(path, found.name, found.spec, found.workload, options, on_progress)
    on_progress(1.0)
    return report


def read_manifest(path: str) -> Manifest:
    with reading(path, MAX_MIB) as text:
        objects = _objects(text)
        ours = [each for each in objects if each["kind"] in _SPECS]
        if len(ours) != 1:
            found = listed([quoted(f"{each['kind']}/{_name(each)}") for each in ours or objects])
            raise InputError(
                f"it must hold one BandwidthPool or LoadScaler, and holds {found or 'no resource'}"
            )
        spec = _spec(ours[0])
    target = spec.target if isinstance(spec, LoadScalerSpec) else None
    wanted = target and (target.kind, target.name)
    workloads = (each for each in objects if (each["kind"], _name(each)) == wanted)
    return Manifest(_name(ours[0]), spec, next(workloads, None))


def _objects(text: str) -> list[Json]:
    found: list[Any] = []
    for document in _documents(text):
        items = document.get("items") if isinstance(document, dict) else document
        found += items if isinstance(items, list) else [document]
    return [each for each in found if isinstance(each, dict) and isinstance(each.get("kind"), str)]


def _documents(text: str) -> list[Any]:
    # JSON may be indented with tabs, which YAML forbids.
    with suppress(ValueError, RecursionError):
        json.loads(text)
        text = text.replace("\t", " ")
    try:
        return list(yaml.load_all(text, _Loader))
    except yaml.MarkedYAMLError as error:
        place = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise InputError(f"{place}it is not valid YAML: {error.problem}") from None
    except (yaml.YAMLError, ValueError, RecursionError):
        raise InputError("it is not valid YAML, or is nested too deeply") from None


def _name(resource: Json) -> str:
    metadata = resource.get("metadata")
    name = metadata.get("name") if isinstance(metadata, dict) else None
    return str(name) if isinstance(name, str | int) else "unnamed"


def _spec(resource: Json) -> BandwidthPoolSpec | LoadScalerSpec:
    written = resource.get("spec")
    if not isinstance(written, dict):
        raise InputError(f"the {resource['kind']} has no spec")
    # The API server drops a field that is null.
    written = {key: value for key, value in written.items() if value is not None}
    try:
        spec = _SPECS[resource["kind"]].model_validate(written, extra="forbid", by_name=False)
    except ValidationError as error:
        causes = [
            f"{'.'.join(map(str, ('spec', *each['loc'])))}: "
            + _PLAIN_CAUSES.get(each["type"], each["msg"].removeprefix("Value error, "))
            for each in error.errors()
        ]
    except (TypeError, OverflowError):
        causes = ["a rate or a duration is not a plain value such as 50M or 90s"]
    else:
        causes = list(_violations(spec, written))
    if causes:
        raise InputError(f"the {resource['kind']} is not valid: {'; '.join(causes[:5])}")
    return spec


def _violations(spec: BandwidthPoolSpec | LoadScalerSpec, written: Json) -> Iterator[str]:
    durations = {"billingPeriod": written.get("billingPeriod")} | {
        f"{direction}.{key}": written.get(direction, {}).get(key)
        for direction in ("scaleUp", "scaleDown")
        for key in ("after", "lookBack")
    }
    for name, value in durations.items():
        if not isinstance(value, str | None):
            yield f"spec.{name}: must be a duration such as 90s or 1h30m"
    yield from (
        _pool_violations(spec) if isinstance(spec, BandwidthPoolSpec) else _scaler_violations(spec)
    )


def _pool_violations(spec: BandwidthPoolSpec) -> Iterator[str]:
    for index, tier in enumerate(spec.tiers):
        if not 10**4 <= tier.rate <= 10**12:
            yield f"spec.tiers.{index}.rate: {NOT_A_RATE}"
        if not 0 <= tier.price < 10**12:
            yield f"spec.tiers.{index}.price: {_NOT_A_PRICE}"
    rates = {tier.rate for tier in spec.tiers}
    if len(rates) < len(spec.tiers):
        yield "spec.tiers: two tiers have the same rate"
    if spec.initial_rate is not None and spec.initial_rate not in rates:
        yield "spec.initialRate: must be the rate of one of the tiers"
    if spec.budget is not None and not 0 <= spec.budget < 10**12:
        yield f"spec.budget: {_NOT_A_PRICE}"


def _scaler_violations(spec: LoadScalerSpec) -> Iterator[str]:
    up, down, target = spec.scale_up, spec.scale_down, spec.target_cpu_percent
    if spec.replicas.min > spec.replicas.max:
        yield "spec.replicas: min must not be above max"
    for name, each in (("scaleUp", up), ("scaleDown", down)):
        if each.enabled and not (each.cpu_percent or each.memory_percent):
            yield f"spec.{name}: set cpuPercent or memoryPercent, or enabled: false"
    bands = {
        "cpuPercent": (down.cpu_percent, up.cpu_percent),
        "memoryPercent": (down.memory_percent, up.memory_percent),
    }
    for name, (low, high) in bands.items():
        if up.enabled and down.enabled and low and high and low >= high:
            yield f"spec.scaleDown.{name}: must be below scaleUp.{name}, which is {high}"
    if target and up.enabled and target > (up.cpu_percent or target):
        yield "spec.targetCpuPercent: must not be above scaleUp.cpuPercent"
    if target and down.enabled and target < (down.cpu_percent or target):
        yield "spec.targetCpuPercent: must not be below scaleDown.cpuPercent"
