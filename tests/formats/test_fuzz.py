import pytest

from tests.formats.fuzz import check
from tests.formats.samples import refusal


@pytest.mark.parametrize("first", range(0, 400, 100))
def test_a_damaged_file_is_read_or_refused(first):
    for seed in range(first, first + 100):
        check(seed)


def test_long_form_with_an_empty_column_of_values():
    assert "No line has" in refusal("time,tag,x,y\n2026-03-25 08:00,a,,1\n", value="x")
