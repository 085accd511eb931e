"""A model: a learner and its scorecard, as a resource."""

import copy
import io
import math
import re
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any, NamedTuple, Self

import numpy as np

from nearwise import LEGO, Learner, OnlineITML, OnlineLDML, Scorecard, Written, load
from nearwise.data.features import NamedMatrix
from nearwise.data.keys import as_text
from nearwise.data.messages import quoted
from nearwise.errors import InputError, NewerFormatError, SnapshotError
from nearwise.snapshot import pack, unpack
from nearwise_service.errors import Conflict
from nearwise_service.labels import YES_OR_NO, respelt
from nearwise_service.runtime.points import Point, as_features, has_text
from nearwise_service.runtime.resource import Command, Gauge, Resource, check_format
from nearwise_service.schemas.models.answers import Filtered, UndoableUpload
from nearwise_service.settings import Limits

ALGORITHMS: dict[str, type[Learner]] = {"ldml": OnlineLDML, "itml": OnlineITML, "lego": LEGO}
NOT_A_CATEGORY = (
    "this is not a number. Send a number, or null if it is missing. Text needs a model that was "
    "created with the feature among its `categorical`."
)
WIDE = 1000  # So many features fill all the bytes of an automatic memory.
SMALL_MEMORY = 8192
PLACE = re.compile(r"0|[1-9][0-9]{0,8}")
FORMAT = 3  # Of `Model.dump`.


class Checkpoint(NamedTuple):
    """A model as it was before an upload."""

    model: "Model"
    upload: UndoableUpload


class Model(Resource):
    """Its features' names, its labels and its ids are all text.

    Attributes:
        columns: Those of the last file that it learned, in the file's order.
        width: That of the arrays that it has learned, or 0.
        defaults: The defaults from when it was made, where they differ from today's. The request
            that made it must still agree with it.
        vacant: Whether the upload that made it has been undone, so that the next write may choose
            its settings anew.
        asked: When this worker last answered a query from it, by the monotonic clock.
    """

    kind = "model"

    def __init__(self, learner: Learner, scorecard: Scorecard) -> None:
        self.learner = learner
        self.scorecard = scorecard
        self.columns: list[str] = []
        self.width = 0
        self.defaults: dict[str, Any] = {}
        self.vacant = False
        self.asked = -math.inf
        self.checkpoint: Checkpoint | None = None

    @classmethod
    def create(cls, settings: Mapping[str, Any]) -> Self:
        parameters = dict(settings)
        return cls(ALGORITHMS[parameters.pop("algorithm")](**parameters), Scorecard())

    @classmethod
    def restore(cls, data: bytes) -> Self:
        header, arrays = unpack(data)
        check_format(header["model"], FORMAT)
        model = cls(load_learner(arrays["learner"]), Scorecard.from_dict(header["scorecard"]))
        model.columns = header["columns"]
        model.width = header["width"]
        model.defaults = header["defaults"]
        model.vacant = header["vacant"]
        if "checkpoint" in arrays:
            earlier = cls.restore(arrays["checkpoint"].tobytes())
            model.checkpoint = Checkpoint(earlier, header["upload"])
        return model

    def dump(self) -> bytes:
        header = {
            "model": FORMAT,
            "scorecard": self.scorecard.to_dict(),
            "columns": self.columns,
            "width": self.width,
            "defaults": self.defaults,
            "vacant": self.vacant,
        }
        parts = {"learner": self.export()}
        if self.checkpoint:
            header["upload"] = self.checkpoint.upload
            parts["checkpoint"] = self.checkpoint.model.dump()
        return pack(header, {name: np.frombuffer(part, np.uint8) for name, part in parts.items()})

    def copy(self) -> Self:
        """The copy shares the checkpoint, which nothing changes."""
        twin = copy.copy(self)
        twin.learner = self.learner.copy()
        twin.scorecard = copy.deepcopy(self.scorecard)
        return twin

    def export(self) -> bytes:
        file = io.BytesIO()
        self.learner.save(file)
        return file.getvalue()

    def apply(self, command: Command) -> Any:
        """Any change but a publication ends the chance to undo, which would lose that change."""
        if command.op == "publish":
            return self.learner.publish()
        upload = command.fields.get("upload")
        earlier = self.copy() if upload else None
        result = self._change(command)
        self.vacant = command.op == "reset" and command.fields["vacant"]
        self.checkpoint = None
        if earlier and upload:
            earlier.checkpoint = None
            self.checkpoint = self.undoable(earlier, command.fields["ids"], upload)
        return result

    def undoable(self, earlier: "Model", ids: Iterable[Any], upload: Any) -> Checkpoint:
        """The way back to an earlier model, from an upload with these ids."""
        before = earlier.learner
        after = self.learner
        stored = [id for id in set(ids) if id in after]
        kept = [id for id in stored if id in before]
        added = len(stored) - len(kept)
        effect = UndoableUpload(
            token=upload["token"],
            source=upload["source"],
            rows=upload["rows"],
            added=added,
            replaced=sum(before.row(id).serial != after.row(id).serial for id in kept),
            pushed_out=before.stored + added - after.stored,
            created=upload["created"],
        )
        return Checkpoint(earlier, effect)

    def _change(self, command: Command) -> Any:  # noqa: C901
        learner = self.learner
        match command.op, command.fields:
            case "learn", _:
                return self._learn(command)
            case "reset", {"settings": settings}:
                self._adopt(self.create(settings))
            case "relabel_many", {"ids": ids, "labels": labels}:
                learner.relabel_many(ids, labels, scorecard=self.scorecard)
            case "set_meta", {"id": id, "meta": meta}:
                learner.set_meta(id, meta)
            case "remove_many", {"ids": ids}:
                learner.remove_many(ids)
            case "constrain_many", {"constraints": constraints}:
                learner.learn_constraints(constraints)
            case "drop_features", {"names": names}:
                learner.drop_features(names, scorecard=self.scorecard)
                self.width = 0 if any(map(is_place, names)) else self.width
            case "configure", settings:
                learner.mutate(dict(settings))
            case "import", _:
                self._adopt(Model(load_learner(command.arrays["learner"]), Scorecard()))
            case "undo", {"token": token}:
                if not self.checkpoint or self.checkpoint.upload["token"] != token:
                    raise Conflict(
                        "That upload cannot be undone: the model has changed since. If it had a "
                        '`source`, POST {"where": {"_file": NAME}} to /observations/delete.'
                    )
                last = self.version
                self._adopt(self.checkpoint.model.copy())
                if self.version != last:  # Going back would give a number to a second metric.
                    self.learner.renumber(last + 1)
            case _:
                raise NewerFormatError(f"{command.op!r} is a newer version's: upgrade nearwise.")
        return None

    def _learn(self, command: Command) -> Written:
        fields = command.fields
        names = fields["names"]
        # The library puts new names in order, and "10" would come before "2".
        as_places = fields.get("width") and not (self.learner.features or self.learner.categorical)
        if as_places:
            names = [int(name) if is_place(name) else name for name in names]
        written = self.learner.learn_many(
            NamedMatrix(tuple(names), command.arrays["values"], fields.get("categories", {})),
            fields["labels"],
            ids=fields["ids"],
            meta=fields["meta"],
            scorecard=self.scorecard,
        )
        if as_places:
            self.learner = self.learner.renamed(as_text)
        self.columns = fields.get("columns") or self.columns
        self.width = max(self.width, fields.get("width", 0))
        return written

    def _adopt(self, other: "Model") -> None:
        self.learner = other.learner
        self.scorecard = other.scorecard
        self.columns = other.columns
        self.width = other.width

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
            share = summary["accuracy"][method]
            yield Gauge(
                "nearwise_model_accuracy", "Test-then-train accuracy.", share, {"method": method}
            )

    @property
    def nbytes(self) -> int:
        return self.learner.nbytes + (self.checkpoint.model.nbytes if self.checkpoint else 0)

    @property
    def algorithm(self) -> str:
        return next(name for name, kind in ALGORITHMS.items() if type(self.learner) is kind)

    @property
    def config(self) -> dict[str, Any]:
        return {"algorithm": self.algorithm, **self.learner.parameters}

    @property
    def version(self) -> int:
        return self.learner.metric.version

    def spelt(self, labels: Iterable[Any]) -> list[Any]:
        """Labels as this model spells them."""
        labels = list(labels)
        if self.learner.target == "number" or YES_OR_NO.isdisjoint(labels):
            return labels
        return respelt(labels, self.learner.labels)

    def select(
        self, ids: Iterable[str] | None, labels: Iterable[str | None] | None, where: Any
    ) -> list[Any]:
        """The ids of the stored rows that pass all the filters that are given, oldest first."""
        found = self.learner.ids(labels and self.spelt(labels), where)
        return found if ids is None else list(filter(set(ids).__contains__, found))

    def filter_warnings(self, where: Any) -> Filtered:
        """An answer's `warnings`, if its filter looks like a mistake."""
        warnings = self.learner.filter_warnings(where) if where else []
        return {"warnings": warnings} if warnings else {}

    def features(self, point: Point | str) -> dict[Any, Any]:
        """The values of a query's point, whose features the model must know."""
        if isinstance(point, str):
            return self.learner.row(point).features
        features = as_features(point)
        if dropped := self.learner.dropped:
            features = {name: value for name, value in features.items() if name not in dropped}
        known = self.learner.feature_set
        if has_text(features.values()):
            categories = self.learner.categories
            for name, value in features.items():
                if isinstance(value, str) and name in known and name not in categories:
                    raise InputError(f"Feature {quoted(name)}: {NOT_A_CATEGORY}")
        if features.keys() == known:
            return features
        if not known:
            raise InputError("The model has learned no features yet. Send it rows first.")
        if not isinstance(point, dict) and not all(name in features for name in known):
            named = not all(map(is_place, known))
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


def default_config(limits: Limits) -> Mapping[str, Any]:
    """The settings of a model that its first write creates."""
    return _default_config(limits.max_resource_bytes)


@cache
def _default_config(most_bytes: int) -> Mapping[str, Any]:
    """Under a low limit, an automatic memory could outgrow it, so the memory is small."""
    memory = "auto" if OnlineLDML().max_nbytes(WIDE) <= most_bytes else SMALL_MEMORY
    return Model.create({"algorithm": "ldml", "memory": memory}).config


def is_place(name: object) -> bool:
    """Whether a feature is named as an array's values are."""
    return PLACE.fullmatch(str(name)) is not None


def load_learner(data: Any) -> Learner:
    learner = load(io.BytesIO(data))
    if not isinstance(learner, Learner):
        raise SnapshotError(f"This is a {type(learner).__name__}'s snapshot. Send a learner's.")
    return learner
