import json
from contextlib import suppress
from itertools import product
from zoneinfo import ZoneInfo

import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st
from paho.mqtt.client import topic_matches_sub

from nearwise.data.times import iso, microseconds
from nearwise_service.bridges.mqtt import times
from nearwise_service.bridges.mqtt.payloads import Payloads
from nearwise_service.bridges.mqtt.quality import Quality
from nearwise_service.bridges.mqtt.topics import Topics, overlap
from nearwise_service.signals.quality import is_good

NEW_YEAR = 1_767_225_600_000_000
MS = NEW_YEAR // 1000


def read_rows(payload, *settings, **named):
    payload = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
    samples = Payloads(*settings, **named).read_rows(payload)
    return [(sample.time, sample.values) for sample in samples]


def read_tag(tag, payload):
    return [(sample.time, sample.values) for sample in Payloads().read_tag(tag, payload)]


def tags(payload, **settings):
    return {tag: value for _, row in read_rows(payload, **settings) for tag, value in row.items()}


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
        (b'{"value": 3, "quality": 0}', None),
        (b'{"quality": "bad"}', None),
        (b'{"v": 3, "q": true}', 3),
        (b'{"value": 3, "q": false}', None),
        (b'{"value": 3, "qualityCode": 192}', 3),
        (b'{"value": 3, "qualityCode": 0}', None),
        (b'{"value": 3, "quality": "Good", "quality_code": 24}', None),
        (b'{"value": 3, "statusCode": 0}', 3),
        (b'{"value": 3, "statusCode": "0x00960000"}', 3),
        (b'{"value": 3, "statusCode": 2156658688}', None),
        (b'{"value": 3, "statusCode": -2147483648}', None),
        (b'{"value": 3, "statusCode": 1083179008}', None),
        (b'{"Value": 3, "StatusCode": {"Symbol": "BadNoCommunication"}}', None),
        (b'{"value": 3, "statusCode": {"value": 0}}', 3),
        (b'{"value": 3, "status": "Uncertain"}', None),
        (b'{"value": 3, "status": "running"}', 3),
    ],
)
def test_a_tags_value(payload, value):
    assert read_tag("flow", payload) == [(None, {"flow": value})]


@pytest.mark.parametrize("payload", [b"12,5", b"1_2", b"12.5 bar", b"[]", b'{"v": 1}', b"\xff"])
def test_a_value_is_never_guessed(payload):
    with pytest.raises(ValueError, match=r"^its? "):
        read_tag("flow", payload)


@pytest.mark.parametrize(
    "time",
    [
        *(NEW_YEAR * 1000 // unit for unit in (1, 10**3, 10**6, 10**9)),
        "1767225600.0",
        "1767225600000",
        "20260101",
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
    assert read_rows(payload) == [(None, {"a": None, "b": None, "c[0]": 1, "e.f": 2})]


@pytest.mark.parametrize(
    "payload",
    [
        {"timestamp": MS + 9, "values": [{"id": "a", "v": 1, "q": True, "t": MS}]},
        [{"timestamp": MS, "values": [{"id": "a", "v": 1, "q": True}, {"id": "b", "v": "text"}]}],
        {"id": "a", "v": 1, "q": True, "t": MS},
        [{"tagname": "a", "timestamp": MS, "value": 1}],
        {"TagName": "a", "Timestamp": MS, "TagValue": "1", "Unit": "bar"},
        [{"name": "a", "ts": MS, "value": 1}],
        {"payload": {"metrics": [{"name": "a", "timestamp": MS, "alias": 7, "value": 1}]}},
        [{"NodeId": "a", "Value": 1, "SourceTimestamp": "2026-01-01T00:00:00Z"}],
    ],
)
def test_a_record_names_its_tag(payload):
    assert read_rows(payload) == [(NEW_YEAR, {"a": 1})]


@pytest.mark.parametrize(
    "row",
    [
        {"id": "meter", "v": 230, "q": 12},
        {"id": "meter", "v": 230, "t": 21},
        {"name": "tank", "value": 3},
        {"tag": "line 1", "value": 3, "setpoint": 4},
        {"p": 10, "q": -5},
        {"value": 4, "q": 2.5},
        {"flow": 3, "t_s": 21.5},
        {"flow": 1, "q": 0},
        {"ph": 3.3, "quality": 6},
        {"flow": 1, "status": 3, "statusCode": 4},
    ],
)
def test_a_row_with_fields_named_like_a_records_keeps_them_all(row):
    assert tags(row) == {name: value for name, value in row.items() if not isinstance(value, str)}


@pytest.mark.parametrize(
    ("row", "values"),
    [
        ({"a": 1, "b": 2, "quality": "BAD"}, {"a": None, "b": None}),
        ({"a": 1, "quality": 192}, {"a": 1}),
        (
            {"a": 1, "quality": {"ph": 7, "value": 20}},
            {"a": 1, "quality.ph": 7, "quality.value": 20},
        ),
        ({"a": 1, "quality": "valid"}, {"a": 1}),
        ({"a": 1, "valid": False}, {"a": None}),
        ({"a": 1, "questionable": 1}, {"a": None}),
        ({"a": 1, "questionable": False}, {"a": 1}),
        ({"a": 1, "a_status": "Bad", "b": 2, "b_valid": 1}, {"a": None, "b": 2}),
        ({"a": 1, "good": 0}, {"a": 1, "good": 0}),
        ({"a": 1, "status": "Fault"}, {"a": 1}),
        ({"a": 1, "quality": 24}, {"a": None}),
        ({"a": 1, "statusCode": 0x80000000}, {"a": None}),
        ({"quality": False, "values": {"a": {"b": 1}}}, {"a.b": None}),
        ({"a": 1, "a_quality": "bad", "b": 2, "bQuality": 192}, {"a": None, "b": 2}),
        ({"a": {"value": 1, "q": 0, "ts": MS}, "b": {"value": 2}}, {"a.value": None, "b.value": 2}),
    ],
)
def test_a_rows_quality(row, values):
    assert tags(row) == values


@pytest.mark.parametrize(
    ("row", "bad", "good"),
    [
        ({"a": 1, "b": 2, "quality": {"a": "bad", "b": "good"}}, "a", "b"),
        ({"a": 1, "b": 2, "quality": {"a": 0, "b": 192}}, "a", "b"),
        ({"a": 1, "b": 2, "valid": {"a": False}}, "a", "b"),
        ({"a": 1, "b": 2, "status": {"a": {"Symbol": "Bad"}, "b": "running"}}, "a", "b"),
        ({"a": 1, "b": 2, "qualities": ["bad", "good"]}, "a", "b"),
        ({"values": {"a": 1, "b": 2}, "quality": {"a": "bad"}}, "a", "b"),
        ({"m": {"a": 1, "b": 2}, "quality": {"m": {"a": "bad"}}}, "m.a", "m.b"),
        ({"h": [1, 2], "quality": ["bad", "good"]}, "h[0]", "h[1]"),
        ({"h": [1, 2], "h_quality": [0, 192]}, "h[0]", "h[1]"),
        ({"h": [1], "b": 2, "quality": {"h": "bad"}}, "h[0]", "b"),
        ({"l": [{"id": "a", "v": [1, 2], "q": [False, True]}]}, "a[0]", "a[1]"),
        ({"l": [{"id": "a", "v": 1}, {"id": "b", "v": 2}], "quality": {"a": "bad"}}, "a", "b"),
        ({"l": [{"x": 1}, {"x": 2}], "quality": ["bad", "good"]}, "l[0].x", "l[1].x"),
        ({"time": [MS], "a": [1], "b": [2], "quality": {"a": "bad"}}, "a", "b"),
        ({"m": {"time": [MS], "a": [1], "quality": "bad"}, "b": 2}, "m.a", "b"),
        ({"m": {"a": 1, "quality": {"overall": "bad"}}, "b": 2}, "m.a", "b"),
        ({"m": {"a": 1, "quality": ["good", "bad"]}, "b": 2}, "m.a", "b"),
        ({"m": {"a": 1, "quality": {"validity": "invalid"}}, "b": 2}, "m.a", "b"),
        ({"A": 1, "B": 2, "quality": {"a": "bad", "b": "good"}}, "A", "B"),
        ({"T": 1, "t": 2, "quality": {"T": "bad"}}, "T", "t"),
        ({"value": 1, "b": 2, "quality": {"value": "bad", "b": "good"}}, "value", "b"),
        ({"m": {"a": 1, "b": 2}, "quality": {"m.a": "bad"}}, "m.a", "m.b"),
        ({"a": 1, "b": 2, "meta": {"quality": {"a": "bad"}}}, "a", "b"),
        ({"b": 2, "a": 1, "quality": [{"id": "a", "q": "bad"}, {"id": "b", "q": "ok"}]}, "a", "b"),
        ({"a": 1, "b": 2, "quality": {"a": {"q": 0}, "b": {"q": 192, "test": False}}}, "a", "b"),
        ({"l": [{"id": 1, "x": 1}, {"id": 2, "x": 2}], "quality": {"1": 0}}, "l.1.x", "l.2.x"),
        ({"l": [["a", 1], ["b", 2]], "quality": {"a": "bad"}}, "l.a", "l.b"),
        ({"l": [["a", 1, "bad"], ["b", 2, "good"]]}, "l.a", "l.b"),
        ({"a": [[MS, 1, "bad"]], "b": [[MS, 2, "good"]]}, "a", "b"),
        ({"name": "m", "fields": {"a": 1, "b": 2}, "quality": {"a": 0}}, "fields.a", "fields.b"),
    ],
)
def test_ratings_in_an_object_or_an_array_rate_their_values(row, bad, good):
    assert tags(row) == {bad: None, good: 2}
    samples = Payloads().read_rows(orjson.dumps(row))
    assert [tag for sample in samples for tag in sample.bad] == [bad]


@pytest.mark.parametrize(
    ("row", "others"),
    [
        ({"a": 1, "quality": {}}, {}),
        ({"a": 1, "quality": {"absent": "bad"}}, {}),
        ({"a": 1, "quality": {"a": "good", "purity": 99.5}}, {"quality.purity": 99.5}),
        ({"a": 1, "status": {"a": "ok", "rssi": -50}}, {"status.rssi": -50}),
        ({"a": 1, "q": {"a": 0}}, {"q.a": 0}),
        ({"tagname": "a", "value": 1, "quality": {"validity": "good", "overflow": False}}, {}),
    ],
)
def test_an_object_of_ratings_takes_nothing_else_away(row, others):
    assert tags(row) == {"a": 1} | others


def test_a_rating_beside_a_metrics_fields_rates_them():
    assert tags({"name": "m", "fields": {"a": 1}, "quality": "bad"}) == {"fields.a": None}


def test_the_good_qualities_can_be_named_or_all_ignored():
    records = [{"tag": "a", "value": 1, "qualityCode": "0"}, {"tag": "b", "value": 2, "q": 192}]
    assert tags(records, quality=Quality(good=["0"])) == {"a": 1, "b": None}
    assert tags({"a": 1, "quality": 0}, quality=Quality(ignored=True)) == {"a": 1, "quality": 0}


def test_line_protocol():
    lines = rb"""
        # A comment
        my\ pump,site=a\,b,line=1 rpm=-14i,n=2u,on=t,off=F,s="x, y=\"3\" z",a\=b=1e2 1767225600
        opcua,id=ns\=3 heat=7,Quality="OK (0x0)" 1767225600000000000
        opcua,id=ns\=4 heat=8,Quality="The value is out of range. StatusBadOutOfRange (0x803C0000)"
    """
    fields = {"rpm": -14, "n": 2, "on": 1, "off": 0, "a=b": 100}
    assert read_rows(lines) == [
        (NEW_YEAR, {f"my pump.1.a,b.{name}": value for name, value in fields.items()}),
        (NEW_YEAR, {"opcua.ns=3.heat": 7}),
        (None, {"opcua.ns=4.heat": None}),
    ]


@pytest.mark.parametrize("payload", [b"12.5", b"pump", b"pump a=1,5", b"pump a=1 noon", b'p a="1'])
def test_other_text_is_no_row(payload):
    with pytest.raises(ValueError, match="line 1 is neither JSON nor Influx line protocol"):
        read_rows(payload)


def test_a_metric_is_named_by_its_series_in_a_batch_or_on_request():
    metric = {"name": "cpu", "tags": {"host": "a"}, "fields": {"load": 2}, "timestamp": MS}
    assert tags(metric) == tags([metric]) == {"fields.load": 2}
    assert tags({"metrics": [metric]}) == {"cpu.a.load": 2}
    assert tags(metric, name_by=["series"]) == {"cpu.a.load": 2}


@pytest.mark.parametrize(
    ("payload", "values"),
    [
        ({"a": [1, None, "2"], "b": ["x"]}, {"a[0]": 1, "a[1]": None, "a[2]": 2}),
        ({"m": {"a": [[1], [2]]}}, {"m.a[0][0]": 1, "m.a[1][0]": 2}),
        ({"m": [{"a": 1}, {"a": 2, "quality": "bad"}]}, {"m[0].a": 1, "m[1].a": None}),
        ({"m": [{"name": "y", "a": 1}, {"name": "x", "a": 2}]}, {"m.y.a": 1, "m.x.a": 2}),
        ({"m": [{"name": "x", "a": 1}, {"name": "x", "a": 2}]}, {"m[0].a": 1, "m[1].a": 2}),
        ({"m": [{"ts": MS, "a": 1}, {"ts": MS, "a": 2}]}, {"m[0].a": 1, "m[1].a": 2}),
        ({"steps": [{"time": 30}]}, {"steps[0].time": 30}),
        ({"quality": "bad", "a": [1]}, {"a[0]": None}),
        ({"Payload": '{"a": [1]}'}, {"Payload.a[0]": 1}),
        ({"l": [{"Payload": {"a": 1}}]}, {"l[0].Payload.a": 1}),
        ({"l": [{"id": "a", "v": [1, 2]}, {"b": 3}]}, {"a[0]": 1, "a[1]": 2, "l[1].b": 3}),
        ({"l": [{"id": "a", "value": {"x": 1}, "volts": 3}]}, {"a.x": 1, "a.volts": 3}),
        (
            {"d": [{"name": name, "tags": [{"id": "a", "v": len(name)}]} for name in ("x", "yy")]},
            {"d.x.a": 1, "d.yy.a": 2},
        ),
    ],
)
def test_numbers_in_arrays_are_tags(payload, values):
    assert tags(payload) == values


@pytest.mark.parametrize(
    ("payload", "tag"),
    [
        ({"d": [{"ts": MS, "a": 1}, {"ts": MS + 1, "a": 2, "quality": "bad"}]}, "d.a"),
        ({"d": [{"ts": MS, "values": {"a": 1}}, {"ts": MS + 1, "values": {"a": None}}]}, "d.a"),
        ({"time": [MS, MS + 1], "a": [1, 2], "quality": [192, 0]}, "a"),
        ({"timestamps": [MS, MS + 1], "values": {"a": [1, None]}}, "a"),
        ({"columns": ["time", "a"], "data": [[MS, 1], [MS + 1, None]]}, "a"),
        ({"a": [[MS, 1], [MS + 1, None]]}, "a"),
    ],
)
def test_an_array_with_times_is_a_series(payload, tag):
    assert read_rows(payload) == [(NEW_YEAR, {tag: 1}), (NEW_YEAR + 1000, {tag: None})]


@pytest.mark.parametrize(
    ("first", "second", "tag"),
    [
        ({"type": "temp", "value": 1}, {"type": "rh", "value": 2}, "s.rh.value"),
        ({"channel": 0, "value": 1}, {"channel": 1, "value": 2}, "s.1.value"),
        ({"room": "a", "x": 1}, {"room": "b", "state": "idle", "x": 2}, "s.b.x"),
        ({"type": 1, "value": 1}, {"type": 7, "value": 2}, "s.7.value"),
        ({"probe_id": 4, "x": 1}, {"probe_id": 5, "x": 2}, "s.5.x"),
        ({"id": "a", "ts": MS, "x": 1}, {"id": "b", "ts": MS, "x": 2}, "s.b.x"),
        ({"id": 1, "ts": MS, "x": 1}, {"id": 2, "ts": MS + 1, "x": 2}, "s.2.x"),
        ({"name": "m", "ch": 1, "x": 1}, {"name": "m", "ch": 2, "x": 2}, "s.m.2.x"),
        ({"room": "a", "x": 1}, {"room": "b", "batch": "A7", "level": "high", "x": 2}, "s.b.x"),
        ({"name": "a", "value": 1}, {"name": "b", "type": "Float", "value": 2}, "b"),
        ({"x": 1}, {"name": "b", "turning": "left", "x": 2}, "s.b.x"),
        (["temp", 1], ["rh", 2], "s.rh"),
    ],
)
def test_an_elements_name_does_not_depend_on_the_others(first, second, tag):
    assert tags({"s": [second]}) == {tag: 2}
    both = tags({"s": [first, second]})
    assert (both.pop(tag), list(both.values())) == (2, [1])


@pytest.mark.parametrize(
    ("named", "tag"), [({"id": "d"}, "d"), ({"name": "d"}, "d"), ({}, "value")]
)
def test_records_that_differ_only_in_a_part_never_share_a_tag(named, tag):
    topics = Topics("out", rows=["in"])
    owners = {}
    heat = named | {"type": "temp", "value": 1}
    humidity = named | {"type": "rh", "value": 2}

    def read(*records):
        return [each.values for each in topics.read("in", orjson.dumps(records), owners)]

    assert read(heat) == [{tag: 1}]
    assert read(humidity, heat) == [{f"{tag}.rh": 2}, {tag: 1}]
    assert tags([heat], name_by=["series"]) == {f"{tag}.temp": 1}


@pytest.mark.parametrize("field", ["heater", "direction", "source", "batch_id", "modeName", "y"])
@pytest.mark.parametrize("words", [("idle", "busy"), ("busy", "idle"), ("idle", "idle")])
def test_text_that_changes_moves_no_value_to_another_tag(field, words):
    zones = [{"x": place, field: word} for place, word in enumerate(words)]
    assert tags({"zones": zones}) == {"zones[0].x": 0, "zones[1].x": 1}


@pytest.mark.parametrize(
    ("field", "values"),
    [("uuid", ["a1f", "b7c"]), ("clock", ["08:00", "08:01"]), ("record_id", [7, 8])],
)
def test_a_log_is_one_series_whatever_tells_its_rows_apart(field, values):
    log = [{"ts": MS + place, "x": place, field: value} for place, value in enumerate(values)]
    assert [row["log.x"] for _, row in read_rows({"log": log})] == [0, 1]


def test_an_element_is_named_by_the_field_that_its_array_is_named_after():
    tanks = [{"tank": "A", "valve": "shut", "x": 1}, {"tank": "B", "valve": "ajar", "x": 2}]
    assert tags({"tanks": tanks, "quality": {"B": "bad"}}) == {"tanks.A.x": 1, "tanks.B.x": None}


@pytest.mark.parametrize("total", [0, 24])
def test_a_count_of_parts_is_no_rating_of_the_row(total):
    counted = tags({"flow": 7, "quality": {"scrap": 0, "total": total}})
    assert counted == {"flow": 7, "quality.scrap": 0, "quality.total": total}


def test_a_data_set_alone_is_named_by_its_paths():
    data_set = {"DataSetWriterId": 1, "Payload": {"a": {"Value": 2}, "b": {"Type": 6, "Body": 3}}}
    assert tags(data_set) == {"Payload.a.Value": 2, "Payload.b.Body": 3}
    assert tags({"Messages": [data_set]}) == {"1.a.Value": 2, "1.b.Body": 3}


def test_numbers_beside_a_value_are_tags():
    envelope = {"seq": 9, "t": MS, "volts": 3, "a": 7, "values": {"a": 1}}
    assert tags(envelope) == {"volts": 3, "message.a": 7, "a": 1}
    assert tags({"tagname": "a", "value": 1, "v": 230}) == {"a": 1, "a.v": 230}
    payload = orjson.dumps({"value": 1, "rssi": -70, "t": 21.5, "q": 3.5, "id": 4, "ts": MS})
    assert read_tag("a", payload) == [(NEW_YEAR, {"a": 1, "a.rssi": -70, "a.t": 21.5, "a.q": 3.5})]


def test_senml_names_each_value():
    pack = [{"bn": "d/", "bt": MS / 1000, "n": "a", "v": 1}, {"n": "b", "vb": True, "t": 2}]
    assert read_rows(pack) == [(NEW_YEAR, {"d/a": 1}), (NEW_YEAR + 2_000_000, {"d/b": 1})]


def test_a_topic_may_carry_an_array():
    assert read_tag("a", b"[1, 2]") == [(None, {"a[0]": 1, "a[1]": 2})]
    assert read_tag("a", b'{"value": [1], "q": false}') == [(None, {"a[0]": None})]


@pytest.mark.parametrize(
    "word", ["valid", "Good", "OK", "gut", "invalid", "not good", "Uncertain", "suspect", 192, 100]
)
def test_a_rating_means_what_it_does_in_a_file(word):
    value = 3 if is_good(word) else None
    assert read_tag("a", orjson.dumps({"value": 3, "quality": word})) == [(None, {"a": value})]


def test_a_field_can_start_the_names():
    rows = [{"device": "freezer", "heat": -18}, {"device": 7, "heat": 70}]
    assert tags(rows, name_by=["device"]) == {"freezer.heat": -18, "7.heat": 70}
    record = {"id": "heat", "v": 1}
    for wrapper in {"device": "x", "l": [record]}, {"l": [record | {"device": "x"}]}:
        assert tags(wrapper, name_by=["device"]) == {"x.heat": 1}
    with pytest.raises(ValueError, match="no field 'device'"):
        tags({"heat": 1}, name_by=["device"])


@pytest.mark.parametrize("hour", [5, 6])
def test_the_repeated_hour_of_autumn_is_the_one_at_hand(monkeypatch, hour):
    moment = microseconds(f"2026-11-01T0{hour}:30:00Z")
    monkeypatch.setattr(times, "now", lambda: moment + 2_000_000)
    row = {"Time": "2026-11-01T01:30:00", "a": 1}
    assert read_rows(row, zone=ZoneInfo("America/New_York")) == [(moment, {"a": 1})]


FIELDS = "time times value values quality a id q t v name fields tags columns Messages Payload"
NAMES = st.sampled_from([*FIELDS.split(), "DataSetWriterId", "", "\ud800"])
LEAVES = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text()
    | st.sampled_from([10**400, MS])
)


@given(
    st.dictionaries(
        NAMES, st.recursive(LEAVES, lambda inner: st.dictionaries(NAMES, inner) | st.lists(inner))
    )
)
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
