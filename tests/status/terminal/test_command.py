"""The command against a real API server."""

import json
import subprocess
import time

import pytest
import yaml

from kubepace.cli import kubectl
from kubepace.kube import client
from tests.status.terminal.objects import LABEL, held_job, job_at_risk, job_on, store
from tests.support.api_proxy import api_proxy
from tests.support.loopback import Answer
from tests.support.waiting import wait_for


def names(ran, column=0):
    return [line.split()[column] for line in ran.out.splitlines()[1:]]


def test_every_kind_is_listed_with_trouble_first(status, scene, monkeypatch):
    monkeypatch.setattr(client, "PAGE_SIZE", 2)
    ran = status("-n", scene.name, "-l", f"{LABEL}={scene.name}")
    assert (ran.code, ran.err) == (0, "")
    assert names(ran)[:3] == ["deadlinejob/encode", "powernode/scene-a", "deadlinejob/backup"]
    assert set(names(ran)[-3:]) == {
        "deadlinejob/archive",
        "workhistory/nightly",
        "workflowhistory/etl",
    }
    assert len({name.partition("/")[0] for name in names(ran)}) == 10
    assert "300 matched, 298 watched, 2 skipped (2 Hook)" in ran.out
    assert "! NeedsMoreCpu: At cpu.max" in ran.out.splitlines()[1]
    assert "\x1b" not in ran.out


def test_all_namespaces_adds_a_column(status, scene):
    ran = status("dj,pwp", "-A", "-l", f"{LABEL}={scene.name}")
    assert sorted(names(ran)) == ["-", scene.name, scene.name, scene.name]


@pytest.mark.parametrize(
    "words", ["encode", "dj/encode", "DeadlineJobs encode", "deadlinejob.kubepace.io/encode"]
)
def test_a_name_is_written_as_for_kubectl(status, scene, words):
    ran = status(*words.split(), "-n", scene.name)
    assert ran.out.startswith(f"DeadlineJob encode in {scene.name}: AtRisk\n")


def test_a_pool_shows_its_machines(status, scene):
    assert "scene-a OffError It did not come up" in " ".join(status("scene-rack").out.split())


def test_json_and_yaml_are_the_resources_themselves(status, scene):
    stored = scene.find("deadlinejobs", "encode")
    del stored["metadata"]["managedFields"]
    for form, load in (("json", json.loads), ("yaml", yaml.safe_load)):
        listed = load(status("dj", "-n", scene.name, "-o", form).out)
        assert (listed["kind"], len(listed["items"]), listed["items"][0]) == ("List", 3, stored)
        assert load(status("dj/encode", "-n", scene.name, f"-o{form}").out) == stored
    assert status("lsc", "-n", scene.name, "-o", "name").out == "loadscaler.kubepace.io/shop\n"


def test_finding_nothing_is_an_error_only_for_a_name(status, scene):
    ran = status("dj", "-n", scene.name, "-l", "no=such")
    assert (ran.code, ran.out) == (0, "")
    assert (
        f"No DeadlineJob with the labels no=such was found in the namespace {scene.name}" in ran.err
    )
    assert json.loads(status("dj", "-l", "no=such", "-o", "json").out)["items"] == []
    ran = status("encoder", "-n", scene.name)
    assert ran.code == 1
    assert "Nothing named encoder was found" in ran.err


def test_an_empty_namespace_is_not_hidden_by_the_machines(status, scene):
    ran = status("-n", "misspelt")
    assert ran.code == 0
    assert "powernode/" in ran.out
    assert (
        "Nothing was found in the namespace misspelt. Use -A to look in all namespaces." in ran.err
    )
    for words in (["-n", scene.name], ["-A"], ["powernodes", "-n", "misspelt"]):
        assert "was found" not in status(*words).err


def test_a_bad_selector_is_named(status, scene):
    ran = status("-l", "a in (")
    assert ran.code == 1
    assert ran.err.count("--selector: ") == 1


def test_a_tenant_sees_what_it_may_in_the_namespace_of_its_context(run, account, scene):
    flags = ("status", "--kubeconfig", account("tenant", "deadlinejobs"))
    ran = wait_for(lambda: (ran := run(*flags)).code == 0 and ran, "the role")
    assert names(ran) == ["deadlinejob/encode", "deadlinejob/backup", "deadlinejob/archive"]
    [note] = ran.err.splitlines()
    assert "powerpools, powernodes, capacityrequests: you may not list" in note
    assert "pacingpolicies" not in note
    assert "you may not list" in run(*flags, "pacingpolicies").err
    assert run(*flags, "encode").err == ""
    ran = run(*flags, "-A")
    assert ran.code == 1
    assert "in all namespaces; choose your own with -n" in ran.err


@pytest.mark.parametrize(
    ("code", "exit_code", "note"), [(404, 0, "the CRD is not installed"), (500, 1, "incomplete")]
)
def test_one_kind_that_fails_leaves_the_rest(run, api, scene, tmp_path, code, exit_code, note):
    def intercept(request):
        return Answer(b"no", code) if request.path.endswith("/loadscalers") else None

    with api_proxy(api, tmp_path, intercept) as proxy:
        ran = run("status", "-n", scene.name, "--kubeconfig", proxy.env["KUBECONFIG"])
    assert "deadlinejob/encode" in names(ran)
    assert ran.code == exit_code
    assert "Cannot read loadscalers" in ran.err
    assert note in ran.err


def test_the_commands_can_be_pasted_into_a_shell(status, stage, cluster):
    body = job_at_risk("late", int(time.time()))
    store(stage, body)
    lines = status("late", "-n", stage.name).out.splitlines()
    script = "\n".join(line for line in lines if line.lstrip().startswith("kubectl "))
    subprocess.run(["sh", "-ec", script], env=cluster.env, check=True, timeout=60)
    spec = stage.find("deadlinejobs", "late")["spec"]
    assert (spec["cpu"]["max"], spec["deadline"]) == ("2600m", body["status"]["advice"]["deadline"])


def test_a_job_is_found_by_the_name_of_its_target(status, stage):
    store(stage, job_at_risk("etl-1a2b3c4d", int(time.time()), {"jobRef": {"name": "etl"}}))
    for word in ("etl", "job/etl"):
        assert status(word, "-n", stage.name).out.startswith("DeadlineJob etl-1a2b3c4d ")
    assert status("pod/etl", "-n", stage.name).code == 1


def test_the_plan_covers_one_namespace_as_text_and_as_a_document(status, stage, scene):
    now = int(time.time())
    store(stage, job_on("worker", "busy", now))
    store(stage, held_job("patient", now))
    ran = status("--plan", "-n", stage.name)
    assert ran.out.startswith("1 paced job runs on 1 node, and 1 job waits by plan.\n")
    for form, load in (("json", json.loads), ("yaml", yaml.safe_load)):
        plan = load(status("--plan", "-n", stage.name, "-o", form).out)
        assert [each["name"] for each in plan["nodes"] + plan["held"]] == ["worker", "patient"]
    assert status("--plan", "-n", scene.name).out.startswith("No paced job is on a node.\n")
    ran = status("--plan", "-n", "misspelt")
    assert (ran.code, ran.out, "No DeadlineJob was found" in ran.err) == (0, "", True)


def test_names_and_namespaces_are_completed(run, status, scene):
    def offers(*typed):
        return run(*typed, program=kubectl.complete).out.split()

    assert offers("-n", scene.name, "en") == ["encode", ":4"]
    assert offers("status", "-n", scene.name, "dj/a") == ["dj/archive", ":4"]
    assert offers(f"--namespace={scene.name}", "lsc", "") == ["shop", ":4"]
    assert offers("-n", scene.name[:-1]) == [scene.name, ":4"]
    assert offers("doctor", "-n", scene.name[:-1]) == [scene.name, ":4"]
    assert offers("doctor", "--context", "") == offers("--context", "") != [":4"]
    assert offers("powerp") == ["powerpools", ":4"]


def test_kubectl_finds_the_plug_in_and_its_completion(scene, installed):
    def real(*words):
        options = {"env": installed, "capture_output": True, "text": True, "timeout": 60}
        return subprocess.run(["kubectl", *words], check=True, **options).stdout

    assert real("pace", "-n", scene.name, "encode").startswith("DeadlineJob encode in")
    assert real("__complete", "pace", "-o", "ya").split() == ["yaml", ":4"]
