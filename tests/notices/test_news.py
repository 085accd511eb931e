"""What a receiver hears of a monitor over hours, with the clock in the test's hands."""

import pytest

from nearwise_service.monitors import journal, outages
from nearwise_service.monitors.resource import Monitor, default_config
from nearwise_service.notices.news import Heard, news

READINGS = {
    ".": {"state": "normal", "missing": [], "frozen": []},
    "a": {"state": "normal", "missing": ["a"], "frozen": []},
    "f": {"state": "normal", "missing": ["f"], "frozen": ["f"]},
    "x": {"state": "no_data", "missing": ["a", "b"], "frozen": []},
    "o": {"state": "off", "missing": [], "frozen": []},
}


class Listener:
    """A monitor with a reading each minute, and the kinds of item that are told of it."""

    def __init__(self):
        self.monitor = Monitor.create(default_config())
        self.heard = Heard()
        self.told = []

    def send(self, letters, now, behind=0):
        ledger = self.monitor.ledger
        ledger.newest = (now - behind) * 10**6
        ledger.batches = journal.followed_batches(ledger.batches, now)
        pace = journal.pace_of(60, ledger.pause)
        ledger.lag = journal.followed_lag(ledger.lag, behind, now, pace)
        ledger.outages = outages.followed(ledger.outages, map(READINGS.get, letters), 60)

    def look(self, now):
        summary = self.monitor.summary() | {"period": 60, "limit": 1}
        items, self.heard = news("boiler", summary, None, self.heard, 0, now)
        self.told += [item.kind for item in items]


@pytest.mark.parametrize(
    ("letters", "told"),
    [
        pytest.param(("x" * 9 + "." * 9) * 20, [], id="brief gaps"),
        pytest.param("aa." * 100, ["lost"], id="mostly missing"),
        pytest.param(("x" * 20 + "." * 20) * 20, ["blind"], id="comes and goes"),
        pytest.param("f" * 10 + "." * 30 + "f" * 10, ["lost", "watched", "lost"], id="twice"),
        pytest.param("a" * 10 + "f" * 10 + "." * 30, ["lost", "lost", "watched"], id="two tags"),
        pytest.param("x" * 10 + "o" * 100 + "x" * 10, ["blind"], id="off in between"),
    ],
)
def test_only_an_outage_that_lasts_is_told_and_only_once(letters, told):
    listener = Listener()
    for minute, letter in enumerate(letters):
        listener.send(letter, 60 * minute)
        listener.look(60 * minute)
    assert listener.told == told
    at_once = Listener()
    at_once.send(letters, 0)
    assert at_once.monitor.ledger.outages == listener.monitor.ledger.outages


def test_an_outage_that_is_over_when_it_is_first_seen_is_not_told():
    listener = Listener()
    for letters in ("x" * 100 + ".", "." * 100):
        listener.send(letters, 0)
        listener.look(0)
    assert listener.told == []


@pytest.mark.parametrize(
    ("arrivals", "behind", "stops"),
    [
        pytest.param(range(0, 601, 60), 0, [11, 71, 721], id="hourly"),
        pytest.param([0, 60, 120, 400, 460], 0, [11, 71, 241, 581], id="hourly, with a break"),
        pytest.param([0, 100, *range(200, 210)], 0, [11, 111, 220], id="a stream with breaks"),
        pytest.param(range(60), 7200, [70], id="always late"),
    ],
)
def test_a_source_has_stopped_when_it_is_later_than_it_usually_is(arrivals, behind, stops):
    listener = Listener()
    found = []
    for minute in range(800):
        if minute in arrivals:
            listener.send(".", 60 * minute, behind)
        listener.look(60 * minute)
        if listener.told.count("stopped") > len(found):
            found.append(minute)
    assert found == stops
