"""Alarms across monitors: the list of them all, and those that have a common cause.

Half of a fleet seldom breaks at once. If it alarms at once and on the same tags, something that all
its members share has changed, such as the weather, a supply or a sensor.
"""

import heapq
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain
from statistics import median
from typing import NamedTuple

from nearwise.errors import InputError
from nearwise_service.fleets import members
from nearwise_service.fleets.members import StoredMonitor
from nearwise_service.fleets.resource import Fleet, fleet_of
from nearwise_service.monitors import alarms
from nearwise_service.runtime.replica import not_found
from nearwise_service.schemas.fleets import AllAlarms, CommonCause, MemberAlarm
from nearwise_service.schemas.monitors.answers import Alarm
from nearwise_service.schemas.monitors.times import Span, joined, key_of_iso
from nearwise_service.store import Address, Store

FEWEST_MEMBERS = 3
# Alarms open "at once" within the longer of so many periods and so many seconds.
AT_ONCE_PERIODS = 10
AT_ONCE_SECONDS = 60
LONGEST_CHAIN = 4  # In those windows: how far from a span the start of a cause is looked for.
FAR_WORSE = 4  # Times the median severity, as for an alarm that is announced again.

Rank = tuple[float, int, str]


class Crowd(NamedTuple):
    """Tags that each led alarms on half of a fleet at once, and those alarms' places in a list."""

    tags: set[str]
    places: set[int]


def find(fleet: Sequence[StoredMonitor], span: Span) -> list[CommonCause]:
    """The common causes among the sudden alarms that opened in or near a span, oldest first."""
    watching = with_baselines(fleet)
    quorum = quorum_of(len(watching))
    if len(watching) < quorum:
        return []
    window = _window(watching)
    around = Span(span.start - LONGEST_CHAIN * window, span.end + window)
    found = chain.from_iterable(
        _named(each, alarms.overlapping(each.history, around, ["sudden"])) for each in watching
    )
    opened = sorted((alarm for alarm in found if around.holds(alarm["start"])), key=_start)
    explained = (_explained(crowd, opened) for crowd in _crowds(opened, window, quorum))
    causes = (_cause(together) for together in explained if _units(together) >= FEWEST_MEMBERS)
    return sorted((cause for cause in causes if Span.of(cause).overlaps(span)), key=Span.of)


def with_baselines(fleet: Sequence[StoredMonitor]) -> list[StoredMonitor]:
    return [each for each in fleet if each.summary["limit"] is not None]


def quorum_of(watching: int) -> float:
    """How many of the members that have baselines must alarm at once."""
    return max(FEWEST_MEMBERS, watching / 2)


def _crowds(opened: Sequence[MemberAlarm], window: int, quorum: float) -> list[Crowd]:
    """One cause may move several tags, so the crowds of two tags are one if they share an alarm."""
    led: dict[str, list[int]] = {}
    for place, alarm in enumerate(opened):
        for tag in alarms.leaders(alarm):
            led.setdefault(tag, []).append(place)
    crowds: list[Crowd] = []
    for tag, places in led.items():
        for first, last in _at_once([opened[place] for place in places], window, quorum):
            new = Crowd({tag}, set(places[first : last + 1]))
            for old in [each for each in crowds if not each.places.isdisjoint(new.places)]:
                crowds.remove(old)
                new = Crowd(new.tags | old.tags, new.places | old.places)
            crowds.append(new)
    return crowds


def _at_once(opened: Sequence[MemberAlarm], window: int, quorum: float) -> list[Span]:
    """The first and last places of the runs in which a quorum of members alarmed in a window."""
    crowded = []
    recent = Counter[str]()
    first = 0
    for last, alarm in enumerate(opened):
        recent[alarm["monitor"]] += 1
        while _start(alarm) - _start(opened[first]) > window:
            recent -= Counter([opened[first]["monitor"]])
            first += 1
        if len(recent) >= quorum:
            crowded.append(Span(first, last))
    return joined(crowded)


def _explained(crowd: Crowd, opened: Sequence[MemberAlarm]) -> list[MemberAlarm]:
    """A member has a fault of its own if another tag comes first, or if it is far worse."""
    together = [opened[place] for place in sorted(crowd.places)]
    worst = FAR_WORSE * median(alarm["severity"] for alarm in together)
    alike = (alarm for alarm in together if alarms.leading_tag(alarm) in crowd.tags)
    return [alarm for alarm in alike if alarm["severity"] <= worst]


def _units(together: Sequence[MemberAlarm]) -> int:
    return len({alarm["monitor"] for alarm in together})


def page(store: Store, listing: alarms.Listing, fleet: str | None, before: str | None) -> AllAlarms:
    """The alarms of all monitors, or of a fleet's, after the place `before`."""

    def rank(alarm: MemberAlarm) -> Rank:
        return *listing.rank(alarm), alarm["monitor"]

    fleets = members.stored(store)
    if fleet is not None and fleet not in fleets:
        raise not_found(Address(Fleet.kind, fleet))
    monitors = [each for name in fleets if fleet in (None, name) for each in fleets[name]]
    last = None if before is None else _rank(before)
    lists = (_named(each, listing.found(each.history, last)) for each in monitors)
    merged = heapq.merge(*lists, key=rank, reverse=True)
    later = (alarm for alarm in merged if last is None or rank(alarm) < last)
    shown, more = listing.best(later, rank)
    for name in fleets.keys() - {None}:
        _mark(fleets[name], [alarm for alarm in shown if fleet_of(alarm["monitor"]) == name])
    return {"alarms": shown, "next": "~".join(map(str, rank(shown[-1]))) if more else None}


def _mark(fleet: Sequence[StoredMonitor], shown: Sequence[MemberAlarm]) -> None:
    """Give some of a fleet's alarms the common cause that each is part of."""
    if shown:
        starts = list(map(_start, shown))
        for cause in find(fleet, Span(min(starts), max(starts))):
            for alarm in shown:
                if alarm["id"] in cause["alarms"].get(alarm["monitor"], ()):
                    alarm["common_cause"] = cause["start"]


def _named(monitor: StoredMonitor, found: Iterator[Alarm]) -> Iterator[MemberAlarm]:
    for alarm in found:
        yield {**alarm, "monitor": monitor.name, "common_cause": None}


def _cause(together: Sequence[MemberAlarm]) -> CommonCause:
    ids: dict[str, list[int]] = {}
    for alarm in together:
        ids.setdefault(alarm["monitor"], []).append(alarm["id"])
    return {
        "start": together[0]["start"],
        "end": together[-1]["start"],
        "alarms": ids,
        "severity": max(alarm["severity"] for alarm in together),
        "unacknowledged": sum(map(alarms.needs_attention, together)),
        "tags": alarms.leading_tags(together),
    }


def _window(fleet: Sequence[StoredMonitor]) -> int:
    period = median(each.summary["period"] or 0 for each in fleet)
    return round(1e6 * max(AT_ONCE_PERIODS * period, AT_ONCE_SECONDS))


def _start(alarm: MemberAlarm) -> int:
    return key_of_iso(alarm["start"])


def _rank(place: str) -> Rank:
    try:
        value, id, monitor = place.split("~")
        return float(value), int(id), monitor
    except ValueError:
        raise InputError("'before' is not a page's `next`. Send that as you got it.") from None
