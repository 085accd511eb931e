"""Tells series that take turns from one machine's states and marks, where no times overlap.

Series run side by side, each with values or a clock of its own. A state lasts for many lines, and
a mark or a verdict falls on any line.
"""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from nearwise_service.formats.columns import names
from nearwise_service.formats.columns.survey import FEW, Profile
from nearwise_service.formats.columns.text import as_text, is_no_value
from nearwise_service.formats.table import Column, Floats
from nearwise_service.signals.quality import is_good

HOUR = 3600
# The shares of lines below which entries are rare: for any column, and for one like a state's.
RARE = 0.1
RARE_MARK = 0.3
LONGEST_BURST = 15  # Lines.

_VERDICT = re.compile(
    r"\W*|on|off|running|stopped|open|closed|idle|(pass|accept|reject)(ed)?|n?\.?i\.?o\.?|ng|"
    r"(no.?)?go|no(t)? \w+|alarm",
    re.IGNORECASE,
)


class Lines:
    """The lines of a sample that have a time, and how they fall into series by some columns."""

    def __init__(self, times: Floats, columns: Sequence[Column]) -> None:
        timed = np.flatnonzero(~np.isnan(times))
        numbers: dict[tuple[object, ...], int] = {}
        keys = zip([0] * len(times), *columns, strict=True)
        self.series = np.array([numbers.setdefault(key, len(numbers)) for key in keys])
        self.count = len(numbers)
        # Each series in time order, one after the other.
        self._order = timed[np.lexsort((times[timed], self.series[timed]))]
        self._follows = np.diff(self.series[self._order]) == 0
        self.steps = self.changes(times)
        self._times = times

    def changes(self, values: NDArray[np.number]) -> Floats:
        """How far a value moves from each line to the next of its series."""
        moves: Floats = np.diff(values[self._order].astype(float))[self._follows]
        return np.abs(moves)

    def moved(self, apart: "Lines") -> int:
        """The lines that a further column takes out of the largest series they were mixed with."""
        largest = np.zeros(self.count, int)
        np.maximum.at(largest, self.series, np.bincount(apart.series)[apart.series])
        return int(len(self.series) - largest.sum())

    def go_round(self, apart: "Lines") -> bool:
        """Whether those series come in a fixed order, as when a logger polls its channels."""
        count = apart.count // self.count
        turns = apart.series[self._order]
        is_repeated = (turns[count:] == turns[:-count]) & (np.diff(turns)[count - 1 :] != 0)
        return bool(is_repeated.mean() >= 0.9)

    @property
    def is_regular(self) -> bool:
        """Whether the series keep a steady step, not counting the largest."""
        owners = self.series[self._order[1:][self._follows]]
        is_judged = (np.diff(owners) == 0) & (owners[1:] != np.bincount(self.series).argmax())
        is_steady = (np.abs(np.diff(self.steps)) <= self.steps[1:] / 5)[is_judged]
        return len(is_steady) > 1 and bool(is_steady.mean() >= 0.8)

    @property
    def repeated(self) -> int:
        """How many lines have a time that their series already has."""
        return int((self.steps == 0).sum())

    @property
    def late(self) -> int:
        """How many lines lie within the span that their series has covered, higher in the file."""
        spans: dict[int, tuple[float, float]] = {}
        count = 0
        for series, time in zip(self.series.tolist(), self._times.tolist(), strict=True):
            first, last = spans.get(series, (np.inf, -np.inf))
            count += first <= time <= last
            spans[series] = min(first, time), max(last, time)
        return count


class Turns:
    """What changes if a further column parts the `mixed` lines. `values` are the other columns'."""

    def __init__(self, mixed: Lines, apart: Lines, values: dict[str, Floats]) -> None:
        self._mixed = mixed
        self._apart = apart
        self._values = values
        self._moved = mixed.moved(apart)
        self._switches = mixed.steps[mixed.changes(apart.series) > 0]  # The time that each takes.
        self._returns = len(self._switches) - (apart.count - mixed.count)
        self._is_only_tag = len(values) == 1 and mixed.count == 1

    def are_series(self, name: str, found: Profile, cells: Column) -> bool:
        """Whether the column with these cells names series.

        The more its heading, its words or its rarity suggest a state, the more the values and the
        clocks must show. Numbers may also be measured, so they need more than text.
        """
        if self._moved < 2:
            return False
        is_hinted = names.may_name_series(name)
        may_be_mark = names.is_state(name) or self._moved < RARE_MARK * len(cells)
        verdicts = _share_of_verdicts(found, cells, counts_zero=may_be_mark and not is_hinted)
        if verdicts == 1:
            return False
        is_marked = verdicts > 1 / 3
        is_state = is_marked or names.is_state(name)
        is_rare = self._moved < (RARE_MARK if is_state else RARE) * len(cells)
        # A monitor is for several tags, so a file with only one more likely has them in turn.
        if self._is_only_tag and found.is_text and not (is_state or is_rare):
            return True
        if self._returns <= 0:
            return False
        # Other values follow a measurement too, if less closely.
        has_own_values = self._are_smoother(by=2 if is_hinted or found.is_text else 4)
        is_name = is_hinted or (found.is_text and not is_state)
        is_announced = found.is_text and not is_marked and (is_hinted or self._has_bare_values)
        if self._returns < 0.5 * self._moved or len(self._switches) < 0.75 * self._moved:
            # Turns of several lines.
            is_polled = not is_marked and self._come_in_bursts(is_name)
            return has_own_values and (is_announced or is_polled)
        if not is_hinted and (self._is_calendar or "day" in names.key(name)):
            return False
        has_own_clocks = self._has_own_clocks
        is_periodic = self._apart.is_regular and (has_own_clocks or not is_rare)
        is_regular = is_periodic or self._mixed.go_round(self._apart)
        if is_marked or (is_rare and is_state):
            return has_own_values and (is_periodic or (is_announced and has_own_clocks))
        if is_rare:
            return has_own_clocks and (has_own_values or is_regular or is_hinted)
        if found.is_text or is_hinted:
            is_sure = is_name and (has_own_clocks or is_announced)
            return has_own_values or is_regular or is_sure
        is_few = len(found.levels) <= FEW and found.levels != {"0", "1"}
        may_number = is_few or (found.whole and self._is_only_tag)
        is_apart = has_own_clocks and (is_periodic or (has_own_values and may_number))
        # Decimals that come back daily on the file's own beat follow the hour, as its sine does.
        follows_hour = not (found.whole or has_own_clocks) and self._is_slow
        return is_apart or (has_own_values and is_regular and not follows_hour)

    def _are_smoother(self, by: float) -> bool:
        """Whether some value moves much less within the series than across them.

        One that never moves within them is only computed from the column, as power is from current.
        """
        return any(
            0 < by * _mean(self._apart.changes(values)) < _mean(self._mixed.changes(values))
            for values in self._values.values()
        )

    @property
    def _has_bare_values(self) -> bool:
        """A heading like 'Value' leaves it to another column to say of what."""
        return self._is_only_tag and names.key(next(iter(self._values))) in names.VALUE

    def _come_in_bursts(self, is_name: bool) -> bool:
        """Whether a pause ends each turn. A change of product has one too, but less often."""
        beat = np.median(self._mixed.steps)
        pause = np.median(self._switches)
        are_short = self._returns >= max(4, len(self._mixed.series) / LONGEST_BURST)
        return bool(pause > 1.5 * beat if is_name else pause > 3 * beat and are_short)

    @property
    def _has_own_clocks(self) -> bool:
        """Whether the turns fall off the file's beat, or their rounds have waits between them."""
        beat = np.median(self._mixed.steps)
        on_beat = np.abs(self._switches - beat) < 0.45 * beat
        one_round = beat * self._apart.count / self._mixed.count
        return bool(on_beat.mean() < 0.7 or np.median(self._apart.steps) > 2 * one_round)

    @property
    def _is_calendar(self) -> bool:
        """Hours, shifts and weekdays take turns too, but no faster than daily."""
        fills_day = np.median(self._switches) >= HOUR or not self._has_own_clocks
        return bool(self._is_slow and fills_day and self._mixed.go_round(self._apart))

    @property
    def _is_slow(self) -> bool:
        return bool(np.median(self._apart.steps) >= 23 * HOUR)


def _share_of_verdicts(found: Profile, cells: Column, *, counts_zero: bool) -> float:
    """The share of cells like 'PASS', 'off', '-' or '', which name no series."""
    verdicts = {"", "0"} if counts_zero else {""}
    if found.is_text or found.errors:
        verdicts.update(filter(_is_verdict, found.levels))
    texts = {cell: as_text(cell) for cell in set(cells)}
    return sum(texts.get(cell, "") in verdicts for cell in cells) / len(cells)


def _is_verdict(text: str) -> bool:
    """'Fault current' and 'Error2' may be tags, so a rating counts only as a single word."""
    is_rating = is_no_value(text) or is_good(text) is not None
    return bool(_VERDICT.fullmatch(text) or (is_rating and not re.search(r"[\d\s_]", text)))


def _mean(changes: Floats) -> float:
    known = changes[~np.isnan(changes)]
    return float(known.mean()) if len(known) else np.nan
