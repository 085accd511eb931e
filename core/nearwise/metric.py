"""A published metric: a value that never changes."""

import math
from collections.abc import Hashable
from typing import Any

import numpy as np

from nearwise._exported import exported
from nearwise._kernels import simd
from nearwise._kernels.distance import MetricArrays, distance, standardize_rows
from nearwise._kernels.simd import Array
from nearwise.data.encoding import Encoder
from nearwise.data.features import Features, like
from nearwise.importance import LabelledRows, telling


@exported
class Metric:
    """A learner's distance at one moment, scaled so that stored rows are typically 1 apart.

    Get one from `learner.metric`. It stays as it is while the learner goes on.
    """

    def __init__(
        self, version: int, columns: Encoder, arrays: MetricArrays, telling: LabelledRows | Array
    ) -> None:
        self._version = version
        self._columns = columns
        self._arrays = arrays
        self._telling = telling  # The columns' scores, or the rows to find them from when asked.

    def __getstate__(self) -> dict[str, Any]:
        mean, gain, basis, factor, residual = self._arrays
        return {
            "version": self._version,
            "columns": self._columns.pairs(),
            "width": self._columns.width,
            "telling": self.column_scores(),
            "mean": mean,
            "gain": gain,
            "basis": basis[:, : len(factor)],
            "factor": factor[:, : len(factor)],
            "residual": residual,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        columns = Encoder.from_pairs(state["columns"], state["width"])
        self._version = state["version"]
        self._columns = columns.scaled_by(state["mean"], state["gain"])
        self._telling = state["telling"]
        basis = simd.pad(state["basis"], float)
        factor = simd.pad(state["factor"], float)
        self._arrays = MetricArrays(state["mean"], state["gain"], basis, factor, state["residual"])

    def __repr__(self) -> str:
        return f"<Metric version {self.version} on {len(self.features)} features>"

    @property
    def version(self) -> int:
        """How many metrics the learner has published."""
        return self._version

    @property
    def features(self) -> tuple[Hashable, ...]:
        """The features' names, in the order of the rows and columns of `matrix`.

        A category is there once for each of its levels, as a pair of its name and the level.
        """
        return self._columns.names

    def numbered(self, version: int) -> "Metric":
        """Return the same metric under another version."""
        return Metric(version, self._columns, self._arrays, self._telling)

    def distance(self, a: Features, b: Features) -> float:
        """Return the distance between two rows."""
        return distance(self._arrays, self._columns.vector(a), self._columns.vector(b))

    def transform_one(self, x: Features) -> dict[Any, float]:
        """Embed a row, so that Euclidean distance there is this distance."""
        (vector,) = self._embed(self._standardize(self._columns.vector(x)[None]))
        return dict(enumerate(vector.tolist()))

    def transform_many(self, X: Any) -> Any:
        """Embed rows: a data frame gives a data frame, and an array gives an array."""
        vectors = self._embed(self.standardize(X))
        return like(X, range(vectors.shape[1]), vectors)

    def matrix(self) -> Array:
        """Return M, in the features' own units: the squared distance is (a - b)'M(a - b)."""
        scaled = self._arrays.gain[:, None] * self._embed(np.eye(len(self.features)))
        return np.asarray(scaled @ scaled.T)

    def explain(self, a: Features, b: Features) -> dict[Hashable, float]:
        """Return each feature's share of the squared distance, largest first.

        The shares add up to 1, or are all 0 for equal rows. A share is negative when that
        feature's difference offsets another's.
        """
        ends = self._standardize(np.array([self._columns.vector(a), self._columns.vector(b)]))
        difference = ends[0] - ends[1]
        basis, factor = self._parts()
        if basis is None:
            return self._shares(difference * (difference @ factor @ factor.T))
        inside = difference @ basis
        pulled = basis @ (inside @ factor @ factor.T - self._arrays.residual * inside)
        return self._shares(difference * (pulled + self._arrays.residual * difference))

    def importance(self) -> dict[Hashable, float]:
        """Return each feature's share in telling the labels or the numbers apart, largest first.

        Where the stored rows show none that does, as when they have no labels, it is the share of
        the weight that the metric gives to a move of one deviation.
        """
        scores = self.column_scores()
        if scores.any():
            return self._shares(scores)
        basis, factor = self._parts()
        if basis is None:
            weights = (factor**2).sum(1)
        else:
            outside = np.maximum(0.0, 1.0 - (basis**2).sum(1))
            weights = ((basis @ factor) ** 2).sum(1) + self._arrays.residual * outside
        mean = self._arrays.mean  # An indicator is not scaled, so its variance is not 1.
        variances = np.where(self._columns.indicators, abs(mean * (1.0 - mean)), 1.0)
        return self._shares(weights * variances * (self._arrays.gain > 0))

    def column_scores(self) -> Array:
        """Return how well each of `features` tells the stored labels apart; 0 is by chance."""
        known = self._telling
        if isinstance(known, LabelledRows):
            rows = self._standardize(known.rows)
            places = {name: place for place, name in enumerate(self._columns.features)}
            owners = np.array([places[name] for name in self._columns.owners])
            known = self._telling = telling(rows, self._embed, known, owners)
        return known

    def standardize(self, X: Any) -> Array:
        """Return rows centred and scaled, as they are before anything learned is applied."""
        return self._standardize(self._columns.select(X))

    def to_dict(self) -> dict[str, Any]:
        """Return, as plain lists, what another program needs to embed rows by itself.

        With z = (x - mean) * gain, and 0 for a missing value, the embedding is z @ projection.
        When `basis` is not None, it is identity * z + z @ projection @ basis.T.
        """
        basis, projection, identity = self._recipe()
        return {
            "version": self.version,
            "features": list(self.features),
            "mean": self._arrays.mean.tolist(),
            "gain": self._arrays.gain.tolist(),
            "projection": projection.tolist(),
            "basis": None if basis is None else basis.tolist(),
            "identity": identity,
        }

    def _standardize(self, rows: Array) -> Array:
        out = np.empty((len(rows), len(self.features)))
        standardize_rows(self._arrays, rows, out)
        return out

    def _embed(self, z: Array) -> Array:
        basis, factor = self._parts()
        if basis is None:
            return np.asarray(z @ factor)
        inside, identity = z @ basis, math.sqrt(self._arrays.residual)
        if not identity:
            return np.asarray(inside @ factor)
        return np.asarray(identity * z + (inside @ factor - identity * inside) @ basis.T)

    def _recipe(self) -> tuple[Array | None, Array, float]:
        basis, factor = self._parts()
        if basis is None or not self._arrays.residual:
            return None, factor if basis is None else basis @ factor, 0.0
        identity = math.sqrt(self._arrays.residual)
        return basis, basis @ factor - identity * basis, identity

    def _parts(self) -> tuple[Array | None, Array]:
        """Return the basis, or None at full rank, and the factor, without their padding."""
        basis, factor = self._arrays.basis, self._arrays.factor
        return basis[:, : len(factor)] if len(basis) else None, factor[:, : len(factor)]

    def _shares(self, parts: Array) -> dict[Hashable, float]:
        """Return each feature's share, largest first. A category's is that of all its levels."""
        shares = dict.fromkeys(self._columns.features, 0.0)
        for name, share in zip(self._columns.owners, parts / (parts.sum() or 1.0), strict=True):
            shares[name] += float(share)
        return dict(sorted(shares.items(), key=lambda item: -item[1]))
