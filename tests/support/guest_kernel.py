"""Debian's kernel for a qemu guest, with the modules that a node needs, cached on first use."""

import re
import shutil

from kubepace.sandbox.commands import run
from tests.support.tool_cache import TIMEOUT, cached

METAPACKAGE = "linux-image-amd64"
# The guest loads no module on demand, so these are all that it ever has.
MODULES = ("virtio_pci", "virtio_net", "9pnet_virtio", "9p", "overlay", "bridge", "veth")


def guest_kernel():
    """Returns a folder with `vmlinuz` and `modules/`, whose names sort in the order of loading."""
    return cached("guest-kernel", "-".join(MODULES), _fetch)


def _fetch(folder):
    work = folder / "apt"
    (work / "lists" / "partial").mkdir(parents=True)
    private = ("-o", f"Dir::State::Lists={work / 'lists'}", "-o", f"Dir::Cache={work}")
    run("apt-get", *private, "update", timeout=TIMEOUT, check=False)
    # The name of the real package changes with each update of the kernel.
    depends = run("apt-cache", *private, "depends", METAPACKAGE, timeout=TIMEOUT).stdout
    [package] = re.findall(r"Depends: (linux-image-\S+)", depends)
    run("env", f"--chdir={work}", "apt-get", *private, "download", package, timeout=TIMEOUT)
    run("dpkg-deb", "--extract", *work.glob("*.deb"), work / "root", timeout=TIMEOUT)
    [image] = (work / "root" / "boot").glob("vmlinuz-*")
    image.rename(folder / "vmlinuz")
    files = {path.stem: path for path in (work / "root").rglob("*.ko")}
    (folder / "modules").mkdir()
    for number, name in enumerate(dict.fromkeys(_after_dependencies(MODULES, files))):
        files[name].rename(folder / "modules" / f"{number:02}-{name}.ko")
    shutil.rmtree(work)


def _after_dependencies(names, files):
    for name in names:
        needed = re.search(rb"\0depends=([\w,-]*)\0", files[name].read_bytes())[1].decode()
        yield from _after_dependencies(filter(None, needed.split(",")), files)
        yield name
