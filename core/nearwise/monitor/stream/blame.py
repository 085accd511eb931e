"""Which tags a row's distance is due to: the fewest whose correction leaves it normal.

One tag is tried first, and may be wrong by any amount at each lag. Failing that, tags are given
standing corrections one after another. Where several have moved together, correcting any one
of them gains nothing, so the next is chosen by its own distance from its usual level too.
Tags that have left their usual levels are tried before all others: when a line stops, its few
still tags could be "corrected" to fit too. Among all tags, the first choice can be a healthy one
that two faulty ones both contradict, so others are tried.

Where a row fits two sets about as well, the earlier rows of its alarm decide: their leading tag is
taken to be at fault, so a set that holds it is counted as one tag smaller.
"""

import math

import numpy as np

from nearwise._kernels import simd
from nearwise._kernels.jit import inline_kernel, kernel
from nearwise.monitor.baseline.locator import Locator, fold
from nearwise.monitor.baseline.model import NormalModel
from nearwise.monitor.terms import NO_TAG, Floats

LARGEST_SET = 32
# A set of up to so many tags is sought again from so many other first choices.
RETRIED_SET = 6
RETRIES = 6
# A tag joins the set, and stays, only if it accounts for this much distance: three deviations.
TELLING = 9.0
# A tag has left its usual level at this much distance of its own: two deviations.
MOVED = 4.0
# A row is explained once this share of its distance is left, if it is not normal before.
REMAINDER = 0.05
# The lines of `Blame.findings`, and of its room to work.
SHARE, CORRECTION = range(2)
# A tag's cost is its merit negated, or 0 if it is not to be chosen: first, or next.
PULL, WEIGHT, OWN, FIRST_COST, PULL_LEFT, WEIGHT_LEFT, NEXT_COST = range(7)
MEMBER, SOLVED = range(2)


class Blame:
    """Room for finding the tags to blame.

    Attributes:
        findings: Each tag's share of the last row, and by how much its signal is too high.
    """

    def __init__(self, model: NormalModel) -> None:
        tags = len(model.watched)
        most = min(tags, LARGEST_SET)
        self.findings = np.zeros((2, tags))
        self._normal = (model.typical + model.limit) / 2
        self._work = simd.zeros(NEXT_COST + 1, tags, float)
        self._factor = simd.zeros(most, tags, float)
        self._small = np.zeros((2 + most, most))

    def find(self, locator: Locator, leader: int = NO_TAG, in_full: bool = False) -> None:
        """Fill `findings` for the row that was just measured. A tag that it lacks has no share.

        `leader` is the place of the tag that the earlier rows of its alarm are most due to.
        Explained `in_full`, it has no remainder in which a small fault could hide beside a large.
        """
        _blame(
            locator.distance,
            self._normal,
            0.0 if in_full else REMAINDER,
            leader,
            locator.centered,
            locator.gradient,
            locator.region.inverse_variances,
            locator.marginal.block_inverses,
            locator.marginal.folded,
            self._work,
            self._factor,
            self._small,
            self.findings,
        )


@kernel
def _blame_one(excess: float, gradient: Floats, inverses: Floats, findings: Floats) -> bool:
    """Blame one tag if it accounts for the `excess`. Otherwise leave each tag's own amount.

    Correcting tag j alone by `f = Q_jj^-1 g_j` lowers the distance by `g_j' f`.
    """
    tags, depth = len(inverses), inverses.shape[1]
    best = 0
    for tag in range(tags):
        amount = f = 0.0
        for a in range(depth - 1, -1, -1):  # This leaves in f the correction of the newest row.
            f = 0.0
            for b in range(depth):
                f += inverses[tag, a, b] * gradient[b * tags + tag]
            amount += f * gradient[a * tags + tag]
        findings[SHARE, tag] = amount if inverses[tag, 0, 0] else -1.0
        findings[CORRECTION, tag] = f
        if findings[SHARE, tag] > findings[SHARE, best]:
            best = tag
    if findings[SHARE, best] < excess:
        return False
    for tag in range(tags):
        findings[SHARE, tag] = tag == best
    return True


@kernel
def _blame(
    distance: float,
    normal: float,
    remainder: float,
    leader: int,
    centered: Floats,
    gradient: Floats,
    inverse_variances: Floats,
    block_inverses: Floats,
    folded: Floats,
    work: Floats,
    factor: Floats,
    small: Floats,
    findings: Floats,
) -> None:
    """Blame one tag, or a set or, if none accounts for half the excess, each by its own amounts."""
    excess = distance - max(normal, remainder * distance)
    if _blame_one(excess, gradient, block_inverses, findings):
        return
    tags = len(folded)
    fold(gradient, work[PULL, :tags])
    for tag in range(tags):
        present = findings[SHARE, tag] >= 0
        own = centered[tag] ** 2 * inverse_variances[tag]
        merit = work[PULL, tag] * work[PULL, tag] / folded[tag, tag] + own
        work[WEIGHT, tag] = folded[tag, tag]
        work[OWN, tag] = own if present else -math.inf
        work[FIRST_COST, tag] = -merit if present and merit > 0 else 0.0
        findings[SHARE, tag] = findings[SHARE, tag] + own if present else 0.0
    count, explained = _choose_moved_first(excess, folded, work, factor, small)
    if 2 * explained >= excess:
        _weigh(count, factor, small, findings)
    if leader != NO_TAG and findings[SHARE, leader] == 0 and work[OWN, leader] >= 0:
        worth = explained - TELLING * count
        count, explained = _choose(leader, len(factor), 0.0, excess, folded, work, factor, small)
        if explained >= excess and explained - TELLING * (count - 1) > worth:
            _weigh(count, factor, small, findings)
    total = 1e-300
    for tag in range(tags):
        total += findings[SHARE, tag]
    for tag in range(tags):
        findings[SHARE, tag] /= total


@kernel
def _choose_moved_first(
    excess: float, folded: Floats, work: Floats, factor: Floats, small: Floats
) -> tuple[int, float]:
    """A healthy tag is often two deviations out, so a set that holds such may lose to another."""
    farthest = 0
    for tag in range(len(folded)):
        if work[OWN, tag] > work[OWN, farthest]:
            farthest = tag
    first = farthest if work[OWN, farthest] > MOVED else -1
    count, explained = _choose(first, len(factor), MOVED, excess, folded, work, factor, small)
    is_plain = explained >= excess
    for member in range(count if count <= RETRIED_SET else 0):
        is_plain &= work[OWN, int(small[MEMBER, member])] > TELLING
    if is_plain:
        return count, explained
    worth = explained - TELLING * count if explained >= excess else -math.inf
    count, explained = _choose_among_all(excess, folded, work, factor, small)
    if explained - TELLING * count >= worth:
        return count, explained
    return _choose(first, len(factor), MOVED, excess, folded, work, factor, small)


@kernel
def _choose_among_all(
    excess: float, folded: Floats, work: Floats, factor: Floats, small: Floats
) -> tuple[int, float]:
    first = _take_best(work[FIRST_COST])
    count, explained = _choose(first, len(factor), 0.0, excess, folded, work, factor, small)
    if not 2 < count <= RETRIED_SET:
        return count, explained
    for _ in range(RETRIES):
        other = _take_best(work[FIRST_COST])
        size, gain = _choose(other, count - 1, 0.0, excess, folded, work, factor, small)
        if gain >= excess:
            first, count = other, size
    return _choose(first, count, 0.0, excess, folded, work, factor, small)


@inline_kernel
def _take_best(costs: Floats) -> int:
    """The tag of most merit that has not been taken, or -1."""
    best = simd.find_least(costs)
    cost = costs[best]
    costs[best] = 0.0
    return best if cost < 0 else -1


@kernel
def _choose(
    best: int,
    most: int,
    least_own: float,
    excess: float,
    folded: Floats,
    work: Floats,
    factor: Floats,
    small: Floats,
) -> tuple[int, float]:
    """Take `best` and further tags, by a pivoted Cholesky factorisation: how many, and the gain."""
    pull, weight, costs = work[PULL_LEFT], work[WEIGHT_LEFT], work[NEXT_COST]
    whole_weight, own = work[WEIGHT], work[OWN]
    simd.copy(work[PULL], pull)
    simd.copy(whole_weight, weight)
    count = 0
    explained = 0.0
    while best >= 0 and explained < excess:
        scale = 1 / math.sqrt(weight[best])
        solved = pull[best] * scale
        weight[best] = 0.0
        _extend(factor, count, folded[best], best, scale)
        line = factor[count]
        small[MEMBER, count], small[SOLVED, count] = best, solved
        explained += solved * solved
        count += 1
        if explained >= excess or count == most:
            break
        simd.add_scaled(pull, -solved, line)
        for tag in range(len(folded)):  # With no branch, the loop is vectorised.
            left = weight[tag] = weight[tag] - line[tag] * line[tag]
            merit = pull[tag] * pull[tag] / left + own[tag]
            is_fit = (merit > TELLING) & (own[tag] >= least_own)
            is_fit &= left > 1e-12 * whole_weight[tag]
            costs[tag] = -merit if is_fit else 0.0
        best = _take_best(costs)
    return count, explained


@inline_kernel
def _extend(factor: Floats, count: int, coupling: Floats, pivot: int, scale: float) -> None:
    """Write the factor's next line: the pivot's `coupling`, less what the earlier lines hold."""
    for chunk in range(len(coupling) // simd.WIDTH):
        at = chunk * simd.WIDTH
        part = simd.load(coupling, at)
        for earlier in range(count):
            shared = simd.repeat(-factor[earlier, pivot], factor)
            part = simd.multiply_add(shared, simd.load(factor[earlier], at), part)
        scales, zeros = simd.repeat(scale, factor), simd.repeat(0.0, factor)
        simd.store(factor[count], at, simd.multiply_add(scales, part, zeros))


@inline_kernel
def _weigh(count: int, factor: Floats, small: Floats, findings: Floats) -> None:
    """A member's amount is what the distance would rise by, were it alone left uncorrected.

    That is `f_j^2 / (Q_AA^-1)_jj` for the set A and its corrections f, by the factor's inverse.
    """
    inverse = small[2:]
    for tag in range(findings.shape[1]):
        findings[SHARE, tag] = 0.0
    largest = 0.0
    for i in range(count):
        f = variance = 0.0
        for j in range(i, count):
            tag = int(small[MEMBER, j])
            entry = 1.0 if i == j else 0.0
            for k in range(i, j):
                entry -= factor[k, tag] * inverse[i, k]
            entry = inverse[i, j] = entry / factor[j, tag]
            f += entry * small[SOLVED, j]
            variance += entry * entry
        member = int(small[MEMBER, i])
        findings[SHARE, member] = f * f / variance
        findings[CORRECTION, member] = f
        largest = max(largest, f * f / variance)
    for tag in range(findings.shape[1]):
        if findings[SHARE, tag] < min(TELLING, largest):
            findings[SHARE, tag] = 0.0
