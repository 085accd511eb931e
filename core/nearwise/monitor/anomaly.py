"""A monitor in the form of River's anomaly detectors."""

from typing import Any

from river import base

from nearwise.data.parameters import as_count
from nearwise.monitor.baseline.screening import FEWEST_ROWS
from nearwise.monitor.process import ProcessMonitor


class AnomalyDetector(base.AnomalyDetector):
    """A `ProcessMonitor` for River's pipelines, filters and evaluation.

    Call `score_one` and then `learn_one` on each row. Learning only moves the monitor's filters
    on: its baseline never adapts.

    Args:
        monitor: The monitor to score with; by default, a new one.
        baseline_rows: If the monitor has no baseline, so many of the first rows become it. They
            must be normal, and they score 0.

    Examples:
        >>> import numpy as np
        >>> detector = AnomalyDetector(baseline_rows=200)
        >>> for flow, pressure in np.random.default_rng(0).normal(size=(210, 2)):
        ...     detector.learn_one({"flow": flow, "pressure": pressure})
        >>> detector.score_one({"flow": 0, "pressure": 0}) < 0.5
        True
        >>> detector.score_one({"flow": 20, "pressure": 0}) > 0.5
        True
    """

    def __init__(self, monitor: ProcessMonitor | None = None, baseline_rows: int = 500) -> None:
        self.monitor = ProcessMonitor() if monitor is None else monitor
        self.baseline_rows = as_count(baseline_rows, "baseline_rows", FEWEST_ROWS)
        self._rows: list[dict[Any, Any]] = []

    def learn_one(self, x: dict[Any, Any]) -> None:
        """Take the next row of the stream."""
        if self.monitor.baseline is not None:
            self.monitor.observe(x)
        elif len(self._rows) + 1 < self.baseline_rows:
            self._rows.append(dict(x))
        else:
            rows, self._rows = [*self._rows, x], []
            self.monitor.fit_baseline(rows)

    def score_one(self, x: dict[Any, Any]) -> float:
        """Return a score from 0 to 1, which is 0.5 at the monitor's limit."""
        return 0.0 if self.monitor.baseline is None else self.monitor.score_one(x)
