"""What files and bridges share."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from nearwise_service.signals.epochs import unit_of
from nearwise_service.signals.holding import Held, row_time
from nearwise_service.signals.quality import is_evident, is_good
from nearwise_service.signals.wallclock import Passes

GOOD = ["Good", "GOOD_LOCAL_OVERRIDE", "valid", "{ok}", "NoError", True, "192,0", "OK (0x0)", 216]
BAD = ["BadNoData", "Uncertain", "invalid", "not ok", "{down,stale}", False, 0, 64, 500, -(2**31)]


def test_the_vocabulary():
    assert [rating for rating in GOOD if is_good(rating) is not True] == []
    assert [rating for rating in BAD if is_good(rating) is not False] == []
    assert [is_good(word) for word in ("High", "Nokia", "Badge", "")] == [None] * 4


def test_a_fields_name_settles_a_small_code():
    assert [is_good(0, field) for field in ("quality", "statuscode", "valid")] == [0, 1, 0]
    assert [is_good(1, field) for field in ("quality", "statuscode", "valid")] == [0, 0, 1]


def test_a_machines_state_is_no_evident_rating():
    assert all(map(is_evident, ["Good", "stale", 0x80310000]))
    assert not any(map(is_evident, ["Fault", True, 192]))


@pytest.mark.parametrize("per_second", [1, 10**3, 10**6, 10**9])
def test_a_counts_size_tells_its_unit(per_second):
    assert unit_of(1_774_425_600 * per_second).per_second == per_second
    assert unit_of(-per_second) is None


def test_the_hours_that_repeat_and_are_skipped():
    berlin = ZoneInfo("Europe/Berlin")
    first = datetime(2025, 10, 26, 0, 30, tzinfo=UTC).timestamp()
    autumn = Passes.of(datetime.fromisoformat("2025-10-26 02:30"), berlin)
    assert autumn == (first, first + 3600)
    assert (autumn.nearest(first + 60), autumn.nearest(first + 3000)) == autumn
    assert Passes.of(datetime.fromisoformat("2025-03-30 02:30"), berlin).is_skipped


def test_a_value_holds_until_its_next_or_until_it_is_too_old():
    held = Held(hold=10)
    for tag, time, value in [("a", 0, 1), ("b", 5, 2), ("b", 5, 3), ("b", 4, 4)]:
        held.add(tag, time, value)
    assert [held.at(time) for time in (4, 10, 11)] == [{"a": 1}, {"a": 1, "b": 2}, {"b": 2}]
    assert [row_time(time, 10) for time in (-1, 0, 1, 10)] == [0, 0, 10, 10]
