"""Pickles from version 0.1.0, which hold a learner's inner objects under their names of then."""

from types import SimpleNamespace
from typing import Any, Self

import numpy as np

from nearwise._moved import stand_in
from nearwise.memory import Neighbor
from nearwise.snapshot import Arrays


class _Unread:
    """Stands in for a tuple that is rebuilt from the rest."""

    def __new__(cls, *fields: Any) -> Self:
        return super().__new__(cls)


def register(*learners: type) -> None:
    """Let pickle find the modules that have since moved."""
    stand_in("basis", IncrementalSVD=SimpleNamespace)
    stand_in("bundle", Bundler=SimpleNamespace)
    stand_in("embedding", Embedding=_Unread)
    stand_in("learners.algorithms", **{learner.__name__: learner for learner in learners})
    stand_in("learners.estimate", Estimate=SimpleNamespace)
    stand_in("learners.queries", Neighbor=Neighbor)
    stand_in("learners.settings", Settings=SimpleNamespace)


def state_of(engine: Any) -> tuple[dict[str, Any], Arrays]:
    """Return such a pickle's engine as a snapshot of the first format would hold it."""
    memory, working, published = engine.memory, engine.estimate, vars(engine.metric)["_arrays"]
    memory.slots = memory.slots._replace(groups=np.pad(memory.slots.groups, ((0, 0), (0, 1))))
    (contents, labels), rank = memory.contents(), len(working.factor)
    header = {
        "parameters": vars(engine.settings),
        "features": engine.columns.names,
        "labels": labels[1:],
        "ids": memory.ids,
        "meta": memory.meta,
        "clock": vars(engine.clock),
        "metric": {"version": engine.metric.version, "residual": published.residual},
    }
    arrays = contents._asdict() | {
        "random": engine.random,
        "statistics": working.statistics,
        "tally": working.tally,
        "factor": working.factor[:, :rank],
        "metric_mean": published.mean,
        "metric_gain": published.gain,
        "metric_factor": published.factor[:, :rank],
    }
    if working.basis is not None:
        svd = {f"svd_{name}": value for name, value in vars(working.svd).items()}
        header["svd_count"] = svd.pop("svd_count")
        arrays |= svd | {"basis": working.basis}
    return header, arrays
