"""A labelled stream that never repeats itself, for suites that need more rows than a set has."""

import numpy as np
from numpy.typing import NDArray

FEATURES, LABELS, INFORMATIVE = 52, 10, 8
COLUMNS = [f"x{place:02}" for place in range(FEATURES)]

_chance = np.random.default_rng(0)
_CENTRES = 1.2 * _chance.normal(size=(LABELS, INFORMATIVE))
_SPREADS = np.where(np.arange(FEATURES) < INFORMATIVE, 1.0, 3.0)
_ROTATION = np.linalg.qr(_chance.normal(size=(FEATURES, FEATURES)))[0]


def draw(rows: int, seed: int) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """Overlapping Gaussian classes in 8 directions, mixed with 44 directions of louder noise."""
    chance = np.random.default_rng([1, seed])
    labels = chance.integers(LABELS, size=rows)
    hidden = chance.normal(size=(rows, FEATURES)) * _SPREADS
    hidden[:, :INFORMATIVE] += _CENTRES[labels]
    return hidden @ _ROTATION, labels
