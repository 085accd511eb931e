"""Where a stored row came from, as its meta tells: `_file`, `_line` and `_upload`."""

from collections.abc import Sequence
from typing import Any

import orjson

from nearwise import Learner
from nearwise.errors import InputError
from nearwise_service.models.observations import Observations

LONGEST = 300


def with_origins(
    learner: Learner, rows: Observations, source: str, lines: Sequence[int]
) -> Observations:
    """Add its origin to each row's meta. Later uploads of one name are numbered, from 2."""
    if not all(isinstance(meta, dict | None) for meta in rows.meta):
        raise InputError("`source` adds to each row's meta, so that must be an object or null.")
    upload = _next_upload(learner, source)
    metas = []
    for place, (id, line) in enumerate(zip(rows.ids, lines, strict=True)):
        number = upload
        if upload > 1 and id in learner:
            stored = learner.row(id)
            if _file(stored.meta) == source and stored.features == rows.features(place):
                number = _upload(stored.meta)  # A row that is sent again stays a repeat.
        added = {"_file": source, "_line": line} | ({"_upload": number} if number > 1 else {})
        metas.append((rows.meta[place] or {}) | added)
    return rows._replace(meta=metas)


def origin(learner: Learner, id: str) -> str | None:
    """As people read it, if the row has one."""
    meta = orjson.loads(learner.meta_json(id) or "null")
    if _file(meta) is None:
        return None
    upload = f" (upload {_upload(meta)})" if _upload(meta) > 1 else ""
    return f"{_file(meta)}{upload}, line {meta.get('_line')}"[:LONGEST]


def _next_upload(learner: Learner, source: str) -> int:
    number = 1
    later = learner.ids(where={"_file": source})
    while later:
        number = max(number, _upload(learner.row(later[-1]).meta)) + 1
        later = learner.ids(where={"_file": source, "_upload": {"gte": number, "lt": 2**31}})
    return number


def _file(meta: Any) -> Any:
    return meta.get("_file") if isinstance(meta, dict) else None


def _upload(meta: dict[str, Any]) -> int:
    number = meta.get("_upload")
    return int(number) if isinstance(number, int | float) and 1 <= number < 2**31 else 1
