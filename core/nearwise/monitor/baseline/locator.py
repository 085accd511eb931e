"""Where a window stands: its nearest region of normal operation, and its distance from that."""

import math

import numpy as np

from nearwise._kernels import simd
from nearwise._kernels.jit import inline_kernel, kernel
from nearwise.monitor.baseline.calibration import CAP
from nearwise.monitor.baseline.gaussian import Marginal
from nearwise.monitor.baseline.model import NormalModel, Region
from nearwise.monitor.terms import Floats, Integers

NO_HOLES = np.empty(0, np.intp)


class Locator:
    """Measures one window again and again, as rows are pushed into it.

    Attributes:
        region: The nearest.
        marginal: Its Gaussian, for the window's holes.
        filled: The window, with their likeliest values in those.
        centered: That, less the region's centre.
        gradient: The region's precision times that.
        distance: The squared Mahalanobis distance.
    """

    def __init__(self, model: NormalModel, window: Floats) -> None:
        self.model = model
        self.window = self.filled = window
        self.region = model.regions[0]
        self.marginal = self.region.whole
        self.centered, self._padded_gradient = simd.zeros(2, len(window), float)
        self.gradient = self._padded_gradient[: len(window)]
        self.distance = 0.0
        self._tags = len(model.watched)
        self._has_one_region = len(model.regions) == 1
        self._has_marks = len(model.regions) > model.modes
        self._nearest = 0
        self._holed: dict[Region, Marginal] = {}

    def place(self, holes: bool) -> None:
        """Measure the window. If it steps into or out of a mark, its lags become holes."""
        if self._has_one_region and not holes and self.filled is self.window:
            self._measure(self.window)
            return
        self._place(holes)
        if self._has_marks and self.distance > self.model.limit and self._crosses_a_mark():
            self.window[self._tags :] = np.nan
            self._place(holes=True)

    def relocate(self, offsets: Floats, holes: bool) -> None:
        """Measure the window in the region that is nearest to it less a standing offset."""
        if len(self.model.regions) > 1:
            self._measure_in(self.model.regions[self._find(self._less(offsets), holes)], holes)

    def discount(self, offsets: Floats) -> None:
        """Measure the window again, less a standing offset of each tag. `filled` keeps that."""
        window = self._less(offsets)
        if self.marginal is not self.region.whole:
            window = self.marginal.fill(window)
        self._measure(window)

    def _less(self, offsets: Floats) -> Floats:
        return (self.window.reshape(-1, self._tags) - offsets).ravel()

    def _find(self, window: Floats, holes: bool) -> int:
        absent = np.isnan(window).nonzero()[0] if holes else NO_HOLES
        scratch = self.centered, np.empty((len(absent), len(absent) + 1))
        return _nearest(window, absent, *self.model.stacked, self._nearest, *scratch)

    def _place(self, holes: bool) -> None:
        model = self.model
        if len(model.regions) > 1:
            self._nearest = self._find(self.window, holes)
        self._measure_in(model.regions[self._nearest], holes)
        if self._has_marks and self.distance > CAP * model.limit:
            self._measure_in(model.regions[self._nearest_but_for_one_tag()], holes)

    def _nearest_but_for_one_tag(self) -> int:
        """A large fault can be nearest to any mark. The score is at its cap whichever is taken."""
        centers, _, precisions = self.model.stacked
        offsets = self.filled - centers
        gradients = (offsets[:, None] @ precisions)[:, 0, : len(self.filled)]
        by_tag = gradients.reshape(len(centers), -1, self._tags).sum(axis=1)
        weights = np.array([region.shift_weights for region in self.model.regions])
        left = (offsets * gradients).sum(axis=1) - (by_tag**2 / weights).max(axis=1)
        return int(left.argmin())

    def _measure_in(self, region: Region, holes: bool) -> None:
        self.region = region
        self.marginal = region.whole
        self.filled = self.window
        if holes:
            # A dead sensor leaves the same holes in every window, so the last pattern is kept.
            pattern = np.isnan(self.window)
            known = self._holed.get(region)
            if known is None or pattern.tobytes() != known.holes.tobytes():
                known = self._holed[region] = Marginal(region.gaussian, self._tags, pattern)
            self.marginal = known
            self.filled = known.fill(self.window)
        self._measure(self.filled)

    def _measure(self, window: Floats) -> None:
        center, precision = self.region.gaussian.center, self.region.padded_precision
        self.distance = _measure(window, center, precision, self.centered, self._padded_gradient)

    def _crosses_a_mark(self) -> bool:
        """Whether the last two rows are each normal, in different regions of which one is a mark.

        Nobody has shown the monitor that step, so the rows before it are no guide.
        """
        if len(self.window) == self._tags:
            return False
        centers, _, precisions = self.model.of_one_row.stacked
        offsets = self.window[: 2 * self._tags].reshape(2, -1) - centers[:, None]
        distances = (offsets @ precisions[:, :, : self._tags] * offsets).sum(axis=2)
        now, before = distances.argmin(axis=0).tolist()
        normal = max(distances[now, 0], distances[before, 1]) <= self.model.limit
        return bool(normal and now != before and max(now, before) >= self.model.modes)


@inline_kernel
def fold(columns: Floats, sums: Floats) -> None:
    """Sum each tag's numbers over the lags of a window."""
    tags = len(sums)
    for tag in range(tags):
        sums[tag] = 0.0
    for lag in range(len(columns) // tags):
        row = columns[lag * tags :]
        for tag in range(tags):
            sums[tag] += row[tag]


@kernel
def _nearest(
    window: Floats,
    holes: Integers,
    centers: Floats,
    inverse_variances: Floats,
    precisions: Floats,
    last: int,
    centered: Floats,
    system: Floats,
) -> int:
    """The region with the least distance. One column alone bounds that from below.

    The `last` one is tried first, since it is the likeliest to rule the others out.
    """
    nearest, least = last, math.inf
    for turn in range(len(centers)):
        region, bound = (last + turn) % len(centers), 0.0
        for i in range(len(window)):
            centered[i] = 0.0 if math.isnan(window[i]) else window[i] - centers[region, i]
            bound = max(bound, centered[i] * centered[i] * inverse_variances[region, i])
        if bound < least:
            distance = _distance(centered, precisions[region], holes, system)
            if distance < least:
                nearest, least = region, distance
    return nearest


@kernel
def _distance(centered: Floats, precision: Floats, holes: Integers, system: Floats) -> float:
    """`x'Px - g_m' P_mm^-1 g_m`, where the centred window x has zeros in its holes m, and g = Px.

    `system` has room for `[P_mm, g_m]`, which is reduced by Gaussian elimination.
    """
    distance, count = 0.0, len(holes)
    for i in range(len(precision)):
        distance += centered[i] * simd.dot(precision[i], centered)
    for row in range(count):
        coupling, line = precision[holes[row]], system[row]
        for column in range(count):
            line[column] = coupling[holes[column]]
        line[count] = simd.dot(coupling, centered)
        for pivot in range(row):
            factor = system[pivot, row] / system[pivot, pivot]
            for column in range(row, count + 1):
                line[column] -= factor * system[pivot, column]
        distance -= line[count] * line[count] / line[row]
    return distance


@kernel
def _measure(
    window: Floats, center: Floats, precision: Floats, centered: Floats, gradient: Floats
) -> float:
    """`d = x'Px` for the centred window x, leaving x in `centered` and `g = Px` in `gradient`.

    Those two and the rows of `precision` are padded for `simd`. Reading P takes most of the time,
    so each chunk below its diagonal serves for its mirror image too.
    """
    last = len(window) - 1
    for i in range(len(window)):
        centered[i] = window[i] - center[i]
    for block in range(last // 4 + 1):  # Four rows at a time. Any past the last meet zeros in x.
        i = 4 * block
        row_a, row_b = precision[i], precision[min(i + 1, last)]
        row_c, row_d = precision[min(i + 2, last)], precision[min(i + 3, last)]
        a = b = c = d = simd.repeat(0.0, centered)
        diagonal = i // simd.WIDTH
        for chunk in range(diagonal + 1):
            at = chunk * simd.WIDTH
            x = simd.load(centered, at)
            p, q = simd.load(row_a, at), simd.load(row_b, at)
            r, s = simd.load(row_c, at), simd.load(row_d, at)
            a, b = simd.multiply_add(p, x, a), simd.multiply_add(q, x, b)
            c, d = simd.multiply_add(r, x, c), simd.multiply_add(s, x, d)
            if chunk < diagonal:
                g = simd.load(gradient, at)
                g = simd.multiply_add(p, simd.repeat(centered[i], centered), g)
                g = simd.multiply_add(q, simd.repeat(centered[i + 1], centered), g)
                g = simd.multiply_add(r, simd.repeat(centered[i + 2], centered), g)
                g = simd.multiply_add(s, simd.repeat(centered[i + 3], centered), g)
                simd.store(gradient, at, g)
        gradient[i], gradient[i + 1] = simd.add_up(a), simd.add_up(b)
        gradient[i + 2], gradient[i + 3] = simd.add_up(c), simd.add_up(d)
    return max(simd.dot(gradient, centered), 0.0)
