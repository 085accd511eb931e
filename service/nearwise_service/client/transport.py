"""Requests to the service: addresses, keys, errors, and retries that count once."""

import os
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import date
from decimal import Decimal
from numbers import Integral, Real
from typing import Any, Self, TypeVar
from urllib.parse import quote

import httpx
import orjson

T = TypeVar("T")

DEFAULT_URL = "http://127.0.0.1:8000"
CONNECT_SECONDS = 10
FIRST_PAUSE = 0.5
LONGEST_PAUSE = 30.0
TRANSIENT_STATUSES = {408, 429, 502, 503, 504}
LOOPBACK = {"127.0.0.1", "localhost", "::1"}


class ServiceError(Exception):
    """The service refused a request, or gave no answer. The message names the cause.

    Attributes:
        status: The HTTP status, or None if no answer came.
        retry_after: The seconds that the service asks a client to wait.
    """

    def __init__(self, detail: str, status: int | None = None, retry_after: float = 0) -> None:
        super().__init__(detail)
        self.status = status
        self.retry_after = retry_after

    @property
    def transient(self) -> bool:
        """Whether the same request may succeed later."""
        return self.status is None or self.status in TRANSIENT_STATUSES


class Transport:
    """Calls routes under /v1, and raises `ServiceError` for anything but success."""

    def __init__(
        self,
        url: str | None = None,
        key: str | None = None,
        *,
        retries: int = 5,
        timeout: float = 300,
    ) -> None:
        url = url or os.environ.get("NEARWISE_URL") or DEFAULT_URL
        key = key or os.environ.get("NEARWISE_API_KEY")
        self.url = url.rstrip("/") if "://" in url else f"http://{url.rstrip('/')}"
        try:
            base = httpx.URL(f"{self.url}/v1/")
        except httpx.InvalidURL as error:
            raise ValueError(f"{url!r} is not a URL: {error}.") from error
        if base.scheme not in ("http", "https") or not base.host:
            raise ValueError(f"{url!r} is not a URL like {DEFAULT_URL}.")
        if key and not (key.isascii() and key.isprintable() and key == key.strip()):
            raise ValueError("The key must be printable ASCII, with no space at either end.")
        self._retries = retries
        self._has_connected = False
        self._http = httpx.Client(
            base_url=base,
            headers={"Authorization": f"Bearer {key}"} if key else None,
            timeout=httpx.Timeout(timeout, connect=CONNECT_SECONDS),
            # A proxy from the environment cannot reach this machine's loopback.
            trust_env=base.host not in LOOPBACK,
            # SSL_CERT_FILE and SSL_CERT_DIR count for every host.
            verify=httpx.create_ssl_context(trust_env=base.scheme == "https"),
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the connections. Leaving a `with` block does this."""
        self._http.close()

    def call(self, method: str, path: str, body: Any = None, **options: Any) -> Any:
        """Send JSON to any route, with retries, and return the decoded answer.

        Args:
            method: The HTTP method.
            path: What follows `/v1/`.
            body: Anything that JSON holds, with NumPy values and datetimes. NaN becomes null.
            **options: `params` and `headers`. A write gets a new `Idempotency-Key`, so that a retry
                counts once, unless `idempotency_key` gives one, or is False for a request that is
                safe to repeat.
        """
        headers = dict(options.pop("headers", {}))
        key = options.pop("idempotency_key", None)
        if method != "GET" and key is not False:
            headers.setdefault("Idempotency-Key", key or uuid.uuid4().hex)
        if body is not None:
            options["content"] = to_json(body)
            headers.setdefault("Content-Type", "application/json")
        reply = self.retrying(lambda: self.request(method, path, headers=headers, **options))
        return self.decode(reply.content)

    def pages(self, path: str, cursor: str, params: Mapping[str, Any]) -> Iterator[Any]:
        """Yield the items of a list that comes in pages.

        Args:
            path: The route, whose last part names the list in an answer.
            cursor: The parameter that takes a page's `next`.
            params: The other parameters.
        """
        while True:
            page = self.call("GET", path, params=params)
            yield from page[path.rpartition("/")[2]]
            if page["next"] is None:
                return
            params = {**params, cursor: page["next"]}

    def find(self, path: str) -> dict[str, Any]:
        """Return the answer to a GET, or an empty dict for a 404."""
        try:
            return dict(self.call("GET", path))
        except ServiceError as error:
            if error.status != httpx.codes.NOT_FOUND:
                raise
            return {}

    def request(self, method: str, path: str, **options: Any) -> httpx.Response:
        """Send a request once, with httpx's `content`, `params` and `headers`."""
        with self.stream(method, path, **options) as reply:
            reply.read()
        return reply

    @contextmanager
    def stream(
        self, method: str, path: str, params: Mapping[str, Any] | None = None, **options: Any
    ) -> Iterator[httpx.Response]:
        """Send a request once, in a `with` block that reads the answer as it comes."""
        query = {name: _in_query(value) for name, value in given(**params or {}).items()}
        try:
            with self._http.stream(method, path, params=query or None, **options) as reply:
                self._has_connected = True
                if not reply.is_success:
                    raise _refusal(reply)
                yield reply
        except httpx.RequestError as error:
            self._has_connected |= not isinstance(error, httpx.ConnectError | httpx.ConnectTimeout)
            raise ServiceError(
                f"No answer from {self.url} ({error or type(error).__name__}). "
                "Start the service with `nearwise serve`, or give its address with --url or "
                "NEARWISE_URL."
            ) from error

    def retrying(self, attempt: Callable[[], T]) -> T:
        """Return what `attempt` returns, calling it again after each failure that may pass."""
        for failures in range(self._retries):
            try:
                return attempt()
            except ServiceError as error:
                # An address that has never connected is more likely wrong than down.
                if not (error.transient and self._has_connected):
                    raise
                time.sleep(min(max(FIRST_PAUSE * 2**failures, error.retry_after), LONGEST_PAUSE))
        return attempt()

    def decode(self, content: bytes | str) -> Any:
        """Return an answer's JSON, or None if it is empty."""
        try:
            return orjson.loads(content) if content else None
        except orjson.JSONDecodeError as error:
            raise ServiceError(f"{self.url} does not answer like nearwise.", 200) from error


def route(*parts: str) -> str:
    """Join the parts of a path, so that a name cannot change the route."""
    for part in parts:
        if "/" in part or not part.strip("."):
            raise ValueError(f"{part!r} cannot be a name. Use letters, digits, '-' and '_'.")
    return "/".join(quote(part, safe="") for part in parts)


def given(**fields: Any) -> dict[str, Any]:
    """Leave out the fields that are None, so that the service applies its defaults."""
    return {name: value for name, value in fields.items() if value is not None}


def to_json(body: Any) -> bytes:
    options = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS
    return orjson.dumps(body, default=_plain, option=options)


def _plain(value: Any) -> Any:
    """Stand in for what orjson leaves: numbers such as `Decimal`, times, series and sets."""
    if is_pandas_na(value):
        return None
    if isinstance(value, Real | Decimal):
        return int(value) if isinstance(value, Integral) else float(value)
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, Mapping):
        return dict(value)
    return value.tolist() if hasattr(value, "tolist") else list(value)


def is_pandas_na(value: object) -> bool:
    """Whether it is the gap in a column of one of pandas' nullable types."""
    return type(value).__name__ == "NAType"


def _in_query(value: Any) -> Any:
    return to_json(value).decode() if isinstance(value, Mapping) else value


def _refusal(reply: httpx.Response) -> ServiceError:
    try:
        detail = str(orjson.loads(reply.read())["detail"])
    except (ValueError, KeyError, TypeError):
        detail = f"The service answered {reply.status_code} {reply.reason_phrase}."
    if reply.status_code == httpx.codes.UNAUTHORIZED:
        detail += " Give the key with --key or NEARWISE_API_KEY."
    wait = reply.headers.get("Retry-After", "")
    return ServiceError(detail, reply.status_code, int(wait) if wait.isdecimal() else 0)
