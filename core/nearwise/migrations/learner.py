"""The steps from a learner's older states to the present one."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from nearwise.migrations import Format, Header, State
from nearwise.snapshot import Arrays

# Version 1 had no such parameters. These values learn and predict as it did.
FIRST_BEHAVIOUR: Mapping[str, Any] = {
    "vote": "distance",
    "robust": False,
    "basis": "variance",
    "weight_loss": "before",
}
# A log from before version 3 must be learned again with these, to give the same rows and metric.
REPLAYED: Mapping[str, Any] = {"eviction": "balance", "pairs": "steps"}


def _to_2(header: Header, arrays: Arrays) -> State:
    """Add categories, the local fit's calibration and what a robust learner counts."""
    header = header | {
        "parameters": header["parameters"] | FIRST_BEHAVIOUR,
        "levels": [None] * len(header["features"]),
        "calibration": [0, 0, 0],
    }
    return header, arrays | {
        "tally": np.append(arrays["tally"], [0.0, 0.0]),
        "evicted": np.zeros(len(header["labels"]) + 1, np.int32),
        "evidence": np.zeros(35),
        "activity": np.ones(len(arrays["factor"]), np.float32),
    }


def _to_3(header: Header, arrays: Arrays) -> State:
    """Add each row's mass, an array's width, late levels, strays, the pairs and the blend."""
    header, arrays = _with_blend(header | {"width": 0, "late_levels": [], "dropped": []}, arrays)
    return header, arrays | {
        "statistics": np.pad(arrays["statistics"], ((0, 0), (0, 1))),
        "similar": np.zeros((0, len(header["features"]))),
        "dissimilar": np.zeros((0, len(header["features"]))),
        "judged": np.zeros(9),
        "mass": np.ones(len(arrays["label"]), np.int64),
        "evicted": arrays["evicted"].astype(np.int64),
    }


def _with_blend(header: Header, arrays: Arrays) -> State:
    """Turn the local fit's calibration into a blend that answers as it did, until its next test."""
    header = dict(header)
    arrays = dict(arrays)
    horizon, waiting, untested = header.pop("calibration")
    parts = np.split(arrays.pop("evidence"), [1, 7, 25, 26, 27, 31])
    rows, ridge_losses, shape_losses, squared_errors, full_loss, gain, squared_gain = parts
    handicaps = 1.0 + 0.1 * abs(np.arange(6) - 2) / np.sqrt(1.0 + abs(rows))
    ridge = [0.02, 0.06, 0.15, 0.5, 1.5, 5.0][np.argmin((ridge_losses + 1e-300) * handicaps)]
    powers = np.tile([0.7, 1.0, 1.4, 2.0, 2.8, 4.0], 3)
    softnesses = np.repeat([0.003, 0.03, 0.3], 6)
    prior = 4.0 * np.log(powers / 1.4) ** 2 + 0.2 * np.log(softnesses / 0.03) ** 2
    shape = np.argmin(shape_losses + prior)
    drift = np.zeros((6, 6))
    drift[1] = full_loss
    drift[2:4, :4] = gain, squared_gain
    return header | {
        "schedule": {
            "waiting": waiting,
            "unwatched": waiting,
            "watched": untested,
            "untested": untested,
            "fitted": 0,
            "unfitted": 0,
            "amended": 0,
        },
        "horizon": horizon,
        "lag": [[], [], [], []],
        "early_labels": [],
        "trend_labels": [],
        "owed": [],
        "novelty": 0,
    }, arrays | {
        "blend_weight": np.repeat(rows, 2),
        "blend_products": np.zeros((17, 17)),
        "blend_shape_losses": np.zeros(18),
        "blend_shape": np.array([powers[shape], softnesses[shape]]),
        "blend_squared_errors": squared_errors,
        "blend_ridges": np.full(2, ridge),
        "blend_shares": np.eye(5)[1],
        "trend_table": np.zeros((27, 0)),
        "trend_coefficients": np.zeros((0, 96)),
        "trend_intercepts": np.zeros(0),
        "trend_shares": np.zeros(0),
        "drift": drift,
        "novelty": np.zeros(1),
    }


LEARNER_FORMAT = Format("learner", "format", [_to_2, _to_3])
