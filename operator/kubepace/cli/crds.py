"""`kubepace crds`"""

from pathlib import Path
from typing import Annotated

import typer


def crds(
    output_dir: Annotated[
        Path | None, typer.Option(file_okay=False, help="Write one file for each kind here.")
    ] = None,
    reference: Annotated[
        bool, typer.Option("--reference", help="Print the field reference, in Markdown, instead.")
    ] = False,
) -> None:
    """Print the CustomResourceDefinitions, for `kubectl apply -f -`."""
    from kubepace.api.crds import crd_files, field_reference

    if reference:
        typer.echo(field_reference(), nl=False)
    elif output_dir:
        output_dir.mkdir(parents=True, exist_ok=True)
        for name, text in crd_files().items():
            (output_dir / name).write_text(text)
    else:
        typer.echo("".join(crd_files().values()), nl=False)
