"""Tables of accuracy, with a row for each data set and a column for each method."""

from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from benchmarks.protocol import Method, Split, accuracy


def measure(methods: Mapping[Any, Method], folds: Iterable[Split]) -> dict[Any, float]:
    """Each method's accuracy, on the same splits."""
    folds = list(folds)
    return {name: accuracy(method, folds) for name, method in methods.items()}


def frame(by_set: Mapping[str, Mapping[Any, float]]) -> pd.DataFrame:
    return pd.DataFrame.from_dict(dict(by_set), orient="index")


def row(heading: str, name: str, scores: pd.Series) -> dict[str, str]:
    """A row of a table, with its best figures in bold."""
    shown = {str(method): f"{score:.1f}" for method, score in scores.items()}
    best = f"{scores.max():.1f}"
    return {heading: name} | {k: f"**{v}**" if v == best else v for k, v in shown.items()}


def rows(scores: pd.DataFrame, heading: str = "set") -> list[dict[str, str]]:
    """A row for each set, and one for the mean."""
    body = [row(heading, str(name), line) for name, line in scores.iterrows()]
    return [*body, row(heading, f"**mean of {len(scores)}**", scores.mean())]
