"""The learner that LDML, ITML and LEGO share: River's interface, and the checks on input."""

import dataclasses
from collections.abc import Hashable
from typing import Any, ClassVar, Self

from river.base import MiniBatchSupervisedTransformer, SupervisedTransformer

from nearwise import snapshot
from nearwise._inputs.features import Block, Features, as_block, as_row
from nearwise._inputs.keys import as_json, as_key, as_keys, as_list
from nearwise.errors import InputError
from nearwise.learners import persistence
from nearwise.learners.engine import Engine
from nearwise.learners.queries import Queries
from nearwise.learners.settings import MUTABLE, Rank, Selection, Settings

Point = Features | Hashable  # A row, or the id of a stored one.


# With River's two bases in the other order, a pipeline would learn batches without their labels.
class Learner(Queries, MiniBatchSupervisedTransformer, SupervisedTransformer):
    """Learns a Mahalanobis distance from labelled rows as they arrive.

    Parameters
    ----------
    rank
        The size of the learned matrix. With more features than this, it is learned in a basis
        from an incremental SVD. "auto" is full rank up to 128 features, and 64 above.
    memory
        How many labelled rows are kept, as neighbours and to learn from; as many unlabelled
        rows are kept besides. When it is full, the oldest row of the largest label leaves.
    selection
        How an anchor's partners are chosen: the "nearest" of a random sample, or at "random".
    weight_rate
        How fast a row's losses raise its chance of being an anchor. 0 draws anchors uniformly.
    triplets
        Triplets learned for each row: one anchored on it, and the rest on stored rows.
    step
        The size of an update; None is the algorithm's default. 0 gives Euclidean distance.
    margin
        A triplet has a loss until far^2 >= (1 + margin) near^2 + absolute_margin.
    absolute_margin
        In squared deviations, or in the features' squared units if `scale` is off.
    scale
        Whether to divide each feature by its running deviation.
    residual_weight
        The weight of what lies outside the basis. 0 drops it, and shortens the embedding.
    frozen
        Whether the published metric is held still. Rows are still stored and learned from.
    seed
        The same seed and rows give the same model.
    """

    _rule: ClassVar[int]
    _default_step: ClassVar[float]
    _largest_step: ClassVar[float]

    def __init__(
        self,
        rank: Rank = "auto",
        memory: int = 8192,
        selection: Selection = "nearest",
        weight_rate: float = 1.0,
        triplets: int = 4,
        step: float | None = None,
        margin: float = 0.5,
        absolute_margin: float = 0.0,
        scale: bool = True,
        residual_weight: float = 1.0,
        frozen: bool = False,
        seed: int = 0,
    ) -> None:
        self.rank = rank
        self.memory = memory
        self.selection = selection
        self.weight_rate = weight_rate
        self.triplets = triplets
        self.step = self._default_step if step is None else step
        self.margin = margin
        self.absolute_margin = absolute_margin
        self.scale = scale
        self.residual_weight = residual_weight
        self.frozen = frozen
        self.seed = seed
        self._engine = Engine(self._rule, self._settings({}))

    def learn_one(
        self, x: Features, y: Any = None, *, id: Hashable = None, meta: Any = None
    ) -> None:
        """Learn a row. Without a label it is only stored, and can be labelled later.

        A stored id with the same content changes nothing; with other content it replaces the
        row. Without an id, the row gets the next whole number. `meta` is any JSON value.
        """
        engine = self._engine
        label, key, text = as_key(y, "A label"), as_key(id, "An id"), as_json(meta, "`meta`")
        vector = engine.columns.complete(x)
        if vector is None:
            engine.learn(as_row(x), [label], [key], [text])
        else:
            engine.learn_row(vector, label, key, text)

    def learn_many(self, X: Any, y: Any = None, *, ids: Any = None, meta: Any = None) -> None:
        """Learn a data frame or a 2-D array, as `learn_one` would each row: all, or none."""
        self._engine.learn(*self._check(X, y, ids, meta))

    def learn_pair(self, a: Point, b: Point, similar: bool = True) -> None:
        """Learn that two points are alike, or are not. A point is a row or a stored row's id."""
        if not isinstance(similar, Hashable) or similar not in {True, False}:
            raise InputError(f"`similar` must be True or False, not {similar!r:.60}.")
        self._constrain([a, b], bool(similar))

    def learn_triplet(self, anchor: Point, near: Point, far: Point) -> None:
        """Learn that the anchor is closer to `near` than to `far`."""
        self._constrain([anchor, near, anchor, far])

    def learn_quadruplet(self, a: Point, b: Point, c: Point, d: Point) -> None:
        """Learn that a is closer to b than c is to d."""
        self._constrain([a, b, c, d])

    def relabel(self, id: Hashable, y: Any) -> None:
        """Give a stored row a late or corrected label, or None, and learn from it."""
        self._engine.relabel(id, as_key(y, "A label"))

    def remove(self, id: Hashable) -> None:
        """Take a row out of the memory. What the metric has learned from it stays."""
        self._engine.remove(id)

    def publish(self) -> None:
        """Show the latest steps to queries now, unless the learner is frozen."""
        self._engine.publish()

    def save(self, path: snapshot.File) -> None:
        """Write everything to a path or a binary file, for `nearwise.load`."""
        snapshot.write(path, snapshot.pack(*self._state()))

    def mutate(self, new_attrs: dict[str, Any]) -> None:
        """Change parameters, all or none, and keep what has been learned."""
        if fixed := sorted(set(new_attrs) - MUTABLE):
            raise InputError(
                f"`{fixed[0]}` cannot change. These can: {', '.join(sorted(MUTABLE))}."
            )
        if new_attrs.get("step", 0) is None:
            new_attrs = new_attrs | {"step": self._default_step}
        self._engine.configure(self._settings(new_attrs))
        vars(self).update(new_attrs)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in Settings.__dataclass_fields__ and hasattr(self, "_engine"):
            self.mutate({name: value})
        else:
            super().__setattr__(name, value)

    @property
    def _mutable_attributes(self) -> set[str]:
        return set(MUTABLE)

    def _settings(self, changes: dict[str, Any]) -> Settings:
        current = {name: getattr(self, name) for name in Settings.__dataclass_fields__}
        settings = Settings(**current | changes)
        settings.check(self._largest_step)
        return settings

    @staticmethod
    def _check(
        X: Any, y: Any, ids: Any, meta: Any
    ) -> tuple[Block, list[Hashable], list[Hashable], list[str | None]]:
        block = as_block(X)
        rows = len(block.values)
        texts = as_list(meta, rows, "meta values")
        if meta is not None:
            texts = [as_json(value, f"Row {i}: `meta`") for i, value in enumerate(texts)]
        return block, as_keys(y, rows, "label"), as_keys(ids, rows, "id"), texts

    def _constrain(self, points: list[Any], similar: bool = True) -> None:
        rows = [self.row(point).features if _is_id(point) else point for point in points]
        anchor = self._engine.memory.find(points[0]) if _is_id(points[0]) else None
        self._engine.constrain(Block.from_dicts(rows), similar, anchor)

    def _state(self) -> tuple[dict[str, Any], snapshot.Arrays]:
        header, arrays = persistence.dump(self._engine)
        kind = next(c for c in type(self).__mro__ if c.__module__.startswith("nearwise."))
        parameters = dataclasses.asdict(self._engine.settings)
        return {"kind": kind.__name__, "parameters": parameters, **header}, arrays

    @classmethod
    def _restore(cls, header: dict[str, Any], arrays: snapshot.Arrays) -> Self:
        learner = cls(**header["parameters"])
        persistence.restore(learner._engine, header, arrays)
        return learner


def _is_id(point: Point) -> bool:
    return isinstance(point, Hashable) and not hasattr(point, "items")
