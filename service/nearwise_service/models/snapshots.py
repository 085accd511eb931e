"""A learner's file, checked and put in a model's place."""

import json
from itertools import chain

import numpy as np

from nearwise.data.keys import as_text
from nearwise.errors import InputError, SnapshotError
from nearwise.snapshot import pack
from nearwise_service.models import reports
from nearwise_service.models.observations import check_meta, check_size, column_count
from nearwise_service.models.resource import Model, load_learner
from nearwise_service.runtime.commit import Transaction
from nearwise_service.runtime.limits import check_lengths
from nearwise_service.runtime.resource import Command
from nearwise_service.schemas.models.answers import ModelReport
from nearwise_service.settings import Limits


def read_learner(snapshot: bytes, limits: Limits) -> bytes:
    """Check a learner's file against the limits, and return it with text for all of its keys."""
    learner = load_learner(snapshot)
    check_size(learner, column_count(learner.features, learner.categories), limits)
    try:
        learner = learner.renamed(as_text)
    except InputError:
        raise SnapshotError(
            "Two of the snapshot's features, labels or ids are the same as text, like 1 and '1', "
            "and the service cannot tell them apart. Rename one."
        ) from None
    header, arrays = learner.to_state()
    levels = chain.from_iterable(learner.categories.values())
    keys = {"features": learner.features, "levels": levels, "labels": learner.labels}
    for field, each in (keys | {"ids": learner.ids()}).items():
        texts = list(map(str, each))
        check_lengths(f"Among the snapshot's {field},", texts, limits)
        try:
            "".join(texts).encode()
        except UnicodeError:
            raise SnapshotError(f"One of the snapshot's {field} is not valid Unicode.") from None
    for row, text in enumerate(header["meta"]):
        if text is not None:
            check_meta(row, json.loads(text), limits)
    return pack(header, arrays)


def replace(model: Model, transaction: Transaction, snapshot: bytes) -> tuple[bool, ModelReport]:
    """Make the model the learner that `read_learner` gave; say whether it is new, and its state."""
    transaction.run(Command("import", arrays={"learner": np.frombuffer(snapshot, np.uint8)}))
    if not transaction.created:
        transaction.erase()
        transaction.forget_requests()
    return transaction.created, reports.state(model)
