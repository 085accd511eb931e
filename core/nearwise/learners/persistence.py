"""A learner's state as a header and arrays, and the checks on the way back.

Kernels do not check their indices, so nothing from a snapshot reaches one unchecked. Links,
trees and the embedding are not stored: they are rebuilt, bit for bit.
"""

import dataclasses
import json
import math
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from nearwise._kernels import simd
from nearwise._kernels.distance import MetricArrays
from nearwise._kernels.simd import Array
from nearwise.data.bounds import LARGEST
from nearwise.data.encoding import MOST_LEVELS, Encoder
from nearwise.data.keys import as_json, as_key, from_json
from nearwise.errors import InputError
from nearwise.learners import scaling
from nearwise.learners.basis import IncrementalSVD
from nearwise.learners.engine import Clock, Engine
from nearwise.learners.judgements import RESULTS, UNIT, Judgements, stacked
from nearwise.learners.rules import HOPELESS, LOG_RESIDUAL, LOGS, RUNNING, SKIPPED, TRIPLETS
from nearwise.learners.working_metric import CLIP, SPARE_DIRECTIONS
from nearwise.memory.catalog import NUMBER, Contents
from nearwise.migrations.learner import LEARNER_FORMAT
from nearwise.snapshot import Arrays

Header = dict[str, Any]


def dump(engine: Engine) -> tuple[Header, Arrays]:
    """Return an engine's state."""
    working = engine.working
    metric = engine.published
    contents, labels = engine.memory.contents()
    rank = len(working.factor)
    header: Header = {
        "format": LEARNER_FORMAT.version,
        "features": engine.columns.owners,
        "levels": [level for _, level in engine.columns.pairs()],
        "width": engine.columns.width,
        "late_levels": [
            [slot, engine.columns.columns_of[feature][0], text]
            for slot, levels in sorted(engine.memory.late.items())
            for feature, text in levels
        ],
        "labels": labels[1:],
        "ids": engine.memory.ids,
        "meta": engine.memory.meta,
        "clock": dataclasses.asdict(engine.clock),
        "metric": {"version": engine.metric.version, "residual": metric.residual},
    }
    arrays = contents._asdict() | {
        "activity": working.activity,
        "similar": stacked(working.judgements.similar, engine.columns.indicators),
        "dissimilar": stacked(working.judgements.dissimilar, engine.columns.indicators),
        "judged": working.judgements.results,
        "random": engine.random,
        "statistics": working.statistics,
        "tally": working.running,
        "factor": working.factor[:, :rank],
        "telling": engine.metric.column_scores(),
        "metric_mean": metric.mean,
        "metric_gain": metric.gain,
        "metric_factor": metric.factor[:, :rank],
    }
    if not engine.memory.numbers:
        del arrays["target"]
    if working.svd and working.basis is not None:
        svd = working.svd
        header["svd_count"] = svd.count
        arrays |= {"svd_vectors": svd.vectors, "svd_values": svd.values, "svd_mean": svd.mean}
        arrays["basis"] = working.basis
    follower_header, follower_arrays = engine.follower.dump(engine)
    return header | follower_header, arrays | follower_arrays


def renamed(header: Header, rename: Callable[[Hashable], Hashable]) -> Header:
    """Return a header with other features' names, labels and ids. Raises InputError on a clash."""
    header, parameters = dict(header), dict(header["parameters"])
    for field in ("features", "ids", "labels")[: 2 + (parameters["target"] == "label")]:
        old = header[field]
        header[field] = [as_key(rename(key), "A key") for key in header[field]]
        if len(set(header[field])) < len(set(old)):
            raise InputError(f"Two of the {field} would be the same, as 1 and '1' are as text.")
    if parameters["target"] == "label":
        for field in ("trend_labels", "early_labels"):
            header[field] = [as_key(rename(key), "A key") for key in header[field]]
    if isinstance(parameters["categorical"], list):
        parameters["categorical"] = list(map(rename, parameters["categorical"]))
    numbers = [int(id) + 1 for id in header["ids"] if isinstance(id, int | float)]
    clock = header["clock"] | {"next_id": max([header["clock"]["next_id"], *numbers])}
    return header | {"parameters": parameters, "clock": clock}


def restore(engine: Engine, header: Header, arrays: Arrays) -> None:
    """Fill a new engine. Raises ValueError, KeyError or TypeError if the state is unsound."""
    engine.columns = _restore_columns(header)
    engine.clock = clock = Clock(**header["clock"])
    counts = [*dataclasses.astuple(clock), header["metric"]["version"]]
    require(all(type(count) is int and count >= 0 for count in counts), "clock")
    require(max(clock.constraints, clock.publication, counts[-1]) < 2**53, "clock")
    require(
        0 < clock.due <= clock.publication and clock.basis_serial <= clock.seen < 2**40, "clock"
    )
    engine.random = take(arrays, "random", np.uint64, (1,), 2**64).copy()
    _restore_memory(engine, header, arrays)
    _restore_judgements(engine.working.judgements, arrays, len(engine.columns.names))
    metric = _restore_metrics(engine, header, arrays)
    telling = None
    if "telling" in arrays:
        telling = take(arrays, "telling", float, metric.mean.shape, least=0)
    engine.adopt(header["metric"]["version"], metric, telling=telling)
    engine.follower.restore(engine, header, arrays)


def _restore_columns(header: Header) -> Encoder:
    owners = map(from_json, header["features"])
    levels = header["levels"]
    require(all(isinstance(level, str | None) for level in levels), "levels")
    require(type(header["width"]) is int and header["width"] >= 0, "width")
    columns = Encoder.from_pairs(zip(owners, levels, strict=True), header["width"])
    require(len(columns.index) == len(levels), "features")
    require(columns.index.keys().isdisjoint(columns.levels), "levels")
    require(all(len(values) <= MOST_LEVELS for values in columns.levels.values()), "levels")
    return columns


def _restore_memory(engine: Engine, header: Header, arrays: Arrays) -> None:
    memory = engine.memory
    clock = engine.clock
    ids = _keys(header["ids"], "ids")
    labels = _keys(header["labels"], "labels")
    n = len(ids)
    raw = _take_with_blanks(arrays, "raw", (n, len(engine.columns.names)), LARGEST)
    label = take(arrays, "label", np.int32, (n,), len(labels), least=0)
    serial = take(arrays, "serial", np.int64, (n,), clock.seen - 1, least=0)
    loss = take(arrays, "loss", float, (n,), least=0)
    labelled = take(arrays, "labelled", np.int32, (np.count_nonzero(label),))
    require(np.array_equal(np.sort(labelled), np.flatnonzero(label)), "labelled")
    memory.capacity = engine.settings.capacity_for(raw.shape[1])
    require(len(labelled) <= memory.limit, "labelled")
    require(n - len(labelled) <= memory.capacity.waiting, "labelled")
    require(len(np.unique(serial)) == n, "serial")
    require(None not in ids and None not in labels and len(header["meta"]) == n, "ids")
    require(all(id < clock.next_id for id in ids if isinstance(id, int | float)), "ids")
    require(not memory.numbers or labels in ([], [NUMBER]), "labels")
    target = take(arrays, "target", float, (n,)) if memory.numbers else np.empty(0)
    evicted = take(arrays, "evicted", np.int64, (len(labels) + 1,), 2**40, least=0)
    mass = take(arrays, "mass", np.int64, (n,), 2**40, least=1)
    contents = Contents(raw, label, serial, loss, mass, labelled, target, evicted)
    memory.fill(contents, [None, *labels], clock.seen, n)
    meta = [None if text is None else as_json(json.loads(text), "Meta") for text in header["meta"]]
    for slot, id, text in zip(range(n), ids, meta, strict=True):
        memory.record(slot, id, text)
    for slot, column, text in header["late_levels"]:
        feature = engine.columns.owners[column]
        require(type(slot) is int and 0 <= slot < n, "late_levels")
        require(type(text) is str and feature in engine.columns.levels, "late_levels")
        memory.record_late(slot, (*memory.late.get(slot, ()), (feature, text)))


def _restore_judgements(judgements: Judgements, arrays: Arrays, width: int) -> None:
    for name, pairs in (("similar", judgements.similar), ("dissimilar", judgements.dissimilar)):
        gaps = _take_with_blanks(arrays, name, (len(arrays[name]), width), 2 * LARGEST)
        pairs.extend(gaps.copy())
    judgements.results = take(arrays, "judged", float, (RESULTS,), 1e30).copy()
    require(judgements.results[UNIT] >= 0, "judged")


def _restore_metrics(engine: Engine, header: Header, arrays: Arrays) -> MetricArrays:
    working = engine.working
    features = len(engine.columns.names)
    width = len(arrays["metric_mean"])
    rank = len(arrays["factor"])
    most = engine.settings.rank_for(width)
    require(width <= features and rank <= most, "factor")
    require(("basis" in arrays) == (most < width) and (most < width or rank == width), "basis")
    working.statistics = take(arrays, "statistics", float, (features, scaling.FIELDS), 1e301).copy()
    require(scaling.is_sound(working.statistics), "statistics")
    working.running = take(arrays, "tally", float, (RUNNING,), 2**53).copy()
    working.activity = take(arrays, "activity", np.float32, (rank,), 1, least=0).copy()
    running = working.running
    require(abs(running[LOGS]).max() < 200 and abs(running[LOG_RESIDUAL]) < 10, "tally")
    require(running[[TRIPLETS, SKIPPED, HOPELESS]].min() >= 0, "tally")
    working.factor = simd.pad(take(arrays, "factor", np.float32, (rank, rank), 1e12), np.float32)
    require(rank == 0 or abs(working.factor).max() > 1e-20, "factor")
    basis = np.zeros((0, 0))
    if most < width:
        working.basis = basis = take(arrays, "basis", float, (width, rank), 2)
        require(np.allclose(basis.T @ basis, np.eye(rank), atol=1e-6), "basis")
        kept = len(arrays["svd_values"])
        require(kept <= most + SPARE_DIRECTIONS, "svd_values")
        working.svd = IncrementalSVD(
            take(arrays, "svd_vectors", float, (width, kept), 2),
            take(arrays, "svd_values", float, (kept,), 1e15, least=0),
            take(arrays, "svd_mean", float, (width,), 2 * CLIP),
            _number(header["svd_count"], "svd_count"),
        )
    factor = take(arrays, "metric_factor", float, (rank, rank), 1e15)
    require(not np.triu(factor, 1).any(), "metric_factor")
    return MetricArrays(
        take(arrays, "metric_mean", float, (width,)),
        take(arrays, "metric_gain", float, (width,), 1e200, least=0),
        simd.pad(basis, float),
        simd.pad(factor, float),
        _number(header["metric"]["residual"], "residual"),
    )


def take(
    arrays: Arrays,
    name: str,
    dtype: Any,
    shape: tuple[Any, ...],
    most: float = LARGEST,
    least: float | None = None,
) -> Array:
    """Return an array, if it has this type and shape and all of its values are in range."""
    array = arrays[name]
    require(array.dtype == dtype and array.shape == shape, name)
    values = array.astype(float)
    require(((values >= (-most if least is None else least)) & (values <= most)).all(), name)
    return array


def _take_with_blanks(arrays: Arrays, name: str, shape: tuple[int, int], most: float) -> Array:
    """Do `take` for floats that may be NaN."""
    array = arrays[name]
    require(array.dtype == float and array.shape == shape, name)
    require(not (abs(array) > most).any(), name)
    return array


def _number(value: Any, name: str) -> float:
    require(math.isfinite(value) and 0 <= value <= 1e30, name)
    return float(value)


def _keys(values: Any, name: str) -> list[Hashable]:
    keys = [from_json(value) for value in values]
    require(len(set(keys)) == len(keys), name)
    return keys


def require(condition: Any, name: str) -> None:
    if not condition:
        raise ValueError(f"`{name}` has an impossible shape or value")
