"""The HTTP client that the command line and the bridges share."""

from typing import Any, Self
from urllib.parse import quote

import httpx
import orjson

TIMEOUT = httpx.Timeout(300, connect=10)
TRANSIENT_STATUSES = {408, 429, 502, 503, 504}
LOOPBACK = {"127.0.0.1", "localhost", "::1"}


class ServiceError(Exception):
    """The service refused a request, or gave no answer (`status` is then None)."""

    def __init__(self, detail: str, status: int | None = None, retry_after: float = 0) -> None:
        super().__init__(detail)
        self.status = status
        self.retry_after = retry_after

    @property
    def transient(self) -> bool:
        """Whether the same request may succeed later."""
        return self.status is None or self.status in TRANSIENT_STATUSES


class Client:
    """Calls routes under /v1 and raises `ServiceError` for anything but success."""

    def __init__(self, url: str, key: str | None = None) -> None:
        self.url = url.rstrip("/") if "://" in url else f"http://{url.rstrip('/')}"
        try:
            base = httpx.URL(f"{self.url}/v1/")
        except httpx.InvalidURL as error:
            raise ValueError(f"{url!r} is not a URL: {error}.") from error
        if base.scheme not in ("http", "https") or not base.host:
            raise ValueError(f"{url!r} is not a URL like http://127.0.0.1:8000.")
        if key and not (key.isascii() and key.isprintable() and key == key.strip()):
            raise ValueError("The key must be printable ASCII, with no space at either end.")
        self._http = httpx.Client(
            base_url=base,
            headers={"Authorization": f"Bearer {key}"} if key else None,
            timeout=TIMEOUT,
            # A proxy from the environment cannot reach this machine's loopback.
            trust_env=base.host not in LOOPBACK,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def call(self, method: str, path: str, body: Any = None, **options: Any) -> Any:
        """Send `body` as JSON (NumPy arrays too; NaN becomes null) and decode the answer."""
        if body is not None:
            options["content"] = orjson.dumps(body, option=orjson.OPT_SERIALIZE_NUMPY)
            options["headers"] = {"Content-Type": "application/json", **options.get("headers", {})}
        content = self.request(method, path, **options).content
        try:
            return orjson.loads(content) if content else None
        except orjson.JSONDecodeError as error:
            raise ServiceError(f"{self.url} does not answer like nearwise.", 200) from error

    def find(self, path: str) -> dict[str, Any]:
        """A resource's description, which is empty if it does not exist."""
        try:
            return dict(self.call("GET", path))
        except ServiceError as error:
            if error.status != httpx.codes.NOT_FOUND:
                raise
            return {}

    def request(self, method: str, path: str, **options: Any) -> httpx.Response:
        """Send a request with httpx's `content`, `params` and `headers`."""
        try:
            reply = self._http.request(method, path, **options)
        except httpx.RequestError as error:
            raise ServiceError(
                f"No answer from {self.url} ({error or type(error).__name__}). "
                "Start the service with `nearwise serve`, or give its address with --url."
            ) from error
        if not reply.is_success:
            wait = reply.headers.get("Retry-After", "")
            raise ServiceError(
                _detail(reply), reply.status_code, int(wait) if wait.isdecimal() else 0
            )
        return reply


def route(*parts: str) -> str:
    """Join the parts of a path, so that a name cannot change the route."""
    for part in parts:
        if "/" in part or not part.strip("."):
            raise ValueError(f"{part!r} cannot be a name. Use letters, digits, '-' and '_'.")
    return "/".join(quote(part, safe="") for part in parts)


def _detail(reply: httpx.Response) -> str:
    try:
        detail = str(reply.json()["detail"])
    except (ValueError, KeyError, TypeError):
        detail = f"The service answered {reply.status_code} {reply.reason_phrase}."
    if reply.status_code == httpx.codes.UNAUTHORIZED:
        detail += " Give the key with --key or NEARWISE_API_KEY."
    return detail
