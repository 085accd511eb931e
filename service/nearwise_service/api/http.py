"""What every route does with a request's bytes and an answer's."""

import asyncio
import codecs
import gzip
import hashlib
import io
import json
import re
import zlib
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import Annotated, Any, TypeVar

import orjson
from fastapi import Path, Request, Response
from pydantic import ValidationError
from starlette.requests import ClientDisconnect
from starlette.types import Message

from nearwise.errors import InputError
from nearwise_service.api.problems import describe
from nearwise_service.errors import TooLarge
from nearwise_service.runtime.commit import Transaction
from nearwise_service.runtime.registry import Runtime
from nearwise_service.runtime.resource import Resource, to_json
from nearwise_service.runtime.retries import RequestKey
from nearwise_service.schemas.common import NAME, NAME_RULE

R = TypeVar("R", bound=Resource)
T = TypeVar("T")

Name = Annotated[str, Path(pattern=f"^{NAME.pattern}$", description=NAME_RULE, examples=["demo"])]

# The key of a part of a file: a digest of the whole file, and one of its rows up to here.
FILE_KEY = re.compile(r"file:([0-9a-f]{64})(:.+)")

SMALL_BYTES = 32_768  # Up to here, a hop to a thread costs more than it frees the loop for.
LIVE_BYTES = 256 << 10  # Up to here, it may be one wide query or reading, which waits for no batch.
UPLOAD_BYTES = 65_536  # A longer body is timed; a timer would slow the shortest requests.
SILENCE_SECONDS = 60
BODY_REMEDY = "(NEARWISE_MAX_BODY_BYTES). Send it in parts, as `nearwise send` does."
SNAPSHOT_REMEDY = "(NEARWISE_MAX_RESOURCE_BYTES). Raise that limit to restore this snapshot."
MAX_CONTAINERS = 4_000_000  # Two bytes of JSON can cost a hundred in memory.

# Decoded JSON takes ten times its size, and decoding holds the GIL. So batches take turns.
_batches = ThreadPoolExecutor(1, thread_name_prefix="nearwise-decoding")


def runtime_of(request: Request) -> Runtime:
    runtime: Runtime = request.scope["app"].state["runtime"]
    return runtime


async def off_loop(size: int, work: Callable[..., T], *arguments: object) -> T:
    """Do work on `size` bytes, in a thread if that is enough to hold up other requests."""
    if size <= SMALL_BYTES:
        return work(*arguments)
    threads = _batches if size > LIVE_BYTES else None
    return await asyncio.get_running_loop().run_in_executor(threads, work, *arguments)


def body_size(request: Request) -> int:
    """The bytes that `read_body` has read."""
    return len(request.scope["nearwise.body"])


async def read_body(request: Request) -> bytes:
    """The body, with any `Content-Encoding: gzip` undone. It counts among the waiting bytes."""
    limit = runtime_of(request).limits.max_body_bytes
    body = await _read(request, limit, BODY_REMEDY, request.scope["nearwise.hold"])
    request.scope["nearwise.body"] = body
    return body


@asynccontextmanager
async def snapshot_body(request: Request) -> AsyncIterator[tuple[bytes, RequestKey | None]]:
    """An uploaded snapshot, and its idempotency key.

    It may be as large as a resource, which would leave no waiting bytes for any other request.
    So it is not counted among them, and a worker holds one at a time instead.
    """
    limit = runtime_of(request).limits.max_resource_bytes
    async with request.app.state.restoring:
        body = await _read(request, limit, SNAPSHOT_REMEDY, lambda size: None)
        yield body, request_key(request, body)


async def _read(request: Request, limit: int, remedy: str, hold: Callable[[int], None]) -> bytes:
    def admit(size: int, held: int) -> int:
        if size > limit:
            raise TooLarge(f"The body is over {limit:,} bytes {remedy}")
        hold(size - held)
        return size

    held = admit(int(header(request, b"content-length") or 0), 0)
    timed = held > UPLOAD_BYTES or header(request, b"transfer-encoding")
    body = io.BytesIO()
    more = True
    while more:
        message = await (_receive_in_time(request) if timed else request.receive())
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        body.write(message.get("body", b""))
        if body.tell() > held:
            held = admit(body.tell(), held)
        more = message.get("more_body", False)
    encoding = header(request, b"content-encoding").lower() or "identity"
    if encoding == "identity":
        return body.getvalue()
    if encoding not in ("gzip", "x-gzip"):
        raise InputError(f"Content-Encoding {encoding!r:.40} is not supported. Use gzip, or none.")
    data = await asyncio.to_thread(_gunzip, body.getvalue(), limit + 1)
    if len(data) > limit:
        raise TooLarge(f"Decompressed, the body is over {limit:,} bytes {remedy}")
    hold(len(data))
    return data


async def _receive_in_time(request: Request) -> Message:
    """Give up on a silent upload: a client that vanishes would hold its share of bytes for ever."""
    try:
        async with asyncio.timeout(SILENCE_SECONDS):
            return await request.receive()
    except TimeoutError:
        raise ClientDisconnect from None


def hold(request: Request, size: int) -> None:
    """Count what a body has grown by among the waiting bytes, until its request ends."""
    if size > 0:
        request.scope["nearwise.hold"](size)


def header(request: Request, name: bytes) -> str:
    """Starlette's own lookup raises and catches an error for each header that is absent."""
    value: bytes = request.scope["nearwise.headers"].get(name, b"")
    return value.decode("latin-1")


def _gunzip(body: bytes, most: int) -> bytes:
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(body)) as stream:
            return stream.read(most)
    except (OSError, EOFError, zlib.error):
        raise InputError("The body is not whole gzip data, as Content-Encoding says.") from None


def decode(body: bytes) -> Any:
    """A body as JSON values, or `orjson.JSONDecodeError`."""
    if len(body) > 2 * MAX_CONTAINERS and body.count(b"[") + body.count(b"{") > MAX_CONTAINERS:
        raise TooLarge(
            f"The body has over {MAX_CONTAINERS:,} arrays and objects. Send it in parts."
        )
    return orjson.loads(body.removeprefix(codecs.BOM_UTF8))


def parse(body: bytes, validate: Callable[[Any], T]) -> T:
    """Decode a JSON body and pass it to a pydantic validator. A fault is an `InputError`."""
    try:
        data = decode(body)
    except orjson.JSONDecodeError as error:
        fault = f"{error.msg}, at line {error.lineno}, column {error.colno}"
    else:
        return _validate(data, validate)
    # The lenient parser takes NaN and 1e999, so that the validator can say whose value it is.
    # With a hook in Python, it lets other threads have the GIL.
    try:
        data = json.loads(body, parse_float=lambda text: float(text))
    except (ValueError, RecursionError):
        pass
    else:
        _validate(data, validate)
    raise InputError(f"The body is not valid JSON: {fault}. For a file, set its Content-Type.")


def _validate(data: object, validate: Callable[[Any], T]) -> T:
    try:
        return validate(data)
    except ValidationError as error:
        first = error.errors(include_url=False, include_input=False, include_context=False)[0]
        raise InputError(describe(first, data)) from None


def request_key(request: Request, body: bytes = b"") -> RequestKey | None:
    """The `Idempotency-Key`, if any, with a digest of all that makes this request what it is.

    That includes what `read_body` has read.
    """
    key = header(request, b"idempotency-key")
    if not key:
        return None
    scope = request.scope
    body = body or scope.get("nearwise.body", b"")
    root = scope.get("root_path", "")
    _, version, kind, _, *rest = scope["path"].removeprefix(root).split("/")
    prefix = root if scope["path"].startswith(root) else ""

    def digest(name: str) -> str:
        path = "/".join([prefix, version, kind, name, *rest])
        hashed = hashlib.sha256(ascii((scope["method"], path, scope["query_string"])).encode())
        hashed.update(body)
        return hashed.hexdigest()

    file = FILE_KEY.fullmatch(key)
    series, key = file.groups() if file else (None, key)
    return RequestKey(hashlib.sha256(key.encode()).hexdigest(), digest, series)


async def write(
    request: Request,
    kind: type[R],
    name: str,
    change: Callable[[R, Transaction], T],
    **options: Any,
) -> T:
    """`Runtime.write`, under the request's idempotency key."""
    key = request_key(request)
    return await runtime_of(request).write(kind, name, change, request_key=key, **options)


def respond(answer: object, status: int = 200) -> Response:
    return Response(to_json(answer), status, media_type="application/json")


def download(name: str, snapshot: bytes) -> Response:
    """A snapshot as a file named after its resource."""
    headers = {"Content-Disposition": f'attachment; filename="{name}.nearwise"'}
    return Response(snapshot, headers=headers, media_type="application/octet-stream")
