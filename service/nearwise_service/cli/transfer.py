"""Sends a file in batches, so that sending any part of it again changes nothing."""

import hashlib
from collections.abc import Callable, Iterator
from itertools import chain, pairwise
from typing import Any

import numpy as np
import orjson

from nearwise_service.cli.row_ids import Named, RowIds
from nearwise_service.client import Model, Monitor, ServiceError
from nearwise_service.client.resource import BATCH_ROWS
from nearwise_service.formats import Reader, ReadOptions, Table
from nearwise_service.formats.columns.pivot import in_time_order

MOST_WARNINGS = 10
UNLABELLED = (
    "No column is named 'label', so the rows went without labels. If another column holds them, "
    "send the file to a new model, and set `label=NAME`."
)
ALIKE = (
    "Some of this file's rows are just like each other, so those that the model had already may be "
    "another file's. To keep the rows of such files apart, give each its own `id_prefix=TEXT`."
)


class Transfer:
    """A monitor knows a reading by its time. A model forgets old rows, so each batch has a key.

    The service lets such a key lapse once rows are deleted, or replaced by another file's.
    `options` are a model's options of an upload, such as `shuffle` and `id_prefix`.
    """

    def __init__(self, resource: Model | Monitor, **options: Any) -> None:
        self._resource = resource
        self._shuffle = options.pop("shuffle", False)
        self._options = options
        self._digest = hashlib.sha256(orjson.dumps(options))
        self._series = ""
        self._sent = self._merged = self._replaced = 0
        self._warnings: dict[str, None] = {}
        # Asked first, so that a wrong address or key shows before a long file is read.
        state: dict[str, Any] = dict(resource.state()) if resource.exists() else {}
        self._before = {} if state.get("vacant") else state

    def known(self, options: ReadOptions) -> ReadOptions:
        """What the model has already, so that the file is read to match."""
        if not (isinstance(self._resource, Model) and self._before):
            return ReadOptions()
        config = self._before["config"]
        if options.target not in (None, config["target"]):
            raise ValueError(
                f"The model's target is {config['target']!r}, and cannot change. "
                "Send the file to a new model."
            )
        categories = self._before.get("categories", {})
        declared = config.get("categorical") or []
        return ReadOptions(
            feature=[name for name in self._before["features"] if name not in categories],
            categorical=[*categories, *([declared] if declared == "auto" else declared)],
            target=config["target"],
        )

    @property
    def standing(self) -> str:
        return (
            f"The first {self._sent:,} rows are stored. Run the command again to go on: "
            "no row will count twice."
        )

    def run(self, reader: Reader, file: str, progress: Callable[[float], None]) -> dict[str, Any]:
        """Send the rows. `file` is a digest of their file, and of how it is read."""
        self._series = hashlib.sha256(file.encode() + self._digest.digest()).hexdigest()
        columns = 0
        ids = RowIds(reader)
        for batch, following in pairwise(chain(_batches(self._parts(reader, ids)), [None])):
            assert batch is not None
            try:
                answer = self._send(batch, reader, last=following is None)
            except ServiceError as error:
                if not self._sent:
                    raise
                raise ServiceError(f"{error} {self.standing}", error.status) from error
            if "upload" in answer:
                self._options["upload"] = answer["upload"]
            self._sent += len(batch.table)
            self._merged += answer.get("merged", 0)
            self._replaced += answer.get("replaced", 0)
            for warning in answer["warnings"][: MOST_WARNINGS - len(self._warnings)]:
                self._warnings[warning] = None
            columns = len(batch.table.names) + len(batch.table.categories)
            progress(self._sent)
        state: dict[str, Any] = dict(self._resource.state())
        # A repeated request gets its first answer again, so only `seen` tells what was new.
        new = min(max(state["seen"] - self._before.get("seen", 0) + self._merged, 0), self._sent)
        result = {"rows": self._sent, "columns": columns, "new": new}
        if isinstance(self._resource, Model):
            result |= {"replaced": min(self._replaced, new), "stored": state["stored"]}
        if ids.has_twins and 0 < new < self._sent:
            self._warnings[ALIKE] = None
        warnings = [*reader.warnings, *self._warnings, *state["warnings"]]
        return result | {"warnings": list(dict.fromkeys(warnings))}

    def _parts(self, reader: Reader, ids: RowIds) -> Iterator[Named]:
        if isinstance(self._resource, Monitor):
            tables = in_time_order(reader.tables())
            return (Named(table, np.zeros(len(table), bool)) for table in tables)
        if not reader.layout.label:
            self._warnings[UNLABELLED] = None
        if not self._shuffle:
            return ids.tables()
        parts, made = zip(*ids.tables(), strict=True)
        whole = Named(Table.join(parts), np.concatenate(made))
        return iter([whole.take(np.random.default_rng(0).permutation(len(whole.table)))])

    def _send(self, named: Named, reader: Reader, *, last: bool) -> Any:
        batch = named.table
        if isinstance(self._resource, Monitor):
            return self._resource.observe_many(
                batch.values, batch.times, columns=batch.names, verdicts=False
            )
        if not (self._sent or self._before) and (batch.categories or reader.layout.target_mark):
            target = "number" if reader.layout.target_mark else "label"
            self._resource.create(categorical=list(batch.categories) or None, target=target)
        lines = list(batch.lines or ()) if "source" in self._options else None
        levels = [np.array(column, object) for column in batch.categories.values()]
        rows = np.column_stack([batch.values, *levels])
        names = [*batch.names, *batch.categories]
        # The key stands for the file up to here, so equal batches in two places stay distinct.
        content = [names, rows.tolist(), batch.labels, batch.ids, batch.meta, lines, last]
        self._digest.update(orjson.dumps([content, self._options]))
        return self._resource.learn_many(
            rows,
            batch.labels,
            ids=batch.ids,
            meta=batch.meta,
            lines=lines,
            keep=named.made.tolist(),
            columns=names,
            publish=last,
            idempotency_key=f"file:{self._series}:{self._digest.hexdigest()}",
            **self._options,
        )


def _batches(parts: Iterator[Named]) -> Iterator[Named]:
    for part in parts:
        for start in range(0, len(part.table), BATCH_ROWS):
            yield part.take(slice(start, start + BATCH_ROWS))
