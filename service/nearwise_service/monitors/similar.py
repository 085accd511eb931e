"""The labelled episodes and recent alarms that resemble some readings."""

from itertools import islice
from typing import NamedTuple

from nearwise.data.features import NamedMatrix
from nearwise.errors import InputError
from nearwise_service.errors import TooLarge
from nearwise_service.monitors import alarms
from nearwise_service.monitors.records import READINGS, stored_tags, table_of
from nearwise_service.monitors.resource import Monitor
from nearwise_service.schemas.monitors.answers import SimilarEpisode, SimilarEpisodes
from nearwise_service.schemas.monitors.requests import SimilarQuery
from nearwise_service.schemas.monitors.times import ALWAYS, Span
from nearwise_service.settings import Limits
from nearwise_service.store import History

# Comparing readings holds their values about this many times over.
WORKING_COPIES = 4
RECENT_ALARMS = 50
ALARM_ROWS = 300


class Excerpt(NamedTuple):
    """A span, and its first readings."""

    span: Span
    rows: NamedMatrix


def find(trial: Monitor, query: SimilarQuery, limits: Limits, history: History) -> SimilarEpisodes:
    """The nearest episodes that overlap neither the query nor each other. `trial` is a copy."""
    if query.k > limits.max_k:
        raise InputError(f"k may be at most {limits.max_k:,} (NEARWISE_MAX_K).")
    asked = _asked(trial, query.subject, limits, history)
    spans = {id: Span.of(trial.labels[id]) for id in trial.process.episodes if id in trial.labels}
    faulty = (alarm for alarm in alarms.overlapping(history, ALWAYS) if not alarm["normal"])
    # Alarms take negative ids, to stay apart from labels. One inside a label is that label's.
    others = {}
    for alarm in islice(faulty, RECENT_ALARMS):
        excerpt = _excerpt(history, alarms.span_of(alarm, trial.ledger.newest), ALARM_ROWS)
        if len(excerpt.rows.values) and not any(map(excerpt.span.overlaps, spans.values())):
            others[-alarm["id"]] = excerpt
    spans |= {id: excerpt.span for id, excerpt in others.items()}
    distances = trial.process.distances(asked.rows, {id: each.rows for id, each in others.items()})
    taken = [asked.span]
    episodes: list[SimilarEpisode] = []
    for id, distance in distances.items():
        if id in spans and not any(map(spans[id].overlaps, taken)):
            taken.append(spans[id])
            episodes.append(
                {
                    "kind": "label" if id > 0 else "alarm",
                    "id": abs(id),
                    "label": trial.labels[id]["label"] if id > 0 else None,
                    **spans[id].to_json(),
                    "distance": distance,
                }
            )
    return {"episodes": episodes[: query.k]}


def _asked(trial: Monitor, subject: Span | int, limits: Limits, history: History) -> Excerpt:
    if isinstance(subject, Span):
        width = WORKING_COPIES * max(len(trial.tags), 1)
        most = min(limits.max_rows, limits.max_values // width)
        asked = _excerpt(history, subject, most + 1)
        if len(asked.rows.values) > most:
            raise TooLarge(
                f"That is more than {most:,} readings (NEARWISE_MAX_ROWS, and for many tags "
                "NEARWISE_MAX_BODY_BYTES). Choose a shorter range of time."
            )
    else:
        span = alarms.span_of(alarms.find(history, subject), trial.ledger.newest)
        asked = _excerpt(history, span, ALARM_ROWS)
    if not len(asked.rows.values):
        raise InputError(f"No readings are stored from {asked.span}. Choose another range.")
    return asked


def _excerpt(history: History, span: Span, most: int) -> Excerpt:
    records = islice(history.scan(READINGS, *span), most)
    return Excerpt(span, table_of(stored_tags(history), records))
