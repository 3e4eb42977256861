"""The generated files are current, and kustomize builds what the one file holds."""

import tomllib

import pytest
import yaml

from kubepace.sandbox.commands import run
from manifests import generate
from tests.support.helm import CHART, ROOT, kustomize, objects


@pytest.mark.parametrize(
    ("folder", "make"),
    [(generate.CRD_TEMPLATES, generate.crd_templates), (generate.BASE, generate.manifests)],
    ids=["the chart's CRDs", "manifests"],
)
def test_generated_files_are_current(folder, make):
    expected = make()
    found = {path: path.read_text() for path in {*folder.iterdir(), *expected} if path.exists()}
    stale = [path.name for path in found | expected if found.get(path) != expected.get(path)]
    assert stale == [], "run `make generate`"


def test_the_chart_has_the_version_of_the_package():
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert (chart["version"], chart["appVersion"]) == (version, version)


def test_kustomize_builds_the_same_objects_as_the_one_file():
    built = run(kustomize(), "build", generate.BASE).stdout
    [settings] = [each for each in objects(built) if each["kind"] == "ConfigMap"]
    hashed = settings["metadata"]["name"]
    assert built.count(hashed) == 2, "the Deployment must follow the ConfigMap's name"
    built = built.replace(hashed, "kubepace-config").replace(f"    # {generate.NOTICE}\n", "")

    def canonical(text):
        return sorted(objects(text), key=lambda each: (each["kind"], each["metadata"]["name"]))

    assert canonical(built) == canonical((generate.MANIFESTS / "install.yaml").read_text())
