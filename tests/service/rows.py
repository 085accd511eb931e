"""Rows in which one feature tells the label and the others are noise."""

import numpy as np

NAMES = ["signal", "noise 1", "noise 2", "noise 3", "noise 4"]


def observations(start, stop):
    """Rows `start` to `stop` of one fixed stream."""
    return [_observation(place) for place in range(start, stop)]


def _observation(place):
    chance = np.random.default_rng(place)
    hot = int(chance.integers(2))
    values = chance.normal(size=len(NAMES)) * [0.2, 1, 10, 100, 1000] + [hot, 0, 0, 0, 0]
    features = dict(zip(NAMES, values.tolist(), strict=True))
    return {"id": f"r{place}", "features": features, "label": ["cold", "hot"][hot]}
