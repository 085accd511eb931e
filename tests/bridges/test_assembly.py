import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nearwise_service.bridges.assembly import MOST_OPEN_TIMES, Assembler
from nearwise_service.bridges.daemon import Totals
from nearwise_service.bridges.values import SECOND

NOW = 1000 * SECOND
END = 2 * NOW


def values(rows):
    return [row.values for row in rows]


def test_a_scan_ends_when_a_tag_comes_again_or_all_is_quiet():
    assembler = Assembler(Totals(), wait=1)
    scans = [("a", 1), ("b", 2), ("a", 3), ("b", 4)]
    rows = [row for tag, value in scans for row in assembler.add({tag: value}, None, NOW)]
    assert assembler.expire(0.9) == []
    rows += assembler.expire(0.1)
    assert values(rows) == [{"a": 1, "b": 2}, {"a": 3, "b": 4}]
    assert [row.time for row in rows] == [NOW, NOW + 1]


def test_the_first_of_two_values_for_one_time_stands():
    counts = Totals()
    assembler = Assembler(counts)
    for value in (1, 1, 2):
        assembler.add({"a": value}, NOW, NOW)
    assert (values(assembler.close(END)), +counts) == ([{"a": 1}], {"conflicts": 1})


def test_a_clock_far_ahead_closes_no_other_row():
    assembler = Assembler(Totals(), period=1)
    assembler.add({"a": 1}, NOW, NOW)
    assert values(assembler.add({"b": 2}, 9 * NOW, NOW)) == [{"b": 2}]
    assembler.add({"c": 3}, NOW, NOW)
    assert values(assembler.close(END)) == [{"a": 1, "c": 3}]


def test_open_rows_are_bounded():
    assembler = Assembler(Totals())
    times = range(MOST_OPEN_TIMES + 1)
    rows = [row for time in times for row in assembler.add({"a": time}, time, NOW)]
    assert [row.time for row in rows] == list(range(MOST_OPEN_TIMES // 2 + 1))


def feed(assembler, samples):
    """Take (second, tag) pairs as they happen. A value is its whole second."""
    rows, clock = [], samples[0][0]
    for second, tag in samples:
        rows += assembler.expire(second - clock)
        rows += assembler.add({tag: int(second)}, round(second * SECOND), NOW)
        clock = second
    return rows + assembler.expire(1) + assembler.expire(1)


@pytest.mark.parametrize(
    ("offsets", "span"),
    # With no long pause between scans, a row may start at any tag.
    [((0, 0.001, 0.3), 0), ((0, 1, 3), 3), ((0, 2, 4), 8), ((0, 3.3, 6.6), 7)],
)
@pytest.mark.parametrize("first", [0, 1, 2])
def test_tags_with_times_of_their_own_share_rows(offsets, span, first):
    samples = [
        (10 * scan + offset, tag)
        for scan in range(12)
        for tag, offset in zip("abc", offsets, strict=True)
    ][first:]
    assembler = Assembler(Totals(), wait=0.5)
    rows = feed(assembler, samples) + assembler.close(END)
    assert sum(len(row.values) for row in rows) == len(samples)
    for row in values(rows)[-8:-1]:
        assert len(row) == 3
        assert max(row.values()) - min(row.values()) <= span


@pytest.mark.parametrize("period", [None, 1])
def test_a_row_waits_for_a_steady_tag_but_only_once_for_a_dead_one(period):
    assembler = Assembler(Totals(), period, hold=0, wait=0.5)
    feed(assembler, [(second, tag) for second in range(3) for tag in "ab"])
    assert feed(assembler, [(second, "a") for second in range(3, 9)]) == []
    assert assembler.serials == []
    assert values(feed(assembler, [(3, "b"), (4, "b")])) == [{"a": 3, "b": 3}, {"a": 4, "b": 4}]
    assert values(assembler.expire(15) + assembler.expire(1)) == [{"a": n} for n in range(5, 9)]
    assert values(feed(assembler, [(9, "a")])) == [{"a": 9}]


def test_a_slow_tag_delays_no_row_and_brings_advice(caplog):
    assembler = Assembler(Totals(), wait=0.5)
    feed(
        assembler, [(second, tag) for second in range(21) for tag in "ab"[: 2 - bool(second % 10)]]
    )
    assert values(feed(assembler, [(21, "a")])) == [{"a": 21}]
    assert "lacks some tags, now 'b'" in caplog.text


@pytest.mark.parametrize(("live", "held"), [(True, {"b": 7}), (False, {})])
def test_a_value_that_is_sent_again_with_its_old_time_still_holds(live, held):
    assembler = Assembler(Totals())
    for second in range(3):
        assembler.add({"b": 7}, 0, NOW, live=live)
        assembler.add({"a": second}, second * SECOND, NOW)
    assert values(assembler.close(END)) == [{"a": 0, "b": 7}, {"a": 1} | held, {"a": 2} | held]
    assembler.add({"a": 3}, 3 * SECOND, END)
    assert values(assembler.close(END)) == [{"a": 3}]


@given(st.dictionaries(st.tuples(st.integers(1, 60), st.sampled_from("abc")), st.integers(0, 9)))
def test_a_grid_equals_a_plain_search_though_restarted_at_every_value(samples):
    def fresh():
        return Assembler(Totals(), period=5, hold=12)

    assembler, rows = fresh(), []
    for (second, tag), value in sorted(samples.items()):
        rows += assembler.add({tag: value}, second * SECOND, NOW)
        rows += assembler.close((second - 1) * SECOND)
        state, assembler = orjson.dumps(assembler.dump()), fresh()
        assembler.restore(orjson.loads(state))
    rows += assembler.close(END)

    expected = {
        end * SECOND: {
            tag: value
            for (second, tag), value in sorted(samples.items())
            if 0 <= end - second <= 12
        }
        for end in range(5, 65, 5)
        if any(end - 5 < second <= end for second, _ in samples)
    }
    assert [(row.time, row.values) for row in rows] == list(expected.items())
