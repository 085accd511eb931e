"""Soft sensors on four plants, against the last lab value, a recursive ridge and River."""

import time
from collections.abc import Callable

import numpy as np
import pandas as pd
from river import forest, linear_model, neighbors, preprocessing
from sklearn.metrics import r2_score

from benchmarks import report
from benchmarks.bench import Bench
from nearwise import SoftSensor

PLANTS = ["air-co", "sulphur-h2s", "sulphur-so2", "turbine-nox"]
EVERY = 8
LATE = 16
SPANS = (4, 16, 48)
FORGETTING = 0.997
RIDGE = 1.0


class LastValue:
    """Learns and predicts as River's regressors do."""

    value = 0.0

    def learn_one(self, x: dict, y: float) -> None:
        self.value = y

    def predict_one(self, x: dict) -> float:
        return self.value


class RecursiveRidge:
    """Ridge regression on features that are standardised by the same fading sums."""

    def __init__(self) -> None:
        self.sums = None
        self.slopes = None

    def learn_one(self, x: dict, y: float) -> None:
        row = np.array([1, *x.values(), y])
        self.sums = np.outer(row, row) + (0 if self.sums is None else FORGETTING * self.sums)
        self.means = self.sums[0, 1:] / self.sums[0, 0]
        scatter = self.sums[1:, 1:] - self.sums[0, 0] * np.outer(self.means, self.means)
        penalties = RIDGE * np.diag(scatter)[:-1] / self.sums[0, 0] + 1e-9
        self.slopes = np.linalg.solve(scatter[:-1, :-1] + np.diag(penalties), scatter[:-1, -1])

    def predict_one(self, x: dict) -> float:
        if self.slopes is None:
            return 0.0
        return self.means[-1] + (np.array([*x.values()]) - self.means[:-1]) @ self.slopes


PEERS: dict[str, Callable] = {
    "last lab value": LastValue,
    "recursive ridge": RecursiveRidge,
    "River's linear": lambda: (
        preprocessing.StandardScaler()
        | preprocessing.TargetStandardScaler(linear_model.LinearRegression())
    ),
    "River's k-NN": lambda: preprocessing.StandardScaler() | neighbors.KNNRegressor(),
    "River's adaptive forest": lambda: preprocessing.StandardScaler() | forest.ARFRegressor(seed=0),
}


def arrivals(target: np.ndarray) -> dict[int, int]:
    """The sampled row whose lab value comes at each row."""
    return {row + LATE: row for row in range(0, len(target), EVERY) if np.isfinite(target[row])}


def ours(tags: pd.DataFrame, target: np.ndarray) -> np.ndarray:
    """Each row's estimate and spread."""
    sensor = SoftSensor()
    coming = arrivals(target)
    found = np.full((len(target), 2), np.nan)
    for row, x in enumerate(tags.to_dict("records")):
        if row in coming:
            sensor.learn(target[coming[row]], 60 * coming[row])
        if (estimate := sensor.observe(x, 60 * row)) is not None:
            found[row] = estimate.value, estimate.spread
    return found


def peer(model, tags: pd.DataFrame, target: np.ndarray) -> np.ndarray:
    filled = tags.ffill().fillna(0)
    averages = [filled.ewm(alpha=1 / span).mean().add_suffix(f" {span}") for span in SPANS]
    rows = pd.concat([filled, *averages], axis=1).to_dict("records")
    coming = arrivals(target)
    found = np.zeros(len(target))
    for row, x in enumerate(rows):
        if row in coming:
            model.learn_one(rows[coming[row]], float(target[coming[row]]))
        found[row] = model.predict_one(x)
    return found


def run(bench: Bench) -> None:
    explained = pd.DataFrame(index=["SoftSensor", *PEERS], columns=PLANTS, dtype=float)
    milliseconds = explained.copy()
    covered = []
    for plant in bench.track(PLANTS):
        tags = bench.frame(f"sensors/{plant}")
        target = tags.pop("target").to_numpy()
        judged = np.isfinite(target) & (np.arange(len(target)) >= len(target) // 5)
        for method in explained.index:
            started = time.process_time()
            if method in PEERS:
                values = peer(PEERS[method](), tags, target)
            else:
                values, spreads = ours(tags, target).T
                covered.append(100 * np.mean((np.abs(target - values) <= 2 * spreads)[judged]))
            milliseconds.loc[method, plant] = 1e3 * (time.process_time() - started) / len(target)
            explained.loc[method, plant] = 100 * r2_score(target[judged], values[judged])
    rows = [
        {"Variance explained, %": method, **line, "mean": line.mean()}
        | {"CPU ms a row, with learning": f"{milliseconds.loc[method].mean():.2f}"}
        for method, line in explained.iterrows()
    ]
    band = f"Two spreads hold {min(covered):.0f} to {max(covered):.0f}% of the values."
    bench.write("sensors.md", "sensors", f"{report.table(rows)}\n\n{band}")
