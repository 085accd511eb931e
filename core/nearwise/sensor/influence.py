"""The tags and the delays that a sensor's estimates rest on."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from nearwise._exported import exported
from nearwise.sensor.readings import DELAYS
from nearwise.sensor.regression import KernelRegression


@exported
class Influence(NamedTuple):
    """One tag's part in a sensor's estimates.

    Attributes:
        tag: The tag's name.
        share: Its part of all that the tags move the estimates by, from 0 to 1.
        delay: The seconds after which half of its effect has come.
    """

    tag: Hashable
    share: float
    delay: float


def influences(
    regression: KernelRegression, tags: Sequence[Hashable], period: float
) -> list[Influence]:
    """Return the tags that have an effect, largest first."""
    sizes = regression.effects()
    come = np.sqrt(np.mean(regression.slopes() ** 2, axis=0)).cumsum(axis=1)
    halfway = np.argmax(2 * come >= come[:, -1:], axis=1)
    delays = period * DELAYS.mean(axis=1)[halfway]
    return [
        Influence(
            tags[regression.units.used[tag]], float(sizes[tag] / sizes.sum()), float(delays[tag])
        )
        for tag in np.argsort(-sizes, kind="stable").tolist()
        if sizes[tag] > 0
    ]
