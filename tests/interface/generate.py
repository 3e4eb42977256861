"""Updates the snapshot of the public interface, and refuses a break with no upgrade step."""

import sys

from tests.interface import listeners, outputs, programs, schemas
from tests.interface.snapshot import FOLDER, BrokenPromiseError, extend

PARTS = {
    "resources.txt": schemas.public_resources,
    "settings.txt": schemas.settings,
    "chart-values.txt": schemas.chart_values,
    "commands.txt": programs.commands,
    "plugins.txt": programs.plugin_names,
    "metrics.txt": programs.metrics,
    "labels-and-annotations.txt": programs.labels_and_annotations,
    "routes.txt": listeners.routes,
    "trace.txt": outputs.trace,
    "simulate-json.txt": outputs.simulate,
}


def main():
    refusals = []
    for name, read in PARTS.items():
        try:
            extend(FOLDER / name, read())
        except BrokenPromiseError as error:
            refusals.append(str(error))
    if refusals:
        sys.exit("\n".join(refusals))


if __name__ == "__main__":
    main()
