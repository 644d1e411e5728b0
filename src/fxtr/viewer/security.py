"""Who may read the viewer, and what its pages may do."""

import hashlib
import secrets
import socket
from contextlib import suppress
from dataclasses import dataclass, field
from ipaddress import IPv4Address, IPv6Address, ip_address
from urllib.parse import urlencode, urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fxtr.viewer.accounts import account_of, own_accounts

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:;"
        " connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "X-DNS-Prefetch-Control": "off",
}


@dataclass(frozen=True)
class Access:
    names: frozenset[str]  # besides addresses, which no other site can make its own
    is_loopback: bool
    accounts: frozenset[int] = frozenset()  # the users of this machine who need no token
    token: str = field(default_factory=lambda: secrets.token_urlsafe(24))

    @classmethod
    def for_host(cls, host: str) -> "Access":
        address = _address(host)
        if host == "localhost" or (address is not None and address.is_loopback):
            return cls(frozenset(["localhost"]), True, own_accounts())
        return cls(frozenset(["localhost", host.lower(), socket.gethostname().lower()]), False)

    def knows(self, host_header: str) -> bool:
        """A page on another site can point its own name at this machine, so names are checked."""
        with suppress(ValueError):
            name = urlsplit(f"//{host_header}").hostname or ""
            if (address := _address(name)) is not None:
                return address.is_loopback or not self.is_loopback
            return name in self.names
        return False


class Guard:
    """Refuses foreign hosts and missing tokens, and puts the headers on every response."""

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        await (self._interception(Request(scope)) or self._app)(scope, receive, send_with_headers)

    def _interception(self, request: Request) -> Response | None:
        access = self._access
        if not access.knows(request.headers.get("host", "")):
            names = ", ".join(sorted(access.names))
            return PlainTextResponse(f"Open the viewer by its address, or as: {names}.", 403)
        token = access.token
        # Cookies ignore ports, so each viewer on a host has one with its own name.
        cookie = f"fxtr-{hashlib.sha256(token.encode()).hexdigest()[:8]}"
        if _matches(request.query_params.get("token", ""), token):
            rest = urlencode([x for x in request.query_params.multi_items() if x[0] != "token"])
            path = "/" + request.url.path.lstrip("/\\")
            response = RedirectResponse(f"{path}?{rest}" if rest else path, 303)
            response.set_cookie(cookie, token, httponly=True, samesite="lax")
            return response
        if _matches(request.cookies.get(cookie, ""), token) or self._is_trusted(request.scope):
            return None
        return PlainTextResponse("Open the link, with its token, that `fxtr view` printed.", 401)

    def _is_trusted(self, scope: Scope) -> bool:
        """It gets no cookie, which its browser would send to the servers of other accounts too."""
        accounts, connection = self._access.accounts, scope["state"]["connection"]
        if accounts and connection.get("account") is None:
            connection["account"] = account_of(scope["client"], scope["server"])
        return connection.get("account") in accounts


def _matches(given: str, token: str) -> bool:
    return secrets.compare_digest(given.encode(), token.encode())


def _address(host: str) -> IPv4Address | IPv6Address | None:
    with suppress(ValueError):
        return ip_address(host)
    return None
