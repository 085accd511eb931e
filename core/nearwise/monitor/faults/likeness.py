"""How unlike two stretches of the same length are, tag by tag.

A stretch's profile has a line for each tag's level, variance and mean squared step, and then one
for its mean in each part of the stretch. Comparing the variances and the steps apart from the shape
lets one oscillation match another, whatever their phases.
"""

from typing import NamedTuple

import numpy as np

from nearwise._kernels.jit import kernel
from nearwise.monitor.faults.outline import MEAN, SPREAD, STEP, Cells, Keys
from nearwise.monitor.terms import Floats

LEVEL, VARIANCE, ROUGHNESS, SHAPE = range(4)
SHAPE_WEIGHT = 0.5
# Two levels count as alike if they differ by a small share of their distance from the usual one.
OFFSET_SHARE = 0.25
TINY = 1e-60


class Ruler(NamedTuple):
    """Cuts stretches into parts.

    Attributes:
        edges: The times between the parts, from a stretch's first reading.
        origin: For each tag, the value from which levels are counted.
    """

    edges: Keys
    origin: Floats

    def profiles(self, cells: Cells, starts: Keys) -> Floats:
        """The profiles of the stretches with these starts. A cell counts where its middle is."""
        middles = cells.first + (cells.last - cells.first) // 2
        bounds = np.ascontiguousarray(middles.searchsorted(self.edges[:, None] + starts).T)
        profiles = np.zeros((len(starts), SHAPE + len(self.edges) - 1, len(self.origin)))
        counts = np.empty((3, len(self.origin)))
        _profile(cells.rows, cells.moments, self.origin, bounds, counts, profiles)
        return profiles


def unlikeness(asked: Floats, profiles: Floats, usual: Floats) -> tuple[Floats, Floats]:
    """For each profile and tag, 0 if it is as the `asked` one, and about 1 for each way it is not.

    Beside that comes the share of the asked one's parts that could be compared. Where it is 0, the
    first is NaN. `usual` is the profile of an ordinary stretch.
    """
    found = np.empty((2, len(profiles), asked.shape[1]))
    _compare(asked, profiles, usual, np.empty((5, asked.shape[1])), found)
    return found[0], found[1]


@kernel
def _profile(
    rows: Keys, moments: Floats, origin: Floats, bounds: Keys, counts: Floats, profiles: Floats
) -> None:
    """Fill profiles that start as zeros. `bounds` has the first cell of each part, and the end."""
    tags = len(origin)
    parts = bounds.shape[1] - 1
    in_all, stepped, in_part = counts[0], counts[1], counts[2]
    for stretch in range(len(profiles)):
        profile = profiles[stretch]
        level, variance, roughness = profile[LEVEL], profile[VARIANCE], profile[ROUGHNESS]
        for tag in range(tags):
            in_all[tag] = stepped[tag] = 0.0
        for part in range(parts):
            shape = profile[SHAPE + part]
            for tag in range(tags):
                in_part[tag] = 0.0
            for cell in range(bounds[stretch, part], bounds[stretch, part + 1]):
                weight = float(rows[cell])
                means, spreads = moments[cell, MEAN], moments[cell, SPREAD]
                steps = moments[cell, STEP]
                for tag in range(tags):
                    mean = means[tag] - origin[tag]
                    square = mean * mean + spreads[tag] * spreads[tag]
                    in_part[tag] += weight if mean == mean else 0.0
                    shape[tag] += weight * mean if mean == mean else 0.0
                    variance[tag] += weight * square if mean == mean else 0.0
                # The step to a stretch's first reading lies outside it.
                weight = weight - 1 if cell == bounds[stretch, 0] else weight
                for tag in range(tags):
                    step = steps[tag]
                    stepped[tag] += weight if step == step else 0.0
                    roughness[tag] += weight * step * step if step == step else 0.0
            for tag in range(tags):
                in_all[tag] += in_part[tag]
                level[tag] += shape[tag]
                shape[tag] /= in_part[tag]
        for tag in range(tags):
            level[tag] /= in_all[tag]
            variance[tag] = abs(variance[tag] / in_all[tag] - level[tag] * level[tag])
            roughness[tag] /= stepped[tag]
        _hold(profile[SHAPE:])


@kernel
def _hold(shape: Floats) -> None:
    """Let a part without a value repeat the one before, for up to a quarter of the stretch."""
    for part in range(len(shape) - 1, 0, -1):
        for back in range(1, min(part, len(shape) // 4) + 1):
            for tag in range(shape.shape[1]):
                own = shape[part, tag]
                shape[part, tag] = own if own == own else shape[part - back, tag]


@kernel
def _compare(asked: Floats, profiles: Floats, usual: Floats, sums: Floats, found: Floats) -> None:
    """Sum four terms, for levels m, variances v, mean squared steps r, and parts' means a and b.

    level: `g / (g + v + v' + OFFSET_SHARE (m - usual m)^2)`, where `g = (m - m')^2`
    size: `((v - v') / (v + v'))^2`, and the same of r
    shape: `SHAPE_WEIGHT (|a| |b| - a.b) / (parts sqrt(v v'))`, with a and b less their levels
    """
    tags = asked.shape[1]
    wanted, shared, ours, theirs, both = sums[0], sums[1], sums[2], sums[3], sums[4]
    for stretch in range(len(profiles)):
        other = profiles[stretch]
        for tag in range(tags):
            wanted[tag] = shared[tag] = ours[tag] = theirs[tag] = both[tag] = 0.0
        for part in range(SHAPE, len(asked)):
            for tag in range(tags):
                a = asked[part, tag] - asked[LEVEL, tag]
                b = other[part, tag] - other[LEVEL, tag]
                product = a * b
                wanted[tag] += 1.0 if a == a else 0.0
                shared[tag] += 1.0 if product == product else 0.0
                ours[tag] += a * a if product == product else 0.0
                theirs[tag] += b * b if product == product else 0.0
                both[tag] += product if product == product else 0.0
        for tag in range(tags):
            floor = 0.01 * usual[VARIANCE, tag] + TINY
            v, w = asked[VARIANCE, tag] + floor, other[VARIANCE, tag] + floor
            floor = 0.01 * usual[ROUGHNESS, tag] + TINY
            r, s = asked[ROUGHNESS, tag] + floor, other[ROUGHNESS, tag] + floor
            gap = (asked[LEVEL, tag] - other[LEVEL, tag]) ** 2
            offset = (asked[LEVEL, tag] - usual[LEVEL, tag]) ** 2
            level = gap / (gap + v + w + OFFSET_SHARE * offset)
            size = ((v - w) / (v + w)) ** 2
            rough = ((r - s) / (r + s)) ** 2
            shape = (np.sqrt(ours[tag] * theirs[tag]) - both[tag]) / (shared[tag] * np.sqrt(v * w))
            total = level + size + (rough if rough == rough else size) + SHAPE_WEIGHT * shape
            found[0, stretch, tag] = total
            found[1, stretch, tag] = shared[tag] / max(wanted[tag], 1.0)
