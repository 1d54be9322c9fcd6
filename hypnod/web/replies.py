"""JSON replies, and the headers that every reply carries."""

from typing import Final

from aiohttp import web
from pydantic_core import to_json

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


def refuse(status: int, why: str) -> web.Response:
    return respond({"error": why}, status)


async def add_headers(_: web.Request, response: web.StreamResponse) -> None:
    """For an application's `on_response_prepare`."""
    for name, value in _HEADERS.items():
        response.headers.setdefault(name, value)
