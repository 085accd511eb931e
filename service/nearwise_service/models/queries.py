"""Questions about points. Each function answers a list of them under one version of the metric."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar

import numpy as np
import orjson

from nearwise import Neighbor
from nearwise.errors import InputError, UnknownIdError
from nearwise_service.errors import TooLarge
from nearwise_service.models.resource import Model
from nearwise_service.runtime.limits import check_shape
from nearwise_service.runtime.points import Point, gather
from nearwise_service.settings import Limits

Answer = dict[str, Any]
Asked = TypeVar("Asked")
T = TypeVar("T")


class Pair(Protocol):
    a: Point | str
    b: Point | str
    explain: bool


class Lookup(Protocol):
    point: Point | str
    k: int
    where: dict[str, Any] | None
    exclude: list[str] | None


class Search(Lookup, Protocol):
    labels: list[str | None] | None
    radius: float | None


def distances(model: Model, pairs: Sequence[Pair], limits: Limits) -> list[Answer]:
    learner, version = model.learner, model.version
    _check_count(model, len(pairs), limits)

    def measure(pair: Pair) -> Answer:
        a, b = model.features(pair.a), model.features(pair.b)
        answer = {"distance": learner.distance(a, b), "version": version}
        return answer | {"shares": learner.metric.explain(a, b)} if pair.explain else answer

    return _each(pairs, measure)


def vectors(model: Model, lookups: Sequence[Lookup], limits: Limits) -> list[Answer]:
    _check_count(model, len(lookups), limits)
    points = _each(lookups, lambda lookup: model.features(lookup.point))
    embedded = np.ascontiguousarray(model.learner.transform_many(gather(points, limits)))
    return [{"vector": vector, "version": model.version} for vector in embedded]


def neighbors(model: Model, searches: Sequence[Search], limits: Limits) -> list[Answer]:
    learner, points = model.learner, _points(model, searches, limits)
    terms: list[dict[str, Any]] = [
        {"k": s.k, "labels": s.labels, "where": s.where, "radius": s.radius, "exclude": s.exclude}
        for s in searches
    ]
    # As text, since Python takes true for 1.
    if len(searches) > 1 and len(set(map(repr, terms))) == 1:
        found = learner.neighbors_many(gather(points, limits), **terms[0])
    else:
        found = _each([*zip(points, terms, strict=True)], lambda a: learner.neighbors(a[0], **a[1]))

    if len(searches) > 1:
        size = sum(len(learner.meta_json(near.id) or "") for nearest in found for near in nearest)
        if size > 4 * limits.max_body_bytes:
            raise TooLarge(
                f"The neighbours have {size:,} bytes of meta, which is over 4 times "
                "NEARWISE_MAX_BODY_BYTES. Send the request in parts."
            )

    def show(near: Neighbor) -> Answer:
        return {
            "id": near.id,
            "label": near.label,
            "distance": near.distance,
            "meta": orjson.Fragment(learner.meta_json(near.id) or "null"),
        }

    version = model.version
    return [{"neighbors": list(map(show, nearest)), "version": version} for nearest in found]


def predictions(model: Model, lookups: Sequence[Lookup], limits: Limits) -> list[Answer]:
    answers = []
    for point, lookup in zip(_points(model, lookups, limits), lookups, strict=True):
        label, shares, *_ = model.learner.predict(point, lookup.k)
        answers.append({"label": label, "probabilities": shares, "version": model.version})
    return answers


def _points(model: Model, lookups: Sequence[Lookup], limits: Limits) -> list[dict[Any, Any]]:
    """The points to search around, once the size of the answer is known to be bounded."""
    _check_count(model, len(lookups), limits)

    def point(lookup: Lookup) -> dict[Any, Any]:
        if lookup.k > limits.max_k:
            raise InputError(f"k is over {limits.max_k:,} (NEARWISE_MAX_K). Ask for fewer.")
        if not model.learner.features and not isinstance(lookup.point, str):
            return {}  # Nothing is near anything yet, however the point is spelt.
        return model.features(lookup.point)

    points = _each(lookups, point)
    if len(lookups) > 1 and sum(lookup.k for lookup in lookups) > 10 * limits.max_rows:
        raise TooLarge(
            f"The request asks for over {10 * limits.max_rows:,} neighbours in all "
            "(10 times NEARWISE_MAX_ROWS). Send it in parts."
        )
    return points


def _check_count(model: Model, queries: int, limits: Limits) -> None:
    """An id stands for a whole row, so a short request can ask for much."""
    check_shape(queries, 0, limits)
    width, most = len(model.learner.features), limits.max_body_bytes // 16
    if queries > 1 and queries * width > most:
        raise TooLarge(
            f"{queries:,} queries on {width:,} features are over {most:,} values "
            "(a sixteenth of NEARWISE_MAX_BODY_BYTES). Send the request in parts."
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
