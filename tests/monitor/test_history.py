"""How readings are stored, and the summaries that plots are drawn from."""

import numpy as np
import pytest

from nearwise.data import times
from nearwise_service.errors import Damaged
from nearwise_service.monitors import trends
from nearwise_service.monitors.records import (
    Reading,
    reading_records,
    sealed,
    severities_and_values,
)
from nearwise_service.schemas.monitors.times import EARLIEST, iso_each
from tests.monitor.client import at, iso, span
from tests.servers import wait_until


def test_every_value_comes_back_exactly():
    rng = np.random.default_rng(0)
    wild = rng.normal(size=(200, 30)) * 10.0 ** rng.integers(-30, 30, (200, 1))
    edges = [0, 2**27 - 1, 2**27, -(2**27), 1e-15, 1e-16, 5e-324, 1e150, -1e150, 0.1, np.nan]
    rows = [*wild, *wild.astype("f4"), *(row.round(n % 16) for n, row in enumerate(wild))]
    rows += [np.array([edge, 1.5]) for edge in edges] + [np.array([])]
    readings = [Reading(key, row.astype(float), None) for key, row in enumerate(rows)]
    records = [record for reading in readings for record in reading_records([reading])]
    _, values = severities_and_values(records, 30)
    for row, record, together in zip(rows, records, values, strict=True):
        np.testing.assert_array_equal(Reading.of(record).values, row)
        np.testing.assert_array_equal(
            together, np.pad(1.0 * row, (0, 30 - len(row)), constant_values=np.nan)
        )


@pytest.mark.parametrize("measured", [lambda x: x.round(4), lambda x: x.astype("f4").astype(float)])
def test_a_measured_value_takes_four_bytes(measured):
    values = measured(np.random.default_rng(0).normal(50, 100, 30))
    verdict = {"time": iso(0), "state": "normal", "score": 1 / 3, "limit": 2 / 3}
    verdict |= {"severity": 0.5, "tags": []}
    (record,) = reading_records([Reading(at(0) * 10**6, values, verdict)])
    assert len(record.data) == 35 + 4 * 30
    assert Reading.of(record).verdict.items() >= verdict.items()


def test_readings_that_are_decoded_together_are_each_checked():
    (good,) = reading_records([Reading(0, np.ones(3), None)])
    for bad, cause in [
        (good._replace(data=good.data[:-1]), "damaged"),
        (sealed(1, b""), "version"),
    ]:
        with pytest.raises(Damaged, match=cause):
            severities_and_values([good, bad], 3)


def test_many_times_are_written_as_one_is():
    keys = [EARLIEST, -1, 0, 1, 1000, 500_000, at(0) * 10**6, -EARLIEST - 1]
    assert iso_each(keys) == list(map(times.iso, keys))


def assert_plots_keep_extremes(monitor, rng):
    """Against the same readings, read in full."""
    for first, last in [(0, 9000), *np.sort(rng.integers(0, 9000, (3, 2))).tolist()]:
        whole = monitor.readings(**span(first, last), limit=10_000)
        for points in (6, 90):
            plot = monitor.readings(**span(first, last), points=points)
            assert len(plot) <= points
            assert plot == [each for each in whole if each in plot]
            for tag in "ab":
                shown, all_ = (
                    [r["values"][tag] for r in x if tag in r["values"]] for x in (plot, whole)
                )
                assert (
                    sorted(shown)[:1] + sorted(shown)[-1:] == sorted(all_)[:1] + sorted(all_)[-1:]
                )


def test_plots_keep_the_extremes_however_the_history_came_about(monitor):
    rng = np.random.default_rng(0)
    for first, rows in [(3000, 2000), *((5000 + 50 * n, 50) for n in range(6)), (6000, 3000)]:
        monitor.send(rng.normal(size=(rows, 1)), first, ["a"], params={"verdicts": False})
    assert_plots_keep_extremes(monitor, rng)
    monitor.send(rng.normal(0, 2, (2500, 2)), 0, ["a", "b"])
    monitor.send(np.array([[50.0]]), 4000, ["b"])
    monitor.send(np.array([[-50.0]]), 5500, ["a"])
    assert_plots_keep_extremes(monitor, rng)
    for first, last in [(3990, 4010), (5400, 7000), (8900, 9000)]:
        monitor("DELETE", "/readings", params=span(first, last))
    assert_plots_keep_extremes(monitor, rng)


def test_a_plot_keeps_each_spike_and_reads_few_readings(monitor, monkeypatch):
    monkeypatch.setattr(trends, "READINGS_AT_ONCE", 512)
    rows = np.random.default_rng(0).normal(size=(20_000, 4))
    spikes = [(1234, 0, 30), (7000, 0, 12), (9999, 1, -12), (15_000, 1, -40), (18_765, 3, 12)]
    for row, tag, value in spikes:
        rows[row, tag] = value
    monitor.send(rows, tags=list("abcd"), params={"verdicts": False})
    # Two late readings far apart outdate more summaries than a write renews.
    monitor("POST", "/readings", [{"time": at(row) + 1, "values": {"c": 9}} for row in (9, 19_000)])
    of_readings, read = trends.Summary.of_readings, []

    def counted(records, tags):
        read.append(len(records))
        return of_readings(records, tags)

    def plot_is_cheap():
        read.clear()
        times = {reading["time"] for reading in monitor.readings(points=90)}
        assert {iso(row) for row, _, _ in spikes} <= times
        return sum(read) < 2 * trends.RUN

    monkeypatch.setattr(trends.Summary, "of_readings", counted)
    wait_until(plot_is_cheap, "the summaries", 60)
