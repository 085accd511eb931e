"""A model as people look at it: its state, its rows, and what it has learned."""

from collections.abc import Mapping
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from nearwise import Row
from nearwise.data.features import Level, NamedMatrix, holds_text
from nearwise_service.models.resource import Model, is_place
from nearwise_service.schemas.models import answers
from nearwise_service.schemas.models.requests import Selection
from nearwise_service.significance import compare

VALUES_A_VIEW = 2_000_000  # A wide model shows fewer rows at a time.
ENOUGH_SCORED = 100
MOST_SHOWN = 1_000  # Of a category's levels.
FEW_LABELS = 20
FEW_ROWS_A_LABEL = 5
WILD = 5  # Times as far from the middle as nine rows in ten.


def state(model: Model) -> answers.ModelReport:
    learner = model.learner
    judged = learner.constraint_score
    return answers.ModelReport(
        config=model.config,
        features=cast(list[str], list(learner.features)),
        dropped=sorted(learner.dropped),
        columns=model.columns,
        categories={str(name): each[:MOST_SHOWN] for name, each in learner.categories.items()},
        labels=cast(dict[str, int], learner.labels),
        seen=learner.seen,
        stored=learner.stored,
        version=model.version,
        accuracy=accuracy(model),
        constraint_score=cast(answers.ConstraintScore, judged._asdict()) if judged else None,
        undo=model.checkpoint.upload if model.checkpoint else None,
        vacant=model.vacant,
        warnings=_warnings(model),
    )


def accuracy(model: Model) -> answers.ComparedAccuracy | None:
    """With whether the gain over Euclidean distance is more than chance."""
    scores = model.scorecard.accuracy
    if scores is None:
        return None
    scores["rare"] = [label._asdict() for label in model.scorecard.rare]
    return cast(answers.ComparedAccuracy, scores | compare(np.array(model.scorecard.gains)))


def history(model: Model) -> answers.AccuracyHistory:
    return {"history": cast(list[answers.AccuracyAt], list(model.scorecard.history))}


def label_warnings(counts: Mapping[Any, int]) -> list[str]:
    """Say so if labels look like ids or measurements, given how many rows have each."""
    if len(counts) <= FEW_LABELS or sum(counts.values()) >= FEW_ROWS_A_LABEL * len(counts):
        return []
    return [
        f"There are {len(counts):,} different labels in {sum(counts.values()):,} rows, and a label "
        "teaches little until several rows share it. To predict a number, create the model with "
        '`"target": "number"`.'
    ]


def _warnings(model: Model) -> list[str]:
    """Why the model is not learning, or why its accuracy may mislead."""
    learner = model.learner
    accuracy = model.scorecard.accuracy
    counts = list(learner.labels.values())
    varied = len(counts) > 1 or learner.target == "number"
    scored = accuracy is not None and accuracy["rows"] >= ENOUGH_SCORED and varied
    many = label_warnings(learner.labels)
    causes = {
        "No stored row has a label. Send labels, or constraints such as pairs that match.": (
            learner.stored and not learner.labelled and not learner.constraint_score
        ),
        "All labelled rows have one label, so they teach nothing. Send a second.": len(counts) == 1,
        "No label has two rows, so they teach nothing. Is the label really an id?": (
            len(counts) > 1 and max(counts) == 1 and not many
        ),
        "The metric is frozen: queries see nothing learned since.": learner.frozen,
        "`step` or `triplets` is 0, so rows teach nothing.": (
            not (learner.step and learner.triplets)
        ),
        f"The labels drift, so predictions rest on the newest {learner.horizon} rows of each. "
        "Searches still find all.": learner.horizon,
        "Repeating the previous label scores as well as the metric. Labels come in runs here, so "
        "judge the model on rows from another time.": (
            scored and accuracy and accuracy["last_label"] >= accuracy["learned"]
        ),
    }
    return [warning for warning, applies in causes.items() if applies] + many


def observation(row: Row) -> answers.StoredObservation:
    label = cast(answers.Label, row.label)
    features = cast(dict[str, Any], row.features)
    return {"id": str(row.id), "features": features, "label": label, "meta": row.meta}


def page(
    model: Model,
    after: int | None,
    limit: int,
    ids: list[str] | None,
    labels: list[str | None] | None,
    where: Any,
) -> answers.ObservationPage:
    learner = model.learner
    limit = _affordable(model, limit)
    matching = model.select(ids, labels, where)
    if ids is None:
        rows = learner.rows(after, limit + 1, labels=labels and model.spelt(labels), where=where)
    else:
        rows = [row for row in map(learner.row, matching) if after is None or row.serial > after]
    return {
        "observations": list(map(observation, rows[:limit])),
        "next": rows[limit - 1].serial if len(rows) > limit else None,
        "total": len(matching),
        **model.filter_warnings(where),
    }


def removal(model: Model, selection: Selection) -> answers.Removed:
    """The rows that a deletion would take."""
    ids = model.select(selection.ids, selection.labels, selection.where)
    doubts = model.filter_warnings(selection.where)
    return {"deleted": len(ids), "ids": ids, "version": model.version, **doubts}


def hardest(model: Model, limit: int) -> answers.Hardest:
    shown: list[answers.HardObservation] = [
        {
            **observation(row),
            "weight": row.weight,
            "disagreement": row.disagreement,
            "suggest": cast(answers.Label, row.suggestion),
        }
        for row in model.learner.hardest(_affordable(model, limit))
    ]
    return {"observations": shown, "version": model.version}


def metric(model: Model) -> answers.PublishedMetric:
    """A category has a column for each level, so its name is among the features that often."""
    published = model.learner.metric.to_dict()
    columns = [c if isinstance(c, Level) else (c, None) for c in published["features"]]
    published["features"] = [feature for feature, _ in columns]
    published["levels"] = [level for _, level in columns]
    features = published["features"]
    # With a basis, a vector's coordinates follow the features, which must then stay as they are.
    if published["basis"] is None and all(map(is_place, features)):
        order = sorted(range(len(features)), key=lambda column: int(features[column]))
        for field in ("features", "levels", "mean", "gain", "projection"):
            published[field] = [published[field][column] for column in order]
    return cast(answers.PublishedMetric, published)


def importance(model: Model) -> answers.Importance:
    shares = cast(dict[str, float], model.learner.metric.importance())
    return {"importance": shares, "version": model.version}


def flat_map(model: Model, limit: int) -> answers.Map:
    learner = model.learner
    rows = learner.sample(_affordable(model, limit))
    matrix = NamedMatrix.from_dicts([row.features for row in rows], holds_text)
    return {
        "ids": [str(row.id) for row in rows],
        "labels": [cast(answers.Label, row.label) for row in rows],
        "learned": _flatten(np.asarray(learner.transform_many(matrix))) if rows else [],
        "euclidean": _flatten(learner.metric.standardize(matrix)) if rows else [],
        "version": model.version,
    }


def _flatten(points: NDArray[Any]) -> list[tuple[float, float]]:
    """Points on their two principal axes, each signed so that a map does not flip as it learns."""
    flat = np.zeros((len(points), 2))
    if points.size:
        # Rows with a wild value are drawn, but would each claim an axis if they helped choose.
        reach = np.linalg.norm(points - np.median(points, axis=0), axis=1)
        calm = points[reach <= WILD * np.percentile(reach, 90)]
        centre = calm.mean(axis=0)
        axes = np.linalg.svd(calm - centre, full_matrices=False).Vh[:2]
        axes *= np.sign(axes[np.arange(len(axes)), np.abs(axes).argmax(axis=1)])[:, None]
        flat[:, : len(axes)] = (points - centre) @ axes.T
    return [(x, y) for x, y in flat.tolist()]


def _affordable(model: Model, rows: int) -> int:
    return max(1, min(rows, VALUES_A_VIEW // max(1, len(model.learner.features))))
