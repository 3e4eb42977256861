"""Plays the chosen scenarios of a module side by side on one rack, since they mostly wait."""

import pytest

pytest.register_assert_rewrite("tests.e2e.power.scenarios", "tests.e2e.power.scenario_rack")

from tests.e2e.power.shared_rack import machines_of, open_shared_rack, play  # noqa: E402


@pytest.fixture(scope="module")
def outcomes(request, tmp_path_factory):
    """A future for each scenario. The rack is gone by then, and its network has been left."""
    chosen = [
        item.callspec.params["scenario"]
        for item in request.session.items
        if item.module is request.module
    ]
    folder, intercept = tmp_path_factory.mktemp("rack"), getattr(request.module, "INTERCEPT", None)
    with open_shared_rack(folder, sum(map(machines_of, chosen)), intercept) as shared:
        return play(shared, chosen)
