"""The `kubepace` command. Each command imports what it needs when it runs, so help is quick."""

import typer

from kubepace.cli.convert import convert
from kubepace.cli.crds import crds
from kubepace.cli.demo import demo
from kubepace.cli.doctor import doctor
from kubepace.cli.errors import one_line_errors
from kubepace.cli.release import release, resume
from kubepace.cli.run import agent, run
from kubepace.cli.simulate import simulate
from kubepace.cli.status import status
from kubepace.cli.trace import trace

app = typer.Typer(
    help="Finish batch jobs on time on fewer nodes.",
    no_args_is_help=True,
    context_settings={"help_option_names": ["-h", "--help"]},
    pretty_exceptions_enable=False,
)
for command in (run, status, doctor, agent, release, resume, demo, crds, convert, trace, simulate):
    app.command()(command)


def main() -> None:
    with one_line_errors():
        app()
