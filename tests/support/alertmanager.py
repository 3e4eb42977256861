"""A real Alertmanager on loopback, with web hooks as its receivers."""

import json
import subprocess
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import yaml

from tests.support.debian import unpacked
from tests.support.loopback import Answer, dead_address, serving
from tests.support.waiting import wait_for

# Debian's build reads its templates from /usr/share, so it gets a mount namespace of its own.
_WITH_TEMPLATES = 'mount --bind "$0/usr/share" /usr/share && exec "$@"'


@contextmanager
def alertmanager(folder, route):
    """Yields its `address`, and `received(name)`, which lists the alerts sent to a receiver."""
    root, log = unpacked("alertmanager", "prometheus-alertmanager"), folder / "alertmanager.log"
    with ExitStack() as cleanup:
        names = {each["receiver"] for each in (route, *route["routes"])}
        hooks = {name: cleanup.enter_context(serving(lambda _: Answer())) for name in names}
        receivers = [
            {"name": name, "webhook_configs": [{"url": hook.url}]} for name, hook in hooks.items()
        ]
        config = folder / "alertmanager.yaml"
        config.write_text(yaml.safe_dump({"route": route, "receivers": receivers}))
        with dead_address(listening=False) as address:
            flags = [f"--web.listen-address={address}", "--cluster.listen-address="]
        flags += [f"--config.file={config}", f"--storage.path={folder / 'alertmanager'}"]
        program = root / "usr" / "bin" / "prometheus-alertmanager"
        command = ["unshare", "--mount", "sh", "-c", _WITH_TEMPLATES, root, program, *flags]
        out = cleanup.enter_context(log.open("w"))
        process = cleanup.enter_context(subprocess.Popen(command, stderr=out))
        cleanup.callback(process.kill)
        wait_for(lambda: "Listening on" in log.read_text(), "Alertmanager", explain=log.read_text)

        def received(name):
            posts = [json.loads(each.body) for each in hooks[name].requests]
            return [alert for post in posts for alert in post["alerts"]]

        yield SimpleNamespace(address=address, received=received)
