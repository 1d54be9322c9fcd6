"""Who may read the daemon, and who may command it."""

import base64
import hmac
import ipaddress
import socket
from typing import Final
from urllib.parse import urlsplit

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from hypnod.config.mqtt import is_loopback
from hypnod.config.settings import HttpSettings
from hypnod.errors import HypnodError

_PROXY_HEADERS: Final = ("Forwarded", "X-Forwarded-For", "X-Real-IP")


class Access:
    """The password and the host names that are in force."""

    def __init__(self, http: HttpSettings) -> None:
        self._listens_on = http.host
        self.update(http)

    def update(self, http: HttpSettings) -> None:
        """A reload cannot move the listener, so it cannot take the password off an open one."""
        password = http.password()
        if not password and not is_loopback(self._listens_on):
            raise HypnodError(f"http: the daemon listens on {self._listens_on}: keep a password")
        machine = socket.gethostname()
        names = ("localhost", machine, f"{machine}.local", self._listens_on, *http.allowed_hosts)
        self._hosts = {_host(name) for name in names} - {""}
        self._token = base64.b64encode(f"{http.username}:{password}".encode()) if password else None

    def admits(self, request: web.Request) -> bool:
        if self._token is None:
            return True
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        matches = hmac.compare_digest(token.strip().encode(errors="replace"), self._token)
        return matches and scheme.lower() == "basic"

    def may_command(self, request: web.Request) -> bool:
        """Without a password, only on this machine. Proxied requests count as remote."""
        proxied = any(header in request.headers for header in _PROXY_HEADERS)
        local = is_loopback(request.remote or "") and is_loopback(_host(request.host))
        return self._token is not None or (local and not proxied)

    def middleware(self) -> Middleware:
        @web.middleware
        async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
            self._check_site(request)
            if not self.admits(request):
                # For the page's own requests, avoid the browser's prompt: it would freeze the
                # page with patient data on screen.
                scheme = "Page" if "X-Requested-With" in request.headers else "Basic"
                challenge = f'{scheme} realm="hypnod", charset="UTF-8"'
                raise web.HTTPUnauthorized(headers={"WWW-Authenticate": challenge})
            return await handler(request)

        return check

    def _check_site(self, request: web.Request) -> None:
        """Refuse a foreign Origin, and a Host that someone else could point at this machine."""
        # Prometheus scrapes under whatever name it was given. A password, which a browser sends to
        # no other name, makes that safe; without one the metrics need the check: they hold stages.
        any_host = ("/healthz", "/metrics") if self._token else ("/healthz",)
        host = _host(request.host)
        if not (request.path in any_host or host in self._hosts or _is_address(host)):
            raise web.HTTPForbidden(text="Unknown host name: add it to http.allowed_hosts.\n")
        origin = request.headers.get("Origin")
        if origin is not None and origin.lower().partition("://")[2] != request.host.lower():
            raise web.HTTPForbidden(text="Requests from other sites are refused.\n")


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
