"""Every DeadlineJob in the examples and the docs is one that the API server accepts."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def manifests():
    for path in sorted((ROOT / "examples").glob("*.yaml")):
        yield path.name, path.read_text()
    for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]:
        for block in re.findall(r"```yaml\n(.*?)```", path.read_text(), re.DOTALL):
            yield path.name, block


@pytest.mark.parametrize(
    "text",
    [pytest.param(text, id=name) for name, text in manifests() if "kind: DeadlineJob\n" in text],
)
def test_it_is_accepted(cluster, api, text):
    applied = cluster.kubectl(
        "apply", "--dry-run=server", "--validate=strict", "-f", "-", input=text
    )
    assert "deadlinejob.kubepace.io/" in applied.stdout
