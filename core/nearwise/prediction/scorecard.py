"""Test-then-train accuracy on a sample of a stream's newest rows, beside two baselines."""

import copy
from bisect import bisect_right
from collections import Counter
from collections.abc import Hashable
from itertools import compress
from typing import Any, NamedTuple, Self

import numpy as np

from nearwise._exported import exported
from nearwise._kernels.simd import Array
from nearwise.data.features import NamedMatrix
from nearwise.data.keys import from_json
from nearwise.learners.engine import Engine
from nearwise.memory.slots import COUNT, UNLABELLED
from nearwise.migrations.scorecard import SCORECARD_FORMAT
from nearwise.prediction.predictor import Predictor
from nearwise.prediction.sampling import GOLDEN
from nearwise.prediction.scope import Scope
from nearwise.prediction.tuning import Tuning

RIVALS = ("learned", "euclidean", "last_label")
EVERY_ROW = 2048  # Up to this many labels, all are tested. After that, one in labels / this,
COSTLY = 16_384  # and fewer still from here, since a test scans the memory.
LONGEST_STRIDE = 256
NEWEST = 1 / 3  # The share of the stream's labels that the scores describe,
FEWEST_LABELS, MOST_LABELS = 50, 200 * LONGEST_STRIDE  # within these bounds.
MOST_WITHHELD = 1000  # Tests. With more they are thinned.
FEWEST_KINDS = 4  # A kind of row with less than its share among this many is tested more often.
MOST_KINDS = 64  # Later labels share one.
SUSPICION = 2.0  # How many times its usual probability the trend gives the rare labels.
RARE = 0.2  # A rare label has less than this share of the rows, and less than half an even one.
RELEARNED = 32_768  # The most rows that it starts again from.
POINTS = 200  # The longest history; beyond it, every other point goes.


@exported
class LabelScore(NamedTuple):
    """How well one label has been predicted.

    Attributes:
        label: The label.
        share: That of the rows which have it.
        precision: The share of the rows that were given it which have it; None if none was.
        recall: The share of the rows that have it which were given it.
        rows: How many of the tested rows have it.
    """

    label: Hashable
    share: float
    precision: float | None
    recall: float
    rows: int


class Trial(NamedTuple):
    """One tested row."""

    at: int  # The labels that had been counted when it began to count.
    serial: int
    weight: float  # The rows that it stands for.
    truth: Any
    guess: Any  # The learned metric's.
    outcomes: tuple[float, ...]  # For each rival, whether it was right, or its error.


@exported
class Scorecard:
    """Predicts some rows before their labels are learned, and scores the newest third.

    Pass it as `scorecard` to `learn_many`, and to `relabel` or `relabel_many` if labels come late.

    `euclidean` predicts in the same way from the same stored rows, by standardised distance.
    `last_label` repeats the previous label: where it does as well, the stream's order flatters both
    of the others. A test costs as much as learning dozens of rows, so they thin out as the stream
    grows. Rare labels, and rows that look like them, are tested more often and weigh less.

    Attributes:
        history: The `accuracy` at up to 200 points of the stream, each with the rows `seen` before
            the newest that had been tested.

    Examples:
        >>> from nearwise import OnlineLDML
        >>> card, sizes = Scorecard(), [[i % 7] for i in range(100)]
        >>> _ = OnlineLDML().learn_many(sizes, [size > 3 for (size,) in sizes], scorecard=card)
        >>> card.accuracy["learned"] > 0.9 > card.accuracy["last_label"]
        True
    """

    def __init__(self) -> None:
        self.history: list[dict[str, Any]] = []
        self._trials: list[Trial] = []
        self._withheld: list[Trial] = []  # Their labels came early; see `Lag`.
        self._numbers = False
        self._last_label: Any = None
        self._labels = 0
        # By kind of row, which is a label and whether the row looks like a rarer one:
        self._counts: dict[tuple[Hashable, bool], int] = {}
        self._skips: dict[tuple[Hashable, bool], int] = {}  # Rows to pass before the next test.
        self._tests = 0
        self._tests_a_point = 10
        self._accuracy: dict[str, Any] | None = None  # Kept until the next test.

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = type(self)()  # The containers' entries never change.
        vars(twin).update({name: copy.copy(part) for name, part in vars(self).items()})
        return twin

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_dict, (self.to_dict(),)

    @property
    def accuracy(self) -> dict[str, Any] | None:
        """Each rival's share right, or of the variance explained, on the newest tested `rows`."""
        if self._trials and self._accuracy is None:
            scores = np.average(self._scores(), 0, self._weights()).tolist()
            self._accuracy = dict(zip(RIVALS, scores, strict=True)) | {"rows": len(self._trials)}
        return copy.copy(self._accuracy)

    @property
    def gains(self) -> list[float]:
        """For each of those rows, what `learned` scored above `euclidean`, times its weight."""
        if not self._trials:
            return []
        weights = self._weights()
        return list((self._scores() @ [1.0, -1.0, 0.0] * weights / weights.mean()).tolist())

    @property
    def rare(self) -> list[LabelScore]:
        """The precision and the recall of each rare label on those rows, the rarest first."""
        rows: Counter[Hashable] = Counter()
        having: Counter[Hashable] = Counter()
        given: Counter[Hashable] = Counter()
        right: Counter[Hashable] = Counter()
        for trial in () if self._numbers else self._trials:
            if trial.truth is not None:
                weight: Any = trial.weight
                rows[trial.truth] += 1
                having[trial.truth] += weight
                given[trial.guess] += weight
                right[trial.truth] += weight * (trial.guess == trial.truth)
        total = having.total()
        scores = []
        for label, count in reversed(having.most_common()):
            if count < total * min(RARE, 0.5 / len(having)):
                precision = right[label] / given[label] if given[label] else None
                recall = right[label] / count
                scores.append(LabelScore(label, count / total, precision, recall, rows[label]))
        return scores

    def follow(
        self,
        engine: Engine,
        tuning: Tuning,
        table: NamedMatrix,
        labels: list[Hashable],
        ids: list[Hashable],
        meta: list[str | None],
    ) -> int:
        """Do the work of `learn_many`, stopping to test wherever a test is due."""
        memory = engine.memory
        replaced = 0
        start = 0

        def learn_up_to(stop: int) -> int:
            run = slice(start, stop)
            rows = table.part(run)
            return engine.learn(rows, labels[run], ids[run], meta[run]) if stop > start else 0

        while start < len(labels):
            # The trend, which sorts the rows into kinds, and the columns hold still this long.
            first = start
            part = table.part(slice(first, first + engine.clock.due))
            stop = first + max(1, min(engine.columns.arrivals(part), default=len(part.values)))
            queries = engine.columns.matrix(table.part(slice(first, stop)))
            suspects = self._suspects(tuning, queries, labels[first:stop])
            pending: set[Hashable] = set()
            for i in range(first, stop):
                if ids[i] is not None and (ids[i] in pending or ids[i] in memory.slot_of):
                    replaced += learn_up_to(i)
                    start = i
                    slot = memory.slot_of.get(ids[i])
                    if slot is not None and memory.label(slot) is not None:
                        continue
                pending.add(ids[i])
                if labels[i] is None:
                    continue
                weight = self._count(memory.numbers, labels[i], suspects[i - first])
                if weight:
                    replaced += learn_up_to(i)
                    start = i
                    query = queries[i - first]
                    self._test(engine, tuning, query, labels[i], engine.clock.seen, weight)
                self._last_label = labels[i]
            replaced += learn_up_to(stop)
            start = stop
        return replaced

    def start_again(self, source: Engine) -> None:
        """Forget all tests, and follow a new engine as it learns the source's newest rows."""
        vars(self).update(vars(Scorecard()))
        memory = source.memory
        tuning = Tuning(memory.numbers)
        engine = Engine(source.rule, source.settings, tuning)
        slots = np.flatnonzero(Scope(source).visible())
        slots = slots[np.argsort(memory.slots.serial[slots])[-RELEARNED:]]
        table = NamedMatrix(source.columns.names, memory.slots.raw[slots])
        labels = list(map(memory.label, slots.tolist()))
        self.follow(engine, tuning, table, labels, [None] * len(slots), [None] * len(slots))

    def follow_label(self, engine: Engine, tuning: Tuning, id: Hashable, label: Hashable) -> None:
        """Test a stored row that is about to get its first label, if a test is due."""
        memory = engine.memory
        slot = memory.find(id)
        if label is None or memory.label(slot) is not None:
            return
        query = memory.slots.raw[slot]
        (suspect,) = self._suspects(tuning, query[None], [label])
        weight = self._count(memory.numbers, label, suspect)
        if weight:
            serial = memory.slots.serial.item(slot)
            (self._last_label,) = _labels_before(engine, [serial])
            self._test(engine, tuning, query, label, serial, weight)
        self._last_label = label

    def to_dict(self) -> dict[str, Any]:
        """Return the state as JSON values."""
        return {
            "format": SCORECARD_FORMAT.version,
            "history": list(self.history),
            "trials": [[*trial[:-1], list(trial.outcomes)] for trial in self._trials],
            "withheld": [[*trial[:-1], list(trial.outcomes)] for trial in self._withheld],
            "numbers": self._numbers,
            "last_label": self._last_label,
            "kinds": [[*kind, count, self._skips[kind]] for kind, count in self._counts.items()],
            "schedule": [self._labels, self._tests, self._tests_a_point],
        }

    @classmethod
    def from_dict(cls, state: dict[str, Any]) -> Self:
        """Undo `to_dict`, of this version or an earlier one."""
        state, _ = SCORECARD_FORMAT.upgrade(state, {})
        card = cls()
        card.history = list(state["history"])
        card._trials = [_trial(*fields) for fields in state["trials"]]
        card._withheld = [_trial(*fields) for fields in state["withheld"]]
        card._numbers = state["numbers"]
        card._last_label = from_json(state["last_label"])
        for label, suspect, count, skips in state["kinds"]:
            card._counts[from_json(label), suspect] = count
            card._skips[from_json(label), suspect] = skips
        card._labels, card._tests, card._tests_a_point = state["schedule"]
        return card

    def _weights(self) -> Array:
        return np.array([trial.weight for trial in self._trials])

    def _scores(self) -> Array:
        """Return each test's score for each rival: 1 or 0, or 1 - squared error / variance."""
        outcomes = np.array([trial.outcomes for trial in self._trials], float)
        if not self._numbers:
            return outcomes
        errors = outcomes / (np.std([trial.truth for trial in self._trials]) or 1.0)
        return np.asarray(1.0 - errors.clip(-1e6, 1e6) ** 2)

    @staticmethod
    def _suspects(tuning: Tuning, queries: Array, labels: list[Hashable]) -> list[bool]:
        """Tell which rows have a label that most rows have, but look unlike it to the trend."""
        trend = tuning.trend
        if not trend.labels or trend.shares.max() < 1.0 - RARE:
            return [False] * len(labels)
        place = trend.shares.argmax()
        doubts = 1.0 - trend.probabilities(queries)[:, place]
        odd = (doubts > SUSPICION * (1.0 - trend.shares[place])).tolist()
        return [
            each and label == trend.labels[place] for each, label in zip(odd, labels, strict=True)
        ]

    def _count(self, numbers: bool, label: Hashable, suspect: bool) -> float:
        """Count a label. If its row is to be tested, return how many rows that test stands for."""
        self._labels += 1
        kind = (None if numbers else label), suspect
        if kind not in self._counts and len(self._counts) >= MOST_KINDS:
            kind = None, False
        count = self._counts[kind] = self._counts.get(kind, 0) + 1
        skips = self._skips.get(kind, 0)
        if skips:
            self._skips[kind] = skips - 1
            return 0.0
        kinds = max(FEWEST_KINDS, len(self._counts))
        stride = min(self._labels, kinds * count) / EVERY_ROW * max(1.0, self._labels / COSTLY)
        stride = min(max(stride, 1.0), LONGEST_STRIDE)
        # Uneven steps keep the sample from locking onto a stream that repeats itself.
        step = 1 + round((stride - 1.0) * (0.5 + count * GOLDEN % 1.0))
        self._skips[kind] = step - 1
        return float(step)

    def _test(
        self, engine: Engine, tuning: Tuning, query: Array, label: Any, serial: int, weight: float
    ) -> None:
        if self._last_label is None:
            return
        self._numbers = engine.memory.numbers
        allowed = engine.memory.searchable(None, None)
        scopes = Scope(engine, allowed), Scope(engine, allowed, euclidean=True)
        rivals = [Predictor.named(engine.settings.vote, scope, tuning) for scope in scopes]
        if self._numbers:
            values = [*(rival.value(query)[0] for rival in rivals), self._last_label]
            guesses = np.where(np.isnan(values), self._last_label, values).tolist()
            outcomes = tuple(guess - label for guess in guesses)
        else:
            guesses = [*(rival.label(query) for rival in rivals), self._last_label]
            outcomes = tuple(float(guess == label) for guess in guesses)
        self._record(engine, tuning, Trial(0, serial, weight, label, guesses[0], outcomes))
        self._tests += 1
        if self._tests % self._tests_a_point == 0 and self._trials:
            seen = max(serial, self.history[-1]["seen"]) if self.history else serial
            self.history.append({"seen": seen} | (self.accuracy or {}))
            if len(self.history) == POINTS:
                self.history = self.history[1::2]
                self._tests_a_point *= 2

    def _record(self, engine: Engine, tuning: Tuning, trial: Trial) -> None:
        """Add a test, and those that have stopped being withheld; drop those that are too old."""
        waiting = [*self._withheld, trial]
        early = np.zeros(len(waiting), bool)
        if tuning.lag.by_arrival:
            serials = np.array([each.serial for each in waiting])
            early = tuning.lag.withholds(serials, [each.truth for each in waiting])
        ready = self._released(engine, list(compress(self._withheld, ~early)))
        if not early[-1]:
            ready.append(trial)
        self._withheld = list(compress(waiting, early))
        if len(self._withheld) > MOST_WITHHELD:
            self._withheld = _thinned(self._withheld)
        self._trials += [each._replace(at=self._labels) for each in ready]
        self._forget(engine, tuning)
        self._accuracy = None

    def _forget(self, engine: Engine, tuning: Tuning) -> None:
        """Drop the tests that are too old: by their rows' arrival, while some labels come late."""
        labels = min(max(NEWEST * self._labels, FEWEST_LABELS), MOST_LABELS)
        if tuning.lag.by_arrival:
            labelled = engine.clock.seen - engine.memory.slots.groups.item(UNLABELLED, COUNT)
            first = tuning.lag.starts[-1] * (1.0 - labels / max(1, labelled))
            self._trials = [each for each in self._trials if each.serial >= first]
        else:
            oldest = self._labels - labels
            del self._trials[: bisect_right(self._trials, oldest, key=lambda each: each.at)]

    def _released(self, engine: Engine, trials: list[Trial]) -> list[Trial]:
        """Score `last_label` again, now that the rows before these have their labels too."""
        if not trials:
            return []
        released = []
        labels = _labels_before(engine, [trial.serial for trial in trials])
        for trial, label in zip(trials, labels, strict=True):
            outcome = trial.outcomes[-1]
            if label is not None:
                outcome = label - trial.truth if self._numbers else float(label == trial.truth)
            released.append(trial._replace(outcomes=(*trial.outcomes[:-1], outcome)))
        return released


def _labels_before(engine: Engine, serials: list[int]) -> list[Any]:
    """Return the label that is nearest before each row in the stream, whenever the labels came."""
    slots = np.flatnonzero(Scope(engine).visible())
    if not len(slots):
        return [None] * len(serials)
    stored = engine.memory.slots.serial[slots]
    return [engine.memory.label(slots[np.argmax(stored * (stored < each))]) for each in serials]


def _thinned(trials: list[Trial]) -> list[Trial]:
    """Return fewer tests, evenly spread, that stand for as many rows. A heavy one always stays."""
    weights = np.array([trial.weight for trial in trials])
    least = float(weights.mean()) / GOLDEN
    passed = np.floor(0.5 + np.cumsum(np.minimum(1.0, weights / least)))
    kept = compress(trials, np.diff(passed, prepend=0.0) > 0.0)
    return [trial._replace(weight=max(trial.weight, least)) for trial in kept]


def _trial(at: int, serial: int, weight: float, truth: Any, guess: Any, outcomes: Any) -> Trial:
    return Trial(at, serial, weight, from_json(truth), from_json(guess), tuple(outcomes))
