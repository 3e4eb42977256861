"""A kubepace command that serves until it is stopped, as a child process."""

import signal
import subprocess

from tests.support.waiting import wait_for


class Service:
    def __init__(self, command, env, log_file):
        self._command, self._env, self.log_file = command, env, log_file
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

        wait_for(serving, "it to start", explain=lambda: self.log)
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
