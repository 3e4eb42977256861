"""The `kubepace release` and `kubepace resume` commands, which back kubepace out and in."""

from pathlib import Path
from typing import Annotated

import typer

from kubepace.cli.flags import Context, Kubeconfig, complete_namespace

MAX_TIMEOUT = 24 * 3600
_EXPIRED = "The credentials may have expired; log in to the cluster again"
_POOL_RIGHTS = "Releasing needs list and patch on powerpools, and list on powernodes and nodes"
_JOB_RIGHTS = (
    "This is for an administrator: it needs list, get and update on leases, list on deadlinejobs"
    " and admission policies, list, get and patch on pods, and patch on pods/resize"
)
_OVERDUE_RIGHTS = "Releasing overdue pods needs list and patch on pods"

Jobs = Annotated[bool, typer.Option("--jobs", help="Act on paced jobs, and not on PowerPools.")]
Selector = Annotated[
    str | None,
    typer.Option(
        "--selector",
        "-l",
        help="Only the pools with these labels; with --jobs, only the operator with this selector.",
    ),
]
Config = Annotated[
    Path | None,
    typer.Option(
        envvar="KUBEPACE_CONFIG", help="An operator's settings, to act only on what it serves."
    ),
]


def release(
    timeout: Annotated[str, typer.Option(help="How long to wait, such as 90s or 20m.")] = "10m",
    undo: Annotated[bool, typer.Option("--undo", help="The same as kubepace resume.")] = False,
    jobs: Jobs = False,
    overdue: Annotated[
        bool,
        typer.Option(
            "--overdue", help="Only release the gated pods whose time has passed, in one pass."
        ),
    ] = False,
    namespace: Annotated[
        list[str] | None,
        typer.Option(
            "--namespace",
            "-n",
            help="With --overdue, only this namespace. It may be repeated.",
            autocompletion=complete_namespace,
        ),
    ] = None,
    uninstall: Annotated[
        bool,
        typer.Option(
            "--uninstall",
            help="With --jobs, before an uninstall: succeed even if a pod is not restored in time,"
            " and let the release expire 5 minutes after the timeout. With --overdue, release"
            " every gated pod, and restore none.",
        ),
    ] = False,
    selector: Selector = None,
    config: Config = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Power on every PowerPool's machines or, with --jobs, restore and release every paced pod."""
    import asyncio

    from kubepace.common.configuration import load_settings
    from kubepace.common.errors import TerminalError
    from kubepace.kube.client import ApiError

    seconds, say = _seconds(timeout), typer.echo
    _check_flags(jobs, overdue, undo, uninstall, bool(selector), bool(namespace))
    settings = load_settings(config, {"selector": selector, "namespaces": namespace or None})
    # Each branch imports only its own code, since the safeguard starts every minute.
    if overdue and not uninstall:
        from kubepace.planner.release import release_overdue

        rights = _OVERDUE_RIGHTS
        work = release_overdue(kubeconfig, context, settings.namespaces, patience=seconds, say=say)
    elif jobs or overdue:
        from kubepace.deadlinejob.release import ReleaseScope, release_jobs, resume_jobs

        is_one_operator = bool(config or settings.selector or settings.namespaces)
        rights, scope = _JOB_RIGHTS, ReleaseScope(kubeconfig, context, settings, is_one_operator)
        if undo:
            work = resume_jobs(scope, say)
        else:
            work = release_jobs(
                scope, patience=seconds, uninstall=uninstall, say=say, gates_only=overdue
            )
    else:
        from kubepace.powerpool.release import run_release

        rights = _POOL_RIGHTS
        work = run_release(
            kubeconfig, context, settings.selector, patience=seconds, undo=undo, say=say
        )
    try:
        asyncio.run(work)
    except ApiError as error:
        advice = {401: _EXPIRED, 403: rights}
        if error.code not in advice:
            raise
        raise TerminalError("Refused", f"{error}. {advice[error.code]}") from None


def resume(
    jobs: Jobs = False,
    selector: Selector = None,
    config: Config = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Undo `release`: let PowerPools manage their machines or, with --jobs, pace jobs again."""
    release(
        undo=True,
        jobs=jobs,
        selector=selector,
        config=config,
        kubeconfig=kubeconfig,
        context=context,
    )


def _check_flags(
    jobs: bool, overdue: bool, undo: bool, uninstall: bool, has_selector: bool, has_namespace: bool
) -> None:
    if uninstall and (undo or not (jobs or overdue)):
        cause = "needs --jobs or --overdue, and cannot go with --undo"
        raise typer.BadParameter(cause, param_hint="--uninstall")
    if overdue and (jobs or undo or has_selector):
        cause = "cannot go with --jobs, --undo or --selector"
        raise typer.BadParameter(cause, param_hint="--overdue")
    if has_namespace and not overdue:
        raise typer.BadParameter("needs --overdue", param_hint="--namespace")


def _seconds(timeout: str) -> float:
    from kubepace.api.units import parse_duration

    try:
        seconds = parse_duration(f"{timeout}s" if timeout.isdecimal() else timeout)
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--timeout") from None
    if not 1 <= seconds <= MAX_TIMEOUT:
        raise typer.BadParameter("must be from 1s to 24h", param_hint="--timeout")
    return seconds
