"""Pickles from version 0.1.0, which hold a learner's inner objects under their names of then."""

import sys
from types import ModuleType, SimpleNamespace
from typing import Any, Self

import numpy as np

from nearwise._inputs.features import Columns
from nearwise._kernels.distance import MetricArrays
from nearwise.memory import Neighbor
from nearwise.snapshot import Arrays


class _Unread:
    """Stands in for a tuple that is rebuilt from the rest."""

    def __new__(cls, *fields: Any) -> Self:
        return super().__new__(cls)


def register(*learners: type) -> None:
    """Let pickle find the modules that have since moved."""
    moved: dict[str, dict[str, Any]] = {
        "basis": {"IncrementalSVD": SimpleNamespace},
        "bundle": {"Bundler": SimpleNamespace},
        "embedding": {"Embedding": _Unread},
        "features": {"Columns": Columns},
        "space": {"Space": MetricArrays},
        "learners.algorithms": {learner.__name__: learner for learner in learners},
        "learners.estimate": {"Estimate": SimpleNamespace},
        "learners.queries": {"Neighbor": Neighbor},
        "learners.settings": {"Settings": SimpleNamespace},
    }
    for name, classes in moved.items():
        module = sys.modules[f"nearwise.{name}"] = ModuleType(f"nearwise.{name}")
        vars(module).update(classes)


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
