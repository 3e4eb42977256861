"""Helm and kustomize, installed from conda-forge on first use."""

from pathlib import Path

import yaml

from kubepace.sandbox.commands import run
from kubepace.sandbox.tools import install

ROOT = Path(__file__).resolve().parents[2]
CHART = ROOT / "charts" / "kubepace"
NAMESPACE = "kubepace-system"


def helm(major=4) -> Path:
    return install(f"kubernetes-helm {major}.*") / "bin" / "helm"


def kustomize() -> Path:
    return install("kustomize 5.*") / "bin" / "kustomize"


def template(values=None, *args, release="kubepace", namespace=NAMESPACE, major=4):
    """The chart as text. A refusal raises ClusterError with Helm's words."""
    command = ["template", release, CHART, "--namespace", namespace, "--kube-version=1.34.0"]
    return run(helm(major), *command, "--values=-", *args, input=yaml.dump(values or {})).stdout


def objects(text):
    return [each for each in yaml.load_all(text, Loader=yaml.CSafeLoader) if each]


def render(values=None, *args, **options):
    return objects(template(values, *args, **options))
