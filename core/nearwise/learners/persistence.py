"""A learner's state as a header and arrays, and the checks on the way back.

Kernels do not check their indices, so nothing from a snapshot reaches one unchecked. Links,
trees and the embedding are not stored: they are rebuilt, bit for bit.
"""

import dataclasses
import json
import math
from collections.abc import Hashable
from typing import Any

import numpy as np

from nearwise._inputs.features import LARGEST, Columns
from nearwise._inputs.keys import as_json, from_json
from nearwise._kernels import simd
from nearwise._kernels.distance import MetricArrays
from nearwise._kernels.simd import Array
from nearwise.learners import scaling
from nearwise.learners.basis import IncrementalSVD
from nearwise.learners.engine import Clock, Engine
from nearwise.learners.rules import LOGS, TRIPLETS
from nearwise.learners.working_metric import CLIP, SPARE_DIRECTIONS
from nearwise.memory.catalog import Contents
from nearwise.snapshot import Arrays

Header = dict[str, Any]


def dump(engine: Engine) -> tuple[Header, Arrays]:
    """Return an engine's state."""
    working, metric = engine.working, engine.published
    contents, labels = engine.memory.contents()
    rank = len(working.factor)
    header: Header = {
        "features": engine.columns.names,
        "labels": labels[1:],
        "ids": engine.memory.ids,
        "meta": engine.memory.meta,
        "clock": dataclasses.asdict(engine.clock),
        "metric": {"version": engine.metric.version, "residual": metric.residual},
    }
    arrays = contents._asdict() | {
        "random": engine.random,
        "statistics": working.statistics,
        "tally": working.running,
        "factor": working.factor[:, :rank],
        "metric_mean": metric.mean,
        "metric_gain": metric.gain,
        "metric_factor": metric.factor[:, :rank],
    }
    if working.svd and working.basis is not None:
        svd = working.svd
        header["svd_count"] = svd.count
        arrays |= {"svd_vectors": svd.vectors, "svd_values": svd.values, "svd_mean": svd.mean}
        arrays["basis"] = working.basis
    return header, arrays


def restore(engine: Engine, header: Header, arrays: Arrays) -> None:
    """Fill a new engine. Raises ValueError, KeyError or TypeError if the state is unsound."""
    engine.columns = Columns(_keys(header["features"], "features"))
    engine.clock = clock = Clock(**header["clock"])
    counts = [*dataclasses.astuple(clock), header["metric"]["version"]]
    _require(all(type(count) is int and count >= 0 for count in counts), "clock")
    _require(max(clock.constraints, clock.publication, counts[-1]) < 2**53, "clock")
    _require(
        0 < clock.due <= clock.publication and clock.basis_serial <= clock.seen < 2**40, "clock"
    )
    engine.random = _take(arrays, "random", np.uint64, (1,), 2**64)
    _restore_memory(engine, header, arrays)
    metric = _restore_metrics(engine, header, arrays)
    published = Columns(engine.columns.names[: len(metric.mean)])
    engine.adopt(header["metric"]["version"], published, metric)


def _restore_memory(engine: Engine, header: Header, arrays: Arrays) -> None:
    memory, clock = engine.memory, engine.clock
    ids, labels = _keys(header["ids"], "ids"), _keys(header["labels"], "labels")
    n, raw = len(ids), arrays["raw"]
    _require(raw.shape == (n, len(engine.columns.names)) and raw.dtype == float, "raw")
    _require(not (abs(raw) > LARGEST).any(), "raw")
    label = _take(arrays, "label", np.int32, (n,), len(labels), least=0)
    serial = _take(arrays, "serial", np.int64, (n,), clock.seen - 1, least=0)
    loss = _take(arrays, "loss", float, (n,), least=0)
    labelled = _take(arrays, "labelled", np.int32, (np.count_nonzero(label),))
    _require(np.array_equal(np.sort(labelled), np.flatnonzero(label)), "labelled")
    _require(max(len(labelled), n - len(labelled)) <= memory.limit, "labelled")
    _require(len(np.unique(serial)) == n, "serial")
    _require(None not in ids and None not in labels and len(header["meta"]) == n, "ids")
    _require(all(id < clock.next_id for id in ids if isinstance(id, int | float)), "ids")
    memory.fill(Contents(raw, label, serial, loss, labelled), [None, *labels], clock.seen, n)
    meta = [None if text is None else as_json(json.loads(text), "Meta") for text in header["meta"]]
    memory.record(range(n), ids, meta)


def _restore_metrics(engine: Engine, header: Header, arrays: Arrays) -> MetricArrays:
    working, features = engine.working, len(engine.columns.names)
    width, rank = len(arrays["metric_mean"]), len(arrays["factor"])
    most = engine.settings.rank_for(width)
    _require(width <= features and rank <= most, "factor")
    _require(("basis" in arrays) == (most < width) and (most < width or rank == width), "basis")
    working.statistics = _take(arrays, "statistics", float, (features, scaling.FIELDS), 1e301)
    _require(scaling.is_sound(working.statistics), "statistics")
    working.running = _take(arrays, "tally", float, (5,), 2**53)
    _require(
        abs(working.running[LOGS]).max() < 200 and working.running[TRIPLETS:].min() >= 0, "tally"
    )
    working.factor = simd.pad(_take(arrays, "factor", np.float32, (rank, rank), 1e12), np.float32)
    _require(rank == 0 or abs(working.factor).max() > 1e-20, "factor")
    basis = np.zeros((0, 0))
    if most < width:
        working.basis = basis = _take(arrays, "basis", float, (width, rank), 2)
        _require(np.allclose(basis.T @ basis, np.eye(rank), atol=1e-6), "basis")
        kept = len(arrays["svd_values"])
        _require(kept <= most + SPARE_DIRECTIONS, "svd_values")
        working.svd = IncrementalSVD(
            _take(arrays, "svd_vectors", float, (width, kept), 2),
            _take(arrays, "svd_values", float, (kept,), 1e15, least=0),
            _take(arrays, "svd_mean", float, (width,), 2 * CLIP),
            _number(header["svd_count"], "svd_count"),
        )
    factor = _take(arrays, "metric_factor", float, (rank, rank), 1e15)
    _require(not np.triu(factor, 1).any(), "metric_factor")
    return MetricArrays(
        _take(arrays, "metric_mean", float, (width,)),
        _take(arrays, "metric_gain", float, (width,), 1e200, least=0),
        simd.pad(basis, float),
        simd.pad(factor, float),
        _number(header["metric"]["residual"], "residual"),
    )


def _take(
    arrays: Arrays,
    name: str,
    dtype: Any,
    shape: tuple[Any, ...],
    most: float = LARGEST,
    least: float | None = None,
) -> Array:
    """Return an array, if it has this type and shape and all of its values are in range."""
    array = arrays[name]
    _require(array.dtype == dtype and array.shape == shape, name)
    values = array.astype(float)
    _require(((values >= (-most if least is None else least)) & (values <= most)).all(), name)
    return array


def _number(value: Any, name: str) -> float:
    _require(math.isfinite(value) and 0 <= value <= 1e30, name)
    return float(value)


def _keys(values: Any, name: str) -> list[Hashable]:
    keys = [from_json(value) for value in values]
    _require(len(set(keys)) == len(keys), name)
    return keys


def _require(condition: Any, name: str) -> None:
    if not condition:
        raise ValueError(f"`{name}` has an impossible shape or value")
