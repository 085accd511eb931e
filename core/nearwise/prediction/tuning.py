"""How predictions keep up with a stream.

Now and then, some newly labelled rows are predicted from the rows that were known when they
arrived, before the metric or the trend has shown what it learned from them. The results set the
blend, the horizon and the scale of novelty. This runs on a schedule that counts rows, so a query
never changes it.
"""

import dataclasses
from dataclasses import dataclass

import numpy as np

from nearwise._kernels.simd import Array
from nearwise.learners.engine import Engine
from nearwise.learners.persistence import Header, require
from nearwise.memory.slots import COUNT, NEXT_SERIAL, UNLABELLED
from nearwise.prediction import drift, gaps, kriging, novelty
from nearwise.prediction.blend import Blend
from nearwise.prediction.drift import Drift
from nearwise.prediction.lag import Lag
from nearwise.prediction.method import SPREAD, VALUE
from nearwise.prediction.novelty import Novelty
from nearwise.prediction.sampling import stratified
from nearwise.prediction.scope import Scope
from nearwise.prediction.trend import FEW_LABELS, FLAT, Trend
from nearwise.snapshot import Arrays

FEWEST_ROWS = 16  # Labelled, before anything is tuned.
FEWEST_TESTED, MOST_TESTED = 16, 32  # Rows in one test of the blend.
WAIT, LONGEST_WAIT = 0.2, 2048  # Lessons between those, as a share of the labels and at the most.
MOST_DEARER = 3.0  # Past FEW_LABELS distinct labels a test costs more, and may wait so much longer.
STEADY_WAIT, DRIFTING_WAIT = 512, 128  # The most between tests of the horizons,
SCANNED_ROWS = 24_576  # for up to this many stored rows. A test scans all, so more wait longer.
# The trend is fitted again when the rows have grown by a share between these two: the second if it
# is costly and no answer rests on it. More rows than the third count as that many.
LEAST_GROWTH, MOST_GROWTH = 0.15, 3.0
STEADY_ROWS = 32_768
FADING = 1.5  # At a test, older evidence fades by this many times the share of rows that is new,
LEAST_FADING = 0.05  # or by this.
TREND_ROWS, IDLE_TREND_ROWS = 4096, 1024  # The most that it is fitted to.
AMENDED = 0.02  # It is also fitted again when this share of its rows is corrected or removed.


@dataclass
class Schedule:
    """The counts that the tests and the trend's fits run on."""

    waiting: int = 0  # Rows, labels and constraints since the blend was tested,
    unwatched: int = 0  # and since the horizons were.
    watched: int = 0  # The serial after the newest row on which they were.
    untested: int = 0  # The first serial that no test has been offered.
    fitted: int = 0  # The labelled rows when the trend was fitted,
    unfitted: int = 0  # the labels that have come since,
    amended: int = 0  # and the rows that have been corrected or removed since.


class Tuning:
    """An engine's `Follower`: all that predictions know beside the stored rows and the metric."""

    def __init__(self, numbers: bool) -> None:
        self.blend = Blend(numbers)
        self.trend = FLAT
        self.drift = Drift()
        self.lag = Lag()
        self.novelty = Novelty()
        self._schedule = Schedule()
        self._owed: list[int] = []  # Serials of earlier rows, whose labels no test has had.

    def count(self, lessons: int) -> None:
        schedule = self._schedule
        schedule.waiting += lessons
        schedule.unwatched += lessons

    def relabelled(self, engine: Engine, slot: int, corrected: bool) -> None:
        self._schedule.amended += corrected
        serial = engine.memory.slots.serial.item(slot)
        if serial < self._schedule.untested and engine.settings.vote == "local":
            self._owed.append(serial)

    def forget_columns(self) -> None:
        self.trend = FLAT
        self._schedule.amended += self._schedule.fitted
        if self.lag.columns:  # The next review seeks the counter again.
            self.lag = Lag()
            self._schedule.waiting += 2**32

    def removed(self, engine: Engine, rows: int) -> None:
        """Note that rows have been taken out, which the trend must then forget."""
        self._schedule.amended += rows
        if self.trend.labels and not engine.memory.counts().keys() >= set(self.trend.labels):
            self._schedule.amended += self._schedule.fitted  # Its text may be a removed row's own.
        self._amend(engine)

    def review(self, engine: Engine) -> None:
        memory = engine.memory
        if self.lag.by_arrival and not memory.slots.groups[UNLABELLED, COUNT]:
            self.lag = Lag()
        self._amend(engine)
        if engine.settings.vote != "local":
            return
        schedule = self._schedule
        blend_wait, horizon_wait = self._waits(engine)
        is_blend_due = schedule.waiting >= blend_wait
        is_horizon_due = schedule.unwatched >= horizon_wait
        if not (is_blend_due or is_horizon_due):
            return
        was_lagging = bool(self.lag.starts)
        seeks_counter = bool(self.lag.columns) or (is_blend_due and self._is_search_due(engine))
        self.lag = Lag.measure(memory)
        if seeks_counter and not self.lag.starts:
            self.lag = Lag.measure_counter(engine)
        labelled = Scope(engine).visible()
        counted = labelled & self.lag.counted(memory)
        if self.lag.starts and not was_lagging:
            self._start_again(memory.slots.serial[: len(memory)][labelled & ~counted])
            self._amend(engine)
        rows = np.flatnonzero(counted)
        if len(rows) < FEWEST_ROWS or not len(engine.published.mean):
            schedule.waiting = schedule.unwatched = 0
            self._owed.clear()
            return
        if is_blend_due:
            schedule.waiting = 0
            self._review_blend(engine, labelled, counted, new_share=blend_wait / len(rows))
        if is_horizon_due:
            schedule.unwatched = 0
            if engine.settings.drift and len(rows) >= drift.RECENT:
                self._test_horizons(engine, counted, rows)

    def _review_blend(
        self, engine: Engine, labelled: Array, counted: Array, new_share: float
    ) -> None:
        fresh = self._take_fresh(engine, labelled, counted)
        if len(fresh) and self.trend.table.size:
            self.blend.discount(1.0 - max(LEAST_FADING, FADING * min(WAIT, new_share)))
            self._test(engine, counted, fresh)
        if self._is_trend_stale():
            self._fit_trend(engine, np.flatnonzero(counted))

    def _amend(self, engine: Engine) -> None:
        """Fit the trend again at once, if much of what it was fitted to has changed."""
        schedule = self._schedule
        if schedule.fitted and schedule.amended >= AMENDED * schedule.fitted:
            counted = Scope(engine).visible() & self.lag.counted(engine.memory)
            self._fit_trend(engine, np.flatnonzero(counted))

    def _fit_trend(self, engine: Engine, rows: Array) -> None:
        enough = len(rows) >= FEWEST_ROWS
        most = TREND_ROWS if self.blend.trend_share else IDLE_TREND_ROWS
        self.trend = Trend.fit(engine, rows, most) if enough else FLAT
        self._schedule.fitted = len(rows) if enough else 0
        self._schedule.unfitted = 0
        self._schedule.amended = 0
        if not enough:
            self.blend.forget_trend()

    def _start_again(self, withheld: Array) -> None:
        """Drop what early labels have taught, and test their rows again once they count."""
        self._owed += withheld.tolist()
        self.blend.discount(0.25)
        self.drift = Drift()
        self._schedule.amended += self._schedule.fitted

    def _waits(self, engine: Engine) -> tuple[float, float]:
        """Return the lessons between tests of the blend, and between those of the horizons."""
        memory = engine.memory
        labels = engine.clock.seen - memory.slots.groups.item(UNLABELLED, COUNT)
        slower = max(1.0, len(memory) / SCANNED_ROWS)
        watch = (DRIFTING_WAIT if self.drift.is_suspected else STEADY_WAIT) * slower
        longest = watch if self.drift.horizon else LONGEST_WAIT * slower
        kinds = np.count_nonzero(memory.slots.groups[UNLABELLED + 1 :, COUNT])
        dearer = min(max(1.0, kinds / FEW_LABELS), MOST_DEARER)
        blend_wait = max(FEWEST_TESTED, min(longest, dearer * WAIT * labels))
        return blend_wait, max(drift.RECENT, min(watch, 2 * WAIT * labels))

    def _is_search_due(self, engine: Engine) -> bool:
        """Tell whether to seek a counter: about twice while the rows double, and then steadily."""
        seen = engine.clock.seen
        period = min(LONGEST_WAIT, 2 ** max(0, seen.bit_length() - 2))
        return seen % period < self._schedule.waiting

    def _is_trend_stale(self) -> bool:
        schedule = self._schedule
        rows = min(schedule.fitted, STEADY_ROWS)
        growth = min(MOST_GROWTH, LEAST_GROWTH / (2.0 * self.blend.trend_share**2 + 1e-9))
        terms = np.count_nonzero(self.trend.coefficients.any(0))
        cost = 100 + terms**2 / 4  # In rows learned.
        return bool(schedule.unfitted >= max(LEAST_GROWTH * rows, min(growth * rows, cost)))

    def _take_fresh(self, engine: Engine, labelled: Array, counted: Array) -> Array:
        """Return the slots of the rows that have begun to count since the last test.

        Each row is offered once, whenever its label came, so early labels get no more say.
        """
        schedule = self._schedule
        slots = engine.memory.slots
        serials = slots.serial[: len(labelled)]
        fresh = labelled & (serials >= schedule.untested)
        schedule.unfitted += int(np.count_nonzero(fresh))
        if self._owed:
            late = labelled & np.isin(serials, self._owed)
            schedule.unfitted += int(np.count_nonzero(late & counted))
            fresh |= late
        elif not self.lag.starts and labelled.all():  # The published metric has learned the rest.
            fresh &= serials >= engine.clock.seen - max(FEWEST_TESTED, engine.clock.seen // 16)
        self._owed = serials[fresh & ~counted].tolist()
        schedule.untested = int(slots.sizes[NEXT_SERIAL])
        return np.flatnonzero(fresh & counted)

    def _test(self, engine: Engine, counted: Array, fresh: Array) -> None:
        memory = engine.memory
        slots = memory.slots
        if self.drift.horizon:
            fresh = fresh[np.argsort(slots.serial[fresh])[-drift.TESTED :]]
        rows, weights = stratified(memory, fresh, MOST_TESTED)
        whole = ~gaps.matter(self.trend, slots.raw[rows])
        rows = rows[whole]
        weights = weights[whole]
        if not len(rows):
            return
        queries = slots.raw[rows]

        # Had labels been as late then as now, a row would have been predicted from those before.
        serials = slots.serial[: len(memory)]
        delay = engine.clock.seen - 1 - serials[counted].max()
        before = serials[rows] - np.minimum(delay, serials[rows] // 8)
        if self.lag.columns:  # The rows of an early one's time came after it, and must be seen.
            counted = counted.copy()
            counted[rows] = False
            before = np.full(len(rows), engine.clock.seen)
        scope = Scope(engine, counted)
        if self.drift.horizon:
            inside = self.drift.inside(memory, counted & (serials < before.min()))
            fit = kriging.krige(Scope(engine, inside), self.trend, self.blend.trial(), queries)
            nearest = novelty.nearest(scope, queries, before)
        else:
            fit = kriging.krige(scope, self.trend, self.blend.trial(), queries, before=before)
            nearest = fit.neighbors
        self.novelty.add(engine, queries, nearest)
        answered = fit.winners != UNLABELLED
        if not answered.any():
            return
        scores = fit.scores[answered]
        rows = rows[answered]
        weights = weights[answered]
        if memory.numbers:
            targets = slots.target[rows]
            self.blend.add_numbers(scores[..., VALUE], scores[:, 0, SPREAD], targets, weights)
        else:
            codes = memory.codes()  # In an order that a snapshot keeps, for rounding's sake.
            truths = (slots.label[rows, None] == codes).argmax(1)
            self.blend.add_labels(scores[..., codes], truths, weights)

    def _test_horizons(self, engine: Engine, counted: Array, rows: Array) -> None:
        serials = engine.memory.slots.serial[rows]
        newest = np.argpartition(-serials, min(drift.RECENT, len(rows)) - 1)[: drift.RECENT]
        if serials.max() < self._schedule.watched:
            return
        self._schedule.watched = int(serials.max()) + 1
        had_horizon = bool(self.drift.horizon)
        self.drift.test(engine, counted, rows[newest[np.argsort(serials[newest])]])
        if bool(self.drift.horizon) != had_horizon:
            self.blend.discount(0.25)

    def dump(self, engine: Engine) -> tuple[Header, Arrays]:
        header = {
            "schedule": dataclasses.asdict(self._schedule),
            "horizon": self.drift.horizon,
            "lag": [self.lag.starts, self.lag.kept, self.lag.quartiles, self.lag.columns],
            "early_labels": self.lag.early,
            "trend_labels": self.trend.labels,
            "owed": list(self._owed),
            "novelty": len(self.novelty),
        }
        arrays: Arrays = {}
        for part in (self.blend, self.trend, self.drift, self.novelty):
            arrays |= part.dump()
        return header, arrays

    def restore(self, engine: Engine, header: Header, arrays: Arrays) -> None:
        counts = [*header["schedule"].values(), header["horizon"], *header["owed"]]
        require(all(type(count) is int and 0 <= count < 2**53 for count in counts), "schedule")
        self._schedule = Schedule(**header["schedule"])
        self._owed = list(header["owed"])
        self.lag = Lag.restore(len(engine.columns.names), header["early_labels"], *header["lag"])
        self.trend = Trend.restore(engine, header["trend_labels"], arrays)
        self.blend.restore(arrays)
        self.drift.restore(header["horizon"], arrays)
        self.novelty.restore(header["novelty"], arrays)
