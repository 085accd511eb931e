"""What an upload would do, and what in it looks like a mistake."""

from collections.abc import Iterator, Mapping
from itertools import chain, count, filterfalse

import numpy as np

from nearwise.data.messages import quoted
from nearwise_service.formats import Finding
from nearwise_service.models.columns import IF_MEANT, mismatch
from nearwise_service.models.observations import Observations
from nearwise_service.models.reports import FEW_LABELS
from nearwise_service.models.resource import Model
from nearwise_service.models.uploads import Upload, as_stored, case_twins, plan, stored_twins
from nearwise_service.schemas.models import answers
from nearwise_service.schemas.models.requests import UploadOptions
from nearwise_service.settings import Limits
from nearwise_service.significance import has_long_runs

SAMPLE = 5


def preview(model: Model | None, upload: Upload, limits: Limits) -> answers.Preview:
    """How the rows were read, what storing them would change, and what looks like a mistake."""
    exists = model is not None and not model.vacant
    if model is None or model.vacant:
        model = Model.create(upload.settings)
    planned = plan(model, upload, limits)
    trial = model.copy()
    trial.learner.mutate({"triplets": 0, "frozen": True})  # It then only stores.
    written = trial.apply(planned.learned.command())

    rows, _ = as_stored(model, upload, limits)
    table = upload.table
    read = [] if table is None else table.findings
    findings = [
        *_about_rows(model, rows, upload.options),
        *_about_columns(model, rows, upload),
        *_about_labels(model, rows, upload.options, exists),
        # A model that exists has its categories.
        *(finding for finding in read if not (exists and finding.kind == "text_column")),
    ]
    known = model.learner.feature_set
    renamed = case_twins(known, upload.rows.names) if upload.options.ignore_case else {}
    roles = dict(_roles(upload, rows))
    roles |= dict.fromkeys(model.learner.dropped.intersection(roles), "ignored")
    return answers.Preview(
        exists=exists,
        rows=len(rows.ids),
        new=written.new,
        repeated=written.repeated,
        replaced=written.replaced,
        pushed_out=written.pushed_out,
        skipped=len(rows.ids) - len(planned.order),
        columns=[
            answers.Column(name=name, role=role, known=renamed.get(name, name) in known)
            for name, role in roles.items()
        ],
        absent=sorted(map(str, known - set(rows.names))),
        sample=[
            {
                "id": id,
                "features": rows.features(row),
                "label": rows.labels[row],
                "meta": rows.meta[row],
            }
            for row, id in enumerate(rows.ids[:SAMPLE])
        ],
        findings=[
            answers.Finding(kind=each.kind, message=each.message, fixes=each.fixes)
            for each in findings
        ],
        warnings=planned.warnings,
    )


def _roles(upload: Upload, rows: Observations) -> Mapping[str, str]:
    if upload.table is not None:
        return upload.table.roles
    categories = rows.matrix.categories
    return {name: "category" if name in categories else "feature" for name in upload.rows.names}


def _about_rows(model: Model, rows: Observations, options: UploadOptions) -> Iterator[Finding]:
    learner = model.learner
    clashing = []
    same = relabelled = 0
    for place, id in enumerate(rows.ids):
        if id in learner:
            stored = learner.row(id)
            if stored.features != rows.features(place):
                clashing.append(id)
            else:
                same += 1
                relabelled += rows.labels[place] not in (None, stored.label)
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
    twins = len(stored_twins(learner, rows))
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


def _about_columns(model: Model, rows: Observations, upload: Upload) -> Iterator[Finding]:
    if upload.options.new_features:
        return
    features = model.learner.features
    roles = upload.table.roles if upload.table else {}
    names = [*rows.names, *(name for name, role in roles.items() if role == "meta")]
    shared = set(features) & set(names)
    meant = {"new_features": True}
    if twins := case_twins(features, names):
        yield Finding(
            "column_case",
            f"The model has {quoted(*twins.values())}, and these rows have {quoted(*twins)}, which "
            "count as other columns. To take them for the same, set `ignore_case=true`.",
            [{"ignore_case": True}, meant],
        )
    elif 2 * len(shared) < min(len(names), len(features)):
        yield Finding(
            "no_common_column",
            f"These rows have {f'only {len(shared):,}' if shared else 'none'} of the model's "
            f"{len(features):,} features ({quoted(*features)}), so they can hardly "
            "be compared with its rows. Send them to a new model.",
            [meant],
        )
    elif upload.tabular and (cause := mismatch(model, rows.names)):
        yield Finding("other_columns", f"{cause} Was a column renamed? {IF_MEANT}", [meant])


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
