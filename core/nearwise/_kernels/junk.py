"""Tells a column's real values from junk, such as an error code."""

from nearwise._kernels.jit import kernel
from nearwise._kernels.simd import Array

CODES = 4  # Far values are junk if they are this few distinct ones,
JUNK_SHARE = 0.1  # or this few of the rows.


@kernel
def find_body(values: Array) -> tuple[int, int]:
    """Return where sorted values start and stop, without missing ones and junk such as -999.

    The body grows outwards from the narrowest half of the values, until it meets a gap that is
    far wider than it is. A value counts once, so a code is found however many rows have it.
    """
    count = 0
    while count < len(values) and values[count] == values[count]:
        count += 1
    distinct = _distinct(values[:count])
    if distinct < 3:
        return 0, count
    reach = 3.0 + 100.0 / (distinct - 1) ** 2  # Few values, like 1, 10 and 100, may lie far apart.
    first, last = _narrowest(values[:count], max(2, distinct // 2))
    while True:
        limit = reach * (values[last] - values[first])
        if first > 0 and values[first] - values[first - 1] <= limit:
            first -= 1
        elif last + 1 < count and values[last + 1] - values[last] <= limit:
            last += 1
        else:
            break
    body = values[first : last + 1]
    is_junk = distinct - _distinct(body) <= CODES or count - len(body) <= JUNK_SHARE * count
    return (first, last + 1) if is_junk else (0, count)


@kernel
def _distinct(values: Array) -> int:
    count = min(1, len(values))
    for i in range(1, len(values)):
        count += values[i] != values[i - 1]
    return count


@kernel
def _narrowest(values: Array, distinct: int) -> tuple[int, int]:
    """Return the ends of the narrowest run of sorted values that holds this many distinct ones."""
    best = 0, len(values) - 1
    first = 0
    held = 1
    for last in range(1, len(values)):
        held += values[last] != values[last - 1]
        while held > distinct:
            first += 1
            held -= values[first] != values[first - 1]
        if held == distinct and values[last] - values[first] < values[best[1]] - values[best[0]]:
            best = first, last
    return best
