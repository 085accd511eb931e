"""One item in the place of a fleet's alarms that have a common cause."""

import time
from collections.abc import Sequence

from nearwise_service.fleets import causes, members
from nearwise_service.fleets.resource import fleet_of
from nearwise_service.monitors.journal import pace_of
from nearwise_service.notices.news import LEADING_TAGS, Item, Summary, clock, plain
from nearwise_service.schemas.fleets import CommonCause
from nearwise_service.schemas.monitors.times import Span, key_of, seconds
from nearwise_service.store import Store

# An alarm starts some readings before its notice, and those of one cause start at various times.
LOOK_BACK = 86_400 * 10**6
# A fleet's members commit one by one. So its alarms wait until no more have come for a while.
QUIET_SECONDS = 5
LONGEST_WAIT_SECONDS = 30
# Members may also send in turn. One is awaited while it is no more than so many paces behind.
AWAITED_PACES = 2
LONGEST_TURN_SECONDS = 120


def merge(store: Store, items: list[Item]) -> list[Item]:
    """The first few alarms of a common cause may have been told before it showed."""
    fleets = members.stored(store)
    names = fleets.keys() - {None}
    can_wait = all(item.kind == "alarm" and fleet_of(item.subject) in names for item in items)
    for name in names:
        opened = {
            place: item.notice
            for place, item in enumerate(items)
            if item.notice and item.kind == "alarm" and fleet_of(item.subject) == name
        }
        if name is None or not opened or len(fleets[name]) < causes.FEWEST_MEMBERS:
            continue
        times = [key_of(notice["time"]) for notice in opened.values()]
        for cause in causes.find(fleets[name], Span(min(times) - LOOK_BACK, max(times))):
            about = _about(name, fleets[name], cause)
            for place, notice in opened.items():
                if notice["alarm"] in cause["alarms"].get(items[place].subject, ()):
                    items[place] = about
        announced = [seconds(key_of(notice["announced"])) for notice in opened.values()]
        due = min(max(announced) + QUIET_SECONDS, min(announced) + LONGEST_WAIT_SECONDS)
        are_all_single = all(items[place].notice for place in opened)
        if can_wait and are_all_single and _may_spread(fleets[name], min(times)):
            due = min(announced) + LONGEST_TURN_SECONDS
        if min(announced) < time.time() + LONGEST_WAIT_SECONDS:  # Otherwise a clock is wrong.
            for place in opened:
                items[place] = items[place]._replace(due=due)
    return list({item.once[:1] or place: item for place, item in enumerate(items)}.values())


def _may_spread(fleet: Sequence[members.StoredMonitor], since: int) -> bool:
    """Whether the members whose readings of a time are yet to come could complete a quorum."""
    watching = [each.summary for each in causes.with_baselines(fleet)]
    others = [summary for summary in watching if summary["state"] != "alarm"]
    lacking = causes.quorum_of(len(watching)) - (len(watching) - len(others))
    return sum(_is_awaited(summary, since) for summary in others) >= max(lacking, 1)


def _is_awaited(summary: Summary, since: int) -> bool:
    if summary["state"] == "off" or summary["newest"] is None:
        return False
    behind = seconds(since - summary["newest"])
    return 0 < behind <= AWAITED_PACES * pace_of(summary["period"], summary["pause"])


def _about(fleet: str, units: list[members.StoredMonitor], cause: CommonCause) -> Item:
    """Its keys outlast a unit's name, and do not pass to a later one of that name."""
    size = len(units)
    keys = (
        f"{unit.history.incarnation} {id}"
        for unit in units
        for id in cause["alarms"].get(unit.name, ())
    )
    tags = ", ".join(plain(each["tag"]) for each in cause["tags"][:LEADING_TAGS]) or "none"
    return Item(
        subject=fleet,
        kind="alarm",
        headline=f"{len(cause['alarms']):,} of the {size:,} units of {fleet} are in alarm at once",
        details=f"Look for a common cause. Leading tags: {tags}. From {clock(cause['start'])}.",
        page=f"fleets/{fleet}",
        once=tuple(keys),
    )
