"""What people have said of times, and how it shows on the alarms of those times.

A label, a mark and an acknowledgement are each a span. None follows an alarm's id, so each stays
where it was put, whatever alarms a rescore finds.
"""

from collections.abc import Iterable
from itertools import takewhile

from nearwise_service.monitors.alarms import KINDS, span_of
from nearwise_service.monitors.records import json_of, json_record
from nearwise_service.schemas.monitors.answers import Alarm, FoundAlarm, Kind, Label
from nearwise_service.schemas.monitors.times import Span, key_of_iso
from nearwise_service.store import History, PendingHistory, Record

# For each kind of alarm, spans that do not overlap: the start of each, by its end.
SEEN = {kind: f"{kind}_seen" for kind in KINDS}


def acknowledge(history: PendingHistory, kind: Kind, span: Span) -> None:
    """Note that a person has seen the alarms of a kind in a span."""
    later = map(_span, history.scan(SEEN[kind], span.start))
    spans = [span, *takewhile(span.overlaps, later)]
    start = min(each.start for each in spans)
    end = max(each.end for each in spans)
    history.delete(SEEN[kind], start, end)
    history.put(SEEN[kind], [json_record(end, start)])


def is_acknowledged(history: History, alarm: FoundAlarm) -> bool:
    """Whether an acknowledged span overlaps the alarm, from its last notice on."""
    record = history.first(SEEN[alarm["kind"]], key_of_iso(alarm["noticed"]))
    return record is not None and _span(record).start <= span_of(alarm).end


def forget_acknowledgements(history: PendingHistory, start: int) -> None:
    """From a time on, since other readings are to come for it."""
    for stream in SEEN.values():
        record = history.first(stream, start)
        history.delete(stream, start)
        if record is not None and _span(record).start < start:
            history.put(stream, [json_record(start - 1, _span(record).start)])


def labelled(alarm: Alarm, labels: Iterable[Label], newest: int | None) -> Alarm:
    """The alarm with the last of the labels that covers it."""
    span = span_of(alarm, newest)
    covering = [label for label in labels if _covers(label, alarm, span)]
    if not covering:
        return alarm | {"label": None, "normal": False, "label_id": None}
    last = covering[-1]
    return alarm | {"label": last["label"], "normal": last["normal"], "label_id": last["id"]}


def _covers(label: Label, alarm: Alarm, span: Span) -> bool:
    """A label covers an alarm if it holds half of it, or was put on its beginning.

    A mark is stricter, since a real fault may follow the marked readings before the alarm closes.
    It lapses at a later notice, and on a beginning it must hold the peak.
    """
    own = Span.of(label)
    if not own.overlaps(span) or label["kind"] not in (None, alarm["kind"]):
        return False
    if label["normal"] and key_of_iso(alarm["noticed"]) > own.end:
        return False
    if 2 * own.shared(span) >= span.length:
        return True
    beginning = Span(span.start, span.start + own.length)
    holds_peak = not label["normal"] or own.holds(alarm["peak_time"])
    return own.length < span.length and holds_peak and 2 * own.shared(beginning) >= own.length


def _span(record: Record) -> Span:
    return Span(json_of(record), record.key)
