"""What each algorithm does with one constraint.

A constraint says that the difference p should be short, that q should be long, or both. Below,
a and b are their squared distances. Each rule returns the constraint's relative loss, which
Le Capitaine's LWIS turns into the anchor's weight.
"""

import math
from typing import NamedTuple

from nearwise._kernels import updates
from nearwise._kernels.jit import inline_kernel, kernel
from nearwise._kernels.simd import Array, dot

LDML, ITML, LEGO = range(3)
# Entries of `running`. The scale is a learned squared distance over a standardised one.
LOG_NEAR, LOG_FAR, LOG_SCALE, TRIPLETS, SKIPPED = range(5)
LOGS = slice(LOG_SCALE + 1)
P, Q, NEAR, FAR = range(4)  # Rows of `work`: the two differences, and their images.

PAIR_SLACK = 0.03  # LDML has no rule for a lone pair, and takes an ITML step of this size.
HORIZON = 256  # The triplets that the running logarithms average over.
RUNAWAY = 25.0  # Only extreme settings move the scale by e^25 before it is next renormalized.
WILD = 1e4  # A difference over 100 deviations in every coordinate comes from a junk value.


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


@kernel
def compare(trainer: Trainer, near_rest: float, far_rest: float) -> float:
    """Learn that p is shorter than q: a triplet or a quadruplet (LWIS equations 4 and 5).

    The rests are the squared lengths outside the basis, which only shift the margin.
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
    a += trainer.residual_weight * near_rest
    b += trainer.residual_weight * far_rest
    loss = (1.0 + trainer.margin) * a + trainer.absolute_margin - b
    if trainer.rule != LDML:
        for pair in (P, Q):
            _project(trainer, work[pair], pair == P)
    elif loss > 0.0 and trainer.step > 0.0:
        updates.ldml_update(trainer.factor, work[NEAR], work[FAR], trainer.step / max(a, b))
    return max(0.0, loss) / b


@kernel
def bound(trainer: Trainer, similar: bool) -> float:
    """Learn that p is short, or that it is long (LWIS equations 2 and 3)."""
    difference = trainer.work[P]
    return _project(trainer, difference, similar) if _usable(trainer, difference) else 0.0


@kernel
def _project(trainer: Trainer, difference: Array, similar: bool) -> float:
    """Move a pair towards its bound, if it is on the wrong side of it."""
    middle = _middle(trainer)
    target = middle / 2.0 if similar else 2.0 * middle
    image = trainer.work[NEAR]
    squared = updates.measure(trainer.factor, difference, image)
    loss = squared - target if similar else target - squared
    if loss > 0.0 and trainer.step > 0.0:
        if trainer.rule == LEGO:
            ratio = updates.lego_ratio(squared / middle, target / middle, trainer.step)
        else:
            slack = trainer.step if trainer.rule == ITML else PAIR_SLACK
            ratio = updates.itml_ratio(squared, target, slack)
        updates.rank_one_update(trainer.factor, image, squared, min(max(ratio, 0.5), 2.0))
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
