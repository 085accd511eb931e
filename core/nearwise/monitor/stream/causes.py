"""Finds a tag that has moved beside those that an alarm's notices have spoken for.

A shift of one tag pulls at all that it is tied to. So the told tags are first left free to read
anything, which takes their pull from the others, however large their fault is.
"""

import numpy as np

from nearwise._kernels.jit import inline_kernel, kernel
from nearwise.monitor.stream.detector import Detector
from nearwise.monitor.stream.drift import FAST_PULL, PULL
from nearwise.monitor.terms import NO_TAG, Floats

MOST_FREED = 8
# A tag stands out if it passes the limit by itself, and has this share of the loudest one's part.
STANDING_OUT = 0.001
# The lines of the room to work: each tag's pull with no offset and less the fast one, and its
# weight, given the freed tags. A line for each of those follows.
WHOLE, FRESH, WEIGHT, FREED = range(4)


class Causes:
    """Follows the rows of one sudden alarm.

    Attributes:
        told: A 1 for each tag that its notices have spoken for.
    """

    def __init__(self, tags: int) -> None:
        self.told = np.zeros(tags)
        self._work = np.zeros((FREED + MOST_FREED, tags))

    def untold(self, detector: Detector, is_settling: bool) -> tuple[int, float]:
        """The loudest other tag that stands out in the last row, and its part in limits.

        While a notice `is_settling`, such tags count as told instead.
        """
        marginal = detector.locator.marginal
        limit = detector.limit * detector.standardizer.leeway
        row = detector.offsets.lines, marginal.folded, marginal.newest
        return _untold(*row, limit, is_settling, self.told, self._work)


@kernel
def _untold(
    lines: Floats,
    folded: Floats,
    present: Floats,
    limit: float,
    is_settling: bool,
    told: Floats,
    work: Floats,
) -> tuple[int, float]:
    bar = limit
    for tag in range(len(told)):
        work[WHOLE, tag] = lines[PULL, tag]
        work[FRESH, tag] = lines[PULL, tag] - lines[FAST_PULL, tag]
        work[WEIGHT, tag] = folded[tag, tag] if present[tag] else 0.0
        bar = max(bar, STANDING_OUT * _part(work, tag, False))
    freed = 0
    while True:
        tag = _loudest(work, told, True, limit) if freed < MOST_FREED else NO_TAG
        if tag == NO_TAG:
            tag = _loudest(work, told, False, bar)
            if tag == NO_TAG or not is_settling:
                return tag, 0.0 if tag == NO_TAG else _part(work, tag, False) / limit
            told[tag] = 1.0
        else:
            _free(tag, freed, folded, work)
            freed += 1


@inline_kernel
def _part(work: Floats, tag: int, is_told: bool) -> float:
    """How much of the distance a tag's shift accounts for. A new one shows with any offset."""
    if work[WEIGHT, tag] <= 0:
        return 0.0
    whole, fresh = work[WHOLE, tag] ** 2, work[FRESH, tag] ** 2
    return float((max(whole, fresh) if is_told else min(whole, fresh)) / work[WEIGHT, tag])


@inline_kernel
def _loudest(work: Floats, told: Floats, is_told: bool, bar: float) -> int:
    loudest = NO_TAG
    for tag in range(len(told)):
        if (told[tag] > 0) == is_told and _part(work, tag, is_told) > bar:
            loudest = tag
            bar = _part(work, tag, is_told)
    return loudest


@inline_kernel
def _free(pivot: int, freed: int, folded: Floats, work: Floats) -> None:
    """One step of a Cholesky factorisation, applied to the pulls and the weights too."""
    root = np.sqrt(work[WEIGHT, pivot])
    whole, fresh = work[WHOLE, pivot] / root, work[FRESH, pivot] / root
    line = work[FREED + freed]
    for tag in range(len(line)):
        line[tag] = folded[pivot, tag] / root
    for earlier in range(FREED, FREED + freed):
        factor = work[earlier, pivot] / root
        for tag in range(len(line)):
            line[tag] -= factor * work[earlier, tag]
    for tag in range(len(line)):
        work[WHOLE, tag] -= whole * line[tag]
        work[FRESH, tag] -= fresh * line[tag]
        work[WEIGHT, tag] -= line[tag] * line[tag]
    work[WEIGHT, pivot] = 0.0
