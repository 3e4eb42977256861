"""`kubepace run`, as a child process."""

import signal
import subprocess
import sys

import yaml

from tests.support.waiting import wait_for


class Operator:
    def __init__(self, cluster, folder, *arguments, settings=None, env=None):
        self.log_file = folder / "operator.log"
        config = folder / "config.yaml"
        config.write_text(yaml.safe_dump(settings or {}))
        self._command = [sys.executable, "-m", "kubepace", "run", "--config", config, *arguments]
        self._env = cluster.env | cluster.operator_env | (env or {})
        self.process = None

    @property
    def log(self):
        return self.log_file.read_text()

    def start(self):
        with self.log_file.open("a") as log:
            starts = self.log.count("Serving")
            self.process = subprocess.Popen(self._command, env=self._env, stdout=log, stderr=log)

        def serving():
            assert self.process.poll() is None, self.log
            return self.log.count("Serving") > starts

        wait_for(serving, "the operator to start", explain=lambda: self.log)
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        """Returns its exit status."""
        if self.process.poll() is None:
            self.process.send_signal(signal.SIGTERM)
        try:
            return self.process.wait(20)
        finally:
            self.kill()
