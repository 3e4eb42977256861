"""The commands, flags, chart values, targets and paths that the manual names exist."""

import re

import pytest

from manual.commands import commands
from manual.values import chart_values
from tests.support.manual import FENCED, PAGES, ROOT, blocks

FOLDERS = "benchmarks|charts|crds|docs|examples|manifests|manual|operator|tests"


@pytest.fixture(scope="module")
def snippets():
    """Each line of a shell block and each span of code, with its page."""
    found = []
    for page in [*PAGES, ROOT / "benchmarks/README.md"]:
        spans = re.findall("`([^`]+)`", FENCED.sub("", page.read_text()))
        scripts = "".join(text for _, text in blocks(page, "sh")).replace("\\\n", " ")
        found += [(page.name, text.split(" # ")[0]) for text in spans + scripts.splitlines()]
    return found


def named(snippets, pattern):
    found = [(page, each) for page, text in snippets for each in re.findall(pattern, text)]
    assert found
    return found


def test_commands_and_their_flags(snippets):
    flags = {
        name: {"-h", "--help"}.union(*(each.opts + each.secondary_opts for each in command.params))
        for name, command in commands().items()
    }
    unknown = [
        (page, command, flag)
        for page, (command, rest) in named(
            snippets, r"(?:^|[|&] |bin/|-- +)(kubepace [a-z]+)([^|&>]*)"
        )
        for flag in ["--help", *re.findall(r"(?<= )--?[a-zA-Z][-a-z]*", rest)]
        if flag not in flags.get(command, ())
    ]
    assert unknown == []


def test_chart_values(snippets):
    names = [value.name for value in chart_values()]
    unknown = [
        (page, name)
        for page, name in named(snippets, r"--set(?:-file|-string)? ([\w.]+)=")
        if not any(f"{name}.".startswith(f"{known}.") for known in names)
    ]
    assert unknown == []


def test_make_targets(snippets):
    targets = re.findall(r"^(\w[-.\w]*):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    assert [
        each for each in named(snippets, r"^make ([a-z][-.\w]*)") if each[1] not in targets
    ] == []


def test_paths_and_benchmarks(snippets):
    paths = named(snippets, rf"(?<![-\w/.])(?:{FOLDERS})/[-\w./]*")
    for page, module in named(snippets, r"-m benchmarks\.(\w+)"):
        paths.append((page, f"benchmarks/{module}"))
    missing = [
        (page, path)
        for page, path in paths
        if not (ROOT / path).exists() and not (ROOT / f"{path}.py").exists()
    ]
    assert missing == []
