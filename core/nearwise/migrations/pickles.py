"""Opens pickles of versions 0.1 and 0.2, which name classes by modules that have since moved.

Only `nearwise migrate` uses this. Unpickling runs whatever code a file names.
"""

# ruff: noqa: SLF001
import copy
import io
import math
import pickle
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any, ClassVar, Self

import numpy as np

import nearwise
from nearwise.errors import SnapshotError
from nearwise.migrations import State
from nearwise.migrations.monitors import worst_readings
from nearwise.monitor.stream.evidence import Evidence


def open_pickle(data: bytes) -> Any:
    """Return what a pickle of any release holds, with today's classes in place of the old."""
    try:
        return copy.deepcopy(_Unpickler(io.BytesIO(data)).load())
    except Exception as error:  # A pickle can raise anything.
        raise SnapshotError(f"This pickle cannot be opened: {error!r:.300}") from error


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if not module.startswith("nearwise.") or module.startswith("nearwise.batch"):
            return super().find_class(module, name)
        if name == "ProcessMonitor":
            rebuild = nearwise.ProcessMonitor.from_state
            return SimpleNamespace(from_state=rebuild, _restore=rebuild)
        if name == "Engine":
            return _FirstEngine
        if name in nearwise.__all__ and name not in CONVERTERS:
            return getattr(nearwise, name)
        return type(name, (Old,), {"convert": staticmethod(CONVERTERS.get(name, _unchanged))})


class Old:
    """An old object's attributes, or a tuple's `_fields`. A deep copy is today's equal of it."""

    convert: ClassVar[Callable[[Any], Any]]
    _fields: tuple[Any, ...]

    def __new__(cls, *fields: Any) -> Self:
        self = super().__new__(cls)
        self._fields = fields
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return type(self).convert(SimpleNamespace(**copy.deepcopy(vars(self), memo)))


class _FirstEngine:
    """Version 0.1 pickled a learner's inner objects, where later ones have a header and arrays."""

    def __iter__(self) -> Iterator[Any]:
        return iter(_first_state(self))


def _first_state(engine: Any) -> State:
    memory = engine.memory
    working = engine.estimate
    sizes, raw, label, serial, loss, _, labelled, *_ = memory.slots._fields
    mean, gain, _, factor, residual = engine.metric._space._fields
    rank = len(working.factor)
    stored = len(memory.ids)
    header = {
        "parameters": _attributes(engine.settings),
        "features": engine.columns.names,
        "labels": memory.labels[1:],
        "ids": memory.ids,
        "meta": memory.meta,
        "clock": _attributes(engine.clock),
        "metric": {"version": engine.metric._version, "residual": residual},
    }
    arrays = {
        "raw": raw[:stored],
        "label": label[:stored],
        "serial": serial[:stored],
        "loss": loss[:stored],
        "labelled": labelled[: sizes[1]],
        "random": engine.random,
        "statistics": working.statistics,
        "tally": working.tally,
        "factor": working.factor[:, :rank],
        "metric_mean": mean,
        "metric_gain": gain,
        "metric_factor": factor[:, :rank],
    }
    if working.basis is not None:
        svd = {f"svd_{name}": value for name, value in _attributes(working.svd).items()}
        header["svd_count"] = svd.pop("svd_count")
        arrays |= svd | {"basis": working.basis}
    return header, arrays


def _attributes(old: Any) -> dict[str, Any]:
    return {name: value for name, value in vars(old).items() if name != "_fields"}


def _unchanged(old: Any) -> Any:
    return old


def _built(cls: Any, attributes: dict[str, Any]) -> Any:
    built = cls.__new__(cls)
    vars(built).update(attributes)
    return built


def _metric(old: Any) -> Any:
    arrays = vars(old).get("_arrays") or old._space
    mean, gain, basis, factor, residual = arrays._fields
    names = old._columns.names
    levels = [name._fields if isinstance(name, SimpleNamespace) else (name, None) for name in names]
    metric = _built(nearwise.Metric, {})
    metric.__setstate__(
        {
            "version": old._version,
            "columns": levels,
            "width": 0,
            "telling": 0.0 * gain,
            "mean": mean,
            "gain": gain,
            "basis": basis[:, : len(factor)],
            "factor": factor[:, : len(factor)],
            "residual": residual,
        }
    )
    return metric


def _contribution(old: Any) -> Any:
    unknown = nearwise.Band(math.nan, math.nan, math.nan)
    extras = _attributes(old)
    extras.setdefault("time", math.nan)
    extras.setdefault("usual", unknown)
    return nearwise.Contribution(*old._fields, **extras)


def _verdict(old: Any) -> Any:
    return nearwise.Verdict(*old._fields, **_attributes(old))


def _alarm(old: Any) -> Any:
    fields = _attributes(old)
    if "_blame" in fields:  # Version 0.1 kept one worst reading for each tag.
        blame = fields.pop("_blame")
        lines = [
            [shares, abs(value - expected), value, expected, old.peak_time, *[math.nan] * 3]
            for value, expected, shares in blame.values()
        ]
        table = np.reshape(lines, (-1, 8))
        evidence = Evidence(tuple(blame), table, fields.pop("_votes"))
        return nearwise.Alarm(**fields, severity=old.peak / old.limit, evidence=evidence)
    parts = _attributes(old.evidence)
    parts["table"] = worst_readings(parts["table"])
    fields["evidence"] = Evidence(**parts)
    return nearwise.Alarm(**fields)


def _scorecard(old: Any) -> Any:
    state = {
        "history": old.history,
        "hits": list(old._hits),
        "last_label": old._last_label,
        "schedule": [old._next_test, old._tests, old._stride],
    }
    return nearwise.Scorecard.from_dict(state)


# By a class's name: what makes today's object from an old one, whose parts are converted already.
CONVERTERS: dict[str, Callable[[Any], Any]] = {
    "Alarm": _alarm,
    # An old baseline was only a description, without the rows and the model that today's has.
    "Baseline": lambda old: SimpleNamespace(**_attributes(old)),
    "Contribution": _contribution,
    "Estimate": _unchanged,  # The working metric, whose name a soft sensor's answer now has.
    "Verdict": _verdict,
    "KNNClassifier": lambda old: _built(nearwise.KNNClassifier, {"vote": None} | _attributes(old)),
    "Metric": _metric,
    "Scorecard": _scorecard,
}
