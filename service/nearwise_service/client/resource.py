"""What models, monitors and fleets have in common."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from http import HTTPStatus
from os import PathLike
from pathlib import Path
from typing import IO, Any, ClassVar, Generic, TypeVar, cast

from nearwise_service.client.transport import ServiceError, Transport, route

State = TypeVar("State")
File = str | PathLike[str]

BATCH_ROWS = 2000
BINARY = {"Content-Type": "application/octet-stream"}


class Named(Generic[State]):
    """Something in the service, by its name. A method raises `ServiceError` if it is refused."""

    _collection: ClassVar[str]

    def __init__(self, client: Transport, name: str) -> None:
        self.name = name
        self._client = client
        self._path = route(self._collection, name)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r} at {self._client.url}>"

    def exists(self) -> bool:
        """Return whether the service has it."""
        return bool(self._client.find(self._path))

    def state(self) -> State:
        """Return its settings, counts and warnings."""
        return cast(State, self._call("GET"))

    def create(self, **settings: Any) -> State:
        """Create it with the HTTP API's settings. It may exist already, with the same ones."""
        return cast(State, self._call("PUT", body=settings))

    def configure(self, **settings: Any) -> State:
        """Change the given settings, and leave the others."""
        return cast(State, self._call("PATCH", body=settings))

    def delete(self) -> None:
        """Remove it, with all that it stores. It is no error if it does not exist."""
        try:
            self._call("DELETE")
        except ServiceError as error:
            if error.status != HTTPStatus.NOT_FOUND:  # As it is after an answer was lost.
                raise

    def _call(self, method: str, path: str = "", body: Any = None, **options: Any) -> Any:
        return self._client.call(method, f"{self._path}{path}", body, **options)

    def _ask(self, path: str, body: Any) -> Any:
        """Send a query, which changes nothing though it is a POST."""
        return self._call("POST", path, body, idempotency_key=False)

    def _upload(self, path: str, file: File | bytes, params: dict[str, Any], **options: Any) -> Any:
        content = file if isinstance(file, bytes) else Path(file).read_bytes()
        return self._call("POST", path, content=content, params=params, headers=BINARY, **options)

    def _pages(self, path: str, cursor: str, params: dict[str, Any]) -> Iterator[Any]:
        return self._client.pages(f"{self._path}/{path}", cursor, params)


class Resource(Named[State]):
    """A model or a monitor."""

    def rename(self, name: str) -> State:
        """Give it another name, which this object then goes by."""
        path = route(self._collection, name)
        state = self._call("POST", "/rename", {"name": name})
        self.name = name
        self._path = path
        return cast(State, state)

    def save(self, file: File) -> None:
        """Write its snapshot, which `nearwise.load` reads. The file is replaced once whole."""

        def download() -> None:
            with (
                self._client.stream("GET", f"{self._path}/snapshot") as reply,
                replacing(file) as stream,
            ):
                stream.writelines(reply.iter_bytes())

        self._client.retrying(download)


@contextmanager
def replacing(file: File) -> Iterator[IO[bytes]]:
    """Open a draft beside the file, which takes its place only when it is complete."""
    draft = Path(file).with_name(f".{Path(file).name}.part")
    try:
        with draft.open("wb") as stream:
            yield stream
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)


def in_batches(count: int, send: Callable[[slice], Any]) -> list[Any]:
    """Return the answers to `send` for runs of `count` rows, halving runs that are too large."""
    answers: list[Any] = []
    start = 0
    size = BATCH_ROWS
    while start < count or not answers:
        stop = min(start + size, count)
        try:
            answers.append(send(slice(start, stop)))
            start = stop
        except ServiceError as error:
            if error.status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE and stop - start > 1:
                size = (stop - start) // 2
            elif start:
                where = f"The first {start:,} rows went through. Counting from the next: {error}"
                raise ServiceError(where, error.status, error.retry_after) from error
            else:
                raise
    return answers


def combined(answers: Sequence[dict[str, Any]]) -> Any:
    """Join the answers to a write's batches: counts add up, and lists follow each other."""
    whole = dict(answers[-1])
    for name, value in whole.items():
        if isinstance(value, list):
            whole[name] = [item for answer in answers for item in answer[name]]
        elif type(value) is int and name not in ("version", "upload"):
            whole[name] = sum(answer[name] for answer in answers)
    return whole | {"warnings": list(dict.fromkeys(whole["warnings"]))}
