"""Which cluster is chosen, and what is said when none can start."""

import os
import platform

import pytest

from kubepace.sandbox import ClusterUnavailableError, chosen_backend, throwaway_cluster, tools


@pytest.fixture(autouse=True)
def programs(tmp_path, monkeypatch):
    """A Linux machine with nothing on PATH and an empty cache."""
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.delenv("KUBEPACE_CLUSTER", raising=False)
    monkeypatch.setattr(platform, "system", lambda: "Linux")
    return tmp_path


def add_program(path, status):
    path.write_text(f"#!/bin/sh\nexit {status}\n")
    path.chmod(0o755)


def refusal(**options):
    with pytest.raises(ClusterUnavailableError) as caught, throwaway_cluster(**options):
        pass
    return str(caught.value)


def test_kind_is_chosen_only_when_an_engine_answers(programs):
    assert chosen_backend() == "sandbox"
    add_program(programs / "docker", status=1)
    assert chosen_backend() == "sandbox"
    add_program(programs / "docker", status=0)
    assert chosen_backend() == "kind"


def test_the_environment_overrides_the_choice(programs, monkeypatch):
    add_program(programs / "docker", status=0)
    monkeypatch.setenv("KUBEPACE_CLUSTER", "sandbox")
    assert chosen_backend() == "sandbox"
    monkeypatch.setenv("KUBEPACE_CLUSTER", "minikube")
    assert "Set it to kind or sandbox" in refusal()


def test_everything_that_is_missing_is_named_at_once(monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    message = refusal()
    assert "sudo apt-get install busybox-static containerd" in message
    assert "root: run the same command with sudo" in message
    assert "Install or start Docker" in message


def test_an_unprivileged_container_is_told_so(programs, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    add_program(programs / "unshare", status=1)
    assert "--privileged" in refusal()


def test_a_mac_is_sent_to_docker(monkeypatch):
    monkeypatch.setattr(platform, "system", lambda: "Darwin")
    message = refusal()
    assert "Linux, and this is Darwin" in message
    assert "Install or start Docker" in message
    assert "apt-get" not in message


def test_kind_needs_an_engine_and_a_node():
    assert "needs a Docker engine" in refusal(backend="kind")
    assert "no nodes" in refusal(backend="kind", nodes=0)


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr(tools, "find_spec", lambda _: None)
    assert "pip install '.[sandbox]'" in refusal()


def test_a_failed_installation_says_so_and_is_not_taken_for_a_good_one():
    for _ in range(2):
        with pytest.raises(ClusterUnavailableError, match=r"Cannot install .* from conda-forge"):
            tools.install("etcd >=>=")  # fails before anything is fetched


def test_an_unwritable_cache_is_named(programs, monkeypatch):
    (programs / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(programs / "file"))
    with pytest.raises(ClusterUnavailableError, match="Set XDG_CACHE_HOME"):
        tools.install("etcd")
