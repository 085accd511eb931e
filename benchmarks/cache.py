"""The peers' accuracies, kept between runs because they are slow to get and do not change.

Our own figures and all timings are measured afresh every time.
"""

import hashlib
from collections.abc import Callable
from pathlib import Path

from benchmarks.protocol import Dataset


def remembered(folder: Path, recipe: str, data: Dataset, measure: Callable[[], float]) -> float:
    """Measure once for each recipe (the peer, its version and its settings) and data set."""
    digest = hashlib.sha256(f"{recipe} {data.X.shape}".encode())
    digest.update(data.X.tobytes() + data.y.tobytes())
    path = folder / "accuracies" / digest.hexdigest()
    if not path.exists():
        score = measure()
        path.parent.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_suffix(".part")
        unfinished.write_text(repr(float(score)))
        unfinished.replace(path)
    return float(path.read_text())
