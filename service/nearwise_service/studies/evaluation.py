"""The learned metric against Euclidean distance, on rows that neither has seen."""

from collections import Counter
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from nearwise import KNNClassifier, OnlineLDML
from nearwise._inputs.features import NamedMatrix
from nearwise_service import significance
from nearwise_service.formats import Table

Rows: TypeAlias = NDArray[np.intp]

FOLDS = 5
HELD_SHARE = 0.3
MOST_TESTED = 10_000
FEWEST_ROWS = 10
BATCH = 4096


def compare(
    table: Table, *, by_time: bool | None, k: int, progress: Callable[[float], None]
) -> dict[str, Any]:
    """With `by_time` unset, long runs of one label make the split follow the rows' order."""
    order, warnings = _labelled_rows(table)
    names, labels = np.unique(
        [(table.labels or [])[row] or "" for row in order], return_inverse=True
    )
    _check(labels)
    generator = np.random.default_rng(0)
    if by_time is None and (by_time := significance.has_long_runs(labels)):
        warnings.append(
            "Labels come in long runs, so the order of the rows is taken for time. "
            "If that order means nothing, set `split=random`."
        )
    split, folds = (
        held_out_late(labels) if by_time else ("random", held_out_at_random(labels, generator))
    )

    tested: list[Rows] = []
    hits: dict[str, list[bool]] = {"learned": [], "euclidean": [], "commonest": []}
    shares: Counter[str] = Counter()
    done = 0
    for held in folds:
        # Shuffled, since a file that is sorted by label is no stream to learn from.
        train = generator.permutation(np.setdiff1d(np.arange(len(labels)), held))
        test = np.sort(generator.permutation(held)[:MOST_TESTED])
        learners = {"learned": OnlineLDML(), "euclidean": OnlineLDML(step=0)}
        for method, learner in learners.items():
            for part in np.array_split(train, -(-len(train) // BATCH)):
                learner.learn_many(
                    NamedMatrix(table.names, table.values[order[part]]), labels[part].tolist()
                )
                progress(done := done + len(part))
            learner.publish()
            votes = KNNClassifier(learner, k).predict_many(
                NamedMatrix(table.names, table.values[order[test]])
            )
            hits[method].extend(np.asarray(votes) == labels[test])
        hits["commonest"].extend(labels[test] == np.bincount(labels[train]).argmax())
        shares.update(
            {str(name): share for name, share in learners["learned"].metric.importance().items()}
        )
        tested.append(test)
        if sum(map(len, tested)) >= MOST_TESTED:
            break

    warnings += _memory_notes(np.bincount(labels[train]), learners["learned"].labels)
    return {
        "rows": len(labels),
        "features": len(table.names),
        "split": split,
        "k": k,
        **_scores(
            {method: np.array(right) for method, right in hits.items()},
            labels,
            np.concatenate(tested),
            names.tolist(),
        ),
        "importance": {name: float(share) / len(tested) for name, share in shares.most_common()},
        "warnings": table.warnings + warnings,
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
    usable &= ~np.isnan(table.values).all(axis=1)
    rows = np.flatnonzero(usable)
    if table.times is not None and not np.isnan(table.times[rows]).any():
        rows = rows[np.argsort(table.times[rows], kind="stable")]
    left_out = len(table) - len(rows)
    return rows, [f"Rows left out, as they lack a label or any number: {left_out:,}."] * bool(
        left_out
    )


def _check(labels: Rows) -> None:
    kinds = len(np.unique(labels))
    if len(labels) < FEWEST_ROWS:
        raise ValueError(
            f"A test needs {FEWEST_ROWS} labelled rows or more; the file has {len(labels)}."
        )
    if kinds < 2:
        raise ValueError(
            "Every row has the same label. A metric is learned from two labels or more."
        )
    if kinds > len(labels) / 2:
        raise ValueError(
            f"There are {kinds:,} different labels in {len(labels):,} rows. A label names a class "
            "that many rows share: choose another column with `label=NAME`, or group the values."
        )


def _memory_notes(counts: Rows, stored: dict[Any, int]) -> list[str]:
    """A full memory is shared evenly among the labels, which moves the vote to the rare ones."""
    commonest, room = int(counts.argmax()), sum(stored.values())
    in_file, in_memory = counts[commonest] / counts.sum(), stored.get(commonest, 0) / room
    if in_memory > 0.8 * in_file:
        return []
    return [
        f"A default model stores {room:,} of these {counts.sum():,} rows, and keeps rare labels "
        f"first: the commonest has {in_file:.0%} of the rows, but {in_memory:.0%} of those that "
        "vote. If rare labels matter, judge by the mean over labels. If accuracy does, give the "
        "model a larger `memory`."
    ]


def _scores(
    hits: dict[str, NDArray[np.bool_]], labels: Rows, tested: Rows, names: list[str]
) -> dict[str, Any]:
    gains = hits["learned"].astype(float) - hits["euclidean"]
    kinds = np.unique(labels[tested], return_inverse=True)[1]
    by_label = {}
    for label in np.argsort(-np.bincount(labels), kind="stable"):
        own = labels[tested] == label
        by_label[names[label]] = {
            "rows": int((labels == label).sum()),
            "tested": int(own.sum()),
        } | {
            method: float(hits[method][own].mean()) if own.any() else None
            for method in ("learned", "euclidean")
        }
    return {
        "tested": len(tested),
        "accuracy": {method: float(right.mean()) for method, right in hits.items()},
        "mean_over_labels": {
            method: float(np.mean(np.bincount(kinds, right) / np.bincount(kinds)))
            for method, right in hits.items()
        },
        **significance.compare(gains, labels[tested]),
        "labels": by_label,
    }
