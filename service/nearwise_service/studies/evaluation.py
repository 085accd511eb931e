"""The learned metric against Euclidean distance, on rows that neither has seen."""

from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any, Final

import numpy as np

from nearwise import KNNClassifier, KNNRegressor, OnlineLDML
from nearwise.data.features import NamedMatrix
from nearwise_service import significance
from nearwise_service.formats import Table
from nearwise_service.formats.table import Floats
from nearwise_service.labels import respelt
from nearwise_service.studies.history import Rows

FOLDS = 5
HELD_SHARE = 0.3
MOST_TESTED = 10_000
FEWEST_ROWS = 10
BATCH = 4096
CLEAR_LOSS = 0.02
LEAST_PROBABILITY = 1e-6  # So that one sure mistake does not make the log loss infinite.
METRICS = ("learned", "euclidean")


def compare(
    table: Table, *, by_time: bool | None, k: int | None, progress: Callable[[float], None]
) -> dict[str, Any]:
    """Predict by the local fit, or by a vote of `k` rows.

    With `by_time` unset, long runs of one label make the split follow the rows' order.
    """
    order, warnings = _labelled_rows(table)
    rows = table[order]
    target = _Numbers(rows) if isinstance((rows.labels or [""])[0], float) else _Classes(rows)
    if by_time is None and significance.has_long_runs(target.groups):
        by_time = True
        warnings.append(
            "Labels come in long runs, so the order of the rows is taken for time. "
            "If that order means nothing, set `split=random`."
        )
    trial = _Trial(rows, target, k, progress)
    if by_time:
        split, folds = target.late()
    else:
        split = "random"
        folds = held_out_at_random(target.groups, trial.generator)
    result = trial.run(folds)
    return {
        "rows": len(rows),
        "features": len(rows.names) + len(rows.categories),
        "categories": list(rows.categories),
        "target": target.kind,
        "split": split,
        "k": k,
        **result,
        "in_order": None if by_time else trial.in_order(result["accuracy"]["learned"]),
        "warnings": table.warnings + warnings + trial.warnings,
    }


class _Trial:
    """Learns some of the rows under each metric, and tests on the others."""

    def __init__(
        self,
        rows: Table,
        target: "_Classes | _Numbers",
        k: int | None,
        progress: Callable[[float], None],
    ) -> None:
        self.generator = np.random.default_rng(0)
        self.warnings: list[str] = []
        self._rows = rows
        self._target = target
        self._k = k
        self._progress = progress
        self._done = 0

    def run(self, folds: list[Rows]) -> dict[str, Any]:
        target = self._target
        tested: list[Rows] = []
        outcomes: dict[str, list[Floats]] = defaultdict(list)
        shares: Counter[str] = Counter()
        for held in folds:
            # Shuffled, since a file that is sorted by label is no stream to learn from.
            train = self.generator.permutation(np.setdiff1d(np.arange(len(self._rows)), held))
            test = np.sort(self.generator.permutation(held)[:MOST_TESTED])
            learners = {"learned": self._taught(train), "euclidean": self._taught(train, step=0)}
            queries = _matrix(self._rows[test])
            for method, learner in learners.items():
                outcomes[method].append(target.outcomes(learner, self._k, queries, test))
            outcomes[target.guess].append(target.guessed(train, test))
            importance = learners["learned"].metric.importance()
            shares.update({str(name): share for name, share in importance.items()})
            tested.append(test)
            if sum(map(len, tested)) >= MOST_TESTED:
                break
        joined = {method: np.concatenate(parts) for method, parts in outcomes.items()}
        return {
            "tested": sum(map(len, tested)),
            **target.scores(joined, np.concatenate(tested)),
            "importance": {name: share / len(tested) for name, share in shares.most_common()},
        }

    def in_order(self, shuffled: float) -> float | None:
        """The score on the last rows, if the rows follow each other and it is clearly lower."""
        columns = np.column_stack([self._rows.values, self._target.truth])
        if not significance.follow_each_other(columns):
            return None
        _, folds = self._target.late()
        if not np.ptp(self._target.truth[folds[0]]):
            return None
        late = self.run(folds)
        score: float = late["accuracy"]["learned"]
        chance = 1 / np.sqrt(late["tested"])  # Two standard errors of a share are at most this.
        if shuffled - score <= max(chance, CLEAR_LOSS):
            return None
        self.warnings.append(
            "Each row resembles the one before it, as in a table that is in time order. If it is, "
            f"this shuffled test flatters: it gives {shuffled:.1%}, and the last rows, held out, "
            f"give {score:.1%}. To judge the model on later rows, set `split=time`."
        )
        return score

    def _taught(self, train: Rows, **settings: Any) -> OnlineLDML:
        categorical = list(self._rows.categories) or None
        learner = OnlineLDML(target=self._target.kind, categorical=categorical, **settings)
        for part in np.array_split(train, -(-len(train) // BATCH)):
            learner.learn_many(_matrix(self._rows[part]), self._target.truth[part].tolist())
            self._done += len(part)
            self._progress(self._done)
        learner.publish()
        return learner


def _matrix(rows: Table) -> NamedMatrix:
    return NamedMatrix(rows.names, rows.values, rows.categories)


class _Classes:
    """Labels as the target. A row's outcome is the label predicted, and its log loss."""

    kind: Final = "label"
    guess = "commonest"

    def __init__(self, rows: Table) -> None:
        self._names, self.truth = np.unique(respelt(rows.labels or []), return_inverse=True)
        self.groups = self.truth
        if len(self._names) > len(rows) / 2:
            raise ValueError(
                f"There are {len(self._names):,} different labels in {len(rows):,} rows. A label "
                "names a class that many rows share: choose another column with `label=NAME`, or "
                "to predict a number set `target=number`."
            )

    def late(self) -> tuple[str, list[Rows]]:
        return held_out_late(self.truth)

    def outcomes(self, learner: OnlineLDML, k: int | None, X: NamedMatrix, test: Rows) -> Floats:
        model = KNNClassifier(learner, k)
        truth = self.truth[test]
        is_true = np.array(list(learner.labels)) == truth[:, None]
        probability = (np.asarray(model.predict_proba_many(X)) * is_true).sum(axis=1)
        return self._outcomes(np.asarray(model.predict_many(X)), probability)

    def guessed(self, train: Rows, test: Rows) -> Floats:
        shares = np.bincount(self.truth[train], minlength=len(self._names)) / len(train)
        return self._outcomes(np.full(len(test), shares.argmax()), shares[self.truth[test]])

    @staticmethod
    def _outcomes(predicted: Rows, probability: Floats) -> Floats:
        return np.column_stack([predicted, -np.log(np.maximum(probability, LEAST_PROBABILITY))])

    def scores(self, outcomes: dict[str, Floats], tested: Rows) -> dict[str, Any]:
        truth = self.truth[tested]
        hits = {way: 1.0 * (each[:, 0] == truth) for way, each in outcomes.items()}
        kinds = np.unique(truth, return_inverse=True)[1]
        by_label = {}
        for label in np.argsort(-np.bincount(self.truth), kind="stable"):
            own = truth == label
            called = outcomes["learned"][:, 0] == label
            by_label[str(self._names[label])] = {
                "rows": int((self.truth == label).sum()),
                "tested": int(own.sum()),
                "precision": float(own[called].mean()) if called.any() else None,
            } | {way: float(hits[way][own].mean()) if own.any() else None for way in METRICS}
        return {
            "accuracy": {way: float(right.mean()) for way, right in hits.items()},
            "mean_over_labels": {
                way: float(np.mean(np.bincount(kinds, right) / np.bincount(kinds)))
                for way, right in hits.items()
            },
            "log_loss": {way: float(each[:, 1].mean()) for way, each in outcomes.items()},
            **significance.compare(hits["learned"] - hits["euclidean"], truth),
            "labels": by_label,
        }


class _Numbers:
    """A number as the target. A row's outcome is its error, and the spread that was claimed."""

    kind: Final = "number"
    guess = "mean"

    def __init__(self, rows: Table) -> None:
        self.truth = np.array(rows.labels)
        fifths = np.digitize(self.truth, np.quantile(self.truth, [0.2, 0.4, 0.6, 0.8]))
        self.groups = np.unique(fifths, return_inverse=True)[1]

    def late(self) -> tuple[str, list[Rows]]:
        return "time", [np.arange(len(self.truth))[-round(HELD_SHARE * len(self.truth)) :]]

    def outcomes(self, learner: OnlineLDML, k: int | None, X: NamedMatrix, test: Rows) -> Floats:
        values, spreads = KNNRegressor(learner, k).predict_many(X, with_spread=True)
        return np.column_stack([values - self.truth[test], spreads])

    def guessed(self, train: Rows, test: Rows) -> Floats:
        errors = self.truth[train].mean() - self.truth[test]
        return np.column_stack([errors, np.full(len(test), self.truth[train].std())])

    def scores(self, outcomes: dict[str, Floats], tested: Rows) -> dict[str, Any]:
        """`accuracy` is the share of the tested rows' variance that is explained."""
        if not np.ptp(self.truth[tested]):
            raise ValueError("The rows held out all have the same target. Set `split=random`.")
        errors = {way: np.abs(each[:, 0]) for way, each in outcomes.items()}
        losses = {way: error**2 / self.truth[tested].var() for way, error in errors.items()}
        return {
            "accuracy": {way: float(1 - loss.mean()) for way, loss in losses.items()},
            "mean_error": {way: float(error.mean()) for way, error in errors.items()},
            "coverage": {
                way: float(np.mean(errors[way] <= 2 * each[:, 1])) for way, each in outcomes.items()
            },
            **significance.compare(losses["euclidean"] - losses["learned"]),
            "labels": {},
        }


def held_out_late(labels: Rows) -> tuple[str, list[Rows]]:
    """The last rows; or each label's last, where the end of the file is unlike the rest."""
    cut = len(labels) - round(HELD_SHARE * len(labels))
    counts = np.bincount(labels)
    late = np.bincount(labels[cut:], minlength=len(counts))
    unfair = (late == 0) | (late > 0.8 * counts)
    if counts[unfair].sum() <= 0.05 * len(labels) and (late > 0).sum() > 1:
        return "time", [np.arange(cut, len(labels))]
    each = (np.flatnonzero(labels == label) for label in range(len(counts)))
    ends = [rows[len(rows) - round(HELD_SHARE * len(rows)) :] for rows in each]
    return "time by label", [np.concatenate(ends)]


def held_out_at_random(labels: Rows, generator: np.random.Generator) -> list[Rows]:
    """Folds that share each label evenly."""
    shuffled = generator.permutation(len(labels))
    dealt = shuffled[np.argsort(labels[shuffled], kind="stable")]
    return [dealt[fold::FOLDS] for fold in range(FOLDS)]


def _labelled_rows(table: Table) -> tuple[Rows, list[str]]:
    """The rows that can be used, oldest first."""
    usable = np.array([label is not None for label in table.labels or ()])
    levels = (np.array(column, bool) for column in table.categories.values())
    usable &= np.column_stack([~np.isnan(table.values), *levels]).any(axis=1)
    rows = np.flatnonzero(usable)
    if len(rows) < FEWEST_ROWS:
        raise ValueError(
            f"A test needs {FEWEST_ROWS} labelled rows or more; the file has {len(rows)}."
        )
    if len({(table.labels or [])[row] for row in rows}) < 2:
        raise ValueError(
            "Every row has the same label. A metric is learned from two labels or more."
        )
    if table.times is not None and not np.isnan(table.times[rows]).any():
        rows = rows[np.argsort(table.times[rows], kind="stable")]
    warning = f"Rows left out, as they lack a label or any value: {len(table) - len(rows):,}."
    return rows, [warning] if len(rows) < len(table) else []
