"""JSON replies, and the headers that every reply carries."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import tzinfo
from typing import Final
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from aiohttp import web
from pydantic_core import to_json

from hypnod.web.access import Access

REPORT_POLICY: Final = (
    "default-src 'none'; img-src data:; style-src 'unsafe-inline'; frame-ancestors 'none'"
)
"""The Content-Security-Policy of an HTML report, which has inline styles and no script."""
_HEADERS: Final = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def encode(value: object) -> bytes:
    return to_json(value, inf_nan_mode="null")


def respond(value: object, status: int = 200) -> web.Response:
    return web.Response(body=encode(value), status=status, content_type="application/json")


def respond_with_each(values: Iterable[object]) -> web.Response:
    """A JSON list, without holding all of its values at once."""
    body = bytearray(b"[")
    for index, value in enumerate(values):
        body += b"," * bool(index) + encode(value)
    body += b"]"
    return web.Response(body=body, content_type="application/json")


def refuse(status: int, why: str) -> web.Response:
    return respond({"error": why}, status)


def refuse_change(request: web.Request, access: Access) -> web.Response | None:
    """The answer to a request that may not change anything, or None if it may."""
    if not access.may_command(request):
        return refuse(403, "from another machine this needs a password: set http.password_file")
    # Another site's form cannot send this type.
    if request.content_type != "application/json":
        return refuse(415, "send application/json")
    return None


async def add_headers(_: web.Request, response: web.StreamResponse) -> None:
    """For an application's `on_response_prepare`."""
    for name, value in _HEADERS.items():
        response.headers.setdefault(name, value)


def zone_of(request: web.Request) -> tzinfo | None:
    """The viewer's time zone. If it is unknown, this machine's is used."""
    with suppress(ZoneInfoNotFoundError, ValueError, OSError):
        return ZoneInfo(request.query.get("zone", ""))
    return None
