"""Access control, and the limit on the bytes of all requests in progress."""

import hmac
import re
from functools import lru_cache

from pydantic import SecretStr
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

from nearwise_service.dashboard.files import PAGES
from nearwise_service.errors import Busy
from nearwise_service.settings import Settings, is_loopback

HEALTH = ("/healthz", "/readyz")
HOST = re.compile(r"\[([^\]]*)\](?::\d*)?|([^:]*)(?::\d*)?")


class Guard:
    """ASGI middleware for the keys, the Host and Origin headers, and the waiting bytes."""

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
        if self._api_key:
            self._check_key(scope, headers)
        else:
            self._check_site(headers)
        held = 0

        def hold(size: int) -> None:
            nonlocal held
            self._admit(size, held)
            held += size

        scope["nearwise.hold"] = hold
        try:
            await self._app(scope, receive, send)
        finally:
            self._waiting_bytes -= held

    def _check_key(self, scope: Scope, headers: dict[bytes, bytes]) -> None:
        scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
        token = token.strip() if scheme.lower() == b"bearer" else b""
        if hmac.compare_digest(token, self._api_key):
            return
        path = _path(scope)
        reads = scope["method"] in ("GET", "HEAD")
        if reads and (path in PAGES or path.startswith("/static/")):
            return
        if not (self._read_key and hmac.compare_digest(token, self._read_key)):
            detail = "Send the service's key in a header: Authorization: Bearer KEY."
            raise HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})
        scope["nearwise.read_only"] = True  # The route knows whether that is enough.

    def _check_site(self, headers: dict[bytes, bytes]) -> None:
        """With no key, keep out other sites' pages, which a browser here could be made to load."""
        host = headers.get(b"host", b"localhost")
        origin = headers.get(b"origin")
        if not (self._settings.no_auth or _names_this_machine(host)):
            detail = "Without a key, only localhost is served. Set NEARWISE_API_KEY on the service."
            raise HTTPException(403, detail)
        if origin is not None and origin.partition(b"://")[2].lower() != host.lower():
            raise HTTPException(403, "A page from another origin may not call this service.")

    def _admit(self, size: int, held: int) -> None:
        others = self._waiting_bytes - held
        if size and others and self._waiting_bytes + size > self._settings.max_waiting_bytes:
            raise Busy(
                "Too many bytes of requests are waiting (NEARWISE_MAX_WAITING_BYTES). "
                "Try again shortly."
            )
        self._waiting_bytes += size


def _path(scope: Scope) -> str:
    """The path below the prefix, if any, under which the application is mounted."""
    path: str = scope["path"]
    return path.removeprefix(scope.get("root_path", ""))


def _token(key: SecretStr | None) -> bytes:
    return key.get_secret_value().encode() if key else b""


@lru_cache(maxsize=16)
def _names_this_machine(host: bytes) -> bool:
    match = HOST.fullmatch(host.decode("latin-1"))
    return match is not None and is_loopback(match[1] or match[2] or "")
