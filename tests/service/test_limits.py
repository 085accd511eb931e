import gzip
import json
import socket
from contextlib import contextmanager

import pytest

from nearwise_service.api import http
from tests.servers import in_process, wait_until
from tests.service.conftest import ModelClient

LIMITS = {
    "max_body_bytes": 10_000,
    "max_waiting_bytes": 12_000,
    "max_rows": 100,
    "max_features": 60,
    "max_name_length": 10,
    "max_meta_bytes": 50,
    "max_nesting": 3,
    "max_k": 20,
    "max_resource_bytes": "25MB",
}
LONG = "x" * 11
ROW = {"features": {"a": 1}}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    with in_process(tmp_path_factory.mktemp("limits") / "nearwise.db", **LIMITS) as http:
        model = ModelClient(http)
        model("POST", "/observations", ROW | {"id": "r"})
        yield model


@contextmanager
def stalled_upload(model, framing, start=""):
    """A request that the service has let in, and whose body does not go on."""
    with socket.create_connection(("127.0.0.1", model.http.base_url.port), 60) as client:
        head = f"POST {model.url}/observations HTTP/1.1\r\nHost: localhost\r\n"
        client.sendall(f"{head}Expect: 100-continue\r\n{framing}\r\n\r\n".encode())
        assert client.recv(25) == b"HTTP/1.1 100 Continue\r\n\r\n"
        client.sendall(start.encode())
        yield client


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "variable"),
    [
        ("POST", "/observations", ROW | {"meta": "x" * 10_000}, 413, "BODY_BYTES"),
        ("POST", "/observations", [ROW] * 101, 413, "ROWS"),
        ("POST", "/observations", {"columns": ["a"], "rows": [[1]] * 101}, 413, "ROWS"),
        ("POST", "/observations", [{"features": {n % 55: 1}} for n in range(99)], 413, "BODY"),
        ("POST", "/observations", {"features": [1] * 61}, 422, "FEATURES"),
        ("POST", "/observations", {"features": [1] * 60}, 422, "FEATURES"),
        ("POST", "/observations", {"features": {LONG: 1}}, 422, "NAME_LENGTH"),
        ("POST", "/observations", ROW | {"label": LONG}, 422, "NAME_LENGTH"),
        ("POST", "/observations", ROW | {"id": LONG}, 422, "NAME_LENGTH"),
        ("POST", "/observations", ROW | {"meta": "x" * 49}, 422, "META_BYTES"),
        ("POST", "/observations", ROW | {"meta": [{"a": [[]]}]}, 422, "NESTING"),
        ("PATCH", "/observations/r", {"label": LONG}, 422, "NAME_LENGTH"),
        ("POST", "/constraints", {"kind": "similar", "points": ["r", {LONG: 1}]}, 422, "NAME"),
        ("POST", "/constraints", {"kind": "similar", "points": ["r", [1] * 60]}, 422, "FEATURES"),
        ("POST", "/neighbors", {"point": "r", "k": 21}, 422, "K"),
        ("POST", "/predict", {"point": "r", "k": 21}, 422, "K"),
        ("POST", "/neighbors", [{"point": "r", "k": 20}] * 51, 413, "ROWS"),
        ("POST", "/distance", [{"a": "r", "b": "r"}] * 101, 413, "ROWS"),
        ("PATCH", "", {"memory": 100_000}, 422, "RESOURCE_BYTES"),
        ("PUT", "", {"memory": 100_000}, 422, "RESOURCE_BYTES"),
    ],
)
def test_past_a_limit_the_answer_names_it(model, method, path, body, status, variable):
    before = model.snapshot()
    assert f"NEARWISE_MAX_{variable}" in model(method, path, body, status)
    assert model.snapshot() == before


def test_a_short_request_cannot_ask_for_a_huge_answer(model):
    other = ModelClient(model.http)
    other(
        "POST",
        "/observations",
        [{"features": [n] * 10, "id": n, "meta": "x" * 48} for n in range(20)],
    )
    assert "values" in other("POST", "/transform", [{"point": 0}] * 63, 413)
    assert "meta" in other("POST", "/neighbors", [{"point": 0, "k": 20}] * 41, 413)
    assert len(other("POST", "/neighbors", [{"point": 0, "k": 20}] * 40)) == 40


def test_a_request_at_the_limits_is_taken(model):
    other = ModelClient(model.http)
    edge = {"features": [1] * 60, "label": LONG[1:], "id": LONG[1:], "meta": [{"a": ["x" * 38]}]}
    other("POST", "/observations", edge)
    other("POST", "/observations", [{"features": {"0": 1}}] * 100)
    assert len(other("POST", "/neighbors", {"point": LONG[1:], "k": 20})["neighbors"]) == 20


def test_new_features_cannot_grow_a_model_past_its_limit(model):
    other = ModelClient(model.http)
    other("PUT", body={"memory": 20_000}, status=201)
    assert "RESOURCE_BYTES" in other("POST", "/observations", {"features": [1] * 50}, 422)


def test_a_models_own_snapshot_is_restored_whatever_the_limit_on_bodies(model):
    other, restored = ModelClient(model.http), ModelClient(model.http)
    for start in range(0, 500, 100):
        other(
            "POST", "/observations", [{"features": [1] * 10, "id": start + n} for n in range(100)]
        )
    snapshot = other.snapshot()
    assert len(snapshot) > LIMITS["max_waiting_bytes"]
    with stalled_upload(model, "Content-Length: 10"):
        assert restored("PUT", "/snapshot", content=snapshot, status=201)["stored"] == 500
    assert "RESOURCE_BYTES" in restored("PUT", "/snapshot", content=bytes(25_000_001), status=413)


def test_a_body_counts_as_it_arrives_and_once_decompressed(model):
    padded = json.dumps(ROW).encode() + b" " * 10_000
    chunks = iter([padded[:6000], padded[6000:]])
    assert "BODY_BYTES" in model("POST", "/observations", content=chunks, status=413)
    packed = {"content": gzip.compress(padded * 100), "headers": {"Content-Encoding": "gzip"}}
    assert "Decompressed" in model("POST", "/observations", status=413, **packed)


def test_a_stalled_upload_holds_its_share_until_its_client_leaves(model):
    def send():
        return model.http.post(f"{model.url}/predict", content=b'{"point": "r"}' + b" " * 5000)

    seen = model("GET")["seen"]
    with stalled_upload(model, "Content-Length: 9000", json.dumps(ROW)):
        refused = send()
        assert (refused.status_code, refused.headers["Retry-After"]) == (429, "1")
    wait_until(lambda: send().status_code == 200)
    assert model("GET")["seen"] == seen


@pytest.mark.parametrize("framing", ["Content-Length: 9000", "Transfer-Encoding: chunked"])
def test_an_upload_that_falls_silent_is_given_up(model, monkeypatch, framing):
    monkeypatch.setattr(http, "UPLOAD_BYTES", 8000)
    monkeypatch.setattr(http, "SILENCE_SECONDS", 0.5)
    with stalled_upload(model, framing, f"2000\r\n{' ' * 8000}") as client:
        assert client.recv(12) == b"HTTP/1.1 400"
        model("POST", "/predict", content=b'{"point": "r"}' + b" " * 5000)


def test_sparse_rows_wait_at_the_size_that_they_take_in_memory(model):
    def send(rows):
        return model.http.post(f"{model.url}-sparse/observations", json=rows).status_code

    with stalled_upload(model, "Content-Length: 10"):
        assert send([{"features": {n: 1}} for n in range(50)]) == 429
        assert send([{"features": {0: 1}}] * 50) == 200
