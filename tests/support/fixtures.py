"""Fixtures for every folder: the operator on the real cluster, and the Mesos stand-ins."""

from contextlib import ExitStack, contextmanager

import pytest

from kubepace.api.crds import crd_files
from kubepace.api.units import parse_cpu
from tests.support.api import Api
from tests.support.frameworks import connections
from tests.support.mesos import mesos_site
from tests.support.mesos.scaled import onlooker
from tests.support.operator import Operator
from tests.support.space import Space


def install_crds(cluster):
    cluster.kubectl("apply", "-f", "-", input="".join(crd_files().values()))
    cluster.kubectl("wait", "--for=condition=Established", "crd", "--all")
    return Api(cluster.kubeconfig)


@pytest.fixture(scope="session")
def api(cluster):
    return install_crds(cluster)


@pytest.fixture(scope="session")
def python_image(cluster):
    return cluster.load_python_image()


@pytest.fixture(scope="session")
def open_space(cluster, api, tmp_path_factory):
    """Opens a namespace that is served by an operator of its own, with any settings."""

    @contextmanager
    def opened(settings=None, env=None):
        with ExitStack() as cleanup:
            space = Space(api)
            cleanup.callback(space.remove)
            folder = tmp_path_factory.mktemp("operator")
            space.operator = Operator(cluster, folder, "-n", space.name, settings=settings, env=env)
            cleanup.callback(space.operator.stop)
            space.operator.start()
            yield space
        assert "Traceback" not in space.operator.log, space.operator.log

    return opened


@pytest.fixture
def space(open_space):
    with open_space() as opened:
        yield opened


@pytest.fixture(scope="module")
def module_space(open_space):
    with open_space() as opened:
        yield opened


@pytest.fixture
def free_cpu(api):
    """Tells the cores on the node that no pod has asked for."""

    def measure():
        [node] = api.call("GET", "nodes")["items"]
        live = {"fieldSelector": "status.phase!=Succeeded,status.phase!=Failed"}
        taken = sum(
            parse_cpu(container["resources"].get("requests", {}).get("cpu", 0))
            for pod in api.call("GET", "pods", params=live)["items"]
            for container in pod["spec"]["containers"]
        )
        return parse_cpu(node["status"]["allocatable"]["cpu"]) - taken

    return measure


@pytest.fixture
def two_agents():
    with mesos_site(agents=2, agent_cpus=0.4) as site:
        yield site


@pytest.fixture
async def web(two_agents, tmp_path):
    """A LoadScaler's view of the Marathon app /web, which the test has yet to add."""
    settings = connections(two_agents, tmp_path)
    settings["marathon"]["grants"] = [{"namespace": "team", "prefix": "web"}]
    with onlooker(settings) as looking:
        looking.aim("/web")
        yield looking
