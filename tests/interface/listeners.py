"""The routes of every listener, and CLUES's methods, taken from the code that serves them."""

import asyncio
import inspect
from unittest.mock import AsyncMock, MagicMock, patch

from kubepace.api.settings import Settings
from kubepace.app import probes
from kubepace.bandwidthpool.agent import main
from kubepace.clues import server as clues
from kubepace.clues.server import METHODS
from kubepace.common import listener
from kubepace.deadlinejob.admission import server as admission
from kubepace.status.web import server as page
from kubepace.status.web.server import StatusPage
from kubepace.supervisor import server as supervisor


async def _enter(function, *arguments):
    """Mocks stand in for the arguments that are not given."""
    missing = len(inspect.signature(function).parameters) - len(arguments)
    async with function(*arguments, *(MagicMock() for _ in range(missing))):
        pass


def _listened_to(module, function, *arguments):
    with patch.object(module, "listening", MagicMock()) as listening:
        asyncio.run(_enter(function, *arguments))
    return [(each.method, each.path) for each in listening.call_args.args[1]]


def _of_monitoring():
    with patch.multiple(probes, REGISTRY=MagicMock(), metrics=MagicMock()):
        return _listened_to(probes, probes.serve_probes_and_metrics)


def _of_webhook():
    keeper = MagicMock(return_value=AsyncMock())
    with patch.object(admission, "CertificateKeeper", keeper):
        return _listened_to(admission, admission.serve_webhook)


def _of_agent():
    runner, site = (MagicMock(return_value=AsyncMock()) for _ in range(2))
    with patch.multiple(main.web, AppRunner=runner, TCPSite=site):
        asyncio.run(_enter(main.serving_health))
    served = runner.call_args.args[0].router.routes()
    return [(each.method, each.resource.canonical) for each in served if each.method != "HEAD"]


def routes():
    site, settings = StatusPage(MagicMock()), Settings(clues={"pool": "rack"}, status_page={})
    served = {
        "agent": _of_agent(),
        "clues": _listened_to(listener, clues.clues_interface, settings, MagicMock(), site),
        "monitoring": _of_monitoring(),
        "status-page": _listened_to(listener, page.status_page, settings.status_page, site),
        "supervisor": [(each.method, each.path) for each in supervisor.routes(MagicMock())],
        "webhook": _of_webhook(),
    }
    interface = {
        f"{name} {method} {path}": {}
        for name, pairs in served.items()
        for method, path in pairs
        # Only the page itself asks for these.
        if not path.startswith("/assets/")
    }
    # It takes no token, so it is answered before the table is asked.
    interface["clues xml-rpc version"] = {}
    for name, method in METHODS.items():
        interface |= of_method(f"clues xml-rpc {name}", method)
    return interface


def of_method(name, method):
    """XML-RPC passes arguments by place, and their names are not seen."""
    signature = inspect.signature(method)
    interface = {name: {"returns": signature.return_annotation.__name__}}
    for place, each in enumerate(list(signature.parameters.values())[1:], 1):
        traits = {"required": True} if each.default is each.empty else {"default": each.default}
        interface[f"{name} argument-{place}"] = traits
    return interface
