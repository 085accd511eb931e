"""STUMPY's MASS, run on each tag and summed."""

import numpy as np
import stumpy


def nearest_start(asked: np.ndarray, by_tag: np.ndarray, *, normalize: bool = True) -> int:
    """The row at which the nearest stretch starts. `by_tag` has a line for each tag's history."""
    squares = sum(
        stumpy.mass(np.ascontiguousarray(own), history, normalize=normalize) ** 2
        for own, history in zip(asked.T, by_tag, strict=True)
    )
    return int(np.argmin(squares))
