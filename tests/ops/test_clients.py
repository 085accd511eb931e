"""Clients that vanish during a request."""

import socket
import struct

import pytest

from tests.ops.ledger import COLUMNS, Audit, Ledger
from tests.ops.workers import working


def as_csv(write):
    rows = zip(write.body["rows"], write.body["labels"], strict=True)
    lines = [[*COLUMNS, "label"], *([*row, label] for row, label in rows)]
    return "".join(",".join(map(str, line)) + "\n" for line in lines).encode()


def head(write, framing):
    headers = {"Host": "localhost", "Content-Type": "text/csv", **write.headers, **framing}
    lines = [f"POST {write.path} HTTP/1.1", *(f"{name}: {text}" for name, text in headers.items())]
    return ("\r\n".join(lines) + "\r\n\r\n").encode()


def send_and_vanish(worker, data, reset):
    with socket.create_connection(("127.0.0.1", worker.port)) as client:
        client.sendall(data)
        worker.http.get("/healthz")  # By its answer, the worker has had the bytes.
        if reset:
            client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


@pytest.mark.parametrize("reset", [False, True], ids=["closed", "reset"])
def test_a_dropped_upload_counts_only_when_it_is_whole_and_then_once(reset):
    with working(None) as worker:
        ledger = Ledger(worker.http)
        write = ledger.draft("models", 1000)
        body = as_csv(write)
        half = body[: body.index(b"\n", len(body) // 2) + 1]  # A sound file in itself.
        counted = head(write, {"Content-Length": len(body)})
        chunked = head(write, {"Transfer-Encoding": "chunked"})
        send_and_vanish(worker, counted + half, reset)
        send_and_vanish(worker, chunked + b"%x\r\n%b\r\n" % (len(half), half), reset)
        assert ledger.audit(worker.http) == Audit()

        send_and_vanish(worker, counted + body, reset)
        headers = write.headers | {"Content-Type": "text/csv"}
        assert worker.http.post(write.path, content=body, headers=headers).is_success
        ledger.acknowledged.append((write.kind, write.serials))
        assert worker.stop() == 0
        assert "Traceback" not in worker.log()
        worker.start()
        assert ledger.audit(worker.http) == Audit()
