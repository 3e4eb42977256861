"""Runs in Monasca's environment: python programs.py broker | api | persister [ARGUMENTS]."""

import os
import sys
import sysconfig
import threading
from pathlib import Path


def broker():
    """librdkafka's mock broker, on loopback. It leaves its address in a file."""
    from confluent_kafka import Producer

    host = Producer({"test.mock.num.brokers": 1})
    (only,) = host.list_topics("metrics", timeout=30).brokers.values()
    Path("broker.tmp").write_text(f"{only.host}:{only.port}")
    Path("broker.tmp").rename("broker.address")
    threading.Event().wait()


def api():
    from monasca_api import config
    from paste import deploy, httpserver

    address = sys.argv.pop()
    config.parse_args(sys.argv[1:])
    pipeline = Path(sysconfig.get_path("purelib"), "etc", "monasca", "api-config.ini")
    host, port = address.split(":")
    httpserver.serve(deploy.loadapp(f"config:{pipeline}"), host, port, use_threadpool=False)


def persister():
    """Its one worker, without the parent that would only fork it."""
    from monasca_persister import config, persister
    from monasca_persister.repositories.influxdb import metrics_repository

    config.parse_args()
    persister.start_process(metrics_repository.MetricInfluxdbRepository, config.CONF.kafka_metrics)


def exit_with_the_tests():
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


if __name__ == "__main__":
    threading.Thread(target=exit_with_the_tests, daemon=True).start()
    {"broker": broker, "api": api, "persister": persister}[sys.argv.pop(1)]()
