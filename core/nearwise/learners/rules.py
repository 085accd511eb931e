"""What each algorithm does with one constraint.

A constraint says that the difference p should be short, that q should be long, or both. Below,
a and b are their squared distances. Each rule returns the constraint's relative loss, which
Le Capitaine's LWIS turns into the anchor's weight.
"""

import math
from typing import NamedTuple

import numpy as np

from nearwise._kernels import updates
from nearwise._kernels.distance import WILD
from nearwise._kernels.jit import inline_kernel, kernel
from nearwise._kernels.simd import Array, dot

LDML, ITML, LEGO = range(3)
MIXED, NEW, WEIGHTED = range(3)  # Which rows are anchors.
GIVEN, FRESH, LATER = range(3)  # A constraint is a user's, a row's first, or one of its others.
# Entries of `running`. The scale is a learned squared distance over a standardised one.
LOG_NEAR, LOG_FAR, LOG_SCALE, TRIPLETS, SKIPPED, LOG_RESIDUAL, HOPELESS = range(7)
RUNNING = 7
LOGS = slice(LOG_SCALE + 1)
P, Q, NEAR, FAR = range(4)  # Rows of `work`: the two differences, and their images.

PAIR_SLACK = 0.03  # LDML has no rule for a lone pair, and takes an ITML step of this size.
HORIZON = 256  # The triplets that the running logarithms average over.
RUNAWAY = 25.0  # Only extreme settings move the scale by e^25 before it is next renormalized.
LOG_RESIDUALS = -4.0, 1.0  # The range of the learned weight outside the basis.
RESIDUAL_STEP = 0.05


class Trainer(NamedTuple):
    factor: Array
    running: Array
    work: Array
    random: Array
    rule: int
    step: float
    margin: float
    absolute_margin: float
    residual_weight: float
    weight_rate: float
    triplets: int
    nearest: bool
    anchors: int
    robust: bool
    learns_residual: bool
    loss_after: bool
    activity: Array  # For each coordinate, how often triplets move in it.


@kernel
def compare(trainer: Trainer, near_rest: float, far_rest: float, origin: int) -> float:
    """Learn that p is shorter than q: a triplet or a quadruplet (LWIS equations 4 and 5).

    The rests are the squared lengths outside the basis, which shift the margin.
    """
    work = trainer.work
    if not (_usable(trainer, work[P]) and _usable(trainer, work[Q])):
        return 0.0
    a = updates.measure(trainer.factor, work[P], work[NEAR])
    b = updates.measure(trainer.factor, work[Q], work[FAR])
    log_scale = math.log((a + b) / (dot(work[P], work[P]) + dot(work[Q], work[Q])))
    if not (abs(log_scale) < RUNAWAY and min(a, b) > 0.0):
        return 0.0
    _track(trainer.running, a, b, log_scale)
    residual = trainer.residual_weight * math.exp(trainer.running[LOG_RESIDUAL])
    near_rest, far_rest = residual * near_rest, residual * far_rest
    near, far, step = a + near_rest, b + far_rest, trainer.step
    if trainer.robust and origin != GIVEN:
        step *= _credibility(trainer, near / far, origin == FRESH)
    loss = (1.0 + trainer.margin) * near + trainer.absolute_margin - far
    if trainer.learns_residual and loss > 0.0:
        slope = ((1.0 + trainer.margin) * near_rest - far_rest) / max(near, far)
        log = trainer.running[LOG_RESIDUAL] - 0.1 * min(step, RESIDUAL_STEP) * slope
        trainer.running[LOG_RESIDUAL] = min(max(log, LOG_RESIDUALS[0]), LOG_RESIDUALS[1])
    if trainer.rule != LDML:
        for pair in (P, Q):
            _project(trainer, work[pair], pair == P, step)
        if trainer.loss_after:
            a = updates.measure(trainer.factor, work[P], work[NEAR])
            b = updates.measure(trainer.factor, work[Q], work[FAR])
    elif loss > 0.0 and step > 0.0:
        if trainer.loss_after:
            a, b = updates.ldml_outcome(a, b, dot(work[NEAR], work[FAR]), step / max(near, far))
        updates.ldml_update(trainer.factor, work[NEAR], work[FAR], step / max(near, far))
    near, far = a + near_rest, b + far_rest
    return max(0.0, (1.0 + trainer.margin) * near + trainer.absolute_margin - far) / far


@inline_kernel
def _credibility(trainer: Trainer, ratio: float, fresh: bool) -> float:
    """Return the share of a full step that a triplet earns, given near^2 / far^2.

    One far beyond repair most likely has a wrong label. The more new rows have such a triplet, the
    sooner a step is halved: from a ratio of 2.5 down to one of 1.2.
    """
    running, work, activity = trainer.running, trainer.work, trainer.activity
    if fresh:
        rate = 1.0 / min(8.0 + running[TRIPLETS] / max(1, trainer.triplets), HORIZON)
        running[HOPELESS] += rate * ((ratio > 3.0) - running[HOPELESS])
    for i in range(len(activity)):
        moves = np.float32((work[P, i] != 0.0) | (work[Q, i] != 0.0))
        activity[i] += (moves - activity[i]) * np.float32(1.0 / HORIZON)
    noise = min(1.0, max(0.0, (running[HOPELESS] - 0.04) / 0.08))
    excess = (ratio / (2.5 - 1.3 * noise)) ** 2
    return float(1.0 / (1.0 + excess * excess))


@kernel
def bound(trainer: Trainer, similar: bool) -> float:
    """Learn that p is short, or that it is long (LWIS equations 2 and 3)."""
    difference = trainer.work[P]
    usable = _usable(trainer, difference)
    return _project(trainer, difference, similar, trainer.step) if usable else 0.0


@kernel
def _project(trainer: Trainer, difference: Array, similar: bool, step: float) -> float:
    """Move a pair towards its bound, if it is on the wrong side of it."""
    middle = _middle(trainer)
    target = middle / 2.0 if similar else 2.0 * middle
    image = trainer.work[NEAR]
    squared = updates.measure(trainer.factor, difference, image)
    loss = squared - target if similar else target - squared
    if loss > 0.0 and step > 0.0:
        if trainer.rule == LEGO:
            ratio = updates.lego_ratio(squared / middle, target / middle, step)
        else:
            slack = step if trainer.rule == ITML else PAIR_SLACK
            ratio = updates.itml_ratio(squared, target, slack)
        ratio = min(max(ratio, 0.5), 2.0)
        updates.rank_one_update(trainer.factor, image, squared, ratio)
        if trainer.loss_after:
            squared *= ratio
            loss = squared - target if similar else target - squared
    return max(0.0, loss) / squared


@inline_kernel
def _middle(trainer: Trainer) -> float:
    """Return the geometric middle of the near and far squared distances."""
    if trainer.running[TRIPLETS] == 0.0:
        return float(len(trainer.factor))  # Half of what two random rows start at.
    return math.exp((trainer.running[LOG_NEAR] + trainer.running[LOG_FAR]) / 2.0)


@inline_kernel
def _track(running: Array, a: float, b: float, log_scale: float) -> None:
    running[TRIPLETS] += 1.0
    rate = 1.0 / min(running[TRIPLETS], HORIZON)
    running[LOG_NEAR] += rate * (math.log(a) - running[LOG_NEAR])
    running[LOG_FAR] += rate * (math.log(b) - running[LOG_FAR])
    running[LOG_SCALE] += (log_scale - running[LOG_SCALE]) / HORIZON


@inline_kernel
def _usable(trainer: Trainer, difference: Array) -> bool:
    """Tell whether a standardised difference has a direction to learn; count it if not."""
    usable = 1e-16 < dot(difference, difference) < WILD * len(trainer.factor)
    trainer.running[SKIPPED] += not usable
    return usable
