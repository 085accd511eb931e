from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from nearwise.data.times import iso, microseconds, seconds
from nearwise.errors import InputError

MARCH = datetime(2026, 3, 1, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    "time", ["20260301", " 2026-03-01 ", "2026-03-01T01:00+01:00", MARCH, "1772323200", 1772323200]
)
def test_every_spelling_of_a_time(time):
    assert seconds(time) == MARCH
    assert iso(microseconds(time)) == "2026-03-01T00:00:00Z"


@pytest.mark.parametrize("time", ["202603010800", "20260301080000", "20260301_080000"])
def test_a_date_and_a_time_of_day_in_digits_alone(time):
    assert seconds(time) == MARCH + 8 * 3600


@pytest.mark.parametrize("text", ["17720301012", "1772030101000", "12345678", "-5", "1e3"])
def test_any_other_numeral_counts_seconds(text):
    assert seconds(text) == float(text)


def test_a_zone_applies_only_to_a_time_without_an_offset():
    zone = ZoneInfo("America/Lima")
    assert seconds("2026-03-01", zone) == MARCH + 5 * 3600
    assert seconds("2026-03-01T00:00Z", zone) == MARCH


@pytest.mark.parametrize("time", ["noon", "", "nan", "1e999", None, True, float("nan"), 10**400])
def test_what_is_no_time_is_refused(time):
    with pytest.raises(InputError, match="A time must be"):
        microseconds(time)
