"""The real Dockerfile, built with no registry on a Debian base that is bootstrapped once."""

import hashlib
import os
import shutil
import ssl
import sys
import tempfile
from pathlib import Path

from kubepace.sandbox import host_network
from kubepace.sandbox.commands import run
from kubepace.sandbox.tools import cache_folder, locked

ROOT = Path(__file__).resolve().parents[2]
REPOSITORY, TAG = "localhost/kubepace", "test"
BASE = "localhost/kubepace-base:bookworm"
SOURCES = ("Dockerfile", ".dockerignore", "pyproject.toml", "constraints.txt", "README.md")
SLOW = 1200


def operator_archive():
    """An archive of REPOSITORY:TAG, which is built again when a source has changed."""
    folder = cache_folder("operator-image")
    archive = folder / f"kubepace-{_digest()}.tar"
    with host_network(), locked(folder):
        if not archive.exists():
            _install_tools()
            _build(folder, archive)
    return archive


def _digest():
    files = [ROOT / name for name in SOURCES] + sorted((ROOT / "operator").rglob("*.py"))
    return hashlib.sha256(b"\0".join(file.read_bytes() for file in files)).hexdigest()[:12]


def _install_tools():
    if missing := [name for name in ("buildah", "debootstrap") if not shutil.which(name)]:
        apt_get = ("env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "--yes")
        run(*apt_get, "update", timeout=SLOW, check=False)
        run(*apt_get, "install", "--no-install-recommends", *missing, timeout=SLOW)


def base_files(folder):
    """Debian with Python, in place of the official Python image."""
    archive = folder / "bookworm.tar"
    if not archive.exists():
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            root, partial = Path(scratch, "root"), Path(scratch, "partial")
            options = ("--variant=minbase", "--include=python3-venv,ca-certificates")
            # Its own mount namespace, so that an interruption leaves nothing mounted.
            run("unshare", "--mount", "debootstrap", *options, "bookworm", root, timeout=SLOW)
            unused = ("dev/*", "var/cache/apt", "var/lib/apt", "usr/share/doc", "usr/share/locale")
            excluded = [f"--exclude=./{path}" for path in unused]
            run("tar", "-cf", partial, "-C", root, *excluded, ".", timeout=SLOW)
            partial.rename(archive)
    return archive


def _buildah(folder, *args, check=True):
    storage = ("--root", folder / "storage", "--runroot", folder / "run")
    env = os.environ | {"BUILDAH_ISOLATION": "chroot"}
    return run("buildah", *storage, *args, env=env, timeout=SLOW, check=check)


def _build(folder, archive):
    if _buildah(folder, "inspect", "--type=image", BASE, check=False).returncode:
        files = base_files(folder)
        container = _buildah(folder, "from", "scratch").stdout.strip()
        _buildah(folder, "add", container, files, "/")
        _buildah(folder, "config", "--env=PATH=/usr/local/bin:/usr/bin:/bin", container)
        _buildah(folder, "commit", "--rm", container, BASE)
    name, partial = f"{REPOSITORY}:{TAG}", folder / "partial.tar"
    options = ("--layers", "--pull-never", f"--build-arg=BASE={BASE}", *_pip_mounts(folder))
    _buildah(folder, "bud", *options, "--tag", name, ROOT)
    for old in (partial, *folder.glob("kubepace-*.tar")):
        old.unlink(missing_ok=True)
    _buildah(folder, "push", name, f"docker-archive:{partial}:{name}")
    partial.rename(archive)
    _buildah(folder, "rmi", name)  # only the layers of the first stage are worth their room


def _pip_mounts(folder):
    """Lets pip in the build use the index and the CAs that it uses on this machine."""
    index = run(sys.executable, "-m", "pip", "config", "get", "global.index-url", check=False)
    url = os.environ.get("PIP_INDEX_URL") or index.stdout.strip()
    settings, mounts = ["[global]", f"index-url = {url}" if url else ""], []
    if authorities := ssl.get_default_verify_paths().cafile:
        settings.append("cert = /etc/pip-ca.crt")
        mounts.append(f"--volume={authorities}:/etc/pip-ca.crt:ro")
    (folder / "pip.conf").write_text("\n".join(settings))
    return [*mounts, f"--volume={folder / 'pip.conf'}:/etc/pip.conf:ro"]
