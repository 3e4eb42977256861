"""DeadlineJobs that pace the same jobs in Chronos and Marathon."""

import re

import pytest

from kubepace.api.deadlinejob.spec import DeadlineJobSpec
from tests.supervisor.convert.samples import (
    CHRONOS,
    FULL_MARATHON,
    MARATHON,
    QOS,
    converted,
    documents,
    run,
    run_on,
    without,
)


def test_a_chronos_job():
    spec, notes = converted(CHRONOS | {"owner": "007", "async": "false"})
    assert spec == {
        "deadline": "1h",
        "cpu": {"min": "100m", "max": "2"},
        "work": {"iterations": 6},
        "policy": {"type": "Predictive"},
        "chronos": {
            "connection": "chronos",
            "duration": "1m30s",
            "onFinish": "Delete",
            "definition": without(without(CHRONOS, "qos"), "schedule")
            | {"cpus": 1.5, "mem": 256, "owner": "007", "async": False},
        },
    }
    assert "the period PT10M is dropped" in notes
    assert "qos.desv_deadline: is unused" in notes


def test_a_marathon_app():
    spec, notes = converted(FULL_MARATHON)
    definition = spec["marathon"].pop("definition")
    assert spec["marathon"] == {"connection": "marathon", "checkpoints": False}
    assert spec["work"] == {"cpuSeconds": 90}
    assert definition.keys() == FULL_MARATHON.keys() - {"qos"}
    assert (definition["instances"], definition["taskKillGracePeriodSeconds"]) == (1, 45)
    assert definition["env"] == FULL_MARATHON["env"]
    assert "instances: 3 becomes 1" in notes
    assert "--checkpoints" in notes


def test_the_flags():
    flags = "--connection east -n maps --cpu-min 250m --cpu-max 3.5 --policy Step --checkpoints"
    result = run_on(MARATHON, *flags.split())
    [job] = documents(result)
    assert job["metadata"] == {"name": "maps-index", "namespace": "maps"}
    assert job["spec"]["cpu"] == {"min": "250m", "max": "3500m"}
    assert job["spec"]["policy"] == {"type": "Step", "tolerance": 0.25}
    assert job["spec"]["marathon"]["connection"] == "east"
    assert job["spec"]["marathon"]["checkpoints"] is True
    assert result.stderr == ""


@pytest.mark.parametrize(
    ("job", "note"),
    [
        (CHRONOS | {"cpus": 4}, "cpus: 4 is outside the 0.1 to 2 cores"),
        (CHRONOS | {"schedule": "R2/2030-01-01T00:00:00Z/P1D"}, '"2030-01-01T00:00:00Z" is drop'),
        (CHRONOS | {"disabled": True}, "does not run a disabled job"),
        (CHRONOS | {"qos": QOS | {"margin": 3}}, "qos.margin: not carried over"),
        (without(CHRONOS, "schedule"), "the job runs once"),
        ([CHRONOS, CHRONOS], "[1].name: an earlier job is Tile_Render in Chronos too"),
    ],
)
def test_surprises_are_noted(job, note):
    result = run_on(job)
    assert documents(result)
    assert note in result.stderr


def test_the_container_type_is_spelt_as_the_frameworks_do():
    spec, _ = converted(CHRONOS | {"container": {"type": " docker ", "image": "tiles"}})
    assert spec["chronos"]["definition"]["container"]["type"] == "DOCKER"


def test_fractions_of_a_second_are_kept():
    spec, _ = converted(CHRONOS | {"qos": QOS | {"duration": "0.4", "deadline": " 61.5 "}})
    assert (spec["chronos"]["duration"], spec["deadline"]) == ("400ms", "1m1s500ms")


def test_names_are_valid_and_distinct():
    originals = ["A_b", "a.b", "a-b-2", "x" * 90, "x" * 91, "x" * 90, "Übung 1", "渲染", "__"]
    result = run_on([CHRONOS | {"name": name} for name in originals], "--to", "kubernetes")
    names = [job["metadata"]["name"] for job in documents(result)]
    assert len(set(names)) == len(originals)
    assert all(re.fullmatch("[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", name) for name in names)
    assert (names[0], names[6]) == ("a-b", "ubung-1")


@pytest.mark.parametrize("to", ["mesos", "kubernetes"])
def test_the_supervisors_examples(shared, to):
    files = sorted((shared / "data/mesos-api").glob("submit_*"))
    jobs = documents(run(*files, "--to", to))
    specs = [DeadlineJobSpec.model_validate(job["spec"]) for job in jobs]
    assert len({job["metadata"]["name"] for job in jobs}) == len(files)
    assert [spec.work.iterations for spec in specs] == [4, 13, 14, 1, 1]
    assert [spec.deadline for spec in specs] == ["30m", "30m", "30m", "8m", "13m20s"]
    work = [spec.work.cpu_seconds or spec.chronos.duration for spec in specs]
    assert work == [400, 130, 80, 400, 1000]
