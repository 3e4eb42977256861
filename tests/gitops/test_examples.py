"""The examples for Flux and Argo CD fit the chart and the jobs that they point to."""

import pytest
import yaml

from tests.support.helm import CHART, ROOT, template


def specs(name):
    text = (ROOT / "examples/gitops" / name).read_text()
    return [document["spec"] for document in yaml.safe_load_all(text)]


_, RELEASE = specs("flux/kubepace.yaml")
[KUSTOMIZATION] = specs("flux/jobs.yaml")
OPERATOR, JOBS = (each["source"] for each in specs("argocd/applications.yaml"))


@pytest.mark.parametrize(
    ("chart", "values"),
    [
        pytest.param(RELEASE["chart"]["spec"]["chart"], RELEASE["values"], id="flux"),
        pytest.param(OPERATOR["path"], OPERATOR["helm"]["valuesObject"], id="argocd"),
    ],
)
def test_the_chart_takes_the_values(chart, values):
    assert ROOT / chart == CHART
    text = template(values)
    assert values["image"]["repository"] in text
    assert f"at most {values['admission']['maxCpu']}'" in text


def test_the_jobs_are_accepted_and_each_has_a_health_check(cluster, api):
    folder = ROOT / KUSTOMIZATION["path"]
    assert folder == ROOT / JOBS["path"]
    applied = cluster.kubectl("apply", "--server-side", "--dry-run=server", "-oname", "-k", folder)
    checked = [f"deadlinejob.kubepace.io/{each['name']}" for each in KUSTOMIZATION["healthChecks"]]
    assert applied.stdout.split() == checked
