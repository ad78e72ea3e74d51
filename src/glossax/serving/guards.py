"""Decides who may call the server, and how much they may send."""

import dataclasses
import ipaddress
import secrets
import traceback
from collections.abc import Sequence
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from glossax.messages import LOGGER, UserError

TOKEN_VARIABLE = "GLOSSAX_TOKEN"

UDPIPE_PATHS = ("/process", "/models")
_OPEN_PATHS = ("/", "/health", "/docs", "/openapi.json")  # they hold nothing of the models
_OPEN_FOLDERS = ("/page/", "/static-offline-docs/")

# The drawings of trees have inline styles. The OpenAPI page also has an inline script, and shows no user's text.
_POLICY = "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; frame-ancestors 'none'"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Access:
    token: str | None = None
    is_public: bool = False
    origins: Sequence[str] = ()  # the other sites whose pages may call
    max_bytes: int = 1_000_000  # of a request

    def check(self, host: str) -> None:
        if not (is_local(host) or self.token or self.is_public):
            raise UserError(
                f"on {host} other machines could reach the server; set {TOKEN_VARIABLE} to a secret that callers must "
                "send, or give --public to let anyone call"
            )
        for origin in self.origins:
            parts = urlsplit(origin)
            if origin != f"{parts.scheme}://{parts.netloc}" or not parts.netloc:
                raise UserError(
                    f"--origins: {origin!r} is not the start of a site's address, as https://example.org is"
                )
        if self.max_bytes < 1:
            raise UserError(f"--max_bytes must be above 0, not {self.max_bytes}")


def is_local(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def refusal(path: str, status: int, cause: str) -> Response:
    """UDPipe's clients expect an error as plain text."""
    headers = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}.get(status)
    cause = cause.encode(errors="backslashreplace").decode()
    if path in UDPIPE_PATHS:
        return PlainTextResponse(f"{cause}\n", status, headers)
    return JSONResponse({"detail": cause}, status, headers)


class Guard:
    """ASGI middleware. A request's body reaches the application only whole, and within the limit."""

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        path, headers = scope["path"], Headers(scope=scope)

        async def send_safely(message: Message) -> None:
            if message["type"] == "http.response.start":
                policy = _POLICY + ("; script-src 'self' 'unsafe-inline'" if path == "/docs" else "")
                added = {"Content-Security-Policy": policy, "X-Content-Type-Options": "nosniff"}
                MutableHeaders(scope=message).update(added | {"Cache-Control": "no-store"})
            await send(message)

        if objection := self._objection(path, headers):
            return await refusal(path, *objection)(scope, receive, send_safely)
        body = await self._body(scope, headers, receive)
        if body is None:
            cause = f"the limit for a request is {self._access.max_bytes:,} bytes; send the text in parts"
            return await refusal(path, 413, cause)(scope, receive, send_safely)

        unread = [{"type": "http.request", "body": body}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        try:
            await self._app(scope, replay, send_safely)
        except Exception as error:  # its message could quote the user's text, so only its place is logged
            LOGGER.error(f"{type(error).__name__} in a request\n{''.join(traceback.format_tb(error.__traceback__))}")
            await refusal(path, 500, "the server failed on this request")(scope, receive, send_safely)

    def _objection(self, path: str, headers: Headers) -> tuple[int, str] | None:
        access, host, origin = self._access, headers.get("host", ""), headers.get("origin")
        # Another site can point a name of its own at this machine, and so pass for the server's own page.
        if not (access.token or access.is_public or is_local(_without_port(host))):
            return 403, f"this server answers only as localhost; for other names it needs {TOKEN_VARIABLE} or --public"
        if path in _OPEN_PATHS or path.startswith(_OPEN_FOLDERS):
            return None
        site = headers.get("sec-fetch-site")
        is_foreign = site not in ("same-origin", "none") if site else origin and origin.partition("://")[2] != host
        if is_foreign and origin not in access.origins:
            return 403, "pages of other sites may not call this server, unless --origins lists them"
        scheme, _, token = headers.get("authorization", "").partition(" ")
        if access.token and not (
            scheme.lower() == "bearer" and secrets.compare_digest(token.encode("latin-1"), access.token.encode())
        ):
            return 401, "this server needs its token, in the header `Authorization: Bearer TOKEN`"
        return None

    async def _body(self, scope: Scope, headers: Headers, receive: Receive) -> bytes | None:
        """Returns None as soon as the request is known to be too large."""
        room = self._access.max_bytes - len(scope["query_string"])
        if int(headers.get("content-length", 0)) > room:
            return None
        body, has_more = bytearray(), True
        while has_more and len(body) <= room:
            message = await receive()
            body += message.get("body", b"")
            has_more = message.get("more_body", False)
        return bytes(body) if len(body) <= room else None


def _without_port(host: str) -> str:
    return host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
