"""Where a stored row came from, as its meta tells: `_file`, `_line` and `_upload`."""

from collections.abc import Sequence
from typing import Any

import orjson

from nearwise import Learner
from nearwise.errors import InputError
from nearwise_service.models.observations import Observations

LONGEST = 300


def with_origins(
    learner: Learner, rows: Observations, source: str, upload: int, lines: Sequence[int]
) -> Observations:
    """Add its origin to each row's meta. If `upload` is 0, the rows get the name's next number."""
    if not all(isinstance(meta, dict | None) for meta in rows.meta):
        raise InputError("`source` adds to each row's meta, so that must be an object or null.")
    upload = upload or next_upload(learner, source)
    metas = []
    for place, (id, line) in enumerate(zip(rows.ids, lines, strict=True)):
        added = _fields(source, line, upload)
        if id in learner:
            stored = learner.row(id)
            if _file(stored.meta) == source and stored.features == rows.features(place):
                # A row that is sent again stays a repeat, though it may have moved in its file.
                added = _fields(source, stored.meta.get("_line", line), _upload(stored.meta))
        metas.append((rows.meta[place] or {}) | added)
    return rows._replace(meta=metas)


def origin(learner: Learner, id: str) -> str | None:
    """As people read it, if the row has one."""
    meta = orjson.loads(learner.meta_json(id) or "null")
    if _file(meta) is None:
        return None
    upload = f" (upload {_upload(meta)})" if _upload(meta) > 1 else ""
    return f"{_file(meta)}{upload}, line {meta.get('_line')}"[:LONGEST]


def next_upload(learner: Learner, source: str) -> int:
    """Uploads of one name are numbered, from 1."""
    number = 1
    later = learner.ids(where={"_file": source})
    while later:
        number = max(number, _upload(learner.row(later[-1]).meta)) + 1
        later = learner.ids(where={"_file": source, "_upload": {"gte": number, "lt": 2**31}})
    return number


def _fields(source: str, line: int, upload: int) -> dict[str, Any]:
    return {"_file": source, "_line": line} | ({"_upload": upload} if upload > 1 else {})


def _file(meta: Any) -> Any:
    return meta.get("_file") if isinstance(meta, dict) else None


def _upload(meta: dict[str, Any]) -> int:
    number = meta.get("_upload")
    return int(number) if isinstance(number, int | float) and 1 <= number < 2**31 else 1
