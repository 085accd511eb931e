"""The stored alarms, which are found by their ids or by their times.

Alarms of one kind do not overlap, so an index of their ends also has them in order of their starts.
"""

import heapq
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from operator import itemgetter
from typing import Any, Literal, TypeVar

from nearwise_service.errors import NotFound
from nearwise_service.monitors.records import json_of, json_record
from nearwise_service.schemas.monitors.answers import (
    Alarm,
    AlarmPage,
    FoundAlarm,
    Kind,
    LeadingTag,
    State,
    Verdict,
)
from nearwise_service.schemas.monitors.times import ALWAYS, Span, key_of_iso
from nearwise_service.store import History, PendingHistory, Record

A = TypeVar("A", bound=Alarm)
Order = Literal["start", "severity"]

KINDS: tuple[Kind, ...] = ("sudden", "drift")
ALARMS = "alarms"  # By id.
# A record of an index is an alarm's id, start and end.
ENDS = {kind: f"{kind}_ends" for kind in KINDS}  # By the end, which is `ALWAYS.end` while open.
SUPERSEDED = "superseded"  # By id, since these do overlap.
STREAMS = (ALARMS, SUPERSEDED, *ENDS.values())
ALARMS_AT_ONCE = 32
LEADING_TAGS = 5
LEADING_SHARE = 0.5  # A tag leads an alarm with this much of the first tag's share.
# The kinds of alarm that a reading in each state can belong to.
KINDS_OF: dict[State, Sequence[Kind]] = {
    "alarm": ["sudden"],
    "drift": ["drift"],
    "off": ["drift"],
    "no_data": KINDS,
}


def span_of(alarm: FoundAlarm, newest: int | None = ALWAYS.end) -> Span:
    """From an alarm's start to its end or, while it is open, to the `newest` reading."""
    start = key_of_iso(alarm["start"])
    if alarm["end"] is not None:
        return Span(start, key_of_iso(alarm["end"]))
    return Span(start, start if newest is None else max(start, newest))


def leading_tag(alarm: FoundAlarm) -> str | None:
    return alarm["tags"][0]["tag"] if alarm["tags"] else None


def leaders(alarm: FoundAlarm) -> list[str]:
    """The leading tag, and those so near it that chance decides their order."""
    parts = alarm["tags"]
    return [part["tag"] for part in parts if part["share"] >= LEADING_SHARE * parts[0]["share"]]


def is_led_by(alarm: FoundAlarm, tags: Sequence[str]) -> bool:
    """Whether one of these leads it, or may have: deleting readings takes an alarm's tags away."""
    return not alarm["tags"] or any(tag in tags for tag in leaders(alarm))


def leading_tags(alarms: Iterable[FoundAlarm]) -> list[LeadingTag]:
    """The tags that lead the most alarms."""
    counts = Counter(filter(None, map(leading_tag, alarms)))
    return [{"tag": tag, "alarms": count} for tag, count in counts.most_common(LEADING_TAGS)]


def needs_attention(alarm: Alarm) -> bool:
    return not (alarm["acknowledged"] or alarm["normal"])


def numbered(found: FoundAlarm, id: int, shelved: bool = False) -> Alarm:
    """An alarm that nobody has said anything of."""
    return {
        "id": id,
        **found,
        "follows": None,
        "acknowledged": False,
        "superseded": False,
        "shelved": shelved,
        "label": None,
        "normal": False,
        "label_id": None,
        "learned_on": [],
    }


def store(history: PendingHistory, alarms: Sequence[Alarm], removed: Sequence[Alarm] = ()) -> None:
    """Add or replace some alarms, and remove others."""
    places = {alarm["id"]: _place(alarm) for alarm in alarms}
    for old in [*removed, *map(json_of, history.get_many(ALARMS, places).values())]:
        stream, key = _place(old)
        if places.get(old["id"]) != (stream, key):
            history.delete(stream, key, key)
    for alarm in removed:
        history.delete(ALARMS, alarm["id"], alarm["id"])
    for alarm in alarms:
        stream, key = places[alarm["id"]]
        history.put(stream, [json_record(key, [alarm["id"], *span_of(alarm)])])
        history.put(ALARMS, [json_record(alarm["id"], alarm)])


def find(history: History, id: int) -> Alarm:
    record = history.get(ALARMS, id)
    if record is None:
        raise NotFound(
            f"The monitor has no alarm {id}: a rescore may have removed it, or it is past the "
            "retention. GET /alarms lists them."
        )
    alarm: Alarm = json_of(record)
    return alarm


def overlapping(
    history: History, span: Span, kinds: Sequence[Kind] = KINDS, superseded: bool = False
) -> Iterator[Alarm]:
    """The alarms that overlap a span, latest start first. They are read as they are asked for."""
    lists: list[Iterable[Alarm]] = []
    for kind in kinds:
        last = history.first(ENDS[kind], span.end)
        index = history.scan(ENDS[kind], span.start, last and last.key, reverse=True)
        lists.append(_indexed(history, ENDS[kind], index, span))
    if superseded:
        retired = _indexed(history, SUPERSEDED, history.scan(SUPERSEDED), span)
        of_kinds = (alarm for alarm in retired if alarm["kind"] in kinds)
        lists.append(sorted(of_kinds, key=_by_start, reverse=True))
    return iter(heapq.merge(*lists, key=_by_start, reverse=True))


@dataclass(frozen=True)
class Listing:
    """Which alarms a page has, of one monitor or of several.

    Attributes:
        acknowledged: Whether only those that are, or only those that need attention.
    """

    span: Span
    count: int
    order: Order
    kinds: Sequence[Kind]
    acknowledged: bool | None
    superseded: bool

    def rank(self, alarm: Alarm) -> tuple[float, int]:
        return _by_start(alarm) if self.order == "start" else (alarm["severity"], alarm["id"])

    def found(self, history: History, last: Sequence[Any] | None) -> Iterator[Alarm]:
        """Latest start first. Those above the rank `last` are spared where that is easy."""
        span = self.span
        if last is not None and self.order == "start":
            span = Span(span.start, int(max(span.start, min(span.end, last[0]))))
        alarms = overlapping(history, span, self.kinds, self.superseded)
        if self.acknowledged is None:
            return alarms
        return filter(itemgetter("acknowledged") if self.acknowledged else needs_attention, alarms)

    def best(self, found: Iterable[A], rank: Callable[[A], Any]) -> tuple[list[A], bool]:
        """The page, and whether more follow it."""
        if self.order == "start":
            best = list(islice(found, self.count + 1))
        else:
            best = heapq.nlargest(self.count + 1, found, key=rank)
        return best[: self.count], len(best) > self.count


def page(history: History, listing: Listing, before: int | None) -> AlarmPage:
    """The alarms that come after the one `before`, highest in the order first."""
    record = None if before is None else history.get(ALARMS, before)
    last = None if record is None else listing.rank(json_of(record))
    alarms = listing.found(history, last)
    if last is not None:
        alarms = (alarm for alarm in alarms if listing.rank(alarm) < last)
    elif before is not None:
        alarms = (alarm for alarm in alarms if alarm["id"] < before)
    shown, more = listing.best(alarms, listing.rank)
    return {"alarms": shown, "next": shown[-1]["id"] if more else None}


def name_alarms(history: History, verdicts: Iterable[tuple[int, Verdict]]) -> None:
    """Give stored verdicts, by their keys in order, the id of the alarm that each was in."""
    upcoming: dict[Kind, tuple[int | None, int, int]] = {}
    for key, verdict in verdicts:
        for kind in KINDS_OF.get(verdict["state"], ()):
            if kind not in upcoming or upcoming[kind][2] < key:
                record = history.first(ENDS[kind], key)
                upcoming[kind] = (None, *ALWAYS) if record is None else json_of(record)
            id, start, _ = upcoming[kind]
            if start <= key and verdict["alarm"] is None:
                verdict["alarm"] = id


def _place(alarm: Alarm) -> tuple[str, int]:
    """The index that has an alarm, and its key there."""
    if alarm["superseded"]:
        return SUPERSEDED, alarm["id"]
    return ENDS[alarm["kind"]], span_of(alarm).end


def _indexed(history: History, stream: str, index: Iterator[Record], span: Span) -> Iterator[Alarm]:
    """An alarm may expire before its record in the index does."""
    while records := list(islice(index, ALARMS_AT_ONCE)):
        keys = {}
        for record in records:
            id, start, end = json_of(record)
            if span.overlaps(Span(start, end)):
                keys[record.key] = id
        stored = history.get_many(ALARMS, keys.values())
        for key, id in keys.items():
            if id in stored and _place(alarm := json_of(stored[id])) == (stream, key):
                yield alarm


def _by_start(alarm: Alarm) -> tuple[float, int]:
    return key_of_iso(alarm["start"]), alarm["id"]
