"""Labels that come sooner for some outcomes than for others.

If a fraud is reported within a day and a payment is cleared after a month, the last month's
labelled rows are all frauds. They would make every probability too high, and anything that follows
time would seem to mark a fraud. So such rows are withheld until the others have caught up.

That shows in the order of arrival if rows are stored before they have labels, and otherwise in a
column that counts time; see `counter`.
"""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from nearwise._kernels.simd import Array
from nearwise.data.keys import from_json
from nearwise.learners.engine import Engine
from nearwise.learners.persistence import require
from nearwise.memory import Memory
from nearwise.memory.slots import LABELLED
from nearwise.prediction import counter
from nearwise.prediction.sampling import evenly, lots

AGES = np.r_[0, np.unique(np.round(16 * 1.25 ** np.arange(120))).astype(np.int64)]
FEWEST_ROWS = 20  # Older rows with an outcome, before a lack of newer ones means anything.
FEWEST_COUNTED = 256  # Labelled rows, before a counter is sought.
CLEAR = 5.0  # In standard errors.
MOST_COUNTERS = 4
CAUGHT_UP = 0.85  # The slowest outcome's share of its labels, beside the others'.
QUARTILES = [0.25, 0.5, 0.75]


@dataclass(frozen=True)
class Lag:
    """Which of the newest labelled rows count. An outcome is a label, or a number's quartile.

    Attributes:
        starts: The times at which periods start, rising. All rows before the first count.
        kept: For each period, the share that counts of the rows with an early outcome.
        early: The outcomes whose labels come sooner.
        quartiles: Of a number.
        columns: Those of the counter that gives a row's time. With none, that is its serial.
            By a counter there is one period, in which no row counts, whatever its outcome.
    """

    starts: list[float] = field(default_factory=list)
    kept: list[float] = field(default_factory=list)
    early: list[Hashable] = field(default_factory=list)
    quartiles: list[float] = field(default_factory=list)
    columns: list[int] = field(default_factory=list)

    @property
    def by_arrival(self) -> bool:
        """Whether rows are withheld, and by their serials."""
        return bool(self.starts) and not self.columns

    @classmethod
    def measure(cls, memory: Memory) -> Self:
        """Compare how many of the newest rows have each outcome with how many of the older do."""
        slots = memory.slots
        rows = slots.labelled[: slots.sizes[LABELLED]]
        if len(rows) == len(memory) or len(rows) < 2 * FEWEST_ROWS:
            return cls()
        outcomes, quartiles = _outcomes(memory)
        places = _places(memory, rows, quartiles)
        newest = int(slots.serial[rows].max())
        ages = newest - slots.serial[rows]
        bounds = np.append(AGES[0.9 * ages.max() > AGES], ages.max() + 1)
        cells = (np.searchsorted(bounds, ages, "right") - 1) * len(outcomes) + places
        counts = np.bincount(cells, slots.mass[rows], (len(bounds) - 1) * len(outcomes))
        counts = counts.reshape(-1, len(outcomes))
        split = _clearest_lack(counts, bounds)
        if split is None:
            return cls()
        period, slowest, early = split
        youngest = ages[places == slowest].min()
        oldest_ages, kept = _arrived(counts, bounds, period, slowest, early, youngest)
        starts = (newest + 1.0 - oldest_ages)[::-1].tolist()
        return cls(starts, kept[::-1].tolist(), [outcomes[i] for i in early], quartiles)

    @classmethod
    def measure_counter(cls, engine: Engine) -> Self:
        """Seek a counter in which some outcomes run ahead, and compare them along it."""
        memory = engine.memory
        slots = memory.slots
        if slots.sizes[LABELLED] < FEWEST_COUNTED or not (found := counter.candidates(engine)):
            return cls()
        outcomes, quartiles = _outcomes(memory)
        sample = counter.sample(memory, counter.SAMPLED)
        sampled = _places(memory, sample, quartiles)
        for columns in found[:MOST_COUNTERS]:
            lead = counter.find_lead(counter.times(memory, sample, columns), sampled)
            if lead is None:
                continue
            rows = slots.labelled[: slots.sizes[LABELLED]]
            rows = rows[np.argsort(slots.serial[rows])]
            times = counter.times(memory, rows, columns)
            places = np.where(np.isnan(times), -1, _places(memory, rows, quartiles))
            early = np.isin(places, lead.early)
            start = counter.frontier(times, slots.mass[rows], early, places == lead.slowest)
            return cls([start], [0.0], [outcomes[i] for i in lead.early], quartiles, columns)
        return cls()

    def withholds(self, serials: Array, labels: list[Any]) -> Array:
        """Tell which of the rows with these serials, and these labels or numbers, do not count.

        This is for a lag `by_arrival`.
        """
        outcomes = np.digitize(labels, self.quartiles).tolist() if self.quartiles else labels
        early = np.array([outcome in self.early for outcome in outcomes], bool)
        return np.asarray(early & self._thinned(serials))

    def counted(self, memory: Memory) -> Array:
        """Return which slots hold rows that count."""
        slots = memory.slots
        if self.columns:
            return ~(counter.times(memory, np.arange(len(memory)), self.columns) >= self.starts[0])
        counted = np.ones(len(memory), bool)
        if self.starts:
            rows = np.flatnonzero(slots.serial[: len(memory)] >= self.starts[0])
            if memory.numbers:
                early = np.isin(
                    np.digitize(slots.target[rows], self.quartiles), np.array(self.early)
                )
            else:
                early = memory.mask(self.early)[slots.label[rows]]
            rows = rows[early]
            counted[rows] = ~self._thinned(slots.serial[rows])
        return counted

    def _thinned(self, serials: Array) -> Array:
        shares = np.array([1.0, *self.kept])[np.searchsorted(self.starts, serials, "right")]
        return np.asarray(lots(serials * 7) >= shares)  # Other lots than those of a sample.

    @classmethod
    def restore(
        cls, width: int, early: Any, starts: Any, kept: Any, quartiles: Any, columns: Any
    ) -> Self:
        """Return one from its fields as a snapshot holds them, for rows of this width."""
        starts = [float(start) for start in starts]
        kept = [float(share) for share in kept]
        quartiles = [float(value) for value in quartiles]
        require(len(starts) == len(kept) and all(abs(start) < 1e300 for start in starts), "lag")
        require(all(type(column) is int and 0 <= column < width for column in columns), "lag")
        require(bool(early) == bool(starts) and (starts or not columns), "lag")
        require(starts == sorted(starts) and quartiles == sorted(quartiles), "lag")
        return cls(starts, kept, [from_json(each) for each in early], quartiles, list(columns))


def _outcomes(memory: Memory) -> tuple[list[Hashable], list[float]]:
    """Return the outcomes, and the quartiles that part them if they are a number's."""
    if not memory.numbers:
        return list(memory.counts()), []
    rows = evenly(memory.slots.labelled[: memory.slots.sizes[LABELLED]], 512)
    quartiles = np.quantile(memory.slots.target[rows], QUARTILES).tolist()
    return list(range(len(QUARTILES) + 1)), quartiles


def _places(memory: Memory, rows: Array, quartiles: list[float]) -> Array:
    """Return the place of each labelled slot's outcome among the `_outcomes`."""
    if memory.numbers:
        return np.asarray(np.digitize(memory.slots.target[rows], quartiles))
    codes = memory.codes()
    place_of = np.zeros(len(memory.labels), np.int64)
    place_of[codes] = np.arange(len(codes))
    return np.asarray(place_of[memory.slots.label[rows]])


def _clearest_lack(counts: Array, bounds: Array) -> tuple[int, int, list[int]] | None:
    """Return up to which period the newer rows most clearly lack an outcome, it, and the early.

    `counts` has the labelled rows of each outcome in each period, the newest first, and `bounds`
    the ages between the periods. Unless enough of the newer rows lack a label, the outcome is not
    late: it has become rarer.
    """
    spans = bounds[1:-1, None]
    newer = counts.cumsum(0)[:-1]
    older = counts.sum(0) - newer
    newer_rows = newer.sum(1, keepdims=True)
    older_rows = older.sum(1, keepdims=True)
    shares = older / older_rows
    lacking = shares * newer_rows - newer
    lack_variance = newer_rows * shares * (1.0 - shares) * (1.0 + newer_rows / older_rows)
    labelled = older_rows / (bounds[-1] - spans)
    unlabelled = labelled * spans - newer_rows
    variance = spans * labelled * abs(1.0 - labelled) * bounds[-1] / (bounds[-1] - spans)
    explained = unlabelled > np.maximum(3.0 * np.sqrt(variance), lacking / 2.0)
    clarity = explained * (older >= FEWEST_ROWS) * lacking / np.sqrt(lack_variance + 1.0)
    if not clarity.size or clarity.max() < CLEAR:
        return None
    period, slowest = map(int, np.unravel_index(clarity.argmax(), clarity.shape))
    paces = newer[period] / np.maximum(older[period], 1.0) * (older[period] > 0)
    early = (paces > paces[slowest]) & (lacking[period] < 0.0)
    return (period, slowest, np.flatnonzero(early).tolist()) if early.any() else None


def _arrived(
    counts: Array, bounds: Array, period: int, slowest: int, early: list[int], youngest: int
) -> tuple[Array, Array]:
    """Return the ages at which the newest periods end, and the share to keep in each.

    That is the share of the slowest outcome's labels that have come, over that of the early ones'.
    Of the rows newer than that outcome's `youngest`, none is kept.
    """
    last = min(period + 2, len(counts) - 2)  # Labels may still be short just beyond the split.
    rates = counts[last + 1 :].sum(0) / (bounds[-1] - bounds[last + 1])
    if counts.sum(0)[slowest] >= counts.sum(0).max() / 2:  # It cannot have just died out.
        stop = youngest
    else:
        stop = min(youngest, bounds[last + 1])
    counts = counts[: last + 1]
    bounds = bounds[: last + 2]
    expected = np.diff(bounds.clip(youngest)) * rates[slowest] + 1e-9
    unlabelled = np.diff(bounds) * rates.sum() - counts.sum(1)
    kept = np.maximum(counts[:, slowest] / expected, 1.0 - unlabelled / expected)
    prompt = counts[:, early].sum() / (bounds[-1] * rates[early].sum() + 1e-9)
    kept = kept / min(1.0, prompt)
    kept[kept >= CAUGHT_UP] = 1.0
    later = bounds[1:] > youngest
    return np.append(stop, bounds[1:][later]), np.append(0.0, kept[later])
