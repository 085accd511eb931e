"""Test-then-train accuracy on a sample of a stream, beside two baselines."""

from collections import deque
from collections.abc import Hashable
from typing import Any, Self

import numpy as np

from nearwise._inputs.features import Block
from nearwise._inputs.keys import from_json
from nearwise._kernels.simd import Array
from nearwise.classifier import KNNClassifier
from nearwise.learners import Learner
from nearwise.memory import search
from nearwise.prediction import voting

RIVALS = ("learned", "euclidean", "last_label")
WINDOW = 300  # The tested rows that an accuracy is the mean of.
POINTS = 200  # The longest history; beyond it, every other point goes.
VOTERS = 5


class Scorecard:
    """Predicts some rows before the learner learns them.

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

    def learn_many(
        self, learner: Learner, X: Any, y: Any = None, *, ids: Any = None, meta: Any = None
    ) -> None:
        """Do `learner.learn_many`, stopping to test wherever a test is due."""
        block, labels, keys, texts = learner._check(X, y, ids, meta)
        start = 0
        while start < len(labels):
            due = learner.seen >= self._next_test
            if due and labels[start] is not None and keys[start] not in learner:
                self._test(learner, Block(block.names, block.values[[start]]), labels[start])
            run = slice(start, start + max(1, self._next_test - learner.seen))
            before = learner.seen
            rows = Block(block.names, block.values[run])
            learner._engine.learn(rows, labels[run], keys[run], texts[run])
            if learner.seen > before:
                given = (label for label in reversed(labels[run]) if label is not None)
                self._last_label = next(given, self._last_label)
            start = run.stop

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

    def _test(self, learner: Learner, row: Block, label: Hashable) -> None:
        # An uneven stride keeps the sample from locking onto a stream that cycles its labels.
        stride = min(256, 1 + learner.seen // 128)
        self._next_test = learner.seen + stride // 2 + 1 + self._tests * 7919 % stride
        if self._last_label is None:
            return
        query = learner._engine.columns.matrix(row)[0]
        learned = KNNClassifier(learner, VOTERS)._elect(query)
        guesses = learned, _plain_guess(learner, query), self._last_label
        self._hits.append(tuple(guess == label for guess in guesses))
        self._tests += 1
        if self._tests % self._stride == 0:
            self.history.append({"seen": learner.seen} | (self.accuracy or {}))
            if len(self.history) == POINTS:
                self.history, self._stride = self.history[1::2], 2 * self._stride


def _plain_guess(learner: Learner, query: Array) -> Hashable:
    engine, memory = learner._engine, learner._engine.memory
    label = memory.slots.label[: len(memory)]
    if not len(label):
        return None
    squares = search.plain_distances(
        engine.metric._arrays, engine.embedding, memory.slots.raw, query, label
    )
    nearest = np.argpartition(squares, range(min(VOTERS, len(label))))[:VOTERS]
    votes = np.zeros(len(memory.labels))
    return memory.labels[voting.count(label, nearest, np.sqrt(squares[nearest]), votes)]
