"""The HTTP server: `/metrics`, `/healthz` and the ward page."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest

from hypnod.config.settings import HttpSettings
from hypnod.daemon.web.health import Health
from hypnod.daemon.web.monitoring import AlertMetrics, health_report
from hypnod.daemon.web.nights import CorrectOpen
from hypnod.daemon.web.routes import Command, Page
from hypnod.daemon.web.ward import Ward
from hypnod.errors import HypnodError
from hypnod.review.routes import ReviewRoutes, stored_screen
from hypnod.web.access import Access

MAX_BODY_BYTES = 4096


@asynccontextmanager
async def serve_http(
    http: HttpSettings,
    port: int,
    *,
    registry: CollectorRegistry,
    health: Callable[[], Health],
    ward: Ward,
    state_dir: Path,
    ready: asyncio.Event,
    access: Access,
    command: Command,
    correct_open: CorrectOpen,
) -> AsyncIterator[None]:
    async def metrics(_: web.Request) -> web.Response:
        alerts = generate_latest(AlertMetrics(ward))
        body = alerts + await asyncio.to_thread(generate_latest, registry)
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_LATEST})

    async def healthz(_: web.Request) -> web.Response:
        ward.report(health())
        body = health_report(ward)
        return web.json_response(body, status=503 if body["status"] == "failing" else 200)

    @web.middleware
    async def when_ready(request: web.Request, handler: Handler) -> web.StreamResponse:
        """Whoever waits for an answer before sending signals must find the daemon subscribed."""
        await ready.wait()
        return await handler(request)

    middlewares = [access.middleware(), when_ready]
    app = web.Application(middlewares=middlewares, client_max_size=MAX_BODY_BYTES)
    app.add_routes([web.get("/metrics", metrics), web.get("/healthz", healthz)])
    page = Page(ward, state_dir, access, command, correct_open)
    page.add_to(app)
    ReviewRoutes(access, partial(stored_screen, state_dir)).add_to(app)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, http.host, port).start()
        except (OSError, OverflowError) as error:
            raise HypnodError(f"cannot listen on {http.host}:{port} (http.port): {error}") from None
        yield
        await page.leave()
    finally:
        await runner.cleanup()
