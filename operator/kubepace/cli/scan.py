"""The `kubepace scan` command, which ranks a cluster's recurring jobs by what they would save."""

import re
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from kubepace.cli.flags import Context, Kubeconfig, complete_namespace

if TYPE_CHECKING:
    from kubepace.scan.command import Options, Scan

T = TypeVar("T")
_LONGEST_WINDOW = 400 * 86_400
_QUERY_TIMEOUT = 120.0


def _history(text: str, metavar: str, *names: str) -> Any:
    return typer.Option(*names, help=text, metavar=metavar, rich_help_panel="History")


def _money(text: str, metavar: str = "PRICE", **more: Any) -> Any:
    return typer.Option(help=text, metavar=metavar, rich_help_panel="Money", **more)


def scan(
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    namespace: Annotated[
        list[str] | None,
        typer.Option(
            "--namespace",
            "-n",
            help="Scan only this namespace. May be repeated.",
            autocompletion=complete_namespace,
        ),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, not a table.")] = False,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write one HTML page.")
    ] = None,
    policy: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write a PacingPolicy for the good candidates."),
    ] = None,
    replay_pods: Annotated[
        int, typer.Option(min=1, metavar="N", help="The most pods to replay for the total.")
    ] = 1500,
    trace: Annotated[str | None, _history("A file from `kubepace trace`.", "FILE")] = None,
    prometheus: Annotated[
        str | None, _history("A Prometheus with kube-state-metrics and cAdvisor.", "URL")
    ] = None,
    since: Annotated[str, _history("How far back to read Prometheus.", "DURATION")] = "14d",
    prometheus_token_file: Annotated[Path | None, _history("A bearer token.", "FILE")] = None,
    prometheus_user: Annotated[str | None, _history("The user of a basic login.", "NAME")] = None,
    prometheus_password_file: Annotated[Path | None, _history("Its password.", "FILE")] = None,
    prometheus_ca_file: Annotated[Path | None, _history("The CA to trust.", "FILE")] = None,
    prometheus_header: Annotated[
        list[str] | None, _history("A header such as X-Scope-OrgID. May be repeated.", "NAME=VALUE")
    ] = None,
    prometheus_label: Annotated[
        list[str] | None,
        _history("A label that picks this cluster's series. May be repeated.", "NAME=VALUE"),
    ] = None,
    core_hour: Annotated[
        float | None, _money("The price of a core for an hour.", show_default="the operator's")
    ] = None,
    gib_hour: Annotated[
        float | None, _money("The price of a GiB for an hour.", show_default="the operator's")
    ] = None,
    currency: Annotated[
        str | None, _money("The unit of the prices.", "NAME", show_default="USD")
    ] = None,
    min_saving: Annotated[float, _money("The least monthly saving that is worth it.", min=0)] = 1.0,
) -> None:
    """Rank a cluster's CronJobs and workflows by what kubepace would save. Changes nothing."""
    from kubepace.api.connections import Connection
    from kubepace.api.prices import Prices
    from kubepace.scan.command import Options

    if trace and prometheus:
        raise typer.BadParameter("give either this or --prometheus", param_hint="--trace")
    if bool(prometheus_user) != bool(prometheus_password_file):
        raise typer.BadParameter(
            "goes with --prometheus-user", param_hint="--prometheus-password-file"
        )
    if prometheus_user and prometheus_token_file:
        raise typer.BadParameter("give either this or a token", param_hint="--prometheus-user")
    inputs = kubeconfig, trace, prometheus_token_file, prometheus_password_file, prometheus_ca_file
    _check_outputs(inputs, {"--report": report, "--policy": policy})
    login = {"username": prometheus_user, "passwordFile": prometheus_password_file}
    connection = {
        "type": "prometheus",
        "url": prometheus,
        "basicAuth": login if prometheus_user else None,
        "bearerTokenFile": prometheus_token_file,
        "caFile": prometheus_ca_file,
        "timeout": _QUERY_TIMEOUT,
    }
    prices = {"coreHour": core_hour, "gibHour": gib_hour, "currency": currency}
    options = Options(
        kubeconfig=kubeconfig,
        context=context,
        namespaces=list(dict.fromkeys(namespace or ())),
        trace=trace,
        prometheus=_valid(Connection.model_validate, connection) if prometheus else None,
        headers=_pairs(prometheus_header, "[-A-Za-z0-9_]+", "--prometheus-header"),
        labels=_pairs(prometheus_label, "[A-Za-z_][A-Za-z0-9_]*", "--prometheus-label"),
        window=_window(since),
        prices=_valid(Prices.model_validate, prices),
        min_saving=min_saving,
        replay_pods=replay_pods,
    )
    _scan_and_write(options, report, policy, as_json=as_json)


def _check_outputs(inputs: tuple[str | Path | None, ...], outputs: dict[str, Path | None]) -> None:
    taken = {Path(each).resolve() for each in inputs if each}
    for flag, path in outputs.items():
        if path and (str(path) == "-" or path.resolve() in taken):
            raise typer.BadParameter("needs a file of its own", param_hint=flag)
        taken |= {path.resolve()} if path else set()


def _valid(validate: Callable[[Any], T], given: dict[str, Any]) -> T:
    from pydantic import ValidationError

    try:
        return validate(given)
    except ValidationError as error:
        first = error.errors()[0]
        flags = {"coreHour": "--core-hour", "gibHour": "--gib-hour", "currency": "--currency"}
        flag = flags.get("".join(map(str, first["loc"])), "--prometheus")
        cause = first["msg"].removeprefix("Value error, ").replace("basicAuth", "--prometheus-user")
        raise typer.BadParameter(cause, param_hint=flag) from None


def _pairs(given: list[str] | None, name: str, flag: str) -> dict[str, str]:
    # The value is not quoted in the error, since a header may be a secret.
    if not all(re.fullmatch(f"{name}=([!-~][ -~]*)?", each) for each in given or ()):
        raise typer.BadParameter("must be NAME=VALUE, in ASCII", param_hint=flag)
    return dict(each.split("=", 1) for each in given or ())


def _window(text: str) -> float:
    from kubepace.api.units import parse_duration

    try:
        if 60 <= (seconds := parse_duration(text)) <= _LONGEST_WINDOW:
            return seconds
        raise ValueError("must be from 1m to 400d")
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--since") from None


def _scan_and_write(
    options: "Options", report: Path | None, policy: Path | None, *, as_json: bool
) -> None:
    from kubepace.scan.report import print_scan, scan_json, scan_page
    from kubepace.trace.writer import replacing

    with ExitStack() as stack:
        # The files are opened first, so that a wrong path does not cost the whole scan.
        page, manifests = (x and stack.enter_context(replacing(str(x))) for x in (report, policy))
        result = _with_progress(options)
        if page:
            page.write(scan_page(result))
        if manifests:
            manifests.write(result.policies.as_yaml())
    with replacing("-"):
        typer.echo(scan_json(result)) if as_json else print_scan(result)
    if report:
        typer.echo(f"The report is in {report}", err=True)
    if policy:
        has_any = result.policies.manifests
        typer.echo(
            f"The policy is in {policy}" if has_any else f"{policy} selects nothing", err=True
        )


def _with_progress(options: "Options") -> "Scan":
    from rich.console import Console
    from rich.progress import Progress

    from kubepace.scan.command import run_scan

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Reading", total=1.0)
        return run_scan(
            options, lambda stage, share: bar.update(task, description=stage, completed=share)
        )
