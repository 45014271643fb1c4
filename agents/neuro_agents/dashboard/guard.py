"""Middleware that refuses requests from other sites' pages, and oversized ones."""

from collections.abc import Collection
from http import HTTPStatus
from typing import NamedTuple
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

LOCAL_NAMES = ("127.0.0.1", "localhost", "::1")
MAX_UPLOAD_BYTES = 2**24
MAX_BODY_BYTES = 2**18
UPLOAD_PATH = "/api/uploads"
SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'; base-uri 'none'; form-action 'self'",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-cache",
}


class Refusal(NamedTuple):
    status: HTTPStatus
    cause: str


class Guard:
    """ASGI middleware. `names` are the host names under which the server may be reached."""

    def __init__(self, app: ASGIApp, names: Collection[str]) -> None:
        self._app = app
        self._names = names

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(SECURITY_HEADERS)
            await send(message)

        refusal = None if scope["type"] == "lifespan" else self._refusal(scope["path"], Headers(scope=scope))
        if refusal is None:
            await self._app(scope, receive, send_with_headers)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close"})  # before the handshake, so the answer is a 403
        else:
            response = JSONResponse({"detail": refusal.cause}, refusal.status)
            await response(scope, receive, send_with_headers)

    def _refusal(self, path: str, headers: Headers) -> Refusal | None:
        host = headers.get("host", "")
        try:
            name = urlsplit(f"//{host}").hostname
        except ValueError:
            name = None
        if name not in self._names or "@" in host:  # DNS rebinding: another site's name may resolve to this server
            return Refusal(HTTPStatus.FORBIDDEN, f"this server answers only as {', '.join(self._names)}")
        follows_a_link = path == "/" and headers.get("sec-fetch-mode") == "navigate"
        is_cross_site = headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
        own_origin = f"http://{host}"
        if (is_cross_site and not follows_a_link) or headers.get("origin", own_origin) != own_origin:
            return Refusal(HTTPStatus.FORBIDDEN, "requests from other origins are refused")
        if "transfer-encoding" in headers:
            return Refusal(HTTPStatus.LENGTH_REQUIRED, "a request must state its Content-Length")
        limit = MAX_UPLOAD_BYTES if path == UPLOAD_PATH else MAX_BODY_BYTES
        if int(headers.get("content-length", 0)) > limit:
            return Refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"this request may have {limit:,} bytes")
        return None
