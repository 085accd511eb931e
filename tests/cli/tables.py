"""Made-up tables whose right answers are known."""

import numpy as np
import pandas as pd

FAULT = range(1000, 1060)


def labelled(rows=400, noise=6, seed=0):
    """Only `signal` tells the labels apart."""
    generator = np.random.default_rng(seed)
    kinds = generator.integers(3, size=rows)
    frame = pd.DataFrame(generator.normal(size=(rows, noise))).add_prefix("noise")
    frame["signal"] = kinds + generator.normal(0, 0.1, rows)
    frame["label"] = np.array(["ok", "worn", "cassé"])[kinds]
    return frame.round(4)


def plant(rows=1400):
    """A reading a minute, with `pressure` far too high in the rows of `FAULT`."""
    values = np.random.default_rng(1).normal([12, 60, 1000], [0.2, 1, 3], (rows, 3))
    frame = pd.DataFrame(values.round(3), columns=["flow", "temperature", "pressure"])
    frame.loc[frame.index.isin(FAULT), "pressure"] += 40
    frame.insert(0, "time", pd.date_range("2025-03-01", periods=rows, freq="min"))
    return frame


def saved(frame, path="table.csv", **options):
    frame.to_csv(path, index=False, **options)
    return path
