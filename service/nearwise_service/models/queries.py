"""Questions about points. Each function answers a list of them under one version of the metric."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any, TypeVar, cast

import numpy as np
import orjson

from nearwise import Neighbor, Prediction
from nearwise.errors import InputError, UnknownIdError
from nearwise_service.errors import TooLarge
from nearwise_service.models.observations import as_matrix
from nearwise_service.models.predictions import Doubts
from nearwise_service.models.resource import Model
from nearwise_service.runtime.limits import check_shape
from nearwise_service.schemas.models import answers
from nearwise_service.schemas.models.answers import Distance, Embedding, Filtered, Neighbors
from nearwise_service.schemas.models.requests import (
    DistanceQuery,
    NeighborsQuery,
    PointQuery,
    PredictQuery,
)
from nearwise_service.settings import Limits

Asked = TypeVar("Asked")
T = TypeVar("T")
Lookup = NeighborsQuery | PredictQuery


def distances(model: Model, pairs: Sequence[DistanceQuery], limits: Limits) -> list[Distance]:
    learner = model.learner
    _check_count(len(pairs), len(learner.feature_set), "features", limits)
    _check_names(sum(pair.explain for pair in pairs), learner.feature_set, limits)
    constrained = learner.constraint_score is not None

    def measure(pair: DistanceQuery) -> Distance:
        a = model.features(pair.a)
        b = model.features(pair.b)
        answer = Distance(distance=learner.distance(a, b), version=model.version)
        if constrained:
            with suppress(InputError):  # Triplets alone give none.
                answer["match_probability"] = learner.match_probability(a, b, pair.prior)
        if pair.explain:
            answer["shares"] = cast(dict[str, float], learner.metric.explain(a, b))
        return answer

    return _each(pairs, measure)


def vectors(model: Model, lookups: Sequence[PointQuery], limits: Limits) -> list[Embedding]:
    _check_count(len(lookups), len(model.learner.feature_set), "features", limits)
    points = _each(lookups, lambda lookup: model.features(lookup.point))
    embedded = np.ascontiguousarray(model.learner.transform_many(as_matrix(points, limits)))
    return [Embedding(vector=vector, version=model.version) for vector in embedded]


def neighbors(model: Model, searches: Sequence[NeighborsQuery], limits: Limits) -> list[Neighbors]:
    learner = model.learner
    for search in searches:
        if search.labels:
            search.labels = model.spelt(search.labels)
    terms = "k", "labels", "where", "radius", "exclude"
    found = _ask(model, searches, terms, learner.neighbors, learner.neighbors_many, limits)
    return [
        {"neighbors": shown, "version": model.version, **doubts}
        for shown, doubts in zip(
            _show(model, found, limits), _filter_warnings(model, searches), strict=True
        )
    ]


def predictions(
    model: Model, questions: Sequence[PredictQuery], limits: Limits
) -> list[answers.Prediction]:
    learner = model.learner
    labels = learner.labels
    if learner.vote == "local":
        _check_count(len(questions), len(labels), "labels", limits)
        _check_names(len(questions), labels, limits)
    terms = "k", "where", "exclude", "explain"
    found: list[Prediction] = _ask(
        model, questions, terms, learner.predict, learner.predict_many, limits
    )
    shown = _show(model, [prediction.neighbors for prediction in found], limits)
    warnings = _filter_warnings(model, questions)
    doubts = Doubts(learner) if any(question.explain for question in questions) else None

    def answer(place: int, prediction: Prediction) -> answers.Prediction:
        told = answers.Prediction(novelty=prediction.novelty, version=model.version)
        if warnings[place]:
            told["warnings"] = warnings[place]["warnings"]
        if learner.target == "number":
            told["value"] = prediction.value
            told["spread"] = prediction.spread
        else:
            told["label"] = cast(str | None, prediction.label)
            told["probabilities"] = _complete(prediction, labels)
        if doubts and questions[place].explain:
            told["trend"] = prediction.trend
            weighted = zip(shown[place], prediction.weights, strict=True)
            told["neighbors"] = [{**near, "weight": weight} for near, weight in weighted]
            told["doubts"] = doubts.about(model.features(questions[place].point), prediction)
        return told

    return [answer(place, prediction) for place, prediction in enumerate(found)]


def _filter_warnings(model: Model, lookups: Sequence[Lookup]) -> list[Filtered]:
    filters = {repr(lookup.where): lookup.where for lookup in lookups}
    warnings = {text: model.filter_warnings(where) for text, where in filters.items()}
    return [warnings[repr(lookup.where)] for lookup in lookups]


def _complete(prediction: Prediction, labels: Collection[Any]) -> dict[Any, float]:
    """Probabilities that add up to 1: labels that no neighbour has share what the fit leaves."""
    shares = prediction.probabilities
    rest = 1 - sum(shares.values())
    others = len(labels) - len(shares)
    if not (shares and others and rest > 1e-9):
        return shares
    return shares | {label: rest / others for label in labels if label not in shares}


def _ask(
    model: Model,
    lookups: Sequence[Lookup],
    terms: Sequence[str],
    one: Callable[..., T],
    many: Callable[..., list[T]],
    limits: Limits,
) -> list[T]:
    """Call `many` if the lookups differ only in their points, and otherwise `one` for each."""
    points = _points(model, lookups, limits)
    given = [{term: getattr(lookup, term) for term in terms} for lookup in lookups]
    if len(lookups) == 1:
        return [one(points[0], **given[0])]
    if len(set(map(repr, given))) == 1:  # As text, since True == 1.
        return many(as_matrix(points, limits), **given[0])
    return _each([*zip(points, given, strict=True)], lambda pair: one(pair[0], **pair[1]))


def _show(
    model: Model, found: Sequence[Sequence[Neighbor]], limits: Limits
) -> list[list[answers.Neighbor]]:
    meta = model.learner.meta_json
    if len(found) > 1:
        rows = list(chain.from_iterable(found))
        names = sum(len(f"{near.id}{near.label}") for near in rows)
        size = max(names, sum(len(meta(near.id) or "") for near in rows))
        if size > 4 * limits.max_body_bytes:
            raise TooLarge(
                f"The neighbours have {size:,} bytes of meta, or of ids and labels, which is over "
                "4 times NEARWISE_MAX_BODY_BYTES. Send the request in parts."
            )

    def show(near: Any) -> answers.Neighbor:
        return {
            "id": near.id,
            "label": near.label,
            "distance": near.distance,
            "meta": orjson.Fragment(meta(near.id) or "null"),
        }

    return [list(map(show, nearest)) for nearest in found]


def _points(model: Model, lookups: Sequence[Lookup], limits: Limits) -> list[dict[Any, Any]]:
    """The points to search around, once the size of the answer is known to be bounded."""
    _check_count(len(lookups), len(model.learner.feature_set), "features", limits)

    def point(lookup: Lookup) -> dict[Any, Any]:
        if (lookup.k or 0) > limits.max_k:
            raise InputError(f"k is over {limits.max_k:,} (NEARWISE_MAX_K). Ask for fewer.")
        if not model.learner.feature_set and not isinstance(lookup.point, str):
            return {}  # Nothing is near anything yet, however the point is spelt.
        features = model.features(lookup.point)
        if all(value in (None, "") for value in features.values()):
            raise InputError("Every value of the point is missing. Give at least one feature.")
        return features

    points = _each(lookups, point)
    if len(lookups) > 1 and sum(lookup.k or 1 for lookup in lookups) > 10 * limits.max_rows:
        raise TooLarge(
            f"The request asks for over {10 * limits.max_rows:,} neighbours in all "
            "(10 times NEARWISE_MAX_ROWS). Send it in parts."
        )
    return points


def _check_count(queries: int, width: int, what: str, limits: Limits) -> None:
    """An id stands for a whole row, so a short request can ask for much."""
    check_shape(queries, 0, limits)
    most = limits.max_body_bytes // 16
    if queries > 1 and queries * width > most:
        raise TooLarge(
            f"{queries:,} queries on {width:,} {what} are over {most:,} values "
            "(a sixteenth of NEARWISE_MAX_BODY_BYTES). Send the request in parts."
        )


def _check_names(count: int, names: Collection[Any], limits: Limits) -> None:
    """Refuse many answers that would each repeat long names."""
    if count > 1 and count * sum(map(len, names)) > 4 * limits.max_body_bytes:
        raise TooLarge(
            f"The names in {count:,} answers are over 4 times NEARWISE_MAX_BODY_BYTES. "
            "Send the request in parts."
        )


def _each(questions: Sequence[Asked], answer: Callable[[Asked], T]) -> list[T]:
    results: list[T] = []
    try:
        for question in questions:
            results.append(answer(question))
    except (InputError, UnknownIdError) as error:
        if len(questions) == 1:
            raise
        raise type(error)(f"Row {len(results)}: {error}") from None
    return results
