"""How the local fit is tuned to a stream: its ridge, its horizon, its probabilities and its spread.

Now and then, the newest labelled rows are predicted from the rows before them, under each
candidate setting. The losses are summed, with older ones fading, and the least decides. This runs
on a schedule that counts rows, so a query never changes it.
"""

import math

import numpy as np

from nearwise._kernels.jit import inline_kernel, kernel
from nearwise._kernels.simd import Array
from nearwise.learners.engine import Engine
from nearwise.learners.persistence import Header, require, take
from nearwise.memory.slots import COUNT, LABELLED, Slots
from nearwise.prediction.kriging import krige
from nearwise.prediction.method import SPREAD, VALUE
from nearwise.snapshot import Arrays

TESTED = 12  # Rows in one test.
LONGEST_WAIT, DRIFTING_WAIT = 512, 128  # Rows between tests,
SCANNED_ROWS = 8192  # for up to this many stored rows. A test scans them all, so more wait longer.
FADE, DRIFT_FADE = 0.95, 0.85  # What is left of earlier losses after a test.

RIDGES = np.array([0.02, 0.06, 0.15, 0.5, 1.5, 5.0])
RIDGE_PRIOR = 0.1 * abs(np.arange(6) - 2)  # A handicap, which the evidence soon outweighs.
# A score s becomes a probability in proportion to ((s + sqrt(s^2 + softness^2)) / 2) ^ power.
POWERS = np.tile([0.7, 1.0, 1.4, 2.0, 2.8, 4.0], 3)
SOFTNESSES = np.repeat([0.003, 0.03, 0.3], 6)
SHAPE_PRIOR = 4.0 * np.log(POWERS / 1.4) ** 2 + 0.2 * np.log(SOFTNESSES / 0.03) ** 2

HORIZONS = (16, 64, 256, 1024)  # How many of each label's newest rows may count.
DRIFT_NEIGHBORS, DRIFT_RIDGE = 6, np.array([0.5])  # A small fit is enough to compare horizons.
ADOPT, KEEP = 3.0, 1.0  # A horizon's gain, in standard errors.
LEAST_GAIN = 0.15  # As a share of the loss with the whole memory.
RECENT, FEWEST_RUNS = 64, 4

# The parts of `evidence`.
ROWS, RIDGE_LOSS, SHAPE_LOSS, SQUARED_SCORES = 0, slice(1, 7), slice(7, 25), 25
FULL_LOSS, GAIN, SQUARED_GAIN = 26, slice(27, 31), slice(31, 35)
FIT, DRIFT, EVIDENCE = slice(0, 26), slice(26, 35), 35


class Tuning:
    """An engine's `Follower`: the evidence so far, and the settings that it favours."""

    def __init__(self) -> None:
        self.evidence = np.zeros(EVIDENCE)
        self.horizon = 0  # 0 is the whole memory.
        self.waiting = 0  # Rows and labels that have arrived since the last test.
        self.tested = 0  # The first serial that has not been tested.
        self._choose()

    def probabilities(self, scores: Array) -> Array:
        """Turn rows of scores, one for each label, into probabilities."""
        softness = SOFTNESSES[self._shape]
        odds = (scores + np.sqrt(scores * scores + softness * softness)) ** POWERS[self._shape]
        return np.asarray(odds / odds.sum(-1, keepdims=True))

    def count(self, lessons: int) -> None:
        self.waiting += lessons

    def dump(self, engine: Engine) -> tuple[Header, Arrays]:
        counts = [self.horizon, self.waiting, self.tested]
        return {"calibration": counts}, {"evidence": self.evidence}

    def restore(self, engine: Engine, header: Header, arrays: Arrays) -> None:
        counts = header["calibration"]
        require(all(type(n) is int and 0 <= n < 2**53 for n in counts), "calibration")
        self.horizon, self.waiting, self.tested = counts
        require(self.horizon in (0, *HORIZONS), "calibration")
        self.evidence = take(arrays, "evidence", float, (EVIDENCE,), 1e307).copy()
        require(np.delete(self.evidence, GAIN).min() >= 0, "evidence")
        self._choose()

    def review(self, engine: Engine) -> None:
        """Test the newest rows, if it is time."""
        if engine.settings.vote != "local":
            return
        slots, longest = engine.memory.slots, LONGEST_WAIT
        if self.horizon or max(self.evidence[GAIN].tolist()) > 0.0:
            longest = DRIFTING_WAIT
        longest = max(longest, longest * len(engine.memory) // SCANNED_ROWS)
        if self.waiting < max(TESTED, min(longest, engine.clock.seen // 8)):
            return
        self.waiting = 0
        labelled = slots.labelled[: slots.sizes[LABELLED]]
        serials = slots.serial[labelled]
        newest = np.argpartition(-serials, min(RECENT, len(serials)) - 1)[:RECENT]
        recent = labelled[newest[np.argsort(serials[newest])]]
        rows = recent[-TESTED:][slots.serial[recent[-TESTED:]] >= self.tested]
        if len(rows) and len(recent) >= 2 * TESTED:
            self.tested = int(slots.serial[rows[-1]]) + 1
            codes = engine.memory.codes()  # In an order that a snapshot keeps, for rounding's sake.
            self._test_fit(engine, rows, codes)
            if engine.settings.drift:
                self._test_horizons(engine, rows, codes, recent)
            self._choose()

    def _choose(self) -> None:
        evidence = self.evidence
        handicap = 1.0 + RIDGE_PRIOR / np.sqrt(1.0 + evidence[ROWS])
        self._ridge = int(np.argmin((evidence[RIDGE_LOSS] + 1e-300) * handicap))
        self._shape = int(np.argmin(evidence[SHAPE_LOSS] + SHAPE_PRIOR))
        self.ridge = RIDGES[self._ridge : self._ridge + 1]
        # Errors over the fit's own spread should have a mean square of 1.
        self.spread = float(np.sqrt((evidence[SQUARED_SCORES] + 12.0) / (evidence[ROWS] + 12.0)))

    def _test_fit(self, engine: Engine, rows: Array, codes: Array) -> None:
        slots, evidence = engine.memory.slots, self.evidence
        allowed = engine.memory.newest(self.horizon, int(slots.serial[rows[0]]))
        scores = krige(engine, slots.raw[rows], allowed, RIDGES).scores
        evidence[FIT] *= FADE
        evidence[ROWS] += len(rows)
        evidence[RIDGE_LOSS] += _losses(slots, rows, codes, scores).sum(0)
        scores = scores[:, self._ridge]
        if engine.memory.numbers:
            errors = abs(scores[:, VALUE] - slots.target[rows])
            errors /= np.maximum(scores[:, SPREAD], errors / 5.0 + 1e-300)
            evidence[SQUARED_SCORES] += errors @ errors
        else:
            truths, totals = slots.label[rows], np.empty(len(POWERS))
            _add_log_losses(scores.copy(), codes, truths, totals, evidence[SHAPE_LOSS])

    def _test_horizons(self, engine: Engine, rows: Array, codes: Array, recent: Array) -> None:
        """Compare predictions from each label's newest rows with those from all of them.

        A short horizon is as good as a look at the answer when rows come sorted or in bursts. So
        the run that the tested rows continue is hidden, and a stream of long runs is not tested.
        A run is rows of one label, or of numbers that only rise or only fall.
        """
        memory, slots, evidence = engine.memory, engine.memory.slots, self.evidence
        runs = np.diff(slots.target[recent]) >= 0.0 if memory.numbers else slots.label[recent]
        starts = recent[-len(runs) :][1:][runs[1:] != runs[:-1]]
        earlier = slots.serial[starts][slots.serial[starts] <= slots.serial[rows[0]]]
        if len(starts) < FEWEST_RUNS or not len(earlier):
            return

        queries, before = slots.raw[rows], int(earlier[-1])

        def loss(horizon: int) -> Array:
            allowed = memory.newest(horizon, before)
            fit = krige(engine, queries, allowed, DRIFT_RIDGE, DRIFT_NEIGHBORS)
            return _losses(slots, rows, codes, fit.scores)[:, 0]

        full, most = loss(0), slots.groups[1:, COUNT].max()
        gains = full - [loss(horizon) if 2 * horizon <= most else full for horizon in HORIZONS]
        evidence[DRIFT] *= DRIFT_FADE
        evidence[SQUARED_GAIN] *= DRIFT_FADE
        evidence[FULL_LOSS] += full.sum()
        evidence[GAIN] += gains.sum(1)
        evidence[SQUARED_GAIN] += (gains * gains).sum(1)
        errors = np.sqrt(evidence[SQUARED_GAIN]) * (KEEP if self.horizon else ADOPT)
        clear = evidence[GAIN] > np.maximum(errors, LEAST_GAIN * evidence[FULL_LOSS])
        self.horizon = HORIZONS[np.argmax(evidence[GAIN] * clear)] if clear.any() else 0


def _losses(slots: Slots, rows: Array, codes: Array, scores: Array) -> Array:
    """Return each row's loss under each ridge: a number's absolute error, or the Brier score."""
    if len(slots.target):
        return np.asarray(abs(scores[..., VALUE] - slots.target[rows, None]))
    losses = np.zeros(scores.shape[:2])
    _add_brier_scores(scores, codes, slots.label[rows], losses)
    return losses


@kernel
def _add_brier_scores(scores: Array, codes: Array, truths: Array, losses: Array) -> None:
    """Take the squares of the positive scores for odds, since a large ridge makes scores timid."""
    for i in range(len(scores)):
        for j in range(scores.shape[1]):
            own, total = scores[i, j], 1e-300
            for code in codes:
                total += own[code] * own[code] * (own[code] > 0.0)
            for code in codes:
                error = own[code] * own[code] * (own[code] > 0.0) / total - (code == truths[i])
                losses[i, j] += error * error


@kernel
def _add_log_losses(
    scores: Array, codes: Array, truths: Array, totals: Array, losses: Array
) -> None:
    """Add up the rows' losses under each shape of `probabilities`. `totals` is scratch."""
    for i in range(len(scores)):
        unscored = 0  # Most labels, which are all alike.
        for shape in range(len(totals)):
            totals[shape] = 0.0
        for code in codes:
            unscored += scores[i, code] == 0.0
            for shape in range(len(totals) if scores[i, code] else 0):
                totals[shape] += _odds(scores[i, code], shape)
        for shape in range(len(totals)):
            total = totals[shape] + unscored * _odds(0.0, shape)
            losses[shape] += math.log(total / _odds(scores[i, truths[i]], shape))


@inline_kernel
def _odds(score: float, shape: int) -> float:
    softness = SOFTNESSES[shape]
    return float((score + math.sqrt(score * score + softness * softness)) ** POWERS[shape])
