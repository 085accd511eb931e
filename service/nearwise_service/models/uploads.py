"""An upload's rows set beside a model's, as its options say."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import orjson

from nearwise import Learner
from nearwise_service.formats import Table
from nearwise_service.models.columns import check_names, check_widths
from nearwise_service.models.observations import Observations, admit
from nearwise_service.models.origins import with_origins
from nearwise_service.models.reports import FEW_LABELS, label_warnings
from nearwise_service.models.resource import Model
from nearwise_service.runtime.limits import check_lengths
from nearwise_service.schemas.models.requests import NO_OPTIONS, UploadOptions
from nearwise_service.settings import Limits


class Upload(NamedTuple):
    """Rows on their way to a model.

    Attributes:
        settings: Those of the model, if the rows make it.
        table: The file that they come from, if any.
        widths: Those of the rows that came as arrays.
        tabular: Whether they came under named columns, as a table or a file.
        lines: Each one's line in its file.
        keep: For each, whether to skip it if its id is stored.
    """

    rows: Observations
    settings: Mapping[str, Any]
    options: UploadOptions = NO_OPTIONS
    table: Table | None = None
    widths: frozenset[int] = frozenset()
    tabular: bool = False
    lines: Sequence[int] | None = None
    keep: Sequence[bool] | None = None


class Plan(NamedTuple):
    """An upload's rows as they would be stored, and the places of those to learn, in order."""

    rows: Observations
    order: list[int]
    warnings: list[str]

    @property
    def learned(self) -> Observations:
        in_order = self.order == list(range(len(self.rows.ids)))
        return self.rows if in_order else self.rows.take(self.order)


def plan(model: Model, upload: Upload, limits: Limits) -> Plan:
    """Apply an upload's options. A skipped row takes the id of the stored one that it repeats."""
    rows, warnings = as_stored(model, upload, limits)
    order = list(range(len(rows.ids)))
    if upload.options.skip_stored:
        twins = stored_twins(model.learner, rows)
        rows = rows._replace(ids=[twins.get(place, id) for place, id in enumerate(rows.ids)])
        order = [place for place in order if rows.ids[place] not in model.learner]
    if keep := upload.keep:
        order = [place for place in order if not (keep[place] and rows.ids[place] in model.learner)]
    if upload.options.shuffle:
        order = np.random.default_rng(0).permutation(order).tolist()
    if model.learner.target == "label":
        counts = Counter(filter(None, rows.labels))
        if len(counts) > FEW_LABELS:
            warnings += label_warnings(counts + Counter(model.learner.labels))
    read = [] if upload.table is None else upload.table.warnings
    return Plan(rows.with_ids(), order, [*read, *warnings])


def as_stored(model: Model, upload: Upload, limits: Limits) -> tuple[Observations, list[str]]:
    rows = upload.rows
    options = upload.options
    if options.ignore_case:
        rows = rows.renamed(case_twins(model.learner.feature_set, rows.names))
    check_lengths("`source`", [options.source], limits)
    check_lengths("`id_prefix`", [options.id_prefix], limits)
    if options.id_prefix:
        rows = rows._replace(ids=[id and options.id_prefix + id for id in rows.ids])
    if options.source:
        lines = upload.lines or range(1, len(rows.ids) + 1)
        rows = with_origins(model.learner, rows, options.source, options.upload, lines)
    if options.id_prefix or options.source:
        rows = rows.checked(limits)
    rows, warnings = admit(model, rows, limits)
    if not options.new_features:
        check_widths(model, upload.widths)
        if upload.tabular and not options.preview:  # A preview has a finding for this.
            check_names(model, rows.names)
    return rows, warnings


def case_twins(features: Collection[Any], names: Collection[str]) -> dict[str, str]:
    """The columns that differ from one of these features only in case, with that feature."""
    by_case = {feature.casefold(): feature for feature in set(features).difference(names)}
    strange = (name for name in names if name not in features)
    return {name: by_case.pop(name.casefold()) for name in strange if name.casefold() in by_case}


def stored_twins(learner: Learner, rows: Observations) -> dict[int, str]:
    """The places of rows whose values are stored under another id, each with an id of its own."""
    places = defaultdict(list)
    sent = set(rows.ids)
    for place in reversed(range(len(rows.ids))):
        if rows.ids[place] not in learner:
            places[_digest(rows.features(place))].append(place)
    twins = {}
    comparable = places and not learner.feature_set.isdisjoint(rows.names)
    for row in map(learner.row, learner.matching(rows.matrix) if comparable else ()):
        if row.id not in sent and (alike := places.get(_digest(row.features))):
            twins[alike.pop()] = str(row.id)
    return twins


def _digest(features: Mapping[Any, Any]) -> int:
    """Hashed as text, since Python gives -1.0 and -2.0 one hash."""
    return hash(orjson.dumps(features, option=orjson.OPT_SORT_KEYS))


def known_columns(model: Model) -> dict[str, Any]:
    """What the reader should know of a model, to read a file's columns as the model takes them."""
    if model.vacant:
        return {}
    learner = model.learner
    declared = learner.categorical or []
    return {
        "target": learner.target,
        "categorical": [*learner.categories, *([declared] if declared == "auto" else declared)],
        "feature": list(learner.feature_set - learner.categories.keys()),
    }


def file_columns(model: Model, upload: Upload) -> list[str] | None:
    """A file's columns in its order, under the model's names for them."""
    if upload.table is None:
        return None
    names = upload.table.roles
    twins = case_twins(model.learner.feature_set, names) if upload.options.ignore_case else {}
    return [twins.get(name, name) for name in names]


def settings_for(table: Table) -> dict[str, Any]:
    """The settings of a model that is made for a file."""
    numbers = any(isinstance(label, float) for label in table.labels or ())
    target = "number" if numbers else "label"
    return {"algorithm": "ldml", "target": target, "categorical": [*table.categories] or None}
