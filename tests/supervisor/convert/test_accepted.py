"""The API server accepts every form of output, and the Jobs inside it."""

import json

import pytest

from tests.supervisor.convert.samples import (
    CHRONOS,
    FULL_CHRONOS,
    FULL_MARATHON,
    MARATHON,
    QOS,
    documents,
    run_on,
)

DRY_RUN = ("create", "--dry-run=server", "--validate=strict", "-o", "json", "-f", "-")


def accepted(cluster, text):
    printed, found = cluster.kubectl(*DRY_RUN, input=text).stdout.strip(), []
    while printed:
        reply, end = json.JSONDecoder().raw_decode(printed)
        found += reply.get("items", [reply])
        printed = printed[end:].lstrip()
    return found


def check(cluster, jobs, flags):
    result = run_on(jobs, *flags.split())
    stored = accepted(cluster, result.stdout)
    assert len(stored) == len(jobs)
    for ours, theirs in zip(documents(result), stored, strict=True):
        # kubectl's YAML is not PyYAML's, so see that it read the same values.
        for framework in ours["spec"].keys() & {"chronos", "marathon"}:
            assert theirs["spec"][framework]["definition"] == ours["spec"][framework]["definition"]
        assert theirs["spec"].get("job") == ours["spec"].get("job")
    inner = [
        {"apiVersion": "batch/v1", "kind": "Job", "metadata": job["metadata"], "spec": spec}
        for job in documents(result)
        if (spec := job["spec"].get("job"))
    ]
    if inner:
        assert len(accepted(cluster, "\n".join(map(json.dumps, inner)))) == len(jobs)


@pytest.mark.parametrize(
    "flags",
    [
        "",
        "--policy Step --checkpoints --connection east --namespace default --cpu-max 0.05",
        "--to kubernetes",
        "--to kubernetes --policy Step",
    ],
)
def test_our_samples(cluster, api, flags):
    odd = CHRONOS | {"name": "9" * 200, "qos": QOS | {"duration": 0.25, "deadline": 10**9}}
    check(cluster, [CHRONOS, MARATHON, FULL_CHRONOS, FULL_MARATHON, odd], flags)


@pytest.mark.parametrize("flags", ["", "--to kubernetes"])
def test_the_supervisors_examples(cluster, api, shared, flags):
    folder = shared / "data/mesos-api"
    files = [*folder.glob("submit_*"), folder / "marathon_app.json"]
    check(cluster, [{"qos": QOS} | json.loads(file.read_text()) for file in files], flags)
