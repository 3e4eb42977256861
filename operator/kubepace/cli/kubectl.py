"""The `kubectl pace` plug-in and its completion, which kubectl finds on PATH by name."""

import sys
from collections.abc import Iterator
from typing import Any

import typer

from kubepace import cli

COMMANDS = ("status", "doctor")
# The last line of a completion says whether the shell should go on to offer files.
FILES, NO_FILES = ":0", ":4"


def main() -> None:
    name, rest = _split(sys.argv[1:])
    sys.argv = ["kubectl pace", name or "status", *rest]
    cli.main()


def complete() -> None:
    *typed, incomplete = sys.argv[1:] or [""]
    if incomplete.startswith("-") and "=" in incomplete:
        flag, _, incomplete = incomplete.partition("=")
        typed.append(flag)
    offers = (each for each in _offers(typed, incomplete) if each.startswith(incomplete))
    print(*offers, FILES if typed[-1:] == ["--kubeconfig"] else NO_FILES, sep="\n")


def _offers(typed: list[str], incomplete: str) -> Iterator[str]:
    name, rest = _split(typed)
    command = _command(name or "status")
    option = _valued_options(command).get(rest[-1]) if rest else None
    if incomplete.startswith("-"):
        yield from (flag for each in command.params for flag in each.opts if flag[0] == "-")
        return
    ctx = command.make_context(name, rest[:-1] if option else rest, resilient_parsing=True)
    if not (name or option or ctx.params["words"]):
        yield from COMMANDS
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    for param in [option] if option else arguments:
        yield from (item.value for item in param.shell_complete(ctx, incomplete))


def _split(words: list[str]) -> tuple[str | None, list[str]]:
    """Separate the command, if the first word outside a flag is one, from the other words."""
    valued = _valued_options(_command("status"))
    for index, word in enumerate(words):
        if word.startswith("-") or (index and words[index - 1] in valued):
            continue
        if word in COMMANDS:
            return word, words[:index] + words[index + 1 :]
        break
    return None, words


def _command(name: str) -> Any:
    """Return a command's parser, whose type typer does not export."""
    group: Any = typer.main.get_command(cli.app)
    return group.commands[name]


def _valued_options(command: Any) -> dict[str, Any]:
    options = (each for each in command.params if each.param_type_name == "option")
    return {flag: each for each in options if not each.is_flag for flag in each.opts}
