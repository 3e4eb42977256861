"""Every example, and every block of YAML in the manual, is accepted by what would read it."""

import re
import shutil

import pytest
import yaml

from kubepace.api.bandwidthpool import BandwidthPoolSpec
from kubepace.api.deadlinejob.spec import DeadlineJobSpec
from kubepace.api.deadlinejob.status import DeadlineJobStatus
from kubepace.api.loadscaler import LoadScalerSpec
from kubepace.api.powerpool import PowerPoolSpec
from kubepace.common.configuration import load_settings
from kubepace.common.errors import TerminalError
from tests.support.helm import render
from tests.support.manual import PAGES, ROOT, blocks

# These are not installed. tests/gitops checks the values, paths and jobs that they name.
GITOPS = {"GitRepository", "HelmRelease", "Kustomization", "Application"}
POD = {"restartPolicy": "Never", "containers": [{"name": "main", "image": "example"}]}
# A fragment is laid over the first of these that has all its fields.
SPECS = {
    "DeadlineJob": {"deadline": "1h", "cpu": {"max": 1}, "job": {"template": {"spec": POD}}},
    "BandwidthPool": {
        "tiers": [{"rate": "10M", "price": 1}],
        "billingPeriod": "1m",
        "groups": [{"name": "all", "selector": {"matchLabels": {"app": "example"}}}],
    },
    "LoadScaler": {
        "target": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "example"},
        "replicas": {"min": 1, "max": 10},
    },
    "PowerPool": {},
}
MODELS = {
    "DeadlineJob": DeadlineJobSpec,
    "BandwidthPool": BandwidthPoolSpec,
    "LoadScaler": LoadScalerSpec,
    "PowerPool": PowerPoolSpec,
}


def documents():
    texts = [
        (str(path.relative_to(ROOT)), path.read_text())
        for path in sorted((ROOT / "examples").rglob("*.y*ml"))
    ]
    for page in PAGES:
        texts += [(f"{page.name}:{line}", text) for line, text in blocks(page, "yaml", "yml")]
    for place, text in texts:
        for number, document in enumerate(re.split("^---\n", text, flags=re.MULTILINE), 1):
            yield f"{place}#{number}", document


def merged(under, over):
    if not isinstance(under, dict) or not isinstance(over, dict):
        return over
    return under | {key: merged(under.get(key), value) for key, value in over.items()}


def resource(kind, version="kubepace.io/v1alpha1", **body):
    return yaml.dump({"apiVersion": version, "kind": kind, "metadata": {"name": "example"}} | body)


def fits(fragment, model):
    return fragment.keys() <= {field.alias for field in model.model_fields.values()}


def completed(spec):
    kind = next((kind for kind, model in MODELS.items() if fits(spec, model)), None)
    return kind and resource(kind, spec=merged(SPECS[kind], spec))


def classified(place, text):
    """What reads a document, and the document as a whole one of its sort."""
    match yaml.safe_load(text):
        case {"kind": kind} if kind in GITOPS and place.startswith("examples/gitops/"):
            return "gitops", text
        case {"kind": "CronWorkflow", "spec": {"workflowSpec": {"templates": [step]}}}:
            pod = POD | {"containers": [{"name": "main"} | step["container"]]}
            template = {"metadata": step["metadata"], "spec": pod}
            return "server", resource("Job", "batch/v1", spec={"template": template})
        case {"kind": _}:
            return "server", text
        case {"spec": spec, **rest} if not rest and completed(spec):
            return "server", completed(spec)
        case dict(spec) if completed(spec):
            return "server", completed(spec)
        case {"data": _} as patch:
            return "server", resource("ConfigMap", "v1", **patch)
        case dict(status) if fits(status, DeadlineJobStatus):
            return "status", text
        case {"resources": [*_]}:
            return "kustomize", text
        case {"route": _}:
            # tests/monitoring/test_routing.py gives it to a real Alertmanager.
            return "alertmanager", text
    # Whatever is left must be one of these two, and both refuse a key that they do not know.
    return ("chart" if place.startswith("install.md") else "settings"), text


SORTED = [(place, *classified(place, text)) for place, text in documents()]


def read_by(reader):
    found = {place: text for place, each, text in SORTED if each == reader}
    assert found, f"nothing is read by {reader}"
    return found


def each_read_by(reader):
    found = read_by(reader)
    return pytest.mark.parametrize("text", found.values(), ids=found.keys())


def dry_run(cluster, folder, manifests):
    """One call for all. Its errors name the files, which are named after their places."""
    for place, text in manifests.items():
        # A dry run does not create the namespace that the next object needs.
        text = re.sub(r"\bnamespace: [-\w]+", "namespace: default", text)
        (folder / f"{place.replace('/', '_')}.yaml").write_text(text)
    strictly = ("--dry-run=server", "--validate=strict")
    return cluster.kubectl("apply", *strictly, "-oname", "-f", folder, check=False)


def settings_from(text, folder):
    (folder / "settings.yaml").write_text(text)
    return load_settings(folder / "settings.yaml", {})


def check_values(text, folder):
    """The chart passes connections and the like on unread, so the operator judges them too."""
    rendered = render(yaml.safe_load(text))
    [config] = [each["data"] for each in rendered if "config.yaml" in each.get("data", ())]
    assert settings_from(config["config.yaml"], folder).monitoring


def test_the_api_server_accepts_every_manifest(cluster, api, tmp_path):
    manifests = read_by("server")
    applied = dry_run(cluster, tmp_path, manifests)
    assert applied.returncode == 0, applied.stderr
    assert len(applied.stdout.split()) == len(manifests)


def test_helm_could_take_over_the_crds_that_kubectl_applied(cluster, api):
    """Helm 4 applies on the server, which refuses any difference from what it has stored."""
    as_helm = ("--server-side", "--field-manager=helm", "--dry-run=server")
    applied = cluster.kubectl("apply", *as_helm, "-f", ROOT / "crds", check=False)
    assert applied.returncode == 0, applied.stderr


def test_a_mistake_in_a_fragment_is_refused_and_its_place_named(cluster, api, tmp_path):
    mistakes = {"a.md:1": "spec: {work: {histroyKey: x}}", "b.md:2": "spec: {deadline: soon}"}
    manifests = {place: classified(place, text)[1] for place, text in mistakes.items()}
    applied = dry_run(cluster, tmp_path, manifests)
    assert applied.stdout == ""
    assert all(word in applied.stderr for word in ("a.md:1", "histroyKey", "spec.deadline"))


@each_read_by("kustomize")
def test_an_overlay_builds_and_is_accepted(cluster, api, tmp_path, text):
    overlay = tmp_path / "overlay"
    shutil.copytree(ROOT / "manifests", overlay / "path/to/kubepace/manifests")
    shutil.copy(ROOT / "manifests/base/config.yaml", overlay)
    (overlay / "kustomization.yaml").write_text(text)
    built = cluster.kubectl("kustomize", overlay).stdout
    assert f"image: {yaml.safe_load(text)['images'][0]['newName']}:" in built
    applied = dry_run(cluster, tmp_path, {"overlay": built})
    assert applied.returncode == 0, applied.stderr


@each_read_by("status")
def test_a_part_of_a_status_has_only_real_fields(text):
    written = yaml.safe_load(text)
    status = DeadlineJobStatus.model_validate(written)
    assert status.model_dump(mode="json", by_alias=True, exclude_unset=True) == written


@each_read_by("chart")
def test_the_chart_takes_the_values(text, tmp_path):
    check_values(text, tmp_path)


@each_read_by("settings")
def test_any_other_block_is_settings_or_chart_values(text, tmp_path):
    # These refine the connections that the Supervisor's flags make.
    flags = {"connections": {"chronos": {"type": "chronos", "url": "http://chronos.example"}}}
    written = yaml.safe_load(text)
    if "chronos" in written.get("connections", ()):
        text = yaml.dump(merged(flags, written))
    try:
        settings_from(text, tmp_path)
    except TerminalError:
        check_values(text, tmp_path)
