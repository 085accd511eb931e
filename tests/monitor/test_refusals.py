import itertools

import pytest

from tests.monitor.client import MonitorClient, at, span
from tests.monitor.rig import biased, normal
from tests.servers import in_process

ONE = {"columns": ["a"], "rows": [[1]]}
REFUSALS = [
    ("POST", "/readings", {"values": {"a": "high"}}, 422, "a"),
    ("POST", "/readings", {"values": {"a": True}}, 422, "number"),
    ("POST", "/readings", {"values": {"a": 1e200}}, 422, "a"),
    ("POST", "/readings", ONE | {"rows": [[1e200]]}, 422, "0"),
    ("POST", "/readings", {"value": {"a": 1}}, 422, "value"),
    ("POST", "/readings", {"time": "noon", "values": {}}, 422, "Write it like"),
    ("POST", "/readings", {"time": 1000 * at(0), "values": {}}, 422, "not milliseconds"),
    ("POST", "/readings", {"time": "1066-10-14", "values": {}}, 422, "before"),
    ("POST", "/readings", ONE | {"rows": [[1, 2]]}, 422, "row 0 has 2 values"),
    ("POST", "/readings", ONE | {"times": []}, 422, "1 rows but 0 times"),
    ("POST", "/readings", {"columns": ["a", "a"], "rows": []}, 422, "named twice"),
    ("POST", "/readings?timezone=UTC", ONE, 422, "is for files"),
    ("GET", "/readings?start=9&end=1", None, 422, "before the start"),
    ("GET", "/readings?limit=0", None, 422, "limit"),
    ("DELETE", "/readings", None, 422, "'start', 'end' or both"),
    ("PATCH", "", {"lags": 99}, 422, "lags"),
    ("PATCH", "", {"treatments": {"a": "drop"}}, 422, "treatments"),
    ("POST", "/labels", {"label": "x"}, 422, "either both"),
    ("POST", "/labels", span(0, 9) | {"alarm": 1, "label": "x"}, 422, "either both"),
    ("POST", "/labels", span(0, 9) | {"label": "unknown"}, 422, "name of its own"),
    ("POST", "/labels", span(900, 999) | {"label": "x"}, 422, "No readings"),
    ("POST", "/labels", {"alarm": 9, "label": "x"}, 404, "no alarm 9"),
    ("POST", "/labels", span(0, 9), 422, "either a fault's"),
    ("POST", "/labels", span(0, 9) | {"label": "x", "normal": True}, 422, "either a fault's"),
    ("PATCH", "/labels/9", {"label": "x"}, 404, "no label 9"),
    ("PATCH", "", {"running": {"tag": "a"}}, 422, "above"),
    ("PUT", "/baseline", {"id": 9}, 404, "no baseline 9"),
    ("DELETE", "/baseline/ranges/0", None, 422, "only range"),
    ("DELETE", "/baseline/ranges/1", None, 404, "counted from 0"),
    ("POST", "/rescore", span(9, 0), 422, "before the start"),
    ("POST", "/shelve", {"until": at(0)}, 422, "is past"),
    ("POST", "/rename", {"name": "a/b"}, 422, "name"),
    ("POST", "/alarms/9/acknowledge", None, 404, "no alarm 9"),
    ("POST", "/similar", span(900, 999), 422, "No readings"),
    ("GET", "/events?after=yesterday", None, 422, "not the id of an event"),
]
BODIES = {
    ("PATCH", ""): {"period": 60, "memory": 99, "treatments": {"a": "level"}, "retention_days": 9},
    ("POST", "/readings"): {"time": at(400), "values": {"a": 1}},
    ("POST", "/readings?verdicts=true"): ONE | {"times": [at(401)]},
    ("PUT", "/baseline"): {"ranges": [span(0, 99)]},
    ("POST", "/labels"): span(300, 305) | {"label": "x"},
    ("PATCH", "/labels/1"): {"label": "y", "all": True},
    ("PUT", "/baseline?preview=true"): {"id": 1},
    ("POST", "/rescore"): span(300, 305),
    ("POST", "/shelve"): {"until": 2**32, "reason": "x"},
    ("PATCH", "?_=1"): {"running": {"tag": "a", "above": 0, "settle": 1}},
    ("POST", "/similar"): {"alarm": 1, "k": 1},
}
ODD = [None, True, -1, 2**63, 1e308, -1e11, "", "\0", "9999-12-31T23:59:59-23:00", [], [[]], {}]
ODD_TEXT = ["", "-1", "1e999", "nan", "9" * 30, "\0", "0001-01-01T00:00:00+23:00", "0001-01-01"]


def test_a_refusal_names_its_cause_and_changes_nothing(alarmed):
    before = alarmed("GET")
    for method, path, body, status, cause in REFUSALS:
        assert cause in alarmed(method, path, body, status), (path, body)
    assert alarmed("GET") == before


def variants(value):
    """The value with each of its parts, and each key, replaced by something odd."""
    yield from ODD
    if isinstance(value, dict):
        for key, part in value.items():
            yield from (value | {key: odd} for odd in variants(part))
            yield from (value | {odd: part} for odd in ("", "\0"))
    elif isinstance(value, list):
        yield from ([odd] for odd in variants(value[0]))


def test_odd_input_is_never_a_server_error(alarmed):
    http, url = alarmed.http, alarmed.url
    for (method, path), body in BODIES.items():
        for odd in variants(body):
            assert http.request(method, url + path, json=odd).status_code < 500, (path, odd)
    for raw in (b"{", b"\xff", b'{"values": {"a": NaN}}', b'{"values": {"\\ud800": 1}}'):
        assert http.post(f"{url}/readings", content=raw).status_code == 422
    for csv in ("", "time\n", "time,a\n0001-01-01,1\n", "time,a\n1e300,1\n", "a,b\n1,2\n"):
        reply = http.post(f"{url}/readings", content=csv, headers={"Content-Type": "text/csv"})
        assert reply.status_code < 500, csv
    queries = [("/readings", name) for name in ("start", "end", "after", "points", "tags")]
    queries += [("/alarms", name) for name in ("start", "before", "acknowledged")]
    for (path, name), text in itertools.product(queries, ODD_TEXT):
        assert http.get(url + path, params={name: text}).status_code < 500, (path, name, text)
    assert alarmed("GET")["seen"] >= 340


def test_empty_requests_and_a_monitor_without_tags(monitor):
    for body in ([], {"columns": ["a"], "rows": []}):
        assert monitor("POST", "/readings", body)["accepted"] == 0
    monitor("POST", "/readings", [{"time": at(row), "values": {}} for row in range(60)])
    assert "No tag" in monitor.set_baseline(0, 59, status=422)
    assert "baseline" in monitor("POST", "/similar", span(0, 59), 422)
    assert "no values" in monitor("POST", "/labels", span(0, 59) | {"label": "x"}, 422)


@pytest.fixture
def limited(tmp_path):
    store = tmp_path / "nearwise.db"
    limits = {"max_rows": 100, "max_tags": 6, "max_name_length": 8, "max_k": 3}
    with in_process(store, max_resource_bytes="20MB", max_clock_skew_seconds=1, **limits) as http:
        yield MonitorClient(http)


def test_each_limit_names_its_setting(limited):
    limited.send(normal(100))
    limited.send(normal(100, seed=1))
    limited.send(biased(20, 1))
    refusals = {
        "ROWS": limited.send(normal(101), status=413),
        "TAGS": limited("POST", "/readings", {"values": {"g": 1}}, 422),
        "NAME_LENGTH": limited("POST", "/labels", span(0, 9) | {"label": "x" * 9}, 422),
        "K": limited("POST", "/similar", span(0, 9) | {"k": 4}, 422),
        "RESOURCE_BYTES": limited("PATCH", "", {"memory": 1_000_000}, 413),
        "CLOCK_SKEW": limited("POST", "/readings", {"time": 4e9, "values": {}}, 422),
    }
    for name, detail in refusals.items():
        assert f"NEARWISE_MAX_{name}" in detail
    assert "more than 100 readings" in limited("POST", "/similar", span(0, 100) | {"k": 1}, 413)
    baseline = limited.set_baseline(0, 100)
    assert (baseline["rows"], baseline["judged"]) == (101, 119)
