"""A model in the service."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, cast
from urllib.parse import quote

from nearwise_service.client.resource import BINARY, File, Resource, combined, in_batches
from nearwise_service.client.tables import ByColumn, as_label, point
from nearwise_service.client.transport import given
from nearwise_service.schemas.models import answers

Id = str | int
Label = str | float
Features = Mapping[str, Any] | Iterable[float | None]
Point = Features | Id
Where = Mapping[str, Any]

PAGE_ROWS = 1000
WHOLE_TABLE_OPTIONS = ("shuffle", "undoable", "preview")


class Model(Resource[answers.ModelState]):
    """A learner in the service, from `Client.model`.

    A *point* is a mapping of features, a row of a pandas frame, an array (for features named "0",
    "1", ...), or the id of a stored row. *Rows* are a pandas, Polars or Arrow frame, a 2-D array,
    or a list of dicts. None and NaN are missing values.
    """

    _collection = "models"

    def learn_one(
        self,
        x: Features,
        y: Label | None = None,
        *,
        id: Id | None = None,
        meta: Any = None,
        publish: bool = False,
    ) -> answers.Accepted:
        """Store a row, and learn from it if it has a label.

        Args:
            x: Its features.
            y: Its label.
            id: Its id. A stored row with this id is replaced.
            meta: Any JSON, which comes back with the row.
            publish: Whether queries should use what it taught at once.
        """
        row = given(features=point(x), label=as_label(y), id=id, meta=meta)
        answer = self._call("POST", "/observations", row, params={"publish": publish})
        return cast(answers.Accepted, answer)

    def learn_many(
        self,
        X: Any,
        y: str | Iterable[Label | None] | None = None,
        *,
        ids: str | Iterable[Id | None] | None = None,
        meta: Iterable[Any] | None = None,
        lines: Iterable[int] | None = None,
        keep: Iterable[bool] | None = None,
        columns: Sequence[str] | None = None,
        publish: bool = True,
        idempotency_key: str | None = None,
        **options: Any,
    ) -> answers.Accepted:
        """Store and learn any number of rows, in batches that are each all or nothing.

        Args:
            X: The rows.
            y: Their labels, or the name of the column that holds them.
            ids: Their ids, or the name of the column that holds them.
            meta: Any JSON for each row, or a frame whose rows become objects.
            lines: With the option `source`, each row's line in its file. By default 1, 2, ...
            keep: For each row, whether a stored row with its id stays, and is not replaced.
            columns: The features' names, if `X` is an array.
            publish: Whether queries should use all that they taught at once.
            idempotency_key: Names this call, so that for 7 days making it again with the same
                rows learns only the batches that did not go through.
            **options: Those of the HTTP API, such as `skip_stored=True` and `id_prefix="may/"`.
                With `shuffle`, `undoable` or `preview`, which concern the table as a
                whole, it goes in one request, and must be within the service's limits.

        Returns:
            The batches' answers, joined.

        Raises:
            ValueError: The lengths differ, or a value is infinite or a time. Nothing is sent.
        """
        table = ByColumn(X, columns)
        if table.from_dicts:
            options = {"new_features": True} | options  # Dicts may gain and lose keys.
        if hasattr(meta, "columns"):
            meta = ByColumn(meta).records()
        labels = _labels(table.take(y, "y"))
        extras = given(labels=labels, ids=table.take(ids, "ids"), meta=table.take(meta, "meta"))
        by_row = {"rows": table.rows(), **extras, **given(keep=table.take(keep, "keep"))}
        if options.get("source"):
            by_row["lines"] = table.take(lines, "lines") or list(range(1, table.length + 1))

        def send(part: slice) -> Any:
            body = {"columns": list(table.columns)} | {k: v[part] for k, v in by_row.items()}
            params = {"publish": publish and part.stop == table.length, **options}
            key = idempotency_key and f"{idempotency_key}:{part.start}:{part.stop}"
            answer = self._call("POST", "/observations", body, params=params, idempotency_key=key)
            options.update(given(upload=answer.get("upload")))  # All batches are one upload.
            return answer

        if any(map(options.get, WHOLE_TABLE_OPTIONS)):
            return cast(answers.Accepted, send(slice(0, table.length)))
        return cast(answers.Accepted, combined(in_batches(table.length, send)))

    def upload(self, file: File | bytes, **options: Any) -> answers.Accepted:
        """Learn a CSV, Excel, Parquet or JSON lines file, with options such as `label="kind"`."""
        return cast(answers.Accepted, self._upload("/observations", file, options))

    def preview(self, file: File | bytes, **options: Any) -> answers.Preview:
        """Return how `upload` would read a file, and the traps in it. Nothing is stored."""
        answer = self._upload("/observations", file, options | {"preview": True})
        return cast(answers.Preview, answer)

    def undo(self, token: str) -> answers.ModelState:
        """Take back the last write, by the `undo` that an `upload` with `undoable=True` gave."""
        return cast(answers.ModelState, self._call("POST", "/undo", {"undo": token}))

    def neighbors(
        self,
        x: Point,
        k: int = 5,
        *,
        labels: Iterable[Label] | None = None,
        where: Where | None = None,
        radius: float | None = None,
        exclude: Iterable[Id] | None = None,
    ) -> answers.Neighbors:
        """Return the exact nearest stored rows, nearest first.

        Args:
            x: A point.
            k: The most rows to return.
            labels: Only rows with one of these labels.
            where: Only rows whose meta match, as in `{"site": "north", "price": {"lt": 10}}`.
            radius: Only rows within this distance, where 1 is typical of two stored rows.
            exclude: Ids to leave out.
        """
        query = given(k=k, labels=_labels(labels), where=where, radius=radius, exclude=exclude)
        return cast(answers.Neighbors, self._ask("/neighbors", {"point": point(x), **query}))

    def neighbors_many(self, X: Any, k: int = 5, **filters: Any) -> list[answers.Neighbors]:
        """Return `neighbors` for each of the rows, with the same filters."""
        return self._ask_many("/neighbors", X, given(k=k, **filters))

    def predict(
        self,
        x: Point,
        k: int | None = None,
        *,
        where: Where | None = None,
        exclude: Iterable[Id] | None = None,
        explain: bool | None = None,
    ) -> answers.Prediction:
        """Return a point's likeliest label, or its value if the model's target is a number.

        Args:
            x: A point.
            k: Take a vote among this many neighbours, in place of the model's own method.
            where: Only go by rows whose meta match, as for `neighbors`.
            exclude: Ids to leave out, such as the point's own.
            explain: Whether to give the neighbours behind it, their weights and the trend's part.
        """
        query = given(point=point(x), k=k, where=where, exclude=exclude, explain=explain)
        return cast(answers.Prediction, self._ask("/predict", query))

    def predict_many(self, X: Any, k: int | None = None, **query: Any) -> list[answers.Prediction]:
        """Return `predict` for each of the rows, with the same arguments."""
        return self._ask_many("/predict", X, given(k=k, **query))

    def predict_file(self, file: File | bytes, **options: Any) -> answers.PredictedFile:
        """Return a file's rows with a prediction for each, given the options of `upload`."""
        answer = self._upload("/predictions", file, options, idempotency_key=False)
        return cast(answers.PredictedFile, answer)

    def distance(
        self, a: Point, b: Point, *, explain: bool = False, prior: float | None = None
    ) -> answers.Distance:
        """Return two points' distance and, once pairs are taught, their `match_probability`.

        Args:
            a: A point.
            b: Another.
            explain: Whether to give each feature's share of the distance.
            prior: The share of matches among the pairs that you ask about.
        """
        query = given(a=point(a), b=point(b), explain=explain, prior=prior)
        return cast(answers.Distance, self._ask("/distance", query))

    def distance_many(
        self, pairs: Iterable[Sequence[Point]], **query: Any
    ) -> list[answers.Distance]:
        """Return `distance` for each pair of points, with the same arguments."""
        return self._ask_all(
            "/distance", [{"a": point(a), "b": point(b), **query} for a, b in pairs]
        )

    def transform_one(self, x: Point) -> answers.Embedding:
        """Return a point's vector. The Euclidean distance between two is the learned one."""
        return cast(answers.Embedding, self._ask("/transform", {"point": point(x)}))

    def transform_many(self, X: Any) -> list[answers.Embedding]:
        """Return `transform_one` for each of the rows. Vectors of one `version` compare."""
        return self._ask_many("/transform", X, {})

    def row(self, id: Id) -> answers.StoredObservation:
        """Return a stored row."""
        return cast(answers.StoredObservation, self._call("GET", _row_path(id)))

    def rows(
        self, *, labels: Iterable[Label | None] | None = None, where: Where | None = None
    ) -> Iterator[answers.StoredObservation]:
        """Yield the stored rows, oldest first: all, or those with these labels and such meta."""
        wanted = _labels(labels)
        if wanted == []:  # A query cannot hold an empty list.
            return iter(())
        params = {
            "limit": PAGE_ROWS,
            "where": where,
            "unlabelled": None in (wanted or ()),
            "label": [label for label in wanted or () if label is not None],
        }
        return self._pages("observations", "after", params)

    def relabel(self, id: Id, y: Label | None) -> answers.Changed:
        """Give a stored row a late or corrected label. None takes its label away."""
        return cast(answers.Changed, self._call("PATCH", _row_path(id), {"label": as_label(y)}))

    def update(self, changes: Iterable[Mapping[str, Any]]) -> answers.Changed:
        """Change stored rows in place. Each change has an `id`, and a `label` or `meta`.

        Ids that are not stored come back as `missing`, and the other changes are made.
        """
        return cast(answers.Changed, self._call("PATCH", "/observations", list(changes)))

    def remove(self, id: Id) -> None:
        """Remove a stored row. What it taught stays."""
        self._call("DELETE", _row_path(id))

    def remove_many(
        self,
        ids: Iterable[Id] | None = None,
        *,
        labels: Iterable[Label | None] | None = None,
        where: Where | None = None,
        preview: bool = False,
    ) -> list[str]:
        """Remove the stored rows that match all that is given, and return their ids.

        Args:
            ids: Only these rows.
            labels: Only rows with one of these labels, where None stands for no label.
            where: Only rows whose meta match, as for `neighbors`.
            preview: Whether only to find them.
        """
        body = given(ids=ids, labels=_labels(labels), where=where)
        params = {"preview": preview}
        return list(self._call("POST", "/observations/delete", body, params=params)["ids"])

    def drop_features(self, names: Iterable[str | int]) -> answers.ModelState:
        """Take features out of the stored rows and the metric, for good."""
        return cast(answers.ModelState, self._call("POST", "/features/delete", {"features": names}))

    def learn_constraints(self, constraints: Iterable[Sequence[Any]]) -> answers.Learned:
        """Teach what is known about some points without labels, all or none, and publish once.

        Args:
            constraints: Each is a kind and then its points: `("similar", a, b)`,
                `("dissimilar", a, b)`, `("triplet", anchor, near, far)`, or
                `("quadruplet", a, b, c, d)`, in which the first two are nearer than the last two.
        """
        body = [{"kind": kind, "points": list(map(point, points))} for kind, *points in constraints]
        return cast(answers.Learned, self._call("POST", "/constraints", body))

    def hardest(self, limit: int = 10) -> list[answers.HardObservation]:
        """Return the rows that their neighbours dispute most, such as the mislabelled."""
        return list(self._call("GET", "/hardest", params={"limit": limit})["observations"])

    def importance(self) -> dict[str, float]:
        """Return each feature's share in telling the labels or the numbers apart."""
        return dict(self._call("GET", "/importance")["importance"])

    def metric(self) -> answers.PublishedMetric:
        """Return the published metric, with which another program can embed rows by itself."""
        return cast(answers.PublishedMetric, self._call("GET", "/metric"))

    def restore(self, file: File) -> None:
        """Create or replace the model from a snapshot, of `save` or of a learner's own."""

        def upload() -> None:
            with Path(file).open("rb") as stream:
                path = f"{self._path}/snapshot"
                self._client.request("PUT", path, content=stream, headers=BINARY)

        self._client.retrying(upload)

    def _ask_many(self, path: str, X: Any, query: dict[str, Any]) -> list[Any]:
        return self._ask_all(
            path, [{"point": point(row), **query} for row in ByColumn(X).records()]
        )

    def _ask_all(self, path: str, queries: list[dict[str, Any]]) -> list[Any]:
        parts = in_batches(len(queries), lambda part: self._ask(path, queries[part]))
        return [answer for part in parts for answer in part]


def _labels(labels: Iterable[Any] | None) -> list[Any] | None:
    if isinstance(labels, str):
        raise ValueError(f"`labels` must be a list, such as [{labels!r}].")
    return None if labels is None else list(map(as_label, labels))


def _row_path(id: Id) -> str:
    """An id may hold any character, and a bare `..` would change the route."""
    return f"/observations/{quote(str(id), safe='').replace('.', '%2E')}"
