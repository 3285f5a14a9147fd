"""Let in only the user's own page. The app reads and writes files, and any web site can send to this machine."""

from secrets import compare_digest

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from burstfuse.app.address import HOST

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_HTTP_PORT = 80


class Guard:
    def __init__(self, app: ASGIApp, port: int, key: str) -> None:
        self._app, self._key = app, key
        self._hosts = {name if port == _HTTP_PORT else f"{name}:{port}" for name in (HOST, "localhost")}
        self._cookie = f"burstfuse-{port}"  # Browsers share cookies between ports.

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = HTTPConnection(scope)
        brings_key = self._is_key(request.query_params.get("key"))
        if refusal := self._refusal(request, brings_key):
            await PlainTextResponse(refusal, 403, _HEADERS)(scope, receive, send)
            return

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                headers.setdefault("Cache-Control", "no-store")
                if brings_key:
                    headers.append("Set-Cookie", f"{self._cookie}={self._key}; Path=/; HttpOnly; SameSite=Strict")
            await send(message)

        await self._app(scope, receive, send_with_headers)

    def _refusal(self, request: HTTPConnection, brings_key: bool) -> str | None:
        host = request.headers.get("host")
        if host not in self._hosts or request.headers.get("origin", f"http://{host}") != f"http://{host}":
            return "burstfuse answers only its own page; open the address that it printed."
        # A page on another port of this machine would be sent the cookie too.
        is_ours = request.headers.get("sec-fetch-site", "none") in ("none", "same-origin")
        if not (brings_key or (is_ours and self._is_key(request.cookies.get(self._cookie)))):
            return "This address lacks the key; open the whole address that burstfuse printed."
        return None

    def _is_key(self, given: str | None) -> bool:
        return given is not None and given.isascii() and compare_digest(given, self._key)
