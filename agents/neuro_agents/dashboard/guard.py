"""Keeps other sites' pages, and oversized requests, from reaching the server."""

from collections.abc import Collection
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

LOCAL_NAMES = ("127.0.0.1", "localhost", "::1")
MAX_UPLOAD_BYTES = 2**24
MAX_BODY_BYTES = 2**18
UPLOADS = "/api/uploads"
SAFETY = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'; base-uri 'none'; form-action 'self'",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-cache",
}


class Guard:
    def __init__(self, app: ASGIApp, names: Collection[str]) -> None:
        self._app = app
        self._names = names

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_safely(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(SAFETY)
            await send(message)

        refusal = scope["type"] != "lifespan" and self._refusal(scope["path"], Headers(scope=scope))
        if not refusal:
            await self._app(scope, receive, send_safely)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close"})  # before the handshake, so the answer is a 403
        else:
            await JSONResponse({"detail": refusal[1]}, refusal[0])(scope, receive, send_safely)

    def _refusal(self, path: str, headers: Headers) -> tuple[int, str] | None:
        host = headers.get("host", "")
        try:
            name = urlsplit(f"//{host}").hostname
        except ValueError:
            name = None
        if name not in self._names or "@" in host:  # another site's name may have been made to point here
            return 403, f"this server answers only as {', '.join(self._names)}"
        follows_a_link = path == "/" and headers.get("sec-fetch-mode") == "navigate"
        from_elsewhere = headers.get("sec-fetch-site", "none") not in ("none", "same-origin") and not follows_a_link
        if from_elsewhere or headers.get("origin", f"http://{host}") != f"http://{host}":
            return 403, "requests from other origins are refused"
        if "transfer-encoding" in headers:
            return 411, "a request must state its Content-Length"
        limit = MAX_UPLOAD_BYTES if path == UPLOADS else MAX_BODY_BYTES
        if int(headers.get("content-length", 0)) > limit:
            return 413, f"this request may have {limit:,} bytes"
        return None
