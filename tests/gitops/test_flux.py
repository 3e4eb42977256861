"""The examples for Flux pass the real API server under Flux's real CRDs. No controller runs."""

import pytest
import yaml

from kubepace.sandbox.commands import run
from kubepace.sandbox.tools import install
from tests.support.helm import ROOT, objects

pytestmark = pytest.mark.e2e

EXAMPLES = ROOT / "examples/gitops"
CHECK = ("create", "--dry-run=server", "--validate=strict", "--output=name", "--filename")


def flux(*arguments):
    return run(install("flux 2.*") / "bin/flux", *arguments, timeout=180).stdout


@pytest.fixture(scope="module")
def flux_crds(cluster):
    components = "--components=source-controller,kustomize-controller,helm-controller"
    wanted = ("Namespace", "CustomResourceDefinition")
    exported = objects(flux("install", "--export", components))
    text = yaml.safe_dump_all(each for each in exported if each["kind"] in wanted)
    cluster.kubectl("create", "--filename=-", input=text)
    cluster.kubectl("wait", "--for=condition=Established", "crd", "--all")
    yield
    cluster.kubectl("delete", "--wait=false", "--filename=-", input=text)


def test_the_examples_fit_the_schemas_and_a_misspelt_field_would_not(cluster, flux_crds):
    created = cluster.kubectl(*CHECK, EXAMPLES / "flux").stdout.split()
    kinds = {name.partition(".")[0] for name in created}
    assert kinds == {"gitrepository", "helmrelease", "kustomization"}

    misspelt = (EXAMPLES / "flux/jobs.yaml").read_text().replace("healthChecks", "healthCheck")
    refusal = cluster.kubectl(*CHECK, "-", input=misspelt, check=False).stderr
    assert 'unknown field "spec.healthCheck"' in refusal


def test_flux_builds_valid_jobs_and_checks_the_health_of_each(cluster, api):
    file = EXAMPLES / "flux/jobs.yaml"
    spec = yaml.safe_load(file.read_text())["spec"]
    source = (f"--kustomization-file={file}", f"--path={ROOT / spec['path']}")
    built = flux("build", "kustomization", "jobs", "--dry-run", *source)
    cluster.kubectl(*CHECK, "-", input=built)
    assert spec["healthChecks"] == [
        {key: each[key] for key in ("apiVersion", "kind")}
        | {key: each["metadata"][key] for key in ("name", "namespace")}
        for each in objects(built)
    ]
