import pytest

from tests.support.monasca import real_monasca


@pytest.fixture(scope="session")
def monasca(cluster, tmp_path_factory):
    """One Monasca for the whole run, inside the cluster's network, where the operator runs."""
    with real_monasca(tmp_path_factory.mktemp("monasca")) as started:
        yield started
