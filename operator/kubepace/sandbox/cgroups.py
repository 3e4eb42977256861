"""The control group under which each sandbox node keeps its pods."""

import os
from contextlib import suppress
from pathlib import Path

from kubepace.sandbox.commands import ClusterUnavailableError, wait_until

ROOT = Path("/sys/fs/cgroup")

# Against the rest of the machine a node weighs as much as this many processes a core. Requests
# then hold beside other work, and busy pods still leave the control plane room to run.
PROCESSES_PER_CORE = 3
_PERIOD_MICROSECONDS = 100_000


def create(name: str, cpu: float | None = None, root: Path = ROOT) -> None:
    """Make a group. With `cpu`, its processes together get no more than that many cores."""
    weight = PROCESSES_PER_CORE * (os.cpu_count() or 1)
    quota = None if cpu is None else round(cpu * _PERIOD_MICROSECONDS)
    try:
        if _is_unified(root):
            _create_v2(root, name, weight, quota)
        else:
            _create_v1(root, name, weight, quota)
    except OSError as error:
        raise ClusterUnavailableError(
            f"Cannot set up a control group in {root}: {error}. In a container, the sandbox needs "
            "`--privileged --cgroupns=host`."
        ) from None


def remove(prefix: str, root: Path = ROOT) -> None:
    """Remove the groups whose names start so. The kernel refuses until their processes are gone."""

    def all_gone() -> bool:
        for group in find(prefix, root):
            for folder, _, _ in os.walk(group, topdown=False):
                with suppress(OSError):
                    Path(folder).rmdir()
        return not find(prefix, root)

    wait_until(all_gone, f"the control groups {prefix}* to empty", timeout=30)


def find(prefix: str, root: Path = ROOT) -> list[Path]:
    return [group for tree in _trees(root) for group in tree.glob(f"{prefix}*")]


def _is_unified(root: Path) -> bool:
    return (root / "cgroup.controllers").exists()


def _trees(root: Path) -> list[Path]:
    if _is_unified(root):
        return [root]
    return [tree for tree in root.glob("*") if tree.is_dir() and not tree.is_symlink()]


def _create_v1(root: Path, name: str, weight: int, quota: int | None) -> None:
    for tree in _trees(root):
        (tree / name).mkdir(exist_ok=True)
    # A new cpuset has no CPUs and no memory, and takes no process until it has both.
    for setting in ("cpuset.cpus", "cpuset.mems"):
        (root / "cpuset" / name / setting).write_text((root / "cpuset" / setting).read_text())
    (root / "cpu" / name / "cpu.shares").write_text(str(min(1024 * weight, 262_144)))
    if quota is not None:
        (root / "cpu" / name / "cpu.cfs_period_us").write_text(str(_PERIOD_MICROSECONDS))
        (root / "cpu" / name / "cpu.cfs_quota_us").write_text(str(quota))


def _create_v2(root: Path, name: str, weight: int, quota: int | None) -> None:
    # A group has only the controllers that its parent hands down.
    controllers = (root / "cgroup.controllers").read_text().split()
    hand_down = " ".join(f"+{controller}" for controller in controllers)
    (root / "cgroup.subtree_control").write_text(hand_down)
    (root / name).mkdir(exist_ok=True)
    (root / name / "cgroup.subtree_control").write_text(hand_down)
    (root / name / "cpu.weight").write_text(str(min(100 * weight, 10_000)))
    if quota is not None:
        (root / name / "cpu.max").write_text(f"{quota} {_PERIOD_MICROSECONDS}")
