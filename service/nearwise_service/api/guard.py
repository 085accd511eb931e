"""Access control, and the limits on the bytes of requests."""

import asyncio
import hmac
import re
from collections.abc import Callable
from functools import lru_cache

from fastapi import Response
from pydantic import SecretStr
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from nearwise_service.api.problems import problem, problem_for
from nearwise_service.errors import Busy, TooLarge
from nearwise_service.settings import Settings, is_loopback

HEALTH = ("/healthz", "/readyz")
PAGES = ("/", "/docs", "/favicon.ico")
HOST = re.compile(r"\[([^\]]*)\](?::\d*)?|([^:]*)(?::\d*)?")
UPLOAD_BYTES = 65_536  # A longer body is timed; a timer would slow the shortest requests.
SILENCE_SECONDS = 60


class Guard:
    """ASGI middleware for the keys, the Host and Origin headers, and the limits on bodies."""

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        self._settings = settings
        self._api_key = _token(settings.api_key)
        self._read_key = _token(settings.read_key)
        self._waiting_bytes = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or _path(scope) in HEALTH:
            await self._app(scope, receive, send)
            return
        headers = scope["nearwise.headers"] = dict(scope["headers"])
        refusal = self._check_key(scope, headers) if self._api_key else self._check_site(headers)
        held = 0

        def hold(size: int) -> None:
            nonlocal held
            self._admit(size, held)
            held += size

        try:
            if refusal is None and b"content-length" in headers:
                self._check_size(size := int(headers[b"content-length"]))
                hold(size)
        except (TooLarge, Busy) as error:
            refusal = problem_for(error)
        if b"transfer-encoding" in headers:
            receive = self._counting(_timed(receive), hold)
        elif held > UPLOAD_BYTES:
            receive = _timed(receive)
        scope["nearwise.hold"] = hold
        try:
            await (refusal or self._app)(scope, receive, send)
        finally:
            self._waiting_bytes -= held

    def _check_key(self, scope: Scope, headers: dict[bytes, bytes]) -> Response | None:
        scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
        token = token.strip() if scheme.lower() == b"bearer" else b""
        if hmac.compare_digest(token, self._api_key):
            return None
        path, reads = _path(scope), scope["method"] in ("GET", "HEAD")
        if reads and (path in PAGES or path.startswith("/static/")):
            return None
        if not (self._read_key and hmac.compare_digest(token, self._read_key)):
            detail = "Send the service's key in a header: Authorization: Bearer KEY."
            return problem(401, detail, {"WWW-Authenticate": "Bearer"})
        scope["nearwise.read_only"] = True  # The route knows whether that is enough.
        return None

    def _check_site(self, headers: dict[bytes, bytes]) -> Response | None:
        """With no key, keep out other sites' pages, which a browser here could be made to load."""
        host, origin = headers.get(b"host", b"localhost"), headers.get(b"origin")
        if not (self._settings.no_auth or _names_this_machine(host)):
            detail = "Without a key, only localhost is served. Set NEARWISE_API_KEY on the service."
            return problem(403, detail)
        if origin is not None and origin.partition(b"://")[2].lower() != host.lower():
            return problem(403, "A page from another origin may not call this service.")
        return None

    def _check_size(self, size: int) -> None:
        if size > (limit := self._settings.max_body_bytes):
            raise TooLarge(
                f"The body is over {limit:,} bytes (NEARWISE_MAX_BODY_BYTES). "
                "Send it in parts, as `nearwise send` does."
            )

    def _admit(self, size: int, held: int) -> None:
        others = self._waiting_bytes - held
        if size and others and self._waiting_bytes + size > self._settings.max_waiting_bytes:
            raise Busy(
                "Too many bytes of requests are waiting (NEARWISE_MAX_WAITING_BYTES). "
                "Try again shortly."
            )
        self._waiting_bytes += size

    def _counting(self, receive: Receive, hold: Callable[[int], None]) -> Receive:
        """Apply the limits to a body of undeclared length as it arrives."""
        received = 0

        async def counted() -> Message:
            nonlocal received
            message = await receive()
            size = len(message.get("body", b""))
            received += size
            self._check_size(received)
            hold(size)
            return message

        return counted


def _path(scope: Scope) -> str:
    """The path below the prefix, if any, under which the application is mounted."""
    path: str = scope["path"]
    return path.removeprefix(scope.get("root_path", ""))


def _timed(receive: Receive) -> Receive:
    """Give up on a silent upload: a client that vanishes would hold its share of bytes for ever."""

    async def timed() -> Message:
        try:
            async with asyncio.timeout(SILENCE_SECONDS):
                return await receive()
        except TimeoutError:
            return {"type": "http.disconnect"}

    return timed


def _token(key: SecretStr | None) -> bytes:
    return key.get_secret_value().encode() if key else b""


@lru_cache(maxsize=16)
def _names_this_machine(host: bytes) -> bool:
    match = HOST.fullmatch(host.decode("latin-1"))
    return match is not None and is_loopback(match[1] or match[2] or "")
