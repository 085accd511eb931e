"""The probability that two rows match, judged on the values that both have."""

import math
from weakref import WeakKeyDictionary

import numpy as np

from nearwise._kernels.distance import distance
from nearwise._kernels.simd import Array
from nearwise.learners import scatter
from nearwise.learners.engine import Engine
from nearwise.learners.judgements import LINE, UNIT, difference, squared_lengths

MOST_PAIRS = 1024  # Of each kind, to fit a curve to.
MOST_CURVES = 4096


class Matcher:
    """Turns the distance between two rows into a probability.

    A blank says neither that two rows agree nor that they differ. So rows with blanks are measured
    on their other columns, and get a curve of their own: that of the learned pairs, measured on
    those columns alone. It keeps those curves, and is good until the engine changes.
    """

    def __init__(self, engine: Engine) -> None:
        self.moment = _moment(engine)
        self._metric = engine.published
        self._statistics = engine.working.statistics
        self._judgements = engine.working.judgements
        self._rows = engine.memory.slots.raw[: len(engine.memory), : len(self._metric.gain)]
        self._indicators = engine.columns.indicators
        self._examples: tuple[Array, Array] | None = None
        self._curves: dict[bytes, tuple[Array, float]] = {}

    def probability(self, rows: Array, prior: float | None) -> float | None:
        """Return the chance that two raw rows match, or None if no pair has been published."""
        metric = self._metric
        judgements = self._judgements
        if not (judgements.results[UNIT] and judgements.similar):
            return None
        gap = difference(metric, self._statistics, rows)[: len(metric.gain)]
        blank = np.isnan(gap) & (metric.gain > 0.0)
        if blank.any():
            line, unit = self._curve(~blank)
            square = squared_lengths(metric, np.nan_to_num(gap[None]) * metric.gain).item()
        else:
            line, unit = judgements.results[LINE], judgements.results[UNIT]
            square = distance(metric, *rows) ** 2
        prior = judgements.prior if prior is None else prior
        log_odds = line[0] + line[1] * scatter.closeness(square / unit)
        return 0.5 + 0.5 * math.tanh((log_odds + math.log(prior / (1.0 - prior))) / 2.0)

    def _curve(self, known: Array) -> tuple[Array, float]:
        """Return the line of the log odds on some columns, and the unit of their squared distance.

        The metric flatters the pairs that it has learned. On all columns the held-out line shows by
        how much, and a line is put right by as much of that as it has of the slope.
        """
        results = self._judgements.results
        line, apart = self._fit(known)
        whole, whole_apart = self._fit(np.ones(len(known), bool))
        share = min(max(line[1] / whole[1], 0.0), 1.0) if whole[1] > 0.0 else 0.0
        held_out = results[LINE].copy()
        held_out[0] += held_out[1] * math.log(results[UNIT] / whole_apart)  # In the same unit.
        return line + share * (held_out - whole), apart

    def _fit(self, known: Array) -> tuple[Array, float]:
        """Return the learned pairs' own line, and the usual squared distance of dissimilar ones."""
        curve = self._curves.get(known.tobytes())
        if curve is None:
            near, far = (squared_lengths(self._metric, gaps * known) for gaps in self._pairs())
            apart = float(np.median(far) or far.max() or 1.0)
            curve = scatter.log_odds_line(near / apart, far / apart), apart
            if len(self._curves) < MOST_CURVES:
                self._curves[known.tobytes()] = curve
        return curve

    def _pairs(self) -> tuple[Array, Array]:
        if self._examples is None:
            near, far, _ = self._judgements.examples(self._metric, self._rows, self._indicators)
            self._examples = near[-MOST_PAIRS:].copy(), far[-MOST_PAIRS:].copy()
        return self._examples


_MATCHERS: WeakKeyDictionary[Engine, Matcher] = WeakKeyDictionary()


def matcher_of(engine: Engine) -> Matcher:
    """Return the matcher for an engine as it is now."""
    matcher = _MATCHERS.get(engine)
    if matcher is None or matcher.moment != _moment(engine):
        matcher = _MATCHERS[engine] = Matcher(engine)
    return matcher


def _moment(engine: Engine) -> tuple[int, ...]:
    return engine.metric.version, engine.clock.seen, engine.clock.constraints, len(engine.memory)
