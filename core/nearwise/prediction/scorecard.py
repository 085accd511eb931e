"""Test-then-train accuracy on a sample of a stream, beside two baselines."""

from collections import deque
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from nearwise._inputs.features import NamedMatrix
from nearwise._inputs.keys import from_json
from nearwise._kernels.simd import Array
from nearwise.memory import search
from nearwise.prediction import voting
from nearwise.prediction.predictor import Predictor

if TYPE_CHECKING:
    from nearwise.learners.engine import Engine

RIVALS = ("learned", "euclidean", "last_label")
WINDOW = 300  # The tested rows that an accuracy is the mean of.
POINTS = 200  # The longest history; beyond it, every other point goes.
VOTERS = 5


class Scorecard:
    """Predicts some rows before they are learned. Pass it to `learn_many` as `scorecard`.

    `euclidean` votes among the same stored rows by standardised distance. `last_label` repeats
    the previous label: where it does as well, the stream's order flatters both of the others.
    A test costs as much as learning dozens of rows, so they thin out as the stream grows.
    """

    def __init__(self) -> None:
        self.history: list[dict[str, Any]] = []
        self._hits: deque[tuple[bool, ...]] = deque(maxlen=WINDOW)
        self._last_label: Hashable = None
        self._next_test = 1  # In rows seen.
        self._tests = 0
        self._stride = 10  # Tests between points of the history.

    @property
    def accuracy(self) -> dict[str, Any] | None:
        """The share right for each rival over recent tests, and how many `rows` those are."""
        if not self._hits:
            return None
        shares = [sum(hits) / len(hits) for hits in zip(*self._hits, strict=True)]
        return dict(zip(RIVALS, shares, strict=True)) | {"rows": len(self._hits)}

    def follow(
        self,
        engine: "Engine",
        table: NamedMatrix,
        labels: list[Hashable],
        ids: list[Hashable],
        meta: list[str | None],
    ) -> int:
        """Do `engine.learn`, stopping to test wherever a test is due."""
        start = replaced = 0
        while start < len(labels):
            due = engine.clock.seen >= self._next_test
            if due and labels[start] is not None and ids[start] not in engine.memory.slot_of:
                self._test(engine, NamedMatrix(table.names, table.values[[start]]), labels[start])
            run = slice(start, start + max(1, self._next_test - engine.clock.seen))
            before = engine.clock.seen
            rows = NamedMatrix(table.names, table.values[run])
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

    def _test(self, engine: "Engine", row: NamedMatrix, label: Hashable) -> None:
        # An uneven stride keeps the sample from locking onto a stream that cycles its labels.
        stride = min(256, 1 + engine.clock.seen // 128)
        self._next_test = engine.clock.seen + stride // 2 + 1 + self._tests * 7919 % stride
        if self._last_label is None:
            return
        query = engine.columns.matrix(row)[0]
        learned = Predictor(engine).label(query, VOTERS)
        guesses = learned, _plain_guess(engine, query), self._last_label
        self._hits.append(tuple(guess == label for guess in guesses))
        self._tests += 1
        if self._tests % self._stride == 0:
            self.history.append({"seen": engine.clock.seen} | (self.accuracy or {}))
            if len(self.history) == POINTS:
                self.history, self._stride = self.history[1::2], 2 * self._stride


def _plain_guess(engine: "Engine", query: Array) -> Hashable:
    memory = engine.memory
    label = memory.slots.label[: len(memory)]
    if not len(label):
        return None
    squares = search.plain_distances(
        engine.published, engine.embedding, memory.slots.raw, query, label
    )
    nearest = np.argpartition(squares, range(min(VOTERS, len(label))))[:VOTERS]
    votes = np.zeros(len(memory.labels))
    return memory.labels[voting.count(label, nearest, np.sqrt(squares[nearest]), votes)]
