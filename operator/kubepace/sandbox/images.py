"""Container images for the sandbox, put together from local files with no registry."""

import hashlib
import io
import json
import platform
import re
import tarfile
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path

from kubepace.sandbox import tools
from kubepace.sandbox.cluster import BUSYBOX_IMAGE, PYTHON_IMAGE
from kubepace.sandbox.commands import run
from kubepace.sandbox.tools import cache_folder, locked

PYTHON_PACKAGES = ("python 3.12.*", "tqdm")

_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
_NOT_NEEDED_TO_RUN = re.compile(r"^usr/local/(include|share|man|conda-meta|lib/t(cl|k)8[^/]*)$")
# Python's extension modules load these parts of the C library, though Python itself may not.
_MORE_OF_LIBC = ("librt.so.1", "libresolv.so.2", "libdl.so.2", "libutil.so.1", "libpthread.so.0")


def write_busybox_archive(archive: Path) -> None:
    """Write the busybox image. It is the pods' pause image too, so by default it sleeps."""
    _write_archive(archive, BUSYBOX_IMAGE, ["sleep", "inf"], _add_busybox)


def python_archive() -> Path:
    prefix = tools.install(*PYTHON_PACKAGES)
    archive = cache_folder("images") / f"{prefix.name}-{PYTHON_IMAGE.split(':')[-1]}.tar"

    def fill(layer: tarfile.TarFile) -> None:
        _add_busybox(layer)
        _add_libc(layer, prefix / "bin" / "python3")
        layer.add(prefix, "usr/local", filter=_if_needed)

    with locked(archive.parent):
        if not archive.exists():
            partial = archive.with_suffix(".partial")
            _write_archive(partial, PYTHON_IMAGE, ["python3"], fill)
            partial.rename(archive)
    return archive


def write_program_archive(archive: Path, name: str, files: Mapping[str, Path]) -> None:
    """Write an image of busybox and these files, by their paths in it."""

    def fill(layer: tarfile.TarFile) -> None:
        _add_busybox(layer)
        for path, source in files.items():
            _add_bytes(layer, path.lstrip("/"), source.read_bytes())

    _write_archive(archive, name, ["sleep", "inf"], fill)


def _if_needed(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
    return None if _NOT_NEEDED_TO_RUN.match(entry.name) else entry


def _add_busybox(layer: tarfile.TarFile) -> None:
    for name, mode in (("bin", 0o755), ("tmp", 0o1777)):
        folder = tarfile.TarInfo(name)
        folder.type, folder.mode = tarfile.DIRTYPE, mode
        layer.addfile(folder)
    busybox = tools.static_busybox()
    assert busybox is not None  # checked before any sandbox starts
    _add_bytes(layer, "bin/busybox", busybox.read_bytes())
    for applet in sorted(set(run(busybox, "--list").stdout.split()) - {"busybox"}):
        link = tarfile.TarInfo(f"bin/{applet}")
        link.type, link.linkname = tarfile.SYMTYPE, "busybox"
        layer.addfile(link)


def _add_libc(layer: tarfile.TarFile, program: Path) -> None:
    """Add the host's C library, which is the one library that conda-forge's packages lack."""
    linked = {Path(path) for path in re.findall(r"(/.*) \(0x", run("ldd", program).stdout)}
    libraries = {path for path in linked if not path.is_relative_to(program.parents[1])}
    libc = next(path for path in libraries if path.name.startswith("libc.so"))
    libraries |= {libc.with_name(name) for name in _MORE_OF_LIBC if libc.with_name(name).exists()}
    for library in sorted(libraries):
        _add_bytes(layer, str(library).lstrip("/"), library.read_bytes())


def _write_archive(
    archive: Path, name: str, command: list[str], fill: Callable[[tarfile.TarFile], None]
) -> None:
    with tempfile.TemporaryFile() as content:
        with tarfile.open(fileobj=content, mode="w") as layer:
            fill(layer)
        write_layer_archive(archive, name, command, content)


def write_layer_archive(
    archive: Path, name: str, command: list[str], content: io.BufferedIOBase, machine: str = ""
) -> None:
    """Write an image whose one layer is the tar file `content`, in the format of `docker save`."""
    machine = machine or platform.machine()
    with tarfile.open(archive, "w") as image:
        entry = tarfile.TarInfo("layer.tar")
        entry.size = content.seek(0, io.SEEK_END)
        content.seek(0)
        image.addfile(entry, content)
        content.seek(0)
        digest = hashlib.file_digest(content, "sha256").hexdigest()
        config = {
            "os": "linux",
            "architecture": _ARCHITECTURES.get(machine, machine),
            "config": {"Cmd": command, "Env": ["PATH=/usr/local/bin:/bin", "LANG=C.UTF-8"]},
            "rootfs": {"type": "layers", "diff_ids": [f"sha256:{digest}"]},
        }
        manifest = [{"RepoTags": [name], "Config": "config.json", "Layers": [entry.name]}]
        _add_bytes(image, "config.json", json.dumps(config).encode())
        _add_bytes(image, "manifest.json", json.dumps(manifest).encode())


def _add_bytes(archive: tarfile.TarFile, name: str, content: bytes) -> None:
    entry = tarfile.TarInfo(name)
    entry.size, entry.mode = len(content), 0o755
    archive.addfile(entry, io.BytesIO(content))
