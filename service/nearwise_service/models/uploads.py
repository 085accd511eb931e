"""A file's rows set beside a model's: the options of an upload, and what it would do."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, count, filterfalse
from typing import Annotated, Any, NamedTuple

import numpy as np
import orjson

from nearwise import Learner, Row
from nearwise.data.messages import quoted
from nearwise_service.formats import Finding, Table
from nearwise_service.models.observations import Observations, admit
from nearwise_service.models.origins import with_origins
from nearwise_service.models.reports import FEW_LABELS, label_warnings
from nearwise_service.models.resource import Model
from nearwise_service.runtime.limits import check_lengths
from nearwise_service.settings import Limits
from nearwise_service.significance import has_long_runs

SAMPLE = 5
PAGE = 2_000  # Stored rows that are fetched at a time.


@dataclass(frozen=True)
class UploadOptions:
    """What to do with the rows once they are read. The text beside each type is its help."""

    preview: Annotated[bool, "Store nothing, and say what the request would do."] = False
    source: Annotated[str, "The file's name, for each row's meta: `_file`, beside `_line`."] = ""
    undoable: Annotated[bool, "Keep the model as it was, for POST /undo."] = False
    shuffle: Annotated[bool, "Learn the rows in a random order."] = False
    id_prefix: Annotated[str, "Put this before each id."] = ""
    skip_stored: Annotated[bool, "Skip a row whose id or values are stored."] = False
    ignore_case: Annotated[bool, "Match columns to the model's features in any case."] = False


NO_OPTIONS = UploadOptions()


class Upload(NamedTuple):
    """Rows with their options, and the table that they come from if they were sent as a file."""

    rows: Observations
    options: UploadOptions = NO_OPTIONS
    table: Table | None = None

    @property
    def warnings(self) -> list[str]:
        return [] if self.table is None else self.table.warnings


class Plan(NamedTuple):
    """An upload's rows as they would be stored, and the places of those to learn, in order."""

    rows: Observations
    order: list[int]
    warnings: list[str]

    @property
    def learned(self) -> Observations:
        return (
            self.rows if self.order == [*range(len(self.rows.ids))] else self.rows.take(self.order)
        )


def plan(model: Model, upload: Upload, limits: Limits) -> Plan:
    """Apply an upload's options. A skipped row takes the id of the stored one that it repeats."""
    rows, warnings = _as_stored(model, upload, limits)
    order = list(range(len(rows.ids)))
    if upload.options.skip_stored:
        twins = _twins(model.learner, rows)
        rows = rows._replace(ids=[twins.get(place, id) for place, id in enumerate(rows.ids)])
        order = [place for place in order if rows.ids[place] not in model.learner]
    if upload.options.shuffle:
        order = np.random.default_rng(0).permutation(order).tolist()
    if model.learner.target == "label":
        counts = Counter(filter(None, rows.labels))
        if len(counts) > FEW_LABELS:
            warnings += label_warnings(counts + Counter(model.learner.labels))
    return Plan(rows.with_ids(), order, [*upload.warnings, *warnings])


def _as_stored(model: Model, upload: Upload, limits: Limits) -> tuple[Observations, list[str]]:
    rows, options, table = upload
    if options.ignore_case:
        rows = rows.renamed(case_twins(model.learner.feature_set, rows.names))
    check_lengths("`source`", [options.source], limits)
    check_lengths("`id_prefix`", [options.id_prefix], limits)
    if options.id_prefix:
        rows = rows._replace(ids=[id and options.id_prefix + id for id in rows.ids])
    if options.source:
        lines = (table and table.lines) or range(1, len(rows.ids) + 1)
        rows = with_origins(model.learner, rows, options.source, lines)
    if options.id_prefix or options.source:
        rows = rows.checked(limits)
    return admit(model, rows, limits)


def case_twins(features: Collection[Any], names: Collection[str]) -> dict[str, str]:
    """The columns that differ from one of these features only in case, with that feature."""
    by_case = {feature.casefold(): feature for feature in set(features).difference(names)}
    strange = (name for name in names if name not in features)
    return {name: by_case.pop(name.casefold()) for name in strange if name.casefold() in by_case}


def _twins(learner: Learner, rows: Observations) -> dict[int, str]:
    """The places of rows whose values are stored under another id, each with an id of its own."""
    places, sent = defaultdict(list), set(rows.ids)
    for place in reversed(range(len(rows.ids))):
        if rows.ids[place] not in learner:
            places[_digest(rows.features(place))].append(place)
    twins = {}
    for row in _stored(learner) if places else ():
        if row.id not in sent and (alike := places.get(_digest(row.features))):
            twins[alike.pop()] = str(row.id)
    return twins


def _digest(features: Mapping[Any, Any]) -> int:
    """Hashed as text, since Python gives -1.0 and -2.0 one hash."""
    return hash(orjson.dumps(features, option=orjson.OPT_SORT_KEYS))


def _stored(learner: Learner) -> Iterator[Row]:
    after = None
    while page := learner.rows(after, PAGE):
        yield from page
        after = page[-1].serial


def preview(
    model: Model | None, upload: Upload, create: Mapping[str, Any], limits: Limits
) -> dict[str, Any]:
    """How the rows were read, what storing them would change, and what looks like a mistake."""
    exists = model is not None and not model.vacant
    if model is None or model.vacant:
        model = Model.new(create)
    learner = model.learner
    table = upload.table
    planned = plan(model, upload, limits)
    trial = model.copy()
    trial.learner.mutate({"triplets": 0, "frozen": True})  # It then only stores.
    written = trial.apply(planned.learned.command())

    rows = _as_stored(model, upload, limits)[0]
    read = [] if table is None else table.findings
    findings = [
        *_about_rows(model, rows, upload.options),
        *_about_columns(learner, [*rows.names, *_meta_columns(table)]),
        *_about_labels(model, rows, upload.options, exists),
        # A model that exists has its categories.
        *(finding for finding in read if not (exists and finding.kind == "text_column")),
    ]
    roles: Mapping[str, str] = (
        table.roles
        if table
        else {
            name: "category" if name in rows.matrix.categories else "feature"
            for name in upload.rows.names
        }
    )
    known = learner.feature_set
    renamed = case_twins(known, upload.rows.names) if upload.options.ignore_case else {}
    return {
        "exists": exists,
        "rows": len(rows.ids),
        **written._asdict(),
        "skipped": len(rows.ids) - len(planned.order),
        "columns": [
            {"name": name, "role": role, "known": renamed.get(name, name) in known}
            for name, role in roles.items()
        ],
        "absent": sorted(map(str, known - set(rows.names))),
        "sample": [
            {"id": id, "features": rows.features(place), "label": label, "meta": meta}
            for place, id, label, meta in zip(
                range(SAMPLE), rows.ids, rows.labels, rows.meta, strict=False
            )
        ],
        "findings": [finding._asdict() for finding in findings],
        "warnings": planned.warnings,
    }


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
    return {"target": "number" if numbers else "label", "categorical": [*table.categories] or None}


def _about_rows(model: Model, rows: Observations, options: UploadOptions) -> Iterator[Finding]:
    learner = model.learner
    clashing, same, relabelled = [], 0, 0
    for place, id in enumerate(rows.ids):
        if id in learner:
            stored = learner.row(id)
            if stored.features != rows.features(place):
                clashing.append(id)
            else:
                same += 1
                relabelled += stored.label != rows.labels[place]
    if clashing:
        taken = {str(id).partition("/")[0] for id in learner.ids()}
        name = options.source.replace("/", "-") or "upload"
        names = chain([name], (f"{name}-{number}" for number in count(2)))
        prefix = next(filterfalse(taken.__contains__, names)) + "/"
        effect = "be skipped" if options.skip_stored else "overwrite them"
        yield Finding(
            "ids_restart",
            f"Stored rows with other values have {len(clashing):,} of these ids "
            f"({quoted(*clashing, most=3)}), so the new rows would {effect}. "
            f"To keep both, set `id_prefix={prefix}`.",
            [{"id_prefix": prefix}],
        )
    if options.skip_stored:
        return
    twins = len(_twins(learner, rows))
    # A few equal rows occur by chance in coarse data.
    doubled = twins if 2 * twins >= min(len(rows.ids), learner.stored) else 0
    if same or doubled:
        effects = {
            f"{relabelled:,} would lose the label that they have now": relabelled,
            f"{doubled:,} would be stored twice, which inflates the accuracy": doubled,
        }
        harm = " and ".join(filter(effects.get, effects))
        yield Finding(
            "already_stored",
            f"The model has {same + doubled:,} of these {len(rows.ids):,} rows already. "
            + f"Of those, {harm}. " * bool(harm)
            + "To add only the others, set `skip_stored=true`.",
            [{"skip_stored": True}],
        )


def _meta_columns(table: Table | None) -> list[str]:
    return [name for name, role in table.roles.items() if role == "meta"] if table else []


def _about_columns(learner: Learner, names: list[str]) -> Iterator[Finding]:
    shared = learner.feature_set & set(names)
    if twins := case_twins(learner.feature_set, names):
        yield Finding(
            "column_case",
            f"The model has {quoted(*twins.values())}, and these rows have {quoted(*twins)}, which "
            "count as other columns. To take them for the same, set `ignore_case=true`.",
            [{"ignore_case": True}],
        )
    elif 2 * len(shared) < min(len(names), len(learner.features)):
        yield Finding(
            "no_common_column",
            f"These rows have {f'only {len(shared):,}' if shared else 'none'} of the model's "
            f"{len(learner.features):,} features ({quoted(*learner.features)}), so they can hardly "
            "be compared with its rows. Send them to a new model.",
            [],
        )


def _about_labels(
    model: Model, rows: Observations, options: UploadOptions, exists: bool
) -> Iterator[Finding]:
    labels = [label for label in rows.labels if label is not None]
    kinds, codes = np.unique(labels, return_inverse=True)
    if model.learner.target == "number":
        codes = 4 * codes // max(1, len(kinds))  # Sorted numbers stay in each quarter for long.
    if len(kinds) > FEW_LABELS and all(map(_is_number, kinds)) and not exists:
        yield Finding(
            "number_target",
            f"The labels are {len(kinds):,} different numbers, and each would be a class of its "
            "own. To predict a number, set `target=number`.",
            [{"target": "number"}],
        )
    elif len(kinds) > 1 and not options.shuffle and has_long_runs(codes):
        yield Finding(
            "sorted_by_label",
            "The labels come in long runs, so the first would be learned without the others, and "
            "the accuracy would flatter. Unless the order is that of time, set `shuffle=true`.",
            [{"shuffle": True}],
        )


def _is_number(label: object) -> bool:
    return isinstance(label, str) and label.replace(",", "").replace(".", "").lstrip("-").isdigit()
