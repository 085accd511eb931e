"""Comparing several methods over several data sets, as Demsar (2006) recommends."""

import math
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

LEVEL = 0.05


class Ranking(NamedTuple):
    """Friedman's test with its correction for ties, and Nemenyi's critical difference."""

    mean_ranks: pd.Series
    statistic: float
    p_value: float
    critical_difference: float

    def distinct_pairs(self) -> list[tuple[str, str]]:
        """The (better, worse) methods that both tests tell apart."""
        if self.p_value >= LEVEL:
            return []
        ranks = self.mean_ranks.sort_values()
        return [
            (better, worse)
            for better, worse in combinations(ranks.index, 2)
            if ranks[worse] - ranks[better] >= self.critical_difference
        ]

    def __str__(self) -> str:
        pairs = "; ".join(f"{a} is ahead of {b}" for a, b in self.distinct_pairs())
        return (
            f"Friedman's statistic is {self.statistic:.2f} (p = {self.p_value:.2g}) and Nemenyi's "
            f"critical difference is {self.critical_difference:.2f} ranks. "
            f"At the {LEVEL:.0%} level, {pairs or 'no two differ'}."
        )


def rank(scores: pd.DataFrame) -> Ranking:
    """Rank the methods (columns) on each data set (row). The highest score has rank 1."""
    sets, methods = scores.shape
    # Means of the same fold scores can differ in the last bit, and must still tie.
    scores = scores.round(9)
    friedman = stats.friedmanchisquare(*scores.to_numpy().T)
    quantile = stats.studentized_range.ppf(1 - LEVEL, methods, np.inf) / math.sqrt(2)
    return Ranking(
        scores.rank(axis=1, ascending=False).mean(),
        float(friedman.statistic),
        float(friedman.pvalue),
        float(quantile * math.sqrt(methods * (methods + 1) / (6 * sets))),
    )
