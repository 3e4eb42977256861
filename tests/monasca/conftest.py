import secrets
import time

import pytest

from kubepace.adapters.connections import Connections
from kubepace.adapters.monasca import monasca_for
from kubepace.api.connections import Connection


@pytest.fixture
def name():
    """Keeps one test's series and user from those of the others."""
    return f"job-{secrets.token_hex(4)}"


@pytest.fixture
def hour_ago():
    return float(int(time.time()) - 3600)


@pytest.fixture
def connect():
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
def client_of(connect):
    return lambda settings: monasca_for(connect(metrics=settings).for_operator("metrics"))


@pytest.fixture
def client(monasca, client_of):
    return client_of(monasca.connection)
