"""However its source of CPU time fails, an app with CPU to spare is not shrunk on a guess."""

import pytest

from tests.support.faults import FAULTS, TIMEOUT
from tests.support.frameworks import changes, connected_space, connection, marathon_app
from tests.support.mesos import burn_command, reporting_to_monasca
from tests.support.monasca.relay import relay_to

# A read has no effect for a fault to come after.
READ_FAULTS = [fault for fault in FAULTS if not fault.endswith("after-effect")]
SOURCES = ("mesos", "monasca")


def failing(request):
    """Each fault has connections of its own, whose URLs end in its name."""
    fault = request.target.split("/")[1]
    return FAULTS[fault](None) if fault in FAULTS else None


@pytest.fixture(scope="module")
def space(open_space, monasca, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stale")
    working = monasca.connection | {"period": 1, "samplePeriod": 2, "grants": [{"namespace": "*"}]}

    def sources(site):
        site.master.intercept = lambda request, real: failing(request) or real()
        found = {"monasca": working}
        for fault in READ_FAULTS:
            url = f"{site.master.url}/{fault}"
            found[f"mesos-{fault}"] = connection(
                "mesos", site.master, folder, url=url, timeout=TIMEOUT
            )
            found[f"monasca-{fault}"] = working | {
                "url": f"{relay.url}/{fault}",
                "timeout": TIMEOUT,
            }
        return found

    with (
        relay_to(monasca) as relay,
        connected_space(open_space, folder, sources, agent_cpus=64) as space,
        reporting_to_monasca(space.site, monasca.post),
    ):
        relay.fault = failing
        for name in (*(f"{s}-{fault}" for s in SOURCES for fault in READ_FAULTS), *SOURCES):
            space.site.marathon.add(marathon_app(name, f"{burn_command(0.1)}; sleep 600", cpus=2))
            target = {"connection": "marathon", "id": name, "usage": {"connection": name}}
            target |= {"checkpoints": True, "restartTime": "1s"}
            policy = {"type": "Step", "period": "5s", "tolerance": 0}
            spec = {"deadline": "9000d", "work": {"cpuSeconds": 1000}, "policy": policy}
            space.submit(name, cpu={"max": 2}, marathon=target, **spec)
        # The same app is shrunk where its source works.
        for name in SOURCES:
            space.wait_status(name, lambda status: status.get("resizes"), "a shrink")
        yield space


@pytest.mark.e2e
@pytest.mark.parametrize("fault", READ_FAULTS)
@pytest.mark.parametrize("source", SOURCES)
def test_it_keeps_its_size_and_says_why(space, source, fault):
    name = f"{source}-{fault}"
    space.wait_condition(name, "AtRisk", "NoMetrics")
    assert space.status(name)["cpu"] == "2"
    assert not changes(space.site.marathon, f"/{name} ")
