import time
from itertools import islice

import httpx
import numpy as np
import pandas as pd
import polars as pl
import pytest

TIMES = pd.date_range("2026-01-01 01:00", periods=1200, freq="s", tz="Europe/Berlin")


def history():
    """Normal readings, with a fault in `a` from 1000 to 1020."""
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(1200, 2)), TIMES, ["a", "b"])
    frame.iloc[1000:1020, 0] += 30
    return frame


@pytest.mark.parametrize(
    "shape",
    [
        lambda frame: (frame[::-1],),
        lambda frame: (pl.from_pandas(frame.reset_index(names="time")),),
        lambda frame: (frame.reset_index(names="at"), "at"),
        lambda frame: (frame.to_dict("records"), TIMES.tz_convert(None).to_numpy()),
    ],
    ids=["newest first", "polars", "named", "apart"],
)
def test_readings_are_sent_in_time_order(monitor, shape):
    answer = monitor.observe_many(*shape(history()))
    assert (answer["accepted"], answer["late"], len(answer["verdicts"])) == (1200, 0, 1200)
    readings = list(monitor.readings())
    assert readings[0]["time"] == "2026-01-01T00:00:00Z"
    assert [reading["values"] for reading in readings] == history().to_dict("records")


def test_readings_without_times_are_refused(monitor):
    with pytest.raises(ValueError, match="Give `times`"):
        monitor.observe_many(history().reset_index(drop=True))
    with pytest.raises(ValueError, match="A time must be"):
        monitor.observe_many(history()[:2], [TIMES[0], pd.NaT])


def test_an_operators_corrections(monitor):
    monitor.observe_many(history())
    normal = TIMES[0], TIMES[499]
    assert monitor.preview_baseline(normal)["history"]["count"] >= 1
    first = monitor.set_baseline(normal)
    alarm = next(monitor.alarms(order="severity"))
    label = monitor.label(alarm["id"], "lek")
    assert monitor.rename_label(label["id"], "leak")["label"] == "leak"
    assert "leak" in [found["label"] for found in monitor.similar((TIMES[900], TIMES[919]))]
    monitor.remove_label(label["id"])
    assert monitor.preview_mark(alarm["id"])["silenced"] == [alarm["id"]]
    assert monitor.labels() == []
    assert monitor.mark_normal(alarm["id"])["normal"]
    assert monitor.rescore()["stale"] == []
    assert monitor.report(TIMES[1003], TIMES[1018])["alarms"] == 0

    monitor.set_baseline((TIMES[0], TIMES[399]))
    assert monitor.restore_baseline(first["id"])["limit"] == monitor.baseline()["limit"]
    assert monitor.baselines()[0]["ranges"] == first["ranges"]
    assert monitor.shelve(time.time() + 60, "works")["shelved"]["reason"] == "works"
    assert monitor.unshelve()["shelved"] is None
    assert monitor.preview(b"time,c\n2026-01-02T00:00:00Z,1\n")["new_tags"] == ["c"]
    assert monitor.remove_readings(TIMES[1100]) == 100


def test_events_resume_after_a_broken_connection(client, monitor, break_streams):
    monitor.observe_many(history()[:6])
    break_streams(after=2)
    events = list(islice(monitor.events(after="0"), 6))
    assert [event["data"]["time"][-3:] for event in events] == [f"0{n}Z" for n in range(6)]


@pytest.fixture
def break_streams(monkeypatch):
    whole = httpx.Response.iter_bytes

    def set_up(after):
        def broken(reply):
            sent = 0
            for chunk in whole(reply):
                for line in chunk.splitlines(keepends=True):
                    yield line
                    sent += line.startswith(b"event:")
                    if sent > after:
                        raise httpx.ReadError("reset in the middle of an event")

        monkeypatch.setattr(httpx.Response, "iter_bytes", broken)

    return set_up


def test_a_search_finds_a_labelled_repeat(monitor):
    frame = history()
    frame.iloc[300:320, 0] += 30
    monitor.observe_many(frame)
    monitor.label((TIMES[300], TIMES[319]), "leak")
    found = monitor.search((TIMES[995], TIMES[1024]), k=1, tags=["a"])
    assert [match["label"] for match in found["matches"]] == ["leak"]
    assert found["weights"] == {"a": 1}
