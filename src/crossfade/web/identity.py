"""Decides who a request is from, before any route sees it."""

import re
import secrets
from typing import Any
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from crossfade.chat.visitors import OWNER, Visitor
from crossfade.sdk import UserError
from crossfade.web.errors import error_response
from crossfade.web.sockets import is_loopback

_COOKIE = "crossfade_guest"
_COOKIE_SECONDS = 400 * 24 * 3600  # The longest that browsers allow.
_FORWARDING = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-forwarded-proto", "x-real-ip", "via")


class Identity:
    """Sets `request.state.visitor`: the owner for a local request, and a guest for a forwarded one."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        connection = HTTPConnection(scope)
        if refusal := _refusal(connection.headers):
            return await error_response(UserError(refusal, code="forbidden"))(scope, receive, send)

        state: dict[str, Any] = scope.setdefault("state", {})
        if not any(name in connection.headers for name in _FORWARDING):
            state["visitor"] = OWNER
            return await self._app(scope, receive, send)

        token = connection.cookies.get(_COOKIE, "")
        if not re.fullmatch("[0-9a-f]{32}", token):
            token = secrets.token_hex(16)
            send = _setting_cookie(send, token)
        state["visitor"] = Visitor.guest(token)
        return await self._app(scope, receive, send)


def _refusal(headers: Headers) -> str | None:
    """Any web page can make a browser call this port, directly or under a name that points here."""
    host = headers.get("host", "")
    try:
        name = urlsplit(f"//{host}").hostname or ""
    except ValueError:
        name = ""
    if not is_loopback(name):
        return "Crossfade answers only under a local address, such as 127.0.0.1 or localhost."
    if "origin" in headers and headers["origin"].partition("://")[2] != host:
        return "Crossfade does not answer requests from other web pages."
    return None


def _setting_cookie(send: Send, token: str) -> Send:
    async def send_with_cookie(message: Message) -> None:
        if message["type"] == "http.response.start":
            cookie = f"{_COOKIE}={token}; Max-Age={_COOKIE_SECONDS}; Path=/; HttpOnly; SameSite=Lax"
            MutableHeaders(scope=message).append("set-cookie", cookie)
        await send(message)

    return send_with_cookie
