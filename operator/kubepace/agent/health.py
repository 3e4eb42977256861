"""Serves /healthz on loopback."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from aiohttp import web

from kubepace.adapters.errors import MistakeError


@asynccontextmanager
async def serving_health(port: int, is_healthy: Callable[[], bool]) -> AsyncIterator[None]:
    async def answer(_: web.Request) -> web.Response:
        if is_healthy():
            return web.Response(text="ok\n")
        return web.Response(status=503, text="the loop is stuck\n")

    app = web.Application()
    app.router.add_get("/healthz", answer)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, "127.0.0.1", port).start()
        except OSError as error:
            raise MistakeError("CannotListen", f"--health-port: {error.strerror}") from None
        yield
    finally:
        await runner.cleanup()
