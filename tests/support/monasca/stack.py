"""Starts the parts of Monasca, and talks to it without the code under test."""

import json
import subprocess
import time
from collections import defaultdict
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import requests

from kubepace.api.units import format_time, parse_time
from tests.support.loopback import dead_address
from tests.support.monasca import install, settings
from tests.support.monasca.keystone import PROJECT, keystone_stand_in
from tests.support.waiting import wait_for

PROGRAMS = Path(__file__).with_name("programs.py")
STARTUP_TIMEOUT = 180


def measurement(name, at, value, /, **dimensions):
    """One item for `post`. `at` is in seconds since the epoch."""
    return {"name": name, "dimensions": dimensions, "timestamp": round(at * 1000), "value": value}


class RealMonasca:
    def __init__(self, folder, url, keystone):
        self.folder, self.url, self.keystone = folder, url, keystone
        self._own_user = keystone.add_user("tests")
        self._own_user.token_lifetime = 86400
        self._token = None
        operator = keystone.add_user("kubepace")
        self.connection = self.connection_as(operator)
        """The settings of a connection to it, without grants."""
        self.credentials_file = self.write_credentials(operator)

    def write_credentials(self, user):
        """In the Supervisor's format."""
        credentials = {
            "keystone_url": self.keystone.url,
            "monocasca_client_url": self.url,
            "username": user.name,
            "password": user.password,
            "project_name": PROJECT,
        }
        path = self.folder / f"{user.name}.json"
        path.write_text(json.dumps(credentials))
        return path

    def connection_as(self, user):
        file = str(self.write_credentials(user))
        return {"type": "monasca", "url": self.url, "credentialsFile": file}

    def post(self, metrics):
        """Returns once they are queued. They can be read about half a second later."""
        for first in range(0, len(metrics), 500):
            self._call("POST", "/metrics", json=metrics[first : first + 500])

    def store(self, metrics):
        """Returns once they can be read."""
        self.post(metrics)
        awaited = defaultdict(set)
        for item in metrics:
            awaited[item["name"], tuple(item["dimensions"].items())].add(item["timestamp"])

        def all_arrived():
            return all(
                times <= {round(at * 1000) for at, _ in self.measurements(name, **dict(dimensions))}
                for (name, dimensions), times in awaited.items()
            )

        wait_for(all_arrived, "Monasca to store them", STARTUP_TIMEOUT, self.logs)

    def measurements(self, name, /, **dimensions):
        """Each time and value of all matching series, oldest first; at most 10,000."""
        query = {"name": name, "start_time": format_time(1), "merge_metrics": "true"}
        if dimensions:
            query["dimensions"] = ",".join(f"{key}:{value}" for key, value in dimensions.items())
        elements = self._call("GET", "/metrics/measurements", params=query).json()["elements"]
        rows = [row for element in elements for row in element["measurements"]]
        return [(parse_time(at), value) for at, value, _ in rows]

    def logs(self):
        return _logs(self.folder)

    def _call(self, method, path, **options):
        self._token = self._token or self._log_in()
        headers = {"X-Auth-Token": self._token}
        reply = _request(method, f"{self.url}/v2.0{path}", headers=headers, **options)
        assert reply.ok, f"{reply.status_code} {reply.text}\n{self.logs()}"
        return reply

    def _log_in(self):
        domain, user = {"domain": {"id": "default"}}, self._own_user
        login = {"user": {"name": user.name, "password": user.password, **domain}}
        auth = {"identity": {"password": login}, "scope": {"project": {"name": PROJECT, **domain}}}
        reply = _request("POST", f"{self.keystone.url}/v3/auth/tokens", json={"auth": auth})
        return reply.headers["X-Subject-Token"]


@contextmanager
def real_monasca(folder):
    """Yields a RealMonasca in the network of the calling thread."""
    python, influxd = install.monasca_python(), install.influxd()
    with ExitStack() as running:

        def start(name, *command, config=""):
            (folder / f"{name}.conf").write_text(config)
            running.enter_context(_process(folder, name, command))

        def wait(probe, what):
            wait_for(probe, what, STARTUP_TIMEOUT, lambda: _logs(folder))

        keystone = running.enter_context(keystone_stand_in())
        start("broker", python, PROGRAMS, "broker")
        wait((folder / "broker.address").exists, "the broker")
        broker = (folder / "broker.address").read_text()

        influxdb, backup, api = _free_addresses(3)
        config = settings.influxdb(folder, influxdb, backup)
        start("influxdb", influxd, "-config", "influxdb.conf", config=config)
        create = {"q": "CREATE DATABASE mon"}
        wait(lambda: _answers("POST", f"http://{influxdb}/query", params=create), "InfluxDB")

        config = settings.api(influxdb, broker, keystone, keystone.add_user("api", ("service",)))
        start("api", python, PROGRAMS, "api", "--config-file=api.conf", api, config=config)
        command = python, PROGRAMS, "persister", "--config-file=persister.conf"
        start("persister", *command, config=settings.persister(influxdb, broker))
        wait(lambda: _answers("HEAD", f"http://{api}/healthcheck"), "monasca-api")

        monasca = RealMonasca(folder, f"http://{api}", keystone)
        monasca.store([measurement("started", time.time(), 1, part="persister")])
        yield monasca


@contextmanager
def _process(folder, name, command):
    with (
        (folder / f"{name}.log").open("w") as log,
        subprocess.Popen(
            command, cwd=folder, stdin=subprocess.PIPE, stdout=log, stderr=log
        ) as process,
    ):
        try:
            yield
        finally:
            process.kill()


def _free_addresses(count):
    with ExitStack() as held:
        return [held.enter_context(dead_address(listening=False)) for _ in range(count)]


def _request(method, url, **options):
    with requests.Session() as session:
        session.trust_env = False
        return session.request(method, url, timeout=30, **options)


def _answers(method, url, **options):
    with suppress(requests.ConnectionError):
        return _request(method, url, **options).ok
    return False


def _logs(folder):
    return "\n".join(f"{log.name}:\n{log.read_text()[-3000:]}" for log in folder.glob("*.log"))
