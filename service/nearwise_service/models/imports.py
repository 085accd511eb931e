"""An uploaded snapshot, turned into a model's learner."""

import json

from nearwise.errors import SnapshotError
from nearwise.snapshot import pack
from nearwise_service.models.observations import check_meta, check_size
from nearwise_service.models.resource import load_learner
from nearwise_service.runtime.limits import check_lengths
from nearwise_service.runtime.points import as_text
from nearwise_service.settings import Limits


def read_learner(snapshot: bytes, limits: Limits) -> bytes:
    """Check a learner's file against the limits, and return it with text for all of its keys."""
    learner = load_learner(snapshot)
    check_size(learner, len(learner.features), limits)
    header, arrays = learner.to_state()
    for field in ("features", "labels", "ids"):
        header[field] = texts = [as_text(key) for key in header[field]]
        if len(set(texts)) < len(texts):
            raise SnapshotError(
                f"Two of the snapshot's {field} are the same as text, like 1 and '1', and the "
                "service cannot tell them apart. Rename one."
            )
        check_lengths(f"Among the snapshot's {field},", texts, limits)
        try:
            "".join(texts).encode()
        except UnicodeError:
            raise SnapshotError(f"One of the snapshot's {field} is not valid Unicode.") from None
    for row, text in enumerate(header["meta"]):
        if text is not None:
            check_meta(row, json.loads(text), limits)
    return pack(header, arrays)
