"""Find a baseline's operating modes."""

import numpy as np

from nearwise.monitor.terms import Flags, Floats, Integers

FEWEST_ROWS = 40
# A gap in a tag's values parts two modes when it is this many times the spread on either side,
GAP = 3
# and the plant stays on one side for this many rows at a time, or another tag changes with it.
DWELL = 20
SHARED = 0.5
# A tag with more values than this lies on its sensor's grid, whose steps are no gaps.
SET_POINTS = 3


def find_modes(rows: Floats, most: int) -> Integers:
    """Number each row's mode, by splitting again and again at the most telling gap in a tag.

    Clustering would cut any plant into pieces. This leaves one mode unless there are gaps.
    """
    steps = [np.diff(np.unique(column)) for column in rows.T]
    grids = [step.min() if len(step) >= SET_POINTS else 0.0 for step in steps]
    grid = np.maximum(grids, 1e-3 * rows.std(axis=0))
    fewest = max(FEWEST_ROWS, len(rows) // 100)
    modes = np.zeros(len(rows), np.intp)
    splits = [_best_split(rows, grid, fewest)]
    while len(splits) < most:
        mode = int(np.argmax([gain for gain, _ in splits]))
        if not splits[mode][0]:
            break
        modes[np.flatnonzero(modes == mode)[splits[mode][1]]] = len(splits)
        splits.append(_best_split(rows[modes == len(splits)], grid, fewest))
        splits[mode] = _best_split(rows[modes == mode], grid, fewest)
    return modes


def within_modes(rows: Floats, modes: Integers) -> Floats:
    """Each row less the mean of its mode."""
    residuals = rows.copy()
    for mode in np.unique(modes):
        residuals[modes == mode] -= rows[modes == mode].mean(axis=0)
    return residuals


def _best_split(rows: Floats, grid: Floats, fewest: int) -> tuple[float, Flags]:
    """The split that most raises the rows' likelihood: that gain, and the rows on its one side."""
    best = 0.0, np.zeros(len(rows), bool)
    variances = np.maximum(rows.var(axis=0), 1e-12)
    for column, step in zip(rows.T, grid, strict=True):
        if (cut := _gap(np.sort(column), step, fewest)) is None:
            continue
        above = column > cut
        share = above.mean()
        apart = rows[above].mean(axis=0) - rows[~above].mean(axis=0)
        explained = share * (1 - share) * apart**2 / variances
        visits = 1 + np.count_nonzero(np.diff(above))
        if len(rows) >= DWELL * visits or np.count_nonzero(explained > SHARED) > 1:
            gain = -len(rows) * float(np.log1p(-np.minimum(explained, 0.99)).sum())
            if gain > best[0]:
                best = gain, above
    return best


def _gap(ordered: Floats, step: float, fewest: int) -> float | None:
    """The middle of the clearest gap in sorted values. A few rows in transit may lie in it."""
    transit = max(1, len(ordered) // 200)
    reach = max(fewest, 7 * transit)
    places = np.arange(reach, len(ordered) - reach)
    if not len(places) or not step:
        return None
    low, high = ordered[places - transit], ordered[places + transit]
    spread = np.maximum(low - ordered[places - reach], ordered[places + reach] - high)
    widths = (high - low) / np.maximum(spread, step)
    widest = widths.argmax()
    return float(low[widest] + high[widest]) / 2 if widths[widest] >= GAP else None
