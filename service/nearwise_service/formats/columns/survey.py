"""The first pass: what each column holds, from the top of the file to its end."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import islice
from math import inf, isnan, nan
from typing import NamedTuple

import numpy as np

from nearwise.data.bounds import LARGEST
from nearwise_service.formats.columns.numbers import (
    BOOLEANS,
    CellNumber,
    parse_number,
    plain_numbers,
    written,
)
from nearwise_service.formats.columns.text import as_text, is_no_value
from nearwise_service.formats.table import Chunk, Column, Floats
from nearwise_service.formats.times.dates import (
    SHORT_DATE,
    Stamp,
    find_period,
    is_clock,
    parse_stamp,
)

FEW = 8
LEVELS_KEPT = 50
RUN = 4
DATES_KEPT = 400

# Led by the mark itself, which makes the search several times faster.
_GROUP = {
    mark: re.compile(rf"[{mark}](?<=\d.)(?<!\d{{4}}.)(?<!\b0.)\d{{3}}(?![\d.,eE])") for mark in ".,"
}
_DOTTED_CLOCK = re.compile(r"([01]?\d|2[0-3])([.-])[0-5]\d\2[0-5]\d")
_SWITCHED = {"on", "off", "running", "stopped", "open", "closed", "ok"}
_PREFIX = re.compile(r"^[nµ\u03bcumckKMGT]i?(?=.)")


class ExampleCell(NamedTuple):
    line: int
    text: str


@dataclass
class Profile:
    """Counts for one column, and the first example of each finding.

    The findings are "." and "," (proof of a decimal mark), "either mark", "date", "clock",
    "day first", "month first", "either order", "period" and "period or offset". `booleans` are
    among the `texts`. `dotted` counts cells like 14.05.30, which may be times of day, and
    `short_dates` have a year of two digits. Columns with the same text have the same `digest`.
    `levels` are the first few distinct cells.
    """

    numbers: int = 0
    stamps: int = 0
    clocks: int = 0
    errors: int = 0
    texts: int = 0
    booleans: int = 0
    dotted: int = 0
    low: float = inf
    high: float = -inf
    last: float = nan
    whole: bool = True
    has_hours: bool = False
    has_offsets: bool = False
    digest: int = 0
    units: Counter[str] = field(default_factory=Counter)
    steps: set[float] = field(default_factory=set)  # The signs of those between whole numbers.
    words: set[str] = field(default_factory=set)
    levels: set[str] = field(default_factory=set)
    short_dates: set[str] = field(default_factory=set)
    period_ends: set[str] = field(default_factory=set)
    examples: dict[str, ExampleCell] = field(default_factory=dict)

    @property
    def filled(self) -> int:
        return (
            self.numbers + self.stamps + self.clocks + self.errors + self.texts + self.units.total()
        )

    @property
    def unit(self) -> str:
        """The one unit written after the column's numbers, if there is just one."""
        if len(self.units) != 1:
            return ""
        ((unit, count),) = self.units.items()
        return unit if count > self.numbers + self.texts or not unit[0].isalpha() else ""

    @property
    def mixes_units(self) -> bool:
        """Whether the numbers are on several scales, as with 980 MiB and 1.02 GiB, or 1.2 K."""
        if self.numbers and self.high > 0:
            scales = {"k", "K", "M", "G", "Mil", "Bil"} | ({"%"} if self.high <= 1 else set())
            if self.units.keys() & scales:
                return True
        bases = {_PREFIX.sub("", unit) for unit in self.units}
        # Whole numbers before unrelated words, as in '1 High' and '2 Low', are text.
        measured = len(bases) < len(self.units) or self.marks or not "".join(bases).isalpha()
        mostly = self.units.total() > self.numbers + self.texts
        return len(self.units) > 1 and mostly and bool(measured)

    @property
    def is_numeric(self) -> bool:
        """A historian has few kinds of error text; notes with a stray number have many."""
        numbers = self.numbers + self.units[self.unit]
        is_prose = self.texts > numbers and len(self.words) >= FEW
        return numbers > self.stamps + self.clocks and not is_prose

    @property
    def is_text(self) -> bool:
        return self.texts > self.numbers

    @property
    def is_boolean(self) -> bool:
        """Among other numbers, FALSE is what a formula gives when it has no answer."""
        binary = self.whole and self.low >= 0 and self.high <= 1
        return 2 * self.booleans > self.texts and binary

    @property
    def is_switch(self) -> bool:
        return self.is_boolean or any(word.lower() in _SWITCHED for word in self.words)

    @property
    def marks(self) -> set[str]:
        return {".", ","} & self.examples.keys()

    def add(self, cells: Column, lines: Sequence[int], missing: Collection[str]) -> None:
        """The codes for a `missing` value say nothing of how the column is written."""
        if missing and not isinstance(cells, np.ndarray):
            cells = ["#N/A" if cell in missing else cell for cell in cells]
        text = written(cells)
        self.digest = hash((self.digest, text))
        mark = "," if "," in text and "." not in text else "."
        values, rest = plain_numbers(cells, mark)
        self._add_plain(values)
        if mark in text:
            self._look_for_mark(cells, lines, values, text, mark)
        counts = Counter([cells[place] for place in rest]) if rest else {}
        for place in rest:
            if not counts:
                break
            if count := counts.pop(cells[place], 0):
                self._add_other(ExampleCell(lines[place], as_text(cells[place])), count)

    def add_levels(self, cells: Column) -> list[int]:
        """Returns the place at which each new level first stands."""
        if len(self.levels) >= LEVELS_KEPT:
            return []
        listed = cells.tolist() if isinstance(cells, np.ndarray) else cells
        texts = ((cell, as_text(cell)) for cell in dict.fromkeys(listed))
        new = dict(islice((it for it in texts if it[1] and it[1] not in self.levels), LEVELS_KEPT))
        self.levels.update(new.values())
        return list(map(listed.index, new))

    def _add_plain(self, values: Floats) -> None:
        if isnan(low := values.min()):
            values = values[~np.isnan(values)]
            low = values.min(initial=inf)
        if len(values):
            self.numbers += len(values)
            self.low = min(self.low, low)
            self.high = max(self.high, values.max())
            self.whole = self.whole and low.is_integer() and not (values % 1).any()
            if self.whole and len(self.steps) < 3:
                steps = np.diff(values, prepend=[] if isnan(self.last) else self.last)
                self.steps.update(np.unique(np.sign(steps)).tolist())
                self.last = values[-1]

    def _look_for_mark(
        self, cells: Column, lines: Sequence[int], values: Floats, text: str, mark: str
    ) -> None:
        """Go through the plain cells only as far as there is something new to find."""
        wanted = {mark}
        if "either mark" not in self.examples and _GROUP[mark].search(text):
            wanted.add("either mark")
        for place in np.flatnonzero(~np.isnan(values)).tolist():
            if wanted <= self.examples.keys():
                return
            cell = cells[place]
            if isinstance(cell, str) and mark in cell and (number := parse_number(cell.strip())):
                self._note_mark(number, ExampleCell(lines[place], cell.strip()))

    def _note_mark(self, number: CellNumber, example: ExampleCell) -> None:
        if number.mark or number.point != number.comma:
            self.examples.setdefault(number.mark or "either mark", example)

    def _add_other(self, example: ExampleCell, count: int) -> None:
        text = example.text
        if not text:
            return
        self.dotted += count * bool(_DOTTED_CLOCK.fullmatch(text))
        if (number := parse_number(text)) and abs(number.point) <= LARGEST:
            self._note_mark(number, example)
            if not number.unit:
                self.numbers += count
                self.low = min(self.low, number.point)
                self.high = max(self.high, number.point)
                self.whole = False
            else:
                self.units[number.unit if len(self.units) < FEW else "others"] += count
        elif ":" in text and is_clock(text):
            self.clocks += count
            self.examples.setdefault("clock", example)
            self._note_period(example)
        elif stamp := parse_stamp(text):
            self.stamps += count
            self._note_order(stamp, example)
            self._note_period(example)
        elif is_no_value(text):
            self.errors += count
        else:
            self.texts += count
            self.booleans += count * (text.lower() in BOOLEANS)
            if len(self.words) < FEW:
                self.words.add(text)

    def _note_period(self, example: ExampleCell) -> None:
        """A zone has two offsets at most, so a third shows that they are the ends of periods."""
        if "period" not in self.examples and (period := find_period(example.text)):
            self.period_ends.add(period.end)
            doubtful = period.may_be_offset and len(self.period_ends) < 3
            self.examples.setdefault("period or offset" if doubtful else "period", example)

    def _note_order(self, stamp: Stamp, example: ExampleCell) -> None:
        day_first, month_first, abbreviation = stamp
        if moment := day_first or month_first:
            self.has_hours |= bool(moment.hour or moment.minute or moment.second)
            self.has_offsets |= bool(abbreviation or moment.tzinfo)
        self.examples.setdefault("date", example)
        if len(self.short_dates) < DATES_KEPT and (short := SHORT_DATE.match(example.text)):
            self.short_dates.add(short[0])
        if day_first != month_first:
            order = "day first" if day_first else "month first"
            self.examples.setdefault("either order" if all(stamp[:2]) else order, example)


class Survey:
    """Each column's profile, and a sample of the lines.

    The sample is the first chunk, the last line of each other one, and a few lines from wherever a
    column takes a new level. So it holds every series, even of a long file that is sorted by them.
    """

    def __init__(self, missing: Collection[str]) -> None:
        self.profiles: dict[str, Profile] = defaultdict(Profile)
        self.lines = 0
        self._missing = missing
        self.sample = Chunk([], {})
        self._room = 0

    def add(self, chunk: Chunk) -> None:
        size = len(chunk.lines)
        places = {size - 1}
        for name, cells in chunk.columns.items():
            self.profiles[name].add(cells, chunk.lines, self._missing)
            for first in self.profiles[name].add_levels(cells):
                places.update(range(first, min(first + RUN, size)))
        if not self.lines:
            self.sample = chunk
            self._room = size
        elif self._room > 0:
            self._room -= len(places)
            self.sample = self.sample.extended(chunk, sorted(places))
        self.lines += size
