"""Drifts that a person has accepted as the new normal."""

import math
from bisect import bisect_left
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from nearwise._exported import exported
from nearwise.data.features import as_number, items
from nearwise.data.keys import as_key
from nearwise.data.times import Time, seconds
from nearwise.monitor.baseline.model import NormalModel
from nearwise.monitor.terms import Floats, Tag


@exported
class AcceptedDrift(NamedTuple):
    """A move of the tags' usual levels.

    Attributes:
        offsets: How far each tag's has moved, in its units.
        since: It holds for the rows after this time, in seconds, or for all if this is None.
    """

    offsets: Mapping[Tag, float]
    since: float | None


def checked_drift(offsets: Mapping[Tag, float], since: Time | None) -> AcceptedDrift:
    numbers = {as_key(tag, "A tag's name"): as_number(tag, by) for tag, by in items(offsets)}
    known = {tag: by for tag, by in numbers.items() if not math.isnan(by)}
    return AcceptedDrift(known, None if since is None else seconds(since))


class Shifts:
    """The sum of the accepted drifts that hold at each time, for a model's watched tags."""

    def __init__(self, model: NormalModel, accepted: Iterable[AcceptedDrift] = ()) -> None:
        ordered = sorted(accepted, key=_start)
        self.starts = list(map(_start, ordered))
        self.sums = [np.zeros(len(model.watched))]
        for drift in ordered:
            moves = [drift.offsets.get(tag, 0.0) for tag in model.tags]
            self.sums.append(self.sums[-1] + np.pad(moves, (0, len(model.constant))))

    def at(self, time: float) -> Floats:
        return self.sums[bisect_left(self.starts, time)]


def _start(drift: AcceptedDrift) -> float:
    return -math.inf if drift.since is None else drift.since
