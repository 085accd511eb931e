"""The online learners: their public interface, which joins an engine to its predictions."""

import copy
import dataclasses
import functools
import math
import warnings
from collections.abc import Callable, Hashable, Iterable, Sequence, Set
from typing import Any, ClassVar, Literal, Self

import numpy as np
from river.base import MiniBatchSupervisedTransformer, SupervisedTransformer

from nearwise import snapshot
from nearwise._exported import exported
from nearwise.data.encoding import OTHER
from nearwise.data.features import (
    Features,
    NamedMatrix,
    names_columns_by_text,
    require_aligned,
)
from nearwise.data.keys import as_json, as_key, as_keys, as_list, as_text, listed, listed_keys
from nearwise.data.messages import quoted
from nearwise.data.parameters import LEARNER, MUTABLE, Number, as_count, checked
from nearwise.errors import InputError, UnknownIdError
from nearwise.learners import persistence, rules
from nearwise.learners.constraints import Point, as_constraint
from nearwise.learners.engine import Engine, Written
from nearwise.learners.judgements import ConstraintScore
from nearwise.learners.labels import MANY_LABELS, as_label, as_labels, warn_of_numbers
from nearwise.learners.matching import matcher_of
from nearwise.learners.queries import (
    allowed_slots,
    as_queries,
    as_query,
    find_neighbors,
    label_mask,
)
from nearwise.learners.settings import LearnerSettings
from nearwise.memory import Capacity, Neighbor, Row
from nearwise.memory.filters import Where
from nearwise.memory.slots import LABELLED
from nearwise.metric import Metric
from nearwise.migrations.learner import LEARNER_FORMAT
from nearwise.prediction import disputes
from nearwise.prediction.disputes import HardRow
from nearwise.prediction.predictor import Prediction, Predictor
from nearwise.prediction.scope import Scope
from nearwise.prediction.scorecard import Scorecard
from nearwise.prediction.tuning import Tuning

FEW_LABELS = 100  # Fewer first labels are not worth a publication of their own.
PRIOR = Number(0, 1, also=(None,), above=True, below=True)


# With River's two bases in the other order, a pipeline would learn batches without their labels.
@exported
class Learner(MiniBatchSupervisedTransformer, SupervisedTransformer):
    """What `OnlineLDML`, `OnlineITML` and `LEGO` share: everything but the update rule."""

    _rule: ClassVar[int]
    _default_step: ClassVar[float]
    _accepted = LEARNER
    _text_columns = False  # Whether it learns from frames that can only name a column by text.

    def __init__(
        self,
        rank: int | Literal["auto"] = "auto",
        memory: int | Literal["auto"] = "auto",
        selection: Literal["nearest", "random"] = "nearest",
        weight_rate: float = 1.0,
        triplets: int = 4,
        step: float | None = None,
        margin: float = 0.5,
        absolute_margin: float = 0.0,
        scale: bool = True,
        residual_weight: float = 1.0,
        frozen: bool = False,
        seed: int = 0,
        target: Literal["label", "number"] = "label",
        categorical: Literal["auto"] | Sequence[Hashable] | None = None,
        vote: Literal["local", "distance"] = "local",
        drift: bool = True,
        robust: bool = True,
        basis: Literal["auto", "labels", "variance"] = "auto",
        anchors: Literal["mixed", "new", "weighted"] = "mixed",
        weight_loss: Literal["after", "before"] = "after",
        waiting: int | Literal["auto"] = "auto",
        eviction: Literal["thin", "balance"] = "thin",
        pairs: Literal["scatter", "steps"] = "scatter",
    ) -> None:
        """Make a learner that has seen no rows.

        It learns from triplets: an anchor, a near row of the same label, and a far row of another.

        Args:
            rank: The size of the learned matrix. With more features than this, it is learned in a
                basis. "auto" is full rank up to 128 features, and 64 above.
            memory: How many labelled rows are kept, as neighbours and to learn from. "auto" is
                100,000, or as many as fit in 256 MB, and at least 8,192.
            selection: How an anchor's partners are chosen: the "nearest" of a random sample, or
                at "random".
            weight_rate: How fast a row's losses raise its chance of being an anchor. 0 draws
                anchors uniformly.
            triplets: How many triplets are learned for each row.
            step: The size of an update; None is the algorithm's default, and 0 gives Euclidean
                distance.
            margin: A triplet has a loss until far^2 >= (1 + margin) near^2 + absolute_margin.
            absolute_margin: In squared deviations, or in the features' squared units if `scale`
                is off.
            scale: Whether to divide each feature by its running deviation.
            residual_weight: The weight of what lies outside the basis. 0 drops it, and shortens
                the embedding.
            frozen: Whether the published metric is held still. Rows are still stored and learned
                from.
            seed: The same seed and rows give the same model.
            target: Whether a row's `y` is a "label", or a "number" to predict.
            categorical: The features that are categories; "auto" takes each whose first value is
                text. Any other text is refused.
            vote: How it predicts: by the "local" fit, or by a vote weighted by inverse "distance".
            drift: Whether the local fit may keep to each label's newest rows, while those predict
                clearly better than all of them.
            robust: Whether to discount triplets that look mislabelled, and to keep a yes/no
                feature from gaining weight that it has not earned.
            basis: What the basis follows: the "labels", or "variance" alone. "auto" is "labels"
                unless `rank` is given.
            anchors: Whether a row's triplets are anchored on the "new" row, on stored rows drawn
                at random and "weighted" by their losses, or "mixed": one new and the rest drawn.
            weight_loss: Whether an anchor's weight grows by the loss left "after" a step, or by
                that "before" it.
            waiting: How many rows without a label are kept besides. "auto" is `memory` if that is
                a number, and otherwise as many as fit in 256 MB, up to a million.
            eviction: How a full memory spares a rare label: it may "thin" a common label's past,
                or keep each label's newest rows in equal numbers, to "balance" them.
            pairs: How pairs that you give are learned: together, from the "scatter" of their
                differences, or by the papers' "steps", one for each.

        Raises:
            InputError: A parameter has a value that cannot work.
        """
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
        self.target = target
        self.categorical = LEARNER["categorical"].check("categorical", categorical)
        self.vote = vote
        self.drift = drift
        self.robust = robust
        self.basis = basis
        self.anchors = anchors
        self.weight_loss = weight_loss
        self.waiting = waiting
        self.eviction = eviction
        self.pairs = pairs
        self.dropped: frozenset[str] = frozenset()
        self._tuning = Tuning(target == "number")
        self._engine = Engine(self._rule, self._settings({}), self._tuning)

    # Learning

    def learn_one(
        self, x: Features, y: Any = None, *, id: Hashable = None, meta: Any = None
    ) -> None:
        """Learn a row.

        Args:
            x: The features, by name. One that is absent, None or NaN is missing.
            y: The label or the number. Without one the row is stored, and can be labelled later.
            id: The row's name; by default the next whole number. A stored id with the same
                content changes nothing, and with other content it replaces that row.
            meta: Any JSON value, kept with the row.

        Raises:
            InputError: A value cannot be used. Nothing has changed.
        """
        engine = self._engine
        label = as_label(y, self.target)
        key = None if id is None else as_key(id, "An id")
        text = None if meta is None else as_json(meta, "`meta`")
        vector = engine.columns.complete(x)
        if vector is None:
            row = engine.columns.encode_rows([x], self.categorical).without(self.dropped)
            engine.learn(row, [label], [key], [text])
        else:
            engine.learn_row(vector, label, key, text)
        if engine.clock.seen == MANY_LABELS:
            warn_of_numbers(self.labels)

    def learn_many(  # type: ignore[override]
        self,
        X: Any,
        y: Any = None,
        *,
        ids: Any = None,
        meta: Any = None,
        scorecard: Scorecard | None = None,
    ) -> Written:
        """Learn a table, as `learn_one` would each row: all of them, or none.

        Args:
            X: A data frame, or a 2-D array, whose columns are named 0, 1, ...
            y: A label or a number for each row.
            ids: An id for each row.
            meta: A JSON value for each row.
            scorecard: Where to record how some rows were predicted before they were learned.

        Returns:
            How many rows were new, repeated or replaced, and how many left the memory for them.

        Raises:
            InputError: A value cannot be used; the message names its row.
        """
        engine = self._engine
        matrix = engine.columns.encode(X, self.categorical).without(self.dropped)
        rows = len(matrix.values)
        for values, what in ((y, "labels"), (ids, "ids"), (meta, "meta")):
            require_aligned(X, values, what)
        texts = as_list(meta, rows, "meta values")
        if meta is not None:
            texts = [as_json(value, f"Row {i}: `meta`") for i, value in enumerate(texts)]
        batch = matrix, as_labels(y, rows, self.target), as_keys(ids, rows, "id"), texts
        seen, stored = self.seen, self.stored
        if scorecard is None:
            replaced = engine.learn(*batch)
        else:
            replaced = scorecard.follow(engine, self._tuning, *batch)
        self._text_columns = names_columns_by_text(X)
        if seen < MANY_LABELS <= self.seen:
            warn_of_numbers(self.labels)
        new = self.seen - seen - replaced
        return Written(new, rows - new - replaced, replaced, stored + new - self.stored)

    def learn_pair(self, a: Point, b: Point, similar: bool = True) -> None:
        """Learn that two points are alike, or are not. A point is a row or a stored row's id."""
        if not isinstance(similar, Hashable) or similar not in {True, False}:
            raise InputError(f"`similar` must be True or False, not {similar!r:.60}.")
        self._constrain(("similar" if similar else "dissimilar", a, b))

    def learn_triplet(self, anchor: Point, near: Point, far: Point) -> None:
        """Learn that the anchor is closer to `near` than to `far`. Each is a row or an id."""
        self._constrain(("triplet", anchor, near, far))

    def learn_quadruplet(self, a: Point, b: Point, c: Point, d: Point) -> None:
        """Learn that a is closer to b than c is to d. Each is a row or a stored row's id."""
        self._constrain(("quadruplet", a, b, c, d))

    def _constrain(self, constraint: Sequence[Any]) -> None:
        self._engine.constrain(*as_constraint(self._engine, constraint, self.dropped))

    def learn_constraints(self, constraints: Iterable[Sequence[Any]]) -> None:
        """Learn many constraints, all or none, and publish once, at the end.

        Args:
            constraints: Each is a kind and then its points, which are rows or stored rows' ids:
                `("similar", a, b)`, `("dissimilar", a, b)`, `("triplet", anchor, near, far)` or
                `("quadruplet", a, b, c, d)`.

        Raises:
            InputError: A constraint cannot be used; the message gives its place.
            UnknownIdError: An id is not stored.
        """
        checked = []
        for i, constraint in enumerate(listed(constraints, "constraints")):
            try:
                checked.append(as_constraint(self._engine, constraint, self.dropped))
            except (InputError, UnknownIdError) as error:
                raise type(error)(f"Constraint {i}: {error}") from None
        with self._engine.one_publication():
            for constraint in checked:
                self._engine.constrain(*constraint)

    def relabel(self, id: Hashable, y: Any, *, scorecard: Scorecard | None = None) -> None:
        """Give a stored row a late or corrected label, or None, and learn from it.

        Args:
            id: The row's id.
            y: Its label or its number.
            scorecard: Where to record how it was predicted, if this is its first label.
        """
        self._relabel(id, as_label(y, self.target), scorecard)

    def _relabel(self, id: Hashable, label: Hashable, scorecard: Scorecard | None) -> None:
        if scorecard is not None:
            scorecard.follow_label(self._engine, self._tuning, id, label)
        self._engine.relabel(id, label)

    def relabel_many(
        self, ids: Iterable[Hashable], y: Any, *, scorecard: Scorecard | None = None
    ) -> list[Hashable]:
        """Give each stored row its label, as `relabel` would, in the order of the rows' arrival.

        It publishes at the end, and before that only as often as the labelled rows grow by a third.

        Args:
            ids: The rows' ids. Those that are not stored are passed over, with a warning.
            y: A label, a number or None for each.
            scorecard: Where to record how some rows were predicted before their first labels.

        Returns:
            The ids that were passed over.

        Raises:
            InputError: A label cannot be used. Nothing has changed.
        """
        require_aligned(ids, y, "labels")
        keys = listed_keys(ids, "ids")
        labels = as_labels(listed(y, "y"), len(keys), self.target)
        absent = [id for id in keys if id not in self]
        if absent:
            warnings.warn(
                f"{len(absent):,} of {len(keys):,} labels are for rows that are not stored: "
                f"{quoted(*absent)}. If they left the memory too soon, raise `waiting`.",
                stacklevel=2,
            )
        memory = self._engine.memory
        changes = [change for change in zip(keys, labels, strict=True) if change[0] in self]
        changes.sort(key=lambda change: memory.slots.serial.item(memory.slot_of[change[0]]))
        published = self.labelled
        with self._engine.one_publication():
            for id, label in changes:
                if self.labelled > max(FEW_LABELS, published + published // 3):
                    published = self.labelled
                    self._engine.publish()
                if id in self:  # An earlier label may also have pushed it out of a full memory.
                    self._relabel(id, label, scorecard)
        return absent

    def set_meta(self, id: Hashable, meta: Any) -> None:
        """Replace a stored row's meta. The row keeps its place, and nothing is learned."""
        memory = self._engine.memory
        slot = memory.find(id)
        memory.record(slot, memory.ids[slot], as_json(meta, "`meta`"))

    def remove(self, id: Hashable) -> None:
        """Take a row out of the memory. What the metric has learned from it stays.

        A category's levels that no stored row has now are forgotten, unless the learner is frozen.
        """
        self._engine.remove(id)
        self._engine.vacate_levels()
        self._tuning.removed(self._engine, 1)

    def remove_many(self, ids: Iterable[Hashable]) -> int:
        """Take out those of these rows that are stored, and return how many they were."""
        stored = [id for id in dict.fromkeys(listed_keys(ids, "ids")) if id in self]
        for id in stored:
            self._engine.remove(id)
        if stored:
            self._engine.vacate_levels()
            self._tuning.removed(self._engine, len(stored))
        return len(stored)

    def drop_features(
        self, names: Iterable[Hashable], *, scorecard: Scorecard | None = None
    ) -> None:
        """Take features out of the stored rows and the metric, which learns to do without them.

        Args:
            names: The features. Later rows may have them, and they play no part.
            scorecard: One to fill afresh, by learning the newest stored rows again without them.

        Raises:
            InputError: One has not been learned, none would be left, or the learner is frozen.
        """
        features = set(listed_keys(names, "names"))
        if unknown := features - self.feature_set:
            raise InputError(
                f"{quoted(*unknown)} has not been learned. Drop any of {quoted(*self.features)}."
            )
        if features == self.feature_set:
            raise InputError("At least one feature must stay. To drop all, make a new learner.")
        if self.frozen:
            raise InputError("This would change a frozen metric. Set `frozen` to False first.")
        if not features:
            return
        self._engine.drop(features)
        # An array that has lost its last columns is narrower, and may be widened again.
        width = self._engine.columns.width or math.inf
        texts = map(as_text, features)
        self.dropped |= {name for name in texts if not name.isdecimal() or int(name) < width}
        if scorecard is not None:
            scorecard.start_again(self._engine)

    def publish(self) -> None:
        """Show the latest steps to queries now, unless the learner is frozen."""
        self._engine.publish()

    def renumber(self, version: int) -> None:
        """Give the published metric another version, as when going back to an earlier copy."""
        self._engine.metric = self._engine.metric.numbered(as_count(version, "version", 0))

    # Measuring and searching. Nothing from here to the parameters changes the learner.

    @property
    def metric(self) -> Metric:
        """The published metric, which every query uses."""
        return self._engine.metric

    def distance(self, a: Features, b: Features) -> float:
        """Return the distance between two rows. Stored rows are typically 1 apart."""
        return self.metric.distance(a, b)

    def match_probability(self, a: Point, b: Point, prior: float | None = None) -> float:
        """Return the probability that two points would be called similar.

        Only the features that both have count.

        Args:
            a: A row, or a stored row's id.
            b: Another.
            prior: The share of matches among the pairs that you ask about. By default it is that
                among the pairs learned, or a half while few of those are dissimilar.

        Raises:
            InputError: No similar pair has been learned and published, or a row cannot be used.
            UnknownIdError: An id is not stored.
        """
        engine = self._engine
        rows = np.vstack([as_query(engine, a), as_query(engine, b)])
        chance = matcher_of(engine).probability(rows, PRIOR.check("prior", prior))
        if chance is None:
            raise InputError(
                'No similar pair has been published. Teach some, with pairs="scatter", and publish.'
            )
        return chance

    @property
    def constraint_score(self) -> ConstraintScore | None:
        """How well it judges constraints that it has not learned; None until there are some."""
        return self._engine.working.judgements.score

    def transform_one(self, x: Features) -> dict[Any, float]:
        """Embed a row, so that Euclidean distance there is the learned distance.

        The keys are 0, 1, ... After `learn_many` on a Polars or Arrow table they are "0", "1", ...,
        so that the next step of a pipeline finds the columns that it was taught with.
        """
        metric = (
            self.metric
            if self.features
            else self._provisional(
                NamedMatrix.from_dicts([x], self._engine.columns.category_test(self.categorical))
            )
        )
        vector = metric.transform_one(x)
        return _TextKeyed((str(i), v) for i, v in vector.items()) if self._text_columns else vector

    def transform_many(self, X: Any) -> Any:
        """Embed rows: a data frame gives a data frame, and an array gives an array.

        A learner that has no features yet standardises the rows by their own means and deviations,
        so that the next step of a pipeline can learn from the first batch.
        """
        return (self.metric if self.features else self._provisional(X)).transform_many(X)

    def _provisional(self, X: Any) -> Metric:
        learner = self.clone({"frozen": False})
        learner.learn_many(X)
        learner.publish()
        return learner.metric

    def neighbors(
        self,
        x: Point,
        k: int = 5,
        labels: Iterable[Hashable] | None = None,
        *,
        where: Where | None = None,
        radius: float | None = None,
        exclude: Iterable[Hashable] | None = None,
    ) -> list[Neighbor]:
        """Return exactly the k nearest of the stored rows that qualify, nearest first.

        Args:
            x: A row, or a stored row's id. That row finds itself, unless it is excluded.
            k: The most rows to return.
            labels: Only rows with one of these labels qualify; None among them is no label.
            where: Only rows whose meta passes this filter. It maps a field to a value, or to
                conditions: `in`, `not`, `lt`, `lte`, `gt` and `gte`. All must hold.
            radius: Only rows at this distance or less.
            exclude: The ids of rows to leave out. One that is not stored is ignored.

        Raises:
            InputError: An argument cannot be used.
            UnknownIdError: `x` is an id that is not stored.

        Examples:
            >>> from nearwise import OnlineLDML
            >>> learner = OnlineLDML()
            >>> for size in range(10):
            ...     learner.learn_one({"size": size}, id=size, meta={"price": 10 * size})
            >>> [near.id for near in learner.neighbors(3, k=2, where={"price": {"gte": 70}})]
            [7, 8]
        """
        query = as_query(self._engine, x)
        return find_neighbors(self._engine, query, k, labels, where, radius, exclude)[0]

    def neighbors_many(
        self,
        X: Any,
        k: int = 5,
        labels: Iterable[Hashable] | None = None,
        *,
        where: Where | None = None,
        radius: float | None = None,
        exclude: Iterable[Hashable] | None = None,
    ) -> list[list[Neighbor]]:
        """Return the `neighbors` of each row of a data frame or an array."""
        queries = as_queries(self._engine, X)
        return find_neighbors(self._engine, queries, k, labels, where, radius, exclude)

    def predict(
        self,
        x: Point,
        k: int | None = None,
        *,
        where: Where | None = None,
        exclude: Iterable[Hashable] | None = None,
        explain: bool = True,
    ) -> Prediction:
        """Return a row's label or number, with the stored rows behind it.

        Args:
            x: A row, or a stored row's id. That row counts, unless it is excluded.
            k: Have this many rows vote by inverse distance, whatever the learner's `vote`.
            where: Only rows whose meta passes this filter count, as in `neighbors`.
            exclude: The ids of rows to leave out.
            explain: Whether to list the rows behind the answer, which takes longer than the fit.

        Raises:
            InputError: An argument cannot be used, or none of the row's features is known.
            UnknownIdError: `x` is an id that is not stored.

        Examples:
            >>> from nearwise import OnlineLDML
            >>> learner = OnlineLDML()
            >>> for size in range(10):
            ...     learner.learn_one({"size": size}, "large" if size > 4 else "small")
            >>> answer = learner.predict({"size": 7.2})
            >>> answer.label, answer.neighbors[0].id
            ('large', 7)
        """
        predictor = self.predictor(k, where=where, exclude=exclude)
        return predictor.predictions(as_query(self._engine, x), explain)[0]

    def predict_many(
        self,
        X: Any,
        k: int | None = None,
        *,
        where: Where | None = None,
        exclude: Iterable[Hashable] | None = None,
        explain: bool = True,
    ) -> list[Prediction]:
        """Do `predict` for each row of a data frame or an array."""
        queries = as_queries(self._engine, X)
        return self.predictor(k, where=where, exclude=exclude).predictions(queries, explain)

    def predictor(
        self,
        k: int | None = None,
        vote: str | None = None,
        *,
        where: Where | None = None,
        exclude: Iterable[Hashable] | None = None,
    ) -> Predictor:
        """Return what `KNNClassifier` and `KNNRegressor` ask for answers without the neighbours."""
        memory = self._engine.memory
        is_usual = k is None and where is None and exclude is None
        if is_usual and (vote or self.vote) == "local" and not memory.has_blanks():
            return self._usual_predictor
        allowed = allowed_slots(memory, where, exclude)
        scope = Scope(self._engine, allowed, False, bool(where))
        if k is None:
            return Predictor.named(vote or self.vote, scope, self._tuning)
        if vote == "local":
            raise InputError("The local fit chooses its own neighbours: leave their number out.")
        return Predictor.voting(as_count(k, "k", 1), scope, self._tuning)

    @functools.cached_property
    def _usual_predictor(self) -> Predictor:
        """Kept, since making one for each row would take a tenth of its time."""
        return Predictor.named("local", Scope(self._engine), self._tuning)

    # The memory

    @property
    def features(self) -> tuple[Hashable, ...]:
        """The names of the features, in the order in which they came."""
        return tuple(self._engine.columns.features)

    @property
    def feature_set(self) -> Set[Hashable]:
        """The names of the features, as a set."""
        return self._engine.columns.features.keys()

    @property
    def categories(self) -> dict[Hashable, list[str]]:
        """Each category's levels, as text."""
        levels = {name: list(each) for name, each in self._engine.columns.levels.items()}
        late = sorted(self._engine.memory.late_counts, key=lambda level: level[1])
        for name in {name for name, _ in late}:
            levels[name].remove(OTHER)
        for name, text in late:
            levels[name].append(text)
        return levels

    @property
    def horizon(self) -> int | None:
        """How many of each label's newest rows the local fit keeps to under drift, or None."""
        return self._tuning.drift.horizon or None

    @property
    def labelled(self) -> int:
        """How many rows in the memory have a label or a number."""
        return int(self._engine.memory.slots.sizes[LABELLED])

    @property
    def seen(self) -> int:
        """How many rows have been learned."""
        return self._engine.clock.seen

    @property
    def stored(self) -> int:
        """How many rows are in the memory."""
        return len(self._engine.memory)

    @property
    def capacity(self) -> Capacity:
        """How many rows the memory can hold, at the present number of features."""
        return self._engine.memory.capacity

    @property
    def labels(self) -> dict[Hashable, int]:
        """How many rows of each label are in the memory. Numbers are not labels."""
        return self._engine.memory.counts()

    @property
    def skipped(self) -> int:
        """How many constraints taught nothing, because two rows were equal or one was junk."""
        return int(self._engine.working.running[rules.SKIPPED])

    @property
    def nbytes(self) -> int:
        """About how many bytes the learner holds."""
        return self._engine.nbytes

    def max_nbytes(self, n_features: int) -> int:
        """Return about how many bytes it would hold with a full memory, not counting meta."""
        return self._engine.max_nbytes(n_features)

    def __contains__(self, id: Hashable) -> bool:
        return id in self._engine.memory.slot_of

    def row(self, id: Hashable) -> Row:
        """Return a stored row, or raise `UnknownIdError`."""
        return self._rows([self._engine.memory.find(id)])[0]

    def meta_json(self, id: Hashable) -> str | None:
        """Return a stored row's meta as JSON text, which is far quicker than fetching the row."""
        memory = self._engine.memory
        return memory.meta[memory.find(id)]

    def rows(
        self,
        after: int | None = None,
        limit: int | None = None,
        *,
        labels: Iterable[Hashable] | None = None,
        where: Where | None = None,
    ) -> list[Row]:
        """Return stored rows, oldest first.

        Args:
            after: Only rows with a later `serial`. To page, pass that of the last row.
            limit: The most rows to return.
            labels: Only rows with one of these labels.
            where: Only rows whose meta passes this filter, as in `neighbors`.
        """
        after = -1 if after is None else as_count(after, "after", -1)
        stop = None if limit is None else as_count(limit, "limit", 0)
        memory = self._engine.memory
        return self._rows(memory.select(label_mask(memory, labels), where, after)[:stop])

    def ids(
        self, labels: Iterable[Hashable] | None = None, where: Where | None = None
    ) -> list[Hashable]:
        """Return the ids of the stored `rows` with these labels and this meta, oldest first."""
        memory = self._engine.memory
        return [memory.ids[slot] for slot in memory.select(label_mask(memory, labels), where)]

    def matching(self, X: Any) -> list[Hashable]:
        """Return the ids of the stored rows whose values equal those of some row of a table."""
        return self._engine.memory.matching(self._engine.columns.select(X))

    def filter_warnings(self, where: Where) -> list[str]:
        """Return a message for each field of a filter that no row has, or none of that kind."""
        return self._engine.memory.filter_warnings(where)

    def sample(self, n: int) -> list[Row]:
        """Return up to n stored rows, oldest first: a random choice, but the same each time."""
        slots = np.random.default_rng(0).permutation(self.stored)[: as_count(n, "n", 0)]
        return sorted(self._rows(slots.tolist()), key=lambda row: row.serial)

    def hardest(self, n: int = 10) -> list[HardRow]:
        """Return the n labelled rows that their neighbours dispute most.

        They are the mislabelled and those on a boundary. Each has its `disagreement`, from 0 to 1,
        and the neighbours' `suggestion`.
        """
        return disputes.hardest(self._engine, as_count(n, "n", 0))

    def _rows(self, slots: list[int]) -> list[Row]:
        return [self._engine.memory.row(slot, self._engine.columns) for slot in slots]

    # Parameters, copies and snapshots

    @property
    def parameters(self) -> dict[str, Any]:
        """The constructor's arguments as they now stand, as JSON values."""
        return dataclasses.asdict(self._engine.settings)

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
        if not self.drift:
            self._tuning.drift.horizon = 0

    def __setattr__(self, name: str, value: Any) -> None:
        if name in LEARNER and hasattr(self, "_engine"):
            self.mutate({name: value})
        else:
            super().__setattr__(name, value)

    @property
    def _mutable_attributes(self) -> set[str]:
        return set(MUTABLE)

    def _settings(self, changes: dict[str, Any]) -> LearnerSettings:
        current = {name: getattr(self, name) for name in LEARNER}
        return LearnerSettings(**checked(self._accepted, current | changes))

    def copy(self) -> Self:
        """Return an independent learner that goes on exactly as this one would."""
        return copy.deepcopy(self)

    def _attributes(self) -> dict[str, Any]:
        """Return what a copy or a pickle takes over. Each makes a predictor for its own engine."""
        attributes = vars(self).copy()  # In one step, as another thread's query may add to them.
        attributes.pop("_usual_predictor", None)
        return attributes

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(copy.deepcopy(self._attributes(), memo))
        return twin

    def __getstate__(self) -> dict[str, Any]:
        attributes = self._attributes()
        attributes["_engine"] = self.to_state()  # A format that every version reads.
        del attributes["_tuning"]
        return attributes

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        header, arrays = LEARNER_FORMAT.upgrade(*attributes["_engine"])
        Learner.__init__(self, **header["parameters"])
        self._restore(header, arrays)
        vars(self).update(attributes, _engine=self._engine)

    def clone(
        self, new_params: dict[str, Any] | None = None, include_attributes: bool = False
    ) -> Self:
        """Return a learner with other parameters; with `include_attributes`, as much learned."""
        if not include_attributes:
            return super().clone(new_params)
        twin, changes = self.copy(), (new_params or {}).items()
        if changed := {name: new for name, new in changes if new != getattr(self, name, ...)}:
            twin.mutate(changed)
        return twin

    def renamed(self, rename: Callable[[Any], Hashable]) -> Self:
        """Return a copy whose features' names, labels and ids have been through a function."""
        header, arrays = self.to_state()
        return self.from_state(persistence.renamed(header, rename), arrays)

    def save(self, path: snapshot.File) -> None:
        """Write everything to a path or a binary file, for `nearwise.load`."""
        snapshot.write(path, snapshot.pack(*self.to_state()))

    def to_state(self) -> tuple[dict[str, Any], snapshot.Arrays]:
        """Return what `save` writes, as JSON values and arrays, to embed in another snapshot.

        They share memory with the learner, so write them before it changes.
        """
        header, arrays = persistence.dump(self._engine)
        kind = next(c for c in type(self).__mro__ if c.__module__ == "nearwise")
        own = {
            "kind": kind.__name__,
            "parameters": self.parameters,
            "dropped": sorted(self.dropped),
        }
        return own | header, arrays

    @classmethod
    def from_state(cls, header: dict[str, Any], arrays: snapshot.Arrays) -> Self:
        """Undo `to_state`. `nearwise.snapshot.restore` does too, with one error for any damage."""
        header, arrays = LEARNER_FORMAT.upgrade(header, arrays)
        learner = cls(**header["parameters"])
        learner._restore(header, arrays)
        return learner

    def _restore(self, header: dict[str, Any], arrays: snapshot.Arrays) -> None:
        persistence.restore(self._engine, header, arrays)
        dropped = header["dropped"]
        persistence.require(dropped == sorted(map(str, dropped)), "dropped features")
        self.dropped = frozenset(dropped)


class _TextKeyed(dict[Any, float]):
    """An embedding with the keys "0", "1", ..., in which 0, 1, ... can be looked up too."""

    def __missing__(self, key: Any) -> float:
        if isinstance(key, int):
            return self[str(key)]
        raise KeyError(key)
