"""The types that all parts of the monitor speak of."""

from collections.abc import Hashable

import numpy as np
from numpy.typing import NDArray

Tag = Hashable
Label = Hashable
NO_TAG = -1  # In place of a tag's place.
UNKNOWN = "unknown"  # The name of a fault that resembles no taught one.

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Integers = NDArray[np.intp]
