"""A fit as JSON values and arrays, and back. What comes back is checked before use.

The fit is stored, so that no later processor or version decides it anew.
"""

import numpy as np

from nearwise.data.bounds import LARGEST
from nearwise.migrations import Header
from nearwise.monitor.baseline.gaussian import Gaussian
from nearwise.monitor.baseline.inputs import (
    KNOT_STEP,
    KNOTS,
    MOVE,
    SPREAD_KNOTS,
    VARIANCES,
    Relation,
    term_count,
)
from nearwise.monitor.baseline.model import Band, Excursion, Findings, NormalModel, Region
from nearwise.monitor.stored import MODEST, require, require_finite, stored_floats, stored_tags
from nearwise.monitor.terms import Floats, Tag
from nearwise.snapshot import Arrays

TAG_LISTS = ("tags", "drifting", "constant")
TAG_ARRAYS = ("mean", "scale", "longest_repeats", "lowest", "highest", "finest_steps")
RELATION_ARRAYS = (
    "scaling",
    "knots",
    "precision",
    "levels",
    "spreads",
    "slopes",
    "needs",
    "longest_repeats",
)


def dump_fit(model: NormalModel, findings: Findings, arrays: Arrays) -> Header:
    for name in ("differenced", *TAG_ARRAYS):
        arrays[f"baseline.{name}"] = getattr(model, name)
    arrays["baseline.center"] = np.array([region.gaussian.center for region in model.regions])
    arrays["baseline.precision"] = np.array([region.gaussian.precision for region in model.regions])
    arrays["baseline.bands"] = np.array([model.bands, *(region.bands for region in model.regions)])
    if model.relation is not None:
        for name in RELATION_ARRAYS:
            arrays[f"baseline.inputs.{name}"] = getattr(model.relation, name)
    plain = ("inputs", "limit", "lags", "rows", "typical", *TAG_LISTS)
    return {name: getattr(model, name) for name in plain} | findings._asdict()


def load_fit(saved: Header, arrays: Arrays) -> tuple[NormalModel, Findings]:
    findings = Findings(
        ignored=stored_tags(saved["ignored"]),
        warnings=tuple(map(str, saved["warnings"])),
        excursions=tuple(
            Excursion(float(start), float(end), int(rows), stored_tags(tags))
            for start, end, rows, tags in saved["excursions"]
        ),
        mode_rows=tuple(map(int, saved["mode_rows"])),
    )
    times = [time for each in findings.excursions for time in (each.start, each.end)]
    require_finite(times)
    return _load_model(saved, arrays, len(findings.mode_rows)), findings


def _load_model(saved: Header, arrays: Arrays, modes: int) -> NormalModel:
    lists = {name: stored_tags(saved[name]) for name in TAG_LISTS}
    watched = lists["tags"] + lists["constant"]
    tags = len(watched)
    lags = int(saved["lags"])
    require(bool(lists["tags"]) and tags == len(set(watched)) and lags >= 0 and modes > 0, "tags")
    width = tags * (lags + 1)
    centers = stored_floats(arrays, "baseline.center", (modes, width), MODEST)
    precisions = stored_floats(arrays, "baseline.precision", (modes, width, width), MODEST)
    require(np.array_equal(precisions, precisions.transpose(0, 2, 1)), "precision")
    np.linalg.cholesky(precisions - np.eye(width) / MODEST)  # A ValueError unless definite.
    tables = stored_floats(arrays, "baseline.bands", (modes + 1, tags, 3), LARGEST).tolist()
    overall, *by_mode = (tuple(map(Band._make, table)) for table in tables)
    numbers = {
        name: stored_floats(arrays, f"baseline.{name}", (tags,), 100 * LARGEST)
        for name in TAG_ARRAYS
    }
    model = NormalModel(
        limit=float(saved["limit"]),
        lags=lags,
        rows=int(saved["rows"]),
        bands=overall,
        typical=float(saved["typical"]),
        regions=tuple(map(Region, map(Gaussian, centers, precisions), by_mode)),
        relation=_load_relation(stored_tags(saved["inputs"]), arrays, len(lists["tags"])),
        modes=modes,
        differenced=stored_floats(arrays, "baseline.differenced", (tags,), 1) != 0,
        **lists,  # type: ignore[arg-type]
        **numbers,  # type: ignore[arg-type]
    )
    require(len(model.columns) == len(set(model.columns)), "inputs")
    require(0 < model.limit < LARGEST and 0 <= model.typical < LARGEST, "limit")
    require_finite([], [model.rows])
    require((model.scale > 0).all() and (model.finest_steps > 0).all(), "scales")
    require((model.lowest <= model.highest).all(), "ranges")
    return model


def _load_relation(inputs: tuple[Tag, ...], arrays: Arrays, tags: int) -> Relation | None:
    if not inputs:
        return None

    def read(name: str, *shape: int, most: float = MODEST) -> Floats:
        return stored_floats(arrays, f"baseline.inputs.{name}", shape, most)

    count = len(inputs)
    relation = Relation(
        inputs,
        scaling=read("scaling", 5, count, most=LARGEST),
        knots=read("knots", count, KNOTS),
        precision=read("precision", count, count),
        levels=read("levels", tags, term_count(count), most=MODEST * LARGEST),
        spreads=read("spreads", tags, VARIANCES + SPREAD_KNOTS, most=MODEST * LARGEST),
        slopes=read("slopes", tags, count, most=MODEST * LARGEST),
        needs=read("needs", count, tags) != 0,
        longest_repeats=read("longest_repeats", count),
    )
    lowest, highest, mean, deviation, doubt = relation.scaling
    reach = np.maximum(abs(highest - mean), abs(lowest - mean))
    require((deviation > reach / MODEST).all() and (abs(doubt) < MODEST).all(), "inputs")
    weights = relation.spreads[:, MOVE:]
    require((relation.spreads[:, KNOT_STEP] > 0).all(), "inputs")
    require((weights >= 0).all() and (weights < MODEST).all() and weights[:, 1:].all(), "inputs")
    np.linalg.cholesky(relation.precision - np.eye(count) / MODEST)
    return relation
