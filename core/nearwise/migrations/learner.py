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
    """Add each row's mass, an array's width, late levels, a feature's strays and the pairs."""
    header = header | {"width": 0, "late_levels": []}
    return header, arrays | {
        "statistics": np.pad(arrays["statistics"], ((0, 0), (0, 1))),
        "similar": np.zeros((0, len(header["features"]))),
        "dissimilar": np.zeros((0, len(header["features"]))),
        "judged": np.zeros(9),
        "mass": np.ones(len(arrays["label"]), np.int64),
        "evicted": arrays["evicted"].astype(np.int64),
    }


LEARNER_FORMAT = Format("learner", "format", [_to_2, _to_3])
