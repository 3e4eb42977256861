"""What a kind cluster has in the Docker engine, and how all of it is removed again.

Its containers and its network are named after it. An image is removed only if a cluster pulled it,
which is noted in the cache, so that the next cluster removes what a killed process has left.
"""

import logging
from pathlib import Path
from urllib.parse import quote, unquote

from kubepace.sandbox import images
from kubepace.sandbox.commands import run, succeeds, wait_until
from kubepace.sandbox.tools import cache_folder

log = logging.getLogger(__name__)

PULL_TIMEOUT = 900
_TIMEOUT = 180


def docker(*args: str | Path, timeout: float = _TIMEOUT) -> str:
    return run("docker", *args, timeout=timeout).stdout


def pull_if_missing(image: str) -> None:
    if _image_ids(image):
        return
    log.info("Pulling %s. It is removed afterwards; `docker pull` it first to keep it", image)
    # The user may have had the image under its digest alone, and removing the tag would remove it.
    before = _image_ids("--all")
    try:
        docker("pull", image, timeout=PULL_TIMEOUT)
    finally:
        if _image_ids(image) - before:
            (_notes_of_pulls() / quote(image, safe="")).touch()


def write_archive(folder: Path, name: str, source: str, setup: str, command: list[str]) -> Path:
    """Write an image of the files that the shell command `setup` leaves in the image `source`.

    `docker build` would leave a cache in the engine, which cannot be told from the user's own.
    """
    pull_if_missing(source)
    container, files, archive = f"{folder.name}-setup", folder / "files.tar", folder / "image.tar"
    docker("run", f"--name={container}", source, "sh", "-c", setup, timeout=PULL_TIMEOUT)
    docker("export", f"--output={files}", container)
    docker("rm", "--volumes", container)
    architecture = docker("version", "--format={{.Server.Arch}}").strip()
    with files.open("rb") as layer:
        images.write_layer_archive(archive, name, command, layer, architecture)
    return archive


def remove_cluster(name: str) -> None:
    """Remove a cluster's containers, with their volumes, and its network."""

    def all_gone() -> bool:
        if containers := docker("ps", "--all", "--quiet", f"--filter=name=^{name}-").split():
            succeeds("docker", "rm", "--force", "--volumes", *containers, timeout=_TIMEOUT)
        if networks := docker("network", "ls", "--quiet", f"--filter=name=^{name}$").split():
            succeeds("docker", "network", "rm", *networks, timeout=_TIMEOUT)
        return not containers and not networks

    wait_until(all_gone, f"Docker to remove the containers and the network of {name}")


def remove_pulled_images() -> None:
    """Remove the images that clusters pulled. One that is in use waits for the next time."""
    for note in _notes_of_pulls().iterdir():
        image = unquote(note.name)
        if succeeds("docker", "image", "rm", image, timeout=_TIMEOUT) or not _image_ids(image):
            note.unlink(missing_ok=True)


def _image_ids(selection: str) -> set[str]:
    # Unlike `docker inspect`, this tells a missing image from an engine that fails.
    return set(docker("images", "--quiet", "--no-trunc", selection).split())


def _notes_of_pulls() -> Path:
    """Return this engine's folder of notes. Another engine may have had the same image before."""
    engine = docker("info", "--format={{.ID}}").strip()
    return cache_folder(f"pulled/{quote(engine, safe='')}")
