"""The review screen on a server of its own, with the ward page's rules of access."""

import asyncio
import signal
from collections.abc import Callable
from typing import Final

from aiohttp import web

from hypnod.config.settings import HttpSettings
from hypnod.errors import HypnodError
from hypnod.reports.report import report_on
from hypnod.review.routes import ReviewRoutes
from hypnod.review.screen import Screen
from hypnod.review.session import Review
from hypnod.web.access import Access
from hypnod.web.replies import REPORT_POLICY, add_headers, refuse

_MAX_BODY_BYTES: Final = 4096


def application(review: Review, access: Access) -> web.Application:
    screen = Screen(review, "report.html", review.reviewer)

    def page() -> bytes:
        from hypnod.reports.page import as_html

        return as_html(report_on(review.night))

    async def report(_: web.Request) -> web.Response:
        try:
            body = await asyncio.to_thread(page)
        except HypnodError as error:
            return refuse(409, f"the report cannot be made: {error}")
        headers = {"Content-Security-Policy": REPORT_POLICY}
        return web.Response(body=body, content_type="text/html", charset="utf-8", headers=headers)

    async def home(_: web.Request) -> web.Response:
        raise web.HTTPSeeOther("review/")

    app = web.Application(middlewares=[access.middleware()], client_max_size=_MAX_BODY_BYTES)
    app.on_response_prepare.append(add_headers)
    app.add_routes([web.get("/", home), web.get("/review/report.html", report)])
    ReviewRoutes(access, lambda *_: screen).add_to(app)
    return app


async def serve(review: Review, port: int, on_ready: Callable[[str], object]) -> None:
    """On loopback, until it is interrupted. Port 0 is any free one. `on_ready` gets the link."""
    http, stopped = HttpSettings(), asyncio.Event()
    access = Access(http)
    runner = web.AppRunner(application(review, access), access_log=None, shutdown_timeout=2)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, http.host, port).start()
        except OSError as error:
            raise HypnodError(f"cannot listen on {http.host}:{port}: {error.strerror}") from None
        for number in signal.SIGINT, signal.SIGTERM:
            asyncio.get_running_loop().add_signal_handler(number, stopped.set)
        on_ready(access.link(runner.addresses[0][1], "/review/"))
        await stopped.wait()
    finally:
        await runner.cleanup()
