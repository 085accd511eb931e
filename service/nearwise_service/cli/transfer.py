"""Sends a file in batches, so that sending any part of it again changes nothing."""

import hashlib
import time
from collections.abc import Callable, Iterator
from http import HTTPStatus
from itertools import chain, pairwise
from typing import Any

import numpy as np
import orjson

from nearwise_service.client import Client, ServiceError, route
from nearwise_service.formats import Reader, Table
from nearwise_service.formats.columns.pivot import in_time_order

BATCH_ROWS = 2000
RETRY_SECONDS = (0.5, 1, 2, 4, 8)
MOST_WARNINGS = 10
UNLABELLED = (
    "No column is named 'label', so the rows went without labels. If another column holds them, "
    "send the file to a new model, and set `label=NAME`."
)


class Transfer:
    """A monitor knows a reading by its time. A model forgets old rows, so each batch has a key."""

    def __init__(self, client: Client, kind: str, name: str) -> None:
        self._client, self._is_model = client, kind == "models"
        self._resource = route(kind, name)
        self._digest = hashlib.sha256()
        self._sent = self._merged = 0
        self._warnings: dict[str, None] = {}
        # Asked first, so that a wrong address or key shows before a long file is read.
        self._seen_before = self._client.find(self._resource).get("seen", 0)

    @property
    def standing(self) -> str:
        return (
            f"The first {self._sent:,} rows are stored. Run the command again to go on: "
            "no row will count twice."
        )

    def run(self, reader: Reader, progress: Callable[[float], None]) -> dict[str, Any]:
        tables = reader.tables() if self._is_model else in_time_order(reader.tables())
        if self._is_model and not reader.layout.label:
            self._warnings[UNLABELLED] = None
        columns = 0
        for batch, following in pairwise(chain(_batches(tables), [None])):
            assert batch is not None
            try:
                self._send(batch, last=following is None)
            except ServiceError as error:
                raise self._stopped(error) from error
            columns = len(batch.names)
            progress(self._sent)
        state = self._client.find(self._resource)
        # A repeated request gets its first answer again, so only `seen` tells what was new.
        new = state.get("seen", 0) - self._seen_before + self._merged
        return {
            "rows": self._sent,
            "columns": columns,
            "new": min(max(new, 0), self._sent),
            "warnings": list(
                dict.fromkeys([*reader.warnings, *self._warnings, *state.get("warnings", ())])
            ),
        }

    def _send(self, batch: Table, *, last: bool) -> None:
        body: dict[str, Any] = {"columns": batch.names, "rows": batch.values}
        if self._is_model:
            path, params = "observations", {"publish": last}
            optional = {
                "ids": row_ids(batch, self._sent),
                "labels": batch.labels,
                "meta": batch.meta,
            }
            body |= {name: items for name, items in optional.items() if items}
        else:
            path, params = "readings", {"verdicts": False}
            body["times"] = batch.times
        content = orjson.dumps(body, option=orjson.OPT_SERIALIZE_NUMPY)
        # The key stands for the file up to here, so equal batches in two places stay distinct.
        self._digest.update(content + bytes([last]))
        headers = {"Content-Type": "application/json"}
        if self._is_model:
            headers["Idempotency-Key"] = self._digest.hexdigest()
        try:
            answer = self._post(
                f"{self._resource}/{path}", content=content, params=params, headers=headers
            )
        except ServiceError as error:
            if error.status != HTTPStatus.REQUEST_ENTITY_TOO_LARGE or len(batch) == 1:
                raise
            self._send(batch[: len(batch) // 2], last=False)
            self._send(batch[len(batch) // 2 :], last=last)
            return
        self._sent += len(batch)
        self._merged += answer.get("merged", 0)
        for warning in answer.get("warnings", ()):
            if len(self._warnings) < MOST_WARNINGS:
                self._warnings[warning] = None

    def _post(self, path: str, **options: Any) -> Any:
        for pause in RETRY_SECONDS:
            try:
                return self._client.call("POST", path, **options)
            except ServiceError as error:
                if not error.transient:
                    raise
                time.sleep(max(pause, min(error.retry_after, 30)))
        return self._client.call("POST", path, **options)

    def _stopped(self, error: ServiceError) -> ServiceError:
        if not self._sent:
            return error
        return ServiceError(f"{error} {self.standing}", error.status)


def row_ids(batch: Table, before: int) -> list[str]:
    """A row without an id is named by its number and content, which hold when its file grows."""
    # NaN has many bit patterns.
    values = np.where(np.isnan(batch.values), np.inf, batch.values)
    columns = hashlib.blake2b(orjson.dumps(batch.names), digest_size=5)
    ids = []
    for row, given in enumerate(batch.ids or [None] * len(batch)):
        if given is None:
            digest = columns.copy()
            digest.update(values[row].tobytes())
            digest.update(
                orjson.dumps([items and items[row] for items in (batch.labels, batch.meta)])
            )
        ids.append(given or f"{before + row + 1}-{digest.hexdigest()}")
    return ids


def _batches(tables: Iterator[Table]) -> Iterator[Table]:
    for table in tables:
        for start in range(0, len(table), BATCH_ROWS):
            yield table[start : start + BATCH_ROWS]
