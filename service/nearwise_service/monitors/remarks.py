"""What people have said of times, and how it shows on the alarms of those times.

A label, a mark and an acknowledgement are each a span. None follows an alarm's id, so each stays
where it was put, whatever alarms a rescore finds. One that was put on an alarm also keeps that
alarm's leading tags, since a rescore may find other faults in its time, which nobody has seen.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from nearwise_service.monitors.alarms import KINDS, is_led_by, leaders, span_of
from nearwise_service.monitors.records import json_of, json_record
from nearwise_service.schemas.monitors.answers import Alarm, FoundAlarm, Kind, Label
from nearwise_service.schemas.monitors.times import ALWAYS, Span, key_of_iso
from nearwise_service.store import History, PendingHistory

# The acknowledgements of each kind of alarm. Those that overlap share a record, by their last end.
SEEN = {kind: f"{kind}_seen" for kind in KINDS}


class Remark(NamedTuple):
    """What a person spoke of: a span, and the tags that led it. Without tags, all that it holds."""

    span: Span
    tags: Sequence[str] = ()

    def concerns(self, alarm: FoundAlarm) -> bool:
        return not self.tags or is_led_by(alarm, self.tags)


def acknowledge(history: PendingHistory, kind: Kind, seen: Remark) -> None:
    stream = SEEN[kind]
    near = [each for each in _stored_near(history, stream, seen.span) if each != seen]
    _store(history, stream, [*near, seen])


def on_alarm(alarm: FoundAlarm, newest: int | None) -> Remark:
    """What a person sees of an alarm, up to the `newest` reading."""
    return Remark(span_of(alarm, newest), leaders(alarm))


def inherit(history: History, alarm: Alarm, old: Alarm | None) -> Alarm:
    """Give an alarm that a rescore has found what was said of its time and its tags.

    An alarm's tags change as it goes on. So what stood on the `old` one, whose id it takes, also
    concerns it if the two have come to the same tags. `labelled` then decides on its label.
    """
    if old is not None and not is_led_by(alarm, leaders(old)):
        old = None
    was_seen = old is not None and old["acknowledged"]
    span = Span(key_of_iso(alarm["noticed"]), span_of(alarm).end)
    near = _stored_near(history, SEEN[alarm["kind"]], span)
    in_time = (seen for seen in near if seen.span.overlaps(span))
    return alarm | {
        "acknowledged": any(was_seen or seen.concerns(alarm) for seen in in_time),
        "label_id": None if old is None else old["label_id"],
    }


def forget_acknowledgements(history: PendingHistory, start: int) -> None:
    """From a time on, since other readings are to come for it."""
    for stream in SEEN.values():
        kept = [
            Remark(Span(span.start, min(span.end, start - 1)), tags)
            for span, tags in _stored_near(history, stream, Span(start, ALWAYS.end))
            if span.start < start
        ]
        history.delete(stream, start)
        if kept:
            _store(history, stream, kept)


def labelled(alarm: Alarm, labels: Iterable[Label], newest: int | None) -> Alarm:
    """The alarm with the last of the labels that covers it."""
    span = span_of(alarm, newest)
    in_time = (label for label in labels if _covers_in_time(label, alarm, span))
    covering = [label for label in in_time if _is_about(label, alarm)]
    if not covering:
        return alarm | {"label": None, "normal": False, "label_id": None}
    last = covering[-1]
    return alarm | {"label": last["label"], "normal": last["normal"], "label_id": last["id"]}


def misplaced(alarm: Alarm, labels: Iterable[Label], newest: int | None) -> list[int]:
    """The ids of the faults' labels that learn from an alarm's readings, but are not about it."""
    span = span_of(alarm, newest)
    in_time = (label for label in labels if _covers_in_time(label, alarm, span))
    faults = (label for label in in_time if not label["normal"])
    return [label["id"] for label in faults if not _is_about(label, alarm)]


def _is_about(label: Label, alarm: Alarm) -> bool:
    is_on_it = label["id"] == alarm["label_id"]
    return is_on_it or Remark(Span.of(label), label["tags"]).concerns(alarm)


def _covers_in_time(label: Label, alarm: Alarm, span: Span) -> bool:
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


def _stored_near(history: History, stream: str, span: Span) -> Iterator[Remark]:
    """All the acknowledgements of each record that overlaps a span."""
    for record in history.scan(stream, span.start):
        together = [Remark(Span(start, end), tags) for start, end, tags in json_of(record)]
        if _extent(together).start > span.end:
            return
        yield from together


def _store(history: PendingHistory, stream: str, together: Sequence[Remark]) -> None:
    extent = _extent(together)
    history.delete(stream, *extent)
    history.put(stream, [json_record(extent.end, [[*span, tags] for span, tags in together])])


def _extent(together: Sequence[Remark]) -> Span:
    start = min(each.span.start for each in together)
    end = max(each.span.end for each in together)
    return Span(start, end)
