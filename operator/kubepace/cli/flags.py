"""The flags that several commands share, and their shell completion."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator
from functools import wraps
from pathlib import Path
from typing import Annotated

import typer


def _quiet(
    complete: Callable[[typer.Context, str], Iterable[str]],
) -> Callable[[typer.Context, str], list[str]]:
    """Hide all errors and logs, which would land in the middle of the line being typed."""

    @wraps(complete)
    def quietly(ctx: typer.Context, incomplete: str) -> list[str]:
        logging.disable()
        try:
            return sorted({each for each in complete(ctx, incomplete) if each.isprintable()})
        except Exception:
            return []
        finally:
            logging.disable(logging.NOTSET)

    return quietly


@_quiet
def complete_name(ctx: typer.Context, incomplete: str) -> list[str]:
    from kubepace.status.terminal.completion import complete_names

    return complete_names(ctx.params, incomplete)


@_quiet
def complete_namespace(ctx: typer.Context, incomplete: str) -> list[str]:
    from kubepace.status.terminal.completion import complete_namespaces

    return complete_namespaces(ctx.params)


@_quiet
def complete_context(ctx: typer.Context, incomplete: str) -> Iterator[str]:
    """Read the kubeconfig directly, since importing the Kubernetes client takes a second."""
    import yaml

    from kubepace.common.text import decode_text

    paths = ctx.params.get("kubeconfig") or os.environ.get("KUBECONFIG") or "~/.kube/config"
    for path in (Path(each).expanduser() for each in paths.split(os.pathsep)):
        if path.is_file():
            kubeconfig = yaml.safe_load(decode_text(path.read_bytes())) or {}
            yield from (str(each["name"]) for each in kubeconfig.get("contexts") or ())


Kubeconfig = Annotated[
    str | None,
    typer.Option(help="By default KUBECONFIG, ~/.kube/config or, in a pod, its ServiceAccount."),
]
Context = Annotated[
    str | None, typer.Option(help="The kubeconfig context to use.", autocompletion=complete_context)
]
Namespace = Annotated[
    str | None,
    typer.Option(
        "--namespace",
        "-n",
        help="The namespace to list. By default the context's.",
        autocompletion=complete_namespace,
    ),
]
AllNamespaces = Annotated[
    bool, typer.Option("--all-namespaces", "-A", help="Look in every namespace.")
]
