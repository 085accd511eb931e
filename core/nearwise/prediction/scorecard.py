"""Test-then-train accuracy on a sample of a stream, beside two baselines."""

import copy
from collections import deque
from collections.abc import Hashable
from typing import Any, Self

import numpy as np

from nearwise._exported import exported
from nearwise._kernels.simd import Array
from nearwise.data.features import NamedMatrix
from nearwise.data.keys import from_json
from nearwise.learners.engine import Engine
from nearwise.prediction.method import VALUE
from nearwise.prediction.predictor import Predictor, method_for
from nearwise.prediction.scope import Scope
from nearwise.prediction.tuning import Tuning

RIVALS = ("learned", "euclidean", "last_label")
WINDOW = 300  # The tested rows that an accuracy is the mean of.
POINTS = 200  # The longest history; beyond it, every other point goes.


@exported
class Scorecard:
    """Predicts some rows before they are learned. Pass it to `learn_many` as `scorecard`.

    `euclidean` predicts in the same way from the same stored rows, by standardised distance.
    `last_label` repeats the previous label: where it does as well, the stream's order flatters both
    of the others. A test costs as much as learning dozens of rows, so they thin out as the stream
    grows.

    Attributes:
        history: The `accuracy` at up to 200 points of the stream, each with the rows `seen`.

    Examples:
        >>> from nearwise import OnlineLDML
        >>> card, sizes = Scorecard(), [[i % 7] for i in range(100)]
        >>> _ = OnlineLDML().learn_many(sizes, [size > 3 for (size,) in sizes], scorecard=card)
        >>> card.accuracy["learned"] > 0.9 > card.accuracy["last_label"]
        True
    """

    def __init__(self) -> None:
        self.history: list[dict[str, Any]] = []
        # For each test, whether each rival was right; or each one's error, and then the target.
        self._hits: deque[tuple[float, ...]] = deque(maxlen=WINDOW)
        self._shares: list[float] = []  # Those of `accuracy`, kept until the next test.
        self._last_label: Any = None
        self._next_test = 1  # In rows seen.
        self._tests = 0
        self._stride = 10  # Tests between points of the history.

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = copy.copy(self)  # The entries never change.
        vars(twin).update(history=list(self.history), _hits=self._hits.copy())
        return twin

    @property
    def accuracy(self) -> dict[str, Any] | None:
        """Each rival's share right, or of the variance explained, over the last tested `rows`."""
        if not self._hits:
            return None
        self._shares = self._shares or self._scores().mean(0).tolist()
        return dict(zip(RIVALS, self._shares, strict=True)) | {"rows": len(self._hits)}

    @property
    def gains(self) -> list[float]:
        """For each of those rows, what `learned` scored above `euclidean`."""
        return (self._scores() @ [1.0, -1.0, 0.0]).tolist() if self._hits else []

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
        start = replaced = 0
        while start < len(labels):
            due = engine.clock.seen >= self._next_test
            if due and labels[start] is not None and ids[start] not in engine.memory.slot_of:
                row = table.part(slice(start, start + 1))
                self._test(engine, tuning, row, labels[start])
            run = slice(start, start + max(1, self._next_test - engine.clock.seen))
            before = engine.clock.seen
            rows = table.part(run)
            replaced += engine.learn(rows, labels[run], ids[run], meta[run])
            if engine.clock.seen > before:
                given = (label for label in reversed(labels[run]) if label is not None)
                self._last_label = next(given, self._last_label)
            start = run.stop
        return replaced

    def to_dict(self) -> dict[str, Any]:
        """Return the state as JSON values."""
        return {
            "history": list(self.history),
            "hits": [list(hits) for hits in self._hits],
            "last_label": self._last_label,
            "schedule": [self._next_test, self._tests, self._stride],
        }

    @classmethod
    def from_dict(cls, state: dict[str, Any]) -> Self:
        """Undo `to_dict`."""
        card = cls()
        card.history = list(state["history"])
        card._hits.extend(map(tuple, state["hits"]))
        card._last_label = from_json(state["last_label"])
        card._next_test, card._tests, card._stride = state["schedule"]
        return card

    def _scores(self) -> Array:
        """Return each test's score for each rival: 1 or 0, or 1 - squared error / variance."""
        hits = np.array(self._hits, float)
        if hits.shape[1] == len(RIVALS):
            return hits
        errors = hits[:, :-1] / (hits[:, -1].std() or 1.0)
        return np.asarray(1.0 - errors.clip(-1e6, 1e6) ** 2)

    def _test(self, engine: Engine, tuning: Tuning, row: NamedMatrix, label: Any) -> None:
        # An uneven stride keeps the sample from locking onto a stream that cycles its labels.
        stride = min(256, 1 + engine.clock.seen // 128)
        self._next_test = engine.clock.seen + stride // 2 + 1 + self._tests * 7919 % stride
        if self._last_label is None:
            return
        query = engine.columns.matrix(row)
        scopes = Scope(engine), Scope(engine, euclidean=True)
        methods = [method_for(engine.settings.vote, scope, tuning) for scope in scopes]
        rivals = [Predictor(engine, method) for method in methods]
        if engine.memory.numbers:
            guesses = [*(rival.values(query)[0, VALUE] for rival in rivals), self._last_label]
            errors = np.where(np.isnan(guesses), self._last_label, guesses) - label
            self._hits.append((*errors.tolist(), label))
        else:
            guesses = [*(rival.labels(query)[0] for rival in rivals), self._last_label]
            self._hits.append(tuple(guess == label for guess in guesses))
        self._tests, self._shares = self._tests + 1, []
        if self._tests % self._stride == 0:
            self.history.append({"seen": engine.clock.seen} | (self.accuracy or {}))
            if len(self.history) == POINTS:
                self.history, self._stride = self.history[1::2], 2 * self._stride
