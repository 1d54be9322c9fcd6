"""Who may read a page, and who may change something through it.

One of three rules is in force: a password, which every request needs; by default a key, which all
but the monitoring paths need; or, with `http.open`, neither.
"""

import base64
import hmac
import ipaddress
import socket
import time
from collections.abc import Callable
from typing import Final
from urllib.parse import urlsplit

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from hypnod.config.mqtt import is_loopback
from hypnod.config.settings import HttpSettings
from hypnod.errors import HypnodError
from hypnod.web import keys

_PROXY_HEADERS: Final = ("Forwarded", "X-Forwarded-For", "X-Real-IP")
_MONITORING: Final = ("/healthz", "/metrics")
# A screen on a wall must not sign itself out in the night. Browsers allow no longer than this.
_COOKIE_S: Final = 400 * 86400
_PRIVATE: Final = """<!doctype html>
<html lang="en">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="dark">
<title>Private · hypnod</title>
<h1>This page is private</h1>
<p>Open the link with the key, which hypnod printed as it started.
<p>For the ward page, <code>hypnod open</code> prints that link again. A program sends the key as
<code>Authorization: Bearer KEY</code>.
</html>
"""


class Access:
    """The password or key, and the host names, that are in force.

    `get_key` is called at the start and at each update, and only if a key is needed.
    """

    def __init__(self, http: HttpSettings, get_key: Callable[[], str] = keys.new_key) -> None:
        self._listens_on = http.host
        self._get_key = get_key
        self._used_tickets: set[str] = set()
        self.update(http)

    def update(self, http: HttpSettings) -> None:
        """Apply new settings.

        A reload cannot move the listener, so one that is open to the network must keep a password.
        """
        password = http.password()
        if not password and not is_loopback(self._listens_on):
            raise HypnodError(f"http: the daemon listens on {self._listens_on}: keep a password")
        machine = socket.gethostname()
        names = ("localhost", machine, f"{machine}.local", self._listens_on, *http.allowed_hosts)
        self._hosts = {_host(name) for name in names} - {""}
        self._basic = password and base64.b64encode(f"{http.username}:{password}".encode()).decode()
        self.key = None if password or http.open else self._get_key()

    def link(self, port: int, path: str = "/") -> str:
        """The address of a page, which signs the browser in if a key is in force."""
        return keys.page_link(self._listens_on, port, self.key, path)

    def admits(self, request: web.Request) -> bool:
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        scheme, token = scheme.lower(), token.strip()
        if self._basic:
            return scheme == "basic" and _same(token, self._basic)
        if self.key is None or (request.path in _MONITORING and not _is_proxied(request)):
            return True
        cookie = request.cookies.get(_cookie_name(request), "")
        return (
            (scheme == "bearer" and _same(token, self.key))
            or _same(request.query.get("key", ""), self.key)
            or _same(cookie, keys.signature(self.key, "cookie"))
        )

    def may_command(self, request: web.Request) -> bool:
        """With neither a password nor a key, only this machine may. A proxy counts as remote."""
        local = is_loopback(request.remote or "") and is_loopback(_host(request.host))
        return bool(self._basic or self.key) or (local and not _is_proxied(request))

    def origin_of(self, request: web.Request) -> str:
        """Where a request came from, for the log. It quotes nothing that the sender wrote."""
        proof = "the password" if self._basic else "the key" if self.key else "no key"
        proxy = "a proxy at " if _is_proxied(request) else ""
        return f"{proxy}{request.remote} over HTTP, with {proof}"

    def middleware(self) -> Middleware:
        @web.middleware
        async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
            self._check_site(request)
            is_page = request.path not in _MONITORING and "/api/" not in request.path
            if self.key and is_page and "key" in request.query and request.method == "GET":
                return self._sign_in(request, self.key)
            return await handler(request) if self.admits(request) else self._refusal(request)

        return check

    def _sign_in(self, request: web.Request, key: str) -> web.Response:
        """Trade the link's key for a cookie, and take it out of the address bar."""
        if not (self._takes_ticket(request, key) or self.admits(request)):
            return self._refusal(request)
        url = request.rel_url.without_query_params("key")
        # The address is relative, because a proxy may serve the page under a path of its own.
        location = f"./{url.raw_name}?{url.raw_query_string}".removesuffix("?")
        response = web.Response(status=303, headers={"Location": location})
        name, value = _cookie_name(request), keys.signature(key, "cookie")
        response.set_cookie(name, value, max_age=_COOKIE_S, httponly=True, samesite="Lax")
        return response

    def _takes_ticket(self, request: web.Request, key: str) -> bool:
        given = request.query["key"]
        expires = given.partition(".")[0]
        if not (expires.isdecimal() and len(expires) < 12) or int(expires) < time.time():
            return False
        port = request.get_extra_info("sockname", ("", 0))[1]
        if given in self._used_tickets or not _same(given, keys.ticket(key, port, int(expires))):
            return False
        self._used_tickets.add(given)
        return True

    def _refusal(self, request: web.Request) -> web.Response:
        if self.key:
            headers = {"WWW-Authenticate": 'Bearer realm="hypnod"'}
            if "text/html" in request.headers.get("Accept", ""):
                return web.Response(
                    status=401, headers=headers, text=_PRIVATE, content_type="text/html"
                )
            why = f"send `Authorization: Bearer KEY`; the daemon's is in state_dir/{keys.KEY_FILE}"
            return web.json_response({"error": why}, status=401, headers=headers)
        # For the page's own requests, avoid the browser's prompt: it would freeze the page with
        # patient data on screen.
        scheme = "Page" if "X-Requested-With" in request.headers else "Basic"
        challenge = f'{scheme} realm="hypnod", charset="UTF-8"'
        return web.Response(status=401, headers={"WWW-Authenticate": challenge})

    def _check_site(self, request: web.Request) -> None:
        """Refuse a foreign Origin, and a Host that someone else could point at this machine."""
        # Prometheus scrapes under whatever name it was given. A password, which a browser sends to
        # no other name, makes that safe; without one the metrics need the check: they hold stages.
        any_host = _MONITORING if self._basic else ("/healthz",)
        host = _host(request.host)
        if not (request.path in any_host or host in self._hosts or _is_address(host)):
            raise web.HTTPForbidden(text="Unknown host name: add it to http.allowed_hosts.\n")
        origin = request.headers.get("Origin")
        if origin is not None and origin.lower().partition("://")[2] != request.host.lower():
            raise web.HTTPForbidden(text="Requests from other sites are refused.\n")


def _same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())


def _is_proxied(request: web.Request) -> bool:
    return any(header in request.headers for header in _PROXY_HEADERS)


def _cookie_name(request: web.Request) -> str:
    """A browser shares cookies between a host's ports, and each server there has its own key."""
    port = request.host.rpartition(":")[2]
    return f"hypnod-{port}" if port.isascii() and port.isdecimal() else "hypnod"


def _host(authority: str) -> str:
    try:
        return (urlsplit(f"//{authority}").hostname or "").rstrip(".")
    except ValueError:
        return ""


def _is_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True
