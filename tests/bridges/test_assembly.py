import orjson
from hypothesis import given
from hypothesis import strategies as st

from nearwise_service.bridges.assembly import MOST_OPEN_ROWS, SECOND, Assembler
from nearwise_service.bridges.daemon import Counts

NOW = 1000 * SECOND
END = 2 * NOW


def values(rows):
    return [row.values for row in rows]


def test_a_scan_ends_when_a_tag_comes_again_or_all_is_quiet():
    assembler = Assembler(Counts(), wait=1)
    scans = [("a", 1), ("b", 2), ("a", 3), ("b", 4)]
    rows = [row for tag, value in scans for row in assembler.add({tag: value}, None, NOW)]
    assert assembler.expire(0.9) == []
    rows += assembler.expire(0.1)
    assert values(rows) == [{"a": 1, "b": 2}, {"a": 3, "b": 4}]
    assert [row.time for row in rows] == [NOW, NOW + 1]


def test_the_first_of_two_values_for_one_time_stands():
    counts = Counts()
    assembler = Assembler(counts)
    for value in (1, 1, 2):
        assembler.add({"a": value}, NOW, NOW)
    assert (values(assembler.close(END)), +counts) == ([{"a": 1}], {"conflicts": 1})


def test_a_clock_far_ahead_closes_no_other_row():
    assembler = Assembler(Counts(), period=1)
    assembler.add({"a": 1}, NOW, NOW)
    assert values(assembler.add({"b": 2}, 9 * NOW, NOW)) == [{"b": 2}]
    assembler.add({"c": 3}, NOW, NOW)
    assert values(assembler.close(END)) == [{"a": 1, "c": 3}]


def test_open_rows_are_bounded():
    assembler = Assembler(Counts())
    rows = [row for time in range(500) for row in assembler.add({"a": time}, time, NOW)]
    assert [row.time for row in rows] == list(range(500 - MOST_OPEN_ROWS))


@given(st.dictionaries(st.tuples(st.integers(1, 60), st.sampled_from("abc")), st.integers(0, 9)))
def test_a_grid_equals_a_plain_search_though_restarted_at_every_value(samples):
    def fresh():
        return Assembler(Counts(), period=5, hold=12)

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
