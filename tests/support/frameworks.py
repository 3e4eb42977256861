"""An operator that is connected to the stand-ins for Chronos, Marathon and Mesos."""

from contextlib import contextmanager

from tests.support.mesos import mesos_site

RETRY_DELAY = 2.0
EVERYTHING = [{"namespace": "*", "prefix": "", "create": True}]


def connection(kind, server, folder, **more):
    password = folder / "password"
    password.write_text("secret\n")
    settings = {
        "type": kind,
        "url": server.url,
        "basicAuth": {"username": "user", "passwordFile": str(password)},
        "period": 1,
        "timeout": 2,
        "grants": EVERYTHING if kind != "mesos" else [{"namespace": "*"}],
    }
    return settings | ({"retryDelay": RETRY_DELAY} if kind == "chronos" else {}) | more


def connections(site, folder):
    servers = {"chronos": site.chronos, "marathon": site.marathon, "mesos": site.master}
    return {kind: connection(kind, server, folder) for kind, server in servers.items()}


@contextmanager
def connected_space(open_space, folder, more=lambda site: {}, **site_options):
    """Yields a space whose `site` is the stand-ins. `more` gives further connections."""
    with (
        mesos_site(retry_delay=RETRY_DELAY, **site_options) as site,
        open_space({"connections": connections(site, folder) | more(site)}) as space,
    ):
        space.site = site
        yield space


def chronos_job(name, command="sleep 1", **more):
    job = {"name": name, "command": command, "owner": "team@example.com", "cpus": 0.1, "mem": 32}
    return job | {"schedule": "R/2100-01-01T00:00:00Z/PT1H"} | more


def marathon_app(name, command="sleep 600", **more):
    return {"id": f"/{name}", "cmd": command, "cpus": 0.1, "mem": 32, "instances": 1} | more


def states(tasks):
    return [task.state.removeprefix("TASK_") for task in tasks]


def changes(server, name=""):
    """The requests that could have changed something, and that name that job."""
    return [
        request
        for request in server.requests
        if request.method != "GET" and name in f"{request.path} {request.body}"
    ]


def wait_released(space, name, timeout=60):
    def probe():
        found = space.find("deadlinejobs", name)
        is_over = "finishedAt" in found.get("status", ()) and not found["metadata"].get(
            "finalizers"
        )
        return found["status"] if is_over and "toRelease" not in found["status"] else None

    return space.wait(name, probe, "its end", timeout)


def annotate(space, name, **annotations):
    patch = {
        "metadata": {
            "annotations": {f"kubepace.io/{k.replace('_', '-')}": v for k, v in annotations.items()}
        }
    }
    headers = {"Content-Type": "application/merge-patch+json"}
    space.api.call("PATCH", "deadlinejobs", space.name, name, json=patch, headers=headers)
