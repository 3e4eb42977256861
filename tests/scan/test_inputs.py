"""The flags of a scan, and its queries where a server finds them too large."""

import re
from contextlib import closing
from urllib.parse import parse_qs

import pytest
from typer.testing import CliRunner

from kubepace.api.connections import Connection
from kubepace.cli import app
from kubepace.clients.connections import Server
from kubepace.scan.prometheus import exported_name, read_prometheus
from tests.support.loopback import Answer, serving


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--prometheus localhost:9090", "--prometheus"),
        ("--core-hour -1", "--core-hour"),
        ("--since soon", "not a duration"),
        ("--prometheus-label a}=b", "NAME=VALUE"),
        ("--trace t.json --report t.json", "a file of its own"),
    ],
)
def test_a_bad_flag_is_named(flags, cause, tmp_path):
    result = CliRunner().invoke(app, ["scan", f"--kubeconfig={tmp_path}/none", *flags.split()])
    assert result.exit_code == 2
    assert cause in result.output


def test_labels_have_the_names_that_kube_state_metrics_gives_them():
    assert exported_name("tekton.dev/pipelineRun") == "label_tekton_dev_pipeline_run"


async def test_a_range_with_too_many_samples_is_asked_for_in_parts():
    served = []

    def answer(request):
        form = {key: text for key, [text] in parse_qs(request.body.decode()).items()}
        seconds = int(re.search(r"\[(\d+)s\]", form["query"])[1])
        if "cpu_usage" in form["query"]:
            if seconds > 30_000:
                error = "query processing would load too many samples into memory"
                return Answer({"errorType": "execution", "error": error}, 422)
            served.append((int(form["time"]) - seconds, int(form["time"])))
        assert r'cluster="a\"b"' in form["query"]
        return Answer({"data": {"resultType": "vector", "result": []}})

    with serving(answer) as prometheus:
        connection = Connection(type="prometheus", url=prometheus.url)
        with closing(Server("test", connection)) as server:
            history = await read_prometheus(server, [], {"cluster": 'a"b'}, 0, 86_400, lambda _: 0)
    assert sorted(served) == [(at, at + 21_600) for at in range(0, 86_400, 21_600)]
    assert any("real use is unknown" in note for note in history.notes)


async def test_the_history_covers_the_days_with_samples_even_if_no_batch_pod_ran():
    def answer(request):
        form = {key: text for key, [text] in parse_qs(request.body.decode()).items()}
        is_kept = "cpu_usage" in form["query"] and int(form["time"]) > 86_400
        service = {"metric": {"namespace": "web", "pod": "shop"}, "value": [0, "9"]}
        return Answer({"data": {"resultType": "vector", "result": [service] * is_kept}})

    with serving(answer) as prometheus:
        connection = Connection(type="prometheus", url=prometheus.url)
        with closing(Server("test", connection)) as server:
            history = await read_prometheus(server, [], {}, 0, 3 * 86_400, lambda _: 0)
    assert (history.pods, history.seconds) == ((), 86_400)
