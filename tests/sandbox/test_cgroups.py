"""The cgroup v2 path, against a folder that stands in for the kernel's."""

import pytest

from kubepace.sandbox import ClusterUnavailableError, cgroups


def test_v2_hands_every_controller_down_to_the_node(tmp_path):
    (tmp_path / "cgroup.controllers").write_text("cpuset cpu memory pids\n")
    cgroups.create("demo-node1", root=tmp_path)
    for group in (tmp_path, tmp_path / "demo-node1"):
        assert (group / "cgroup.subtree_control").read_text() == "+cpuset +cpu +memory +pids"
    assert cgroups.find("demo", root=tmp_path) == [tmp_path / "demo-node1"]


def test_v2_has_a_quota_only_for_a_capped_node(tmp_path):
    (tmp_path / "cgroup.controllers").write_text("cpu\n")
    cgroups.create("capped", cpu=0.4, root=tmp_path)
    cgroups.create("free", root=tmp_path)
    assert (tmp_path / "capped" / "cpu.max").read_text() == "40000 100000"
    assert not (tmp_path / "free" / "cpu.max").exists()


def test_a_tree_that_cannot_be_written_is_explained(tmp_path):
    with pytest.raises(ClusterUnavailableError, match="--privileged"):
        cgroups.create("demo-node1", root=tmp_path / "absent")
