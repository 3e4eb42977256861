"""All that is public is written down, and none of it is broken without an upgrade step."""

import pytest

from tests.interface.generate import PARTS
from tests.interface.programs import modules_with
from tests.interface.snapshot import FOLDER, check


@pytest.mark.parametrize("name", PARTS)
def test_the_snapshot_holds(name):
    assert check(FOLDER / name, PARTS[name]()), "the interface has changed: run `make generate`"


def test_no_part_of_the_snapshot_goes_unchecked():
    assert {file.name for file in FOLDER.iterdir()} == PARTS.keys()


def test_no_listener_is_overlooked():
    """A new one needs its routes in listeners.py."""
    modules = modules_with("web.get(", "web.post(", "web.route(", ".router.add_")
    assert [module.__name__.removeprefix("kubepace.") for module in modules] == [
        "app.probes",
        "bandwidthpool.agent.main",
        "clues.server",
        "deadlinejob.admission.server",
        "status.web.server",
        "supervisor.server",
    ]
