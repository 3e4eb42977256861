"""Fixtures for every folder: the real Monasca, and clients of it."""

import secrets
import sys
import time

import pytest

from kubepace.api.connections import Connection
from kubepace.clients.connections import Connections
from kubepace.clients.monasca import monasca_for
from tests.support.monasca.stack import real_monasca


@pytest.fixture(scope="session")
def monasca(cluster, tmp_path_factory):
    """One Monasca for the whole run, inside the cluster's network, where the operator runs."""
    if sys.platform != "linux":
        pytest.skip("Monasca and InfluxDB are installed for Linux only")
    with real_monasca(tmp_path_factory.mktemp("monasca")) as started:
        yield started


@pytest.fixture
def name():
    """Keeps one test's series and user from those of the others."""
    return f"job-{secrets.token_hex(4)}"


@pytest.fixture
def hour_ago():
    return float(int(time.time()) - 3600)


@pytest.fixture
def monasca_connections():
    """Turns settings into Connections, each granted to the namespace `team`."""
    opened = []

    def connections(**settings):
        grants = {"grants": [{"namespace": "team"}]}
        models = {key: Connection.model_validate(each | grants) for key, each in settings.items()}
        opened.append(Connections(models))
        return opened[-1]

    yield connections
    for each in opened:
        each.close()


@pytest.fixture
def monasca_client_of(monasca_connections):
    return lambda settings: monasca_for(
        monasca_connections(metrics=settings).for_operator("metrics")
    )


@pytest.fixture
def monasca_client(monasca, monasca_client_of):
    return monasca_client_of(monasca.connection)
