"""The package installs with pip, and works with no checkout in sight."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

CHECKOUT = Path(__file__).resolve().parents[1]


def run(*command, cwd):
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    result = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
    """Shared by both ways of installing, so that the dependencies are fetched once."""
    folder = tmp_path_factory.mktemp("venv")
    run(sys.executable, "-m", "venv", "--without-pip", folder, cwd=folder)
    return folder


@pytest.fixture
def source(tmp_path):
    """A copy of the working tree, so that what is not yet committed is tested too."""
    copy = tmp_path / "source"
    shutil.copytree(CHECKOUT / "operator", copy / "operator")
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(CHECKOUT / name, copy)
    return copy


def as_wheel(source):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir=dist", ".", cwd=source)
    [wheel] = (source / "dist").glob("*.whl")
    return wheel


def as_git_url(source):
    git = ("git", "-c", "user.name=test", "-c", "user.email=test@example.com")
    run(*git, "init", cwd=source)
    run(*git, "add", ".", cwd=source)
    run(*git, "commit", "--no-gpg-sign", "--no-verify", "--message=All", cwd=source)
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("package", [as_wheel, pytest.param(as_git_url, marks=pytest.mark.e2e)])
def test_the_installed_command_prints_the_crds(package, source, venv):
    pip = (sys.executable, "-m", "pip", f"--python={venv / 'bin' / 'python'}")
    pins = f"--constraint={CHECKOUT / 'constraints.txt'}"
    run(*pip, "uninstall", "--yes", "kubepace", cwd=venv)
    run(*pip, "install", "--no-compile", pins, package(source), cwd=venv)
    shutil.rmtree(source)

    printed = run(venv / "bin" / "kubepace", "crds", cwd=venv)

    names = [crd["metadata"]["name"] for crd in yaml.safe_load_all(printed) if crd]
    assert "deadlinejobs.kubepace.io" in names
