"""The container's volumes."""

from kubepace.api.base import Json
from kubepace.convert.fields import Fields, shown
from kubepace.convert.native.draft import PodDraft


def add_volumes(pod: PodDraft, container: Fields) -> None:
    for volume in container.sections("volumes"):
        if any(volume.has(kind) for kind in ("persistent", "external", "secret")):
            volume.drop_whole("use a PersistentVolumeClaim or a Secret")
            continue
        mode = volume.text("mode").upper() or "RW"
        if mode not in ("RO", "RW"):
            raise volume.error("mode", f"must be RO or RW, not {shown(mode)}")
        source, target = volume.text("hostPath"), volume.text("containerPath")
        if obstacle := mount(pod, source, target, read_only=mode == "RO"):
            volume.drop_whole(obstacle)


def mount(pod: PodDraft, source: str, target: str, *, read_only: bool) -> str | None:
    """Mounts a path of the host, or scratch space if there is none. Returns what prevents it."""
    mounts = pod.container.get("volumeMounts", [])
    if not target.startswith("/") or (source and not source.startswith("/")):
        return "it needs absolute paths, as a pod has no Mesos sandbox and no named Docker volumes"
    if ".." in source.split("/"):
        return "a host path must not contain .."
    if any(each["mountPath"] == target for each in mounts):
        return f"{shown(target)} is mounted already"
    name = f"volume-{len(mounts) + 1}"
    origin: Json = {"hostPath": {"path": source}} if source else {"emptyDir": {}}
    pod.spec.setdefault("volumes", []).append({"name": name} | origin)
    added: Json = {"name": name, "mountPath": target}
    pod.container["volumeMounts"] = [*mounts, added | ({"readOnly": True} if read_only else {})]
    return None
