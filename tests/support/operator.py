"""`kubepace run`, as a child process."""

import sys

import yaml

from tests.support.service import Service


class Operator(Service):
    def __init__(self, cluster, folder, *arguments, settings=None, env=None):
        config = folder / "config.yaml"
        config.write_text(yaml.safe_dump(settings or {}))
        command = [sys.executable, "-m", "kubepace", "run", "--config", config, *arguments]
        super().__init__(
            command, cluster.env | cluster.operator_env | (env or {}), folder / "operator.log"
        )
