import json
from contextlib import suppress
from itertools import product

import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st
from paho.mqtt.client import topic_matches_sub

from nearwise._inputs.times import iso
from nearwise_service.bridges.mqtt.payloads import read_rows, read_tag
from nearwise_service.bridges.mqtt.topics import overlap

NEW_YEAR = 1_767_225_600_000_000


@pytest.mark.parametrize(
    ("payload", "value"),
    [
        (b"12.5", 12.5),
        (b" -1e3\r\n\0", -1000),
        (b'"7"', 7),
        (b"ON", 1),
        (b"false", 0),
        (b"null", None),
        (b"nan", None),
        (b"1e999", None),
        (b'{"Value": 3, "quality": "Good"}', 3),
        (b'{"value": 3, "quality": 192}', 3),
        (b'{"value": 3, "quality": "BadSensorFailure"}', None),
        (b'{"value": 3, "quality": false}', None),
    ],
)
def test_a_tags_value(payload, value):
    assert read_tag("flow", payload) == [(None, {"flow": value})]


@pytest.mark.parametrize("payload", [b"12,5", b"1_2", b"12.5 bar", b"[1]", b'{"v": 1}', b"\xff"])
def test_a_value_is_never_guessed(payload):
    with pytest.raises(ValueError, match=r"^its? "):
        read_tag("flow", payload)


@pytest.mark.parametrize(
    "time",
    [
        *(NEW_YEAR * 1000 // unit for unit in (1, 10**3, 10**6, 10**9)),
        "1767225600.0",
        "2026-01-01T00:00:00Z",
        "2026-01-01 00:00",
        "2025-12-31T19:00:00-05:00",
    ],
)
def test_a_rows_time(time):
    assert read_rows(orjson.dumps({"Timestamp": time, "a": 1})) == [(NEW_YEAR, {"a": 1})]


def test_a_named_time_field_is_required():
    assert read_rows(b'{"at": 1, "time": 5}', "at") == [(1_000_000, {"time": 5})]
    with pytest.raises(ValueError, match="no field 'at'"):
        read_rows(b'{"time": 5}', "at")


def test_a_row_keeps_its_numbers_when_one_is_bad():
    payload = b'{"a": NaN, "b": 1e200, "c": [1], "d": "text", "e": {"f": 2}}'
    assert read_rows(payload) == [(None, {"a": None, "b": None, "e.f": 2})]


NAMES = st.sampled_from(["time", "value", "values", "quality", "", "\ud800", "a"])
LEAVES = st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.just(10**400)


@given(st.dictionaries(NAMES, st.recursive(LEAVES, lambda inner: st.dictionaries(NAMES, inner))))
def test_any_json_is_either_unreadable_or_can_be_sent(content):
    payload, samples = json.dumps(content).encode(), []
    with suppress(ValueError):
        samples += read_rows(payload)
    with suppress(ValueError):
        samples += read_tag("a", payload)
    for time, values in samples:
        assert orjson.loads(orjson.dumps(values)) == values
        assert iso(time or 0).endswith("Z")


def test_filters_overlap_when_paho_finds_a_topic_that_both_match():
    topics = ["/".join(levels) for size in (1, 2, 3) for levels in product("ab", repeat=size)]
    filters = ["#", "a", "+", "a/#", "a/b", "a/+", "+/a", "b/+/a", "+/+/#"]
    for pair in product(filters, repeat=2):
        shared = any(all(topic_matches_sub(one, topic) for one in pair) for topic in topics)
        assert overlap(*pair) == shared, pair
