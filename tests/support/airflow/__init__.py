"""The real Apache Airflow: its API server, and its scheduler with the LocalExecutor, on loopback.

It is installed into the cache on first use, and keeps its state in SQLite.
"""

import json
import os
import secrets
import signal
import subprocess
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import requests

from kubepace.sandbox.commands import run
from tests.support.supervisor import free_port
from tests.support.tool_cache import own_python
from tests.support.waiting import wait_for

REQUIREMENTS = Path(__file__).with_name("requirements.txt")
STARTUP_TIMEOUT = 300


class RealAirflow:
    def __init__(self, folder, url):
        self.folder, self.url = folder, url
        self._session = requests.Session()
        self._session.trust_env = False

    def log_in(self):
        """Tells whether the API server is up."""
        with suppress(requests.ConnectionError):
            token = self._call("GET", "/auth/token")["access_token"]
            self._session.headers["Authorization"] = f"Bearer {token}"
            # The API for tasks builds itself on its first request, which would delay a run.
            self._call("GET", "/execution/health")
            return True
        return False

    def trigger(self, dag):
        self._call("POST", f"/api/v2/dags/{dag}/dagRuns", json={"logical_date": None})

    def runs(self, dag):
        """Oldest first."""
        return self._call("GET", f"/api/v2/dags/{dag}/dagRuns?order_by=id")["dag_runs"]

    def logs(self):
        files = sorted(self.folder.rglob("*.log"))
        return "\n".join(f"{each}:\n{each.read_text()[-1500:]}" for each in files)

    def _call(self, method, path, **options):
        reply = self._session.request(method, self.url + path, timeout=STARTUP_TIMEOUT, **options)
        assert reply.ok, f"{reply.status_code} {reply.text}\n{self.logs()}"
        return reply.json()


@contextmanager
def real_airflow(cluster, namespace, folder, write_dags):
    """Yields a RealAirflow whose pods go to that namespace. Call it in the cluster's network.

    `write_dags` gets the DAGs' folder once the API server is up, so a schedule can count from then.
    """
    airflow = (own_python("airflow", REQUIREMENTS), "-m", "airflow")
    port = free_port()
    started = RealAirflow(folder, f"http://127.0.0.1:{port}")
    target = {"kube_config_path": str(cluster.kubeconfig), "namespace": namespace}
    env = cluster.env | {
        "AIRFLOW_HOME": str(folder),
        "AIRFLOW_CONN_KUBERNETES_DEFAULT": json.dumps({"conn_type": "kubernetes", "extra": target}),
        "AIRFLOW__API__BASE_URL": started.url,
        "AIRFLOW__API_AUTH__JWT_SECRET": secrets.token_hex(32),
        "AIRFLOW__CORE__DAGBAG_IMPORT_TIMEOUT": str(STARTUP_TIMEOUT),
        "AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION": "False",
        "AIRFLOW__CORE__EXECUTOR": "LocalExecutor",
        # The default asks DNS, which the sandbox lacks.
        "AIRFLOW__CORE__HOSTNAME_CALLABLE": "socket.gethostname",
        "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
        "AIRFLOW__CORE__PARALLELISM": "3",
        "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_ALL_ADMINS": "True",
        "AIRFLOW__WORKERS__EXECUTION_API_TIMEOUT": str(STARTUP_TIMEOUT),
    }
    # Every task imports Airflow's providers, which is slow without bytecode.
    env.pop("PYTHONDONTWRITEBYTECODE", None)
    (folder / "dags").mkdir(parents=True)
    with ExitStack() as running:

        def start(name, *arguments):
            command = (*airflow, name, *arguments)
            running.enter_context(_process_group(command, env, folder / f"{name}.log"))

        run(*airflow, "db", "migrate", env=env, timeout=STARTUP_TIMEOUT)
        start("api-server", "--host=127.0.0.1", f"--port={port}", "--workers=1")
        start("scheduler", "--skip-serve-logs")
        wait_for(started.log_in, "Airflow's API server", STARTUP_TIMEOUT, started.logs)
        write_dags(folder / "dags")
        # The DAGs never change, so one pass takes the place of the DAG processor.
        run(*airflow, "dags", "reserialize", env=env, timeout=STARTUP_TIMEOUT)
        yield started


@contextmanager
def _process_group(command, env, log_file):
    with (
        log_file.open("w") as log,
        subprocess.Popen(command, env=env, stdout=log, stderr=log, process_group=0) as process,
    ):
        try:
            yield
        finally:
            os.killpg(process.pid, signal.SIGKILL)
