"""A model: a learner and its scorecard, as a resource."""

import io
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any, Self

import numpy as np

from nearwise import LEGO, OnlineITML, OnlineLDML, load
from nearwise._inputs.features import NamedMatrix
from nearwise._inputs.messages import quoted
from nearwise.errors import InputError, NewerFormatError, SnapshotError
from nearwise.learners import Learner
from nearwise.prediction.scorecard import Scorecard
from nearwise.snapshot import pack, unpack
from nearwise_service.runtime.points import Point, as_features
from nearwise_service.runtime.resource import Command, Gauge, Resource

ALGORITHMS: dict[str, type[Learner]] = {"ldml": OnlineLDML, "itml": OnlineITML, "lego": LEGO}


class Model(Resource):
    """Its features' names, its labels and its ids are all text."""

    kind = "model"

    def __init__(self, learner: Learner, scorecard: Scorecard) -> None:
        self.learner = learner
        self.scorecard = scorecard

    @classmethod
    def create(cls, settings: Mapping[str, Any]) -> Self:
        parameters = dict(settings)
        return cls(ALGORITHMS[parameters.pop("algorithm")](**parameters), Scorecard())

    @classmethod
    def restore(cls, data: bytes) -> Self:
        header, arrays = unpack(data)
        return cls(load_learner(arrays["learner"]), Scorecard.from_dict(header["scorecard"]))

    def dump(self) -> bytes:
        learner = np.frombuffer(self.export(), np.uint8)
        return pack({"scorecard": self.scorecard.to_dict()}, {"learner": learner})

    def export(self) -> bytes:
        file = io.BytesIO()
        self.learner.save(file)
        return file.getvalue()

    def apply(self, command: Command) -> None:
        learner = self.learner
        match command.op, command.fields:
            case "learn", {"names": names, "labels": labels, "ids": ids, "meta": meta}:
                matrix = NamedMatrix(tuple(names), command.arrays["values"])
                learner.learn_many(matrix, labels, ids=ids, meta=meta, scorecard=self.scorecard)
            case "publish", _:
                learner.publish()
            case "relabel", {"id": id, "label": label}:
                learner.relabel(id, label)
            case "remove", {"id": id}:
                learner.remove(id)
            case "constrain", {"kind": "triplet", "points": points}:
                learner.learn_triplet(*points)
            case "constrain", {"kind": "quadruplet", "points": points}:
                learner.learn_quadruplet(*points)
            case "constrain", {"kind": kind, "points": [a, b]}:
                learner.learn_pair(a, b, similar=kind == "similar")
            case "configure", settings:
                learner.mutate(dict(settings))
            case "import", _:
                self.learner, self.scorecard = load_learner(command.arrays["learner"]), Scorecard()
            case _:
                raise NewerFormatError(f"{command.op!r} is a newer version's: upgrade nearwise.")

    def summary(self) -> dict[str, Any]:
        return {
            "algorithm": self.algorithm,
            "seen": self.learner.seen,
            "stored": self.learner.stored,
            "version": self.version,
            "accuracy": self.scorecard.accuracy,
        }

    @classmethod
    def gauges(cls, summary: Mapping[str, Any]) -> Iterable[Gauge]:
        yield Gauge("nearwise_model_seen_rows", "Rows that a model learned from.", summary["seen"])
        yield Gauge("nearwise_model_stored_rows", "Rows in a model's memory.", summary["stored"])
        yield Gauge("nearwise_model_version", "A model's published metric.", summary["version"])
        for method in ("learned", "euclidean", "last_label") if summary["accuracy"] else ():
            share, labels = summary["accuracy"][method], {"method": method}
            yield Gauge("nearwise_model_accuracy", "Test-then-train accuracy.", share, labels)

    @property
    def nbytes(self) -> int:
        return self.learner.nbytes

    @property
    def algorithm(self) -> str:
        return next(name for name, kind in ALGORITHMS.items() if type(self.learner) is kind)

    @property
    def config(self) -> dict[str, Any]:
        return {"algorithm": self.algorithm, **self.learner.parameters}

    @property
    def version(self) -> int:
        return self.learner.metric.version

    def features(self, point: Point | str) -> dict[Any, Any]:
        """The values of a query's point, whose features the model must know."""
        if isinstance(point, str):
            return self.learner.row(point).features
        features, known = as_features(point), self.learner.feature_set
        if features.keys() == known:
            return features
        if not known:
            raise InputError("The model has learned no features yet. Send it rows first.")
        if features is not point and not all(name in features for name in known):
            named = not all(str(name).isdigit() for name in known)
            raise InputError(
                f"The point is an array of {len(point)}, but the model has {len(known)} features: "
                f"{quoted(*known)}. Send {'an object of names' if named else 'null where missing'}."
            )
        if unknown := [name for name in features.keys() - known if features[name] is not None]:
            raise InputError(
                f"The model has never learned {quoted(*sorted(unknown))}. It has {len(known)} "
                f"features: {quoted(*known)}. Check the point's spelling and length."
            )
        return features


@cache
def default_config() -> Mapping[str, Any]:
    """The settings of a model that its first write creates."""
    return Model.create({"algorithm": "ldml"}).config


def load_learner(data: Any) -> Learner:
    learner = load(io.BytesIO(data))
    if not isinstance(learner, Learner):
        raise SnapshotError(f"This is a {type(learner).__name__}'s snapshot. Send a learner's.")
    return learner
