"""Search the stored readings of a monitor, or of its fleet, for stretches like a chosen one."""

from collections.abc import Iterator, Mapping

from nearwise.errors import InputError
from nearwise.monitor import Cells, Source, search
from nearwise_service.monitors import alarms, trends
from nearwise_service.monitors.records import stored_span, stored_tags
from nearwise_service.monitors.resource import Monitor
from nearwise_service.schemas.monitors.answers import Matches, Stretch
from nearwise_service.schemas.monitors.requests import SearchQuery
from nearwise_service.schemas.monitors.times import Span
from nearwise_service.store import History


class StoredSource(Source):
    """A monitor's history, as a search reads it."""

    def __init__(self, history: History) -> None:
        self.history = history
        self.tags = stored_tags(history)

    def extent(self, start: int, end: int) -> Span | None:
        return stored_span(self.history, Span(start, end))

    def cells(self, start: int, end: int, longest: int) -> Iterator[Cells]:
        return trends.outline(self.history, Span(start, end), len(self.tags), longest)


def find(
    name: str, trial: Monitor, query: SearchQuery, others: Mapping[str, History], history: History
) -> Matches:
    """The matches in a monitor, of which `trial` is a copy, and in others. None has its label."""
    span = query.subject
    if not isinstance(span, Span):
        span = alarms.span_of(alarms.find(history, span), trial.ledger.newest)
    sources = [StoredSource(each) for each in (history, *others.values())]
    if sources[0].extent(*span) is None:
        raise InputError(f"No readings are stored from {span}. Choose another range.")
    treatments = trial.process.parameters.treatments
    heeded = [tag for tag in sources[0].tags if treatments.get(tag) != "ignore"]
    library = trial.process.fault_library
    relevance = {} if library is None else library.relevance
    places, weights = search(sources, span, query.k, query.tags or heeded, relevance)
    names = [name, *others]
    matches = [
        Stretch(monitor=names[source], **Span(start, end).to_json(), distance=distance, label=None)
        for distance, source, start, end in places
    ]
    return {"matches": matches, "weights": {str(tag): share for tag, share in weights.items()}}


def label_of(match: Stretch, monitor: Monitor) -> str | None:
    """The fault whose label shares most with a match, if that is half of the shorter of the two."""
    span = Span.of(match)
    shares = [
        (span.shared(own), label["id"], label["label"])
        for label in monitor.labels.values()
        if label["label"] is not None
        and 2 * span.shared(own := Span.of(label)) >= min(span.length, own.length)
    ]
    return max(shares)[2] if shares else None
