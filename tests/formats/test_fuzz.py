import pytest

from tests.formats.fuzz import check


@pytest.mark.parametrize("first", range(0, 400, 100))
def test_a_damaged_file_is_read_or_refused(first):
    for seed in range(first, first + 100):
        check(seed)
