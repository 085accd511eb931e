"""Questions about points. Each function answers a list of them under one version of the metric."""

from collections.abc import Callable, Collection, Sequence
from itertools import chain
from typing import Any, Protocol, TypeVar

import numpy as np
import orjson

from nearwise import Neighbor, Prediction
from nearwise.errors import InputError, UnknownIdError
from nearwise_service.errors import TooLarge
from nearwise_service.models.observations import as_matrix
from nearwise_service.models.predictions import Doubts
from nearwise_service.models.reports import Answer
from nearwise_service.models.resource import Model
from nearwise_service.runtime.limits import check_shape
from nearwise_service.runtime.points import Point
from nearwise_service.settings import Limits

Asked = TypeVar("Asked")
T = TypeVar("T")


class Pair(Protocol):
    a: Point | str
    b: Point | str
    explain: bool


class Lookup(Protocol):
    point: Point | str
    k: int | None
    where: dict[str, Any] | None
    exclude: list[str] | None


class Search(Lookup, Protocol):
    labels: list[str | None] | None
    radius: float | None


class Question(Lookup, Protocol):
    explain: bool


def distances(model: Model, pairs: Sequence[Pair], limits: Limits) -> list[Answer]:
    learner, version = model.learner, model.version
    _check_count(len(pairs), len(learner.feature_set), "features", limits)
    _check_names(sum(pair.explain for pair in pairs), learner.feature_set, limits)

    def measure(pair: Pair) -> Answer:
        a, b = model.features(pair.a), model.features(pair.b)
        answer = {"distance": learner.distance(a, b), "version": version}
        return answer | {"shares": learner.metric.explain(a, b)} if pair.explain else answer

    return _each(pairs, measure)


def vectors(model: Model, lookups: Sequence[Lookup], limits: Limits) -> list[Answer]:
    _check_count(len(lookups), len(model.learner.feature_set), "features", limits)
    points = _each(lookups, lambda lookup: model.features(lookup.point))
    embedded = np.ascontiguousarray(model.learner.transform_many(as_matrix(points, limits)))
    return [{"vector": vector, "version": model.version} for vector in embedded]


def neighbors(model: Model, searches: Sequence[Search], limits: Limits) -> list[Answer]:
    learner, version = model.learner, model.version
    terms = "k", "labels", "where", "radius", "exclude"
    found = _ask(model, searches, terms, learner.neighbors, learner.neighbors_many, limits)
    answers = [{"neighbors": shown, "version": version} for shown in _show(model, found, limits)]
    return _with_warnings(model, searches, answers)


def predictions(model: Model, questions: Sequence[Question], limits: Limits) -> list[Answer]:
    learner, labels = model.learner, model.learner.labels
    terms = "k", "where", "exclude", "explain"
    if learner.vote == "local":
        _check_count(len(questions), len(labels), "labels", limits)
        _check_names(len(questions), labels, limits)
    found: list[Prediction] = _ask(
        model, questions, terms, learner.predict, learner.predict_many, limits
    )
    shown = _show(model, [prediction.neighbors for prediction in found], limits)
    doubts = Doubts(learner) if any(question.explain for question in questions) else None
    answers = []
    for question, prediction, nearest in zip(questions, found, shown, strict=True):
        answer: Answer = {"label": prediction.label, "probabilities": _complete(prediction, labels)}
        if learner.target == "number":
            answer = {"value": prediction.value, "spread": prediction.spread}
        if doubts and question.explain:
            weighted = zip(nearest, prediction.weights, strict=True)
            answer["neighbors"] = [near | {"weight": weight} for near, weight in weighted]
            answer["doubts"] = doubts.about(model.features(question.point), prediction)
        answers.append(answer | {"version": model.version})
    return _with_warnings(model, questions, answers)


def _with_warnings(model: Model, lookups: Sequence[Lookup], answers: list[Answer]) -> list[Answer]:
    if not any(lookup.where for lookup in lookups):
        return answers
    filters = {repr(lookup.where): lookup.where for lookup in lookups}
    warnings = {text: model.filter_warnings(where) for text, where in filters.items()}
    return [a | warnings[repr(lookup.where)] for a, lookup in zip(answers, lookups, strict=True)]


def _complete(prediction: Prediction, labels: Collection[Any]) -> dict[Any, float]:
    """Probabilities that add up to 1: labels that no neighbour has share what the fit leaves."""
    shares = prediction.probabilities
    rest, others = 1 - sum(shares.values()), len(labels) - len(shares)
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


def _show(model: Model, found: Sequence[Sequence[Neighbor]], limits: Limits) -> list[list[Answer]]:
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

    def show(near: Neighbor) -> Answer:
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


def _check_names(answers: int, names: Collection[Any], limits: Limits) -> None:
    """Refuse many answers that would each repeat long names."""
    if answers > 1 and answers * sum(map(len, names)) > 4 * limits.max_body_bytes:
        raise TooLarge(
            f"The names in {answers:,} answers are over 4 times NEARWISE_MAX_BODY_BYTES. "
            "Send the request in parts."
        )


def _each(questions: Sequence[Asked], answer: Callable[[Asked], T]) -> list[T]:
    answers: list[T] = []
    try:
        for question in questions:
            answers.append(answer(question))
    except (InputError, UnknownIdError) as error:
        if len(questions) == 1:
            raise
        raise type(error)(f"Row {len(answers)}: {error}") from None
    return answers
