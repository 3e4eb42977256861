"""The shared cluster, the marks that say what a test needs, and the hypothesis profile."""

from functools import cache
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from kubepace.sandbox import ClusterError, chosen_backend, host_network, throwaway_cluster

pytest.register_assert_rewrite("tests.support")
pytest_plugins = ["tests.support.fixtures", "tests.support.monasca.fixtures"]

SHARED = Path(__file__).resolve().parents[2] / "shared"

# The same examples on every run, and no limits on time, which a busy machine would break.
settings.register_profile(
    "quick",
    max_examples=100,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("quick")

backend = cache(chosen_backend)


@pytest.fixture(scope="session")
def cluster():
    """One cluster with one node for the whole run. Its tests run inside its network."""
    try:
        with throwaway_cluster() as started, started.network():
            yield started
    except ClusterError as error:
        failure = str(error)
    else:
        return
    pytest.fail(failure, pytrace=False)


@pytest.fixture(scope="session")
def shared():
    """The folder of data beside the checkout."""
    return SHARED


@pytest.hookimpl(tryfirst=True)  # before `-m` selects by these marks
def pytest_collection_modifyitems(config, items):
    for item in items:
        if uses(item, "cluster") or item.get_closest_marker("sandbox"):
            item.add_marker(pytest.mark.cluster)
        if uses(item, "shared"):
            item.add_marker(pytest.mark.shared)
        if config.getoption("loadgroup", default=False):
            # A Docker of the usual size has room for only one kind cluster.
            group = "cluster" if item.get_closest_marker("cluster") else item.nodeid.split("::")[0]
            item.add_marker(pytest.mark.xdist_group(group))


@pytest.hookimpl(tryfirst=True)  # before any fixture starts
def pytest_runtest_setup(item):
    if item.get_closest_marker("shared") and not SHARED.is_dir():
        pytest.skip("needs the data in ../shared, beside the checkout")
    if item.get_closest_marker("sandbox") and backend() != "sandbox":
        pytest.skip("needs the sandbox, and this run uses kind (see KUBEPACE_CLUSTER)")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """The cluster's network lasts as long as its fixture, so other tests step out of it."""
    if uses(item, "cluster"):
        return (yield)
    with host_network():
        return (yield)


def uses(item, fixture):
    return fixture in getattr(item, "fixturenames", ())
