"""What there is to tell of each monitor, beyond what a receiver has heard."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from nearwise.data.times import iso
from nearwise_service.monitors.events import notices_after
from nearwise_service.monitors.journal import pace_of
from nearwise_service.monitors.resource import in_force
from nearwise_service.schemas.monitors.answers import Notice
from nearwise_service.schemas.monitors.times import key_of, seconds
from nearwise_service.store import History

# Each span of time is the longer of so many seconds and so many of the source's paces.
HISTORY = (900, 2)  # A reading that arrives this much later than usual was uploaded.
FLOWING = (300, 2)
STOPPED_PERIODS = 10
STOPPED_PAUSES = 2  # For a source that sends in batches, however seldom.
LEADING_TAGS = 3
LISTED_TAGS = 5
HEADLINES = {"alarm": "is in alarm", "drift": "is drifting", "worse": "has got worse"}
# Chat services call everybody to these, even in plain text.
MENTION = re.compile(r"(?<=<)@|@(?=everyone|here)")

Summary = Mapping[str, Any]
Readings = Literal["idle", "flowing", "stopped"]


class Item(NamedTuple):
    """One thing to tell.

    Attributes:
        subject: The monitor's name.
        kind: "alarm", "worse", "drift", "stopped", "resumed", "blind", "lost" or "watched".
        headline: It holds no text of users' but names.
        page: What follows the dashboard's `#/`.
        once: The keys of what it stands for. It is dropped if, within a day, an item was told
            whose first key is among them.
        due: The epoch seconds before which nothing is sent, as more is likely to follow.
    """

    subject: str
    kind: str
    headline: str
    details: str
    page: str
    notice: Notice | None = None
    once: tuple[str, ...] = ()
    due: float = 0


@dataclass(frozen=True)
class Heard:
    """How far a receiver has followed one monitor.

    Attributes:
        notices: The number of the last.
        held: For each kind of alarm, its last notice, if that came with history. It is told if
            the readings catch up with the present while the alarm is still open.
        lost: The tags that it knows to be missing or frozen, for as long as their outages last.
    """

    notices: int = 0
    held: dict[str, Notice] = field(default_factory=dict)
    readings: Readings = "idle"
    blind: bool = False
    lost: list[str] = field(default_factory=list)


def news(
    name: str, summary: Summary, history: History, heard: Heard, since: float, now: float
) -> tuple[list[Item], Heard]:
    """The items to tell, and what will have been heard then. None are from before `since`."""
    notices = []
    held = dict(heard.held)
    oldest = summary["lag"] + _span(HISTORY, summary)
    for notice in _unheard(summary, history, heard):
        announced = seconds(key_of(notice["announced"]))
        held.pop(notice["kind"], None)
        if announced < since:
            continue
        if announced - seconds(key_of(notice["time"])) > oldest:
            held[notice["kind"]] = notice
        else:
            notices.append(notice)
    age = None if summary["newest"] is None else now - seconds(summary["newest"])
    is_live = age is not None and age <= oldest
    if is_live:
        notices += [notice for kind, notice in held.items() if kind in summary["unacknowledged"]]
        held = {}
    after = replace(heard, notices=summary["notices"], held=held)
    if in_force(summary["shelved"], now):
        return [], after
    after = replace(after, readings=_readings(summary, age, heard))
    if is_live:
        after = _with_outages(summary, after)
    items = [_about_alarm(name, notice) for notice in notices]
    items += _about_readings(name, summary, heard, after)
    items += _about_outages(name, heard, after)
    return items, after


def _unheard(summary: Summary, history: History, heard: Heard) -> list[Notice]:
    """Those that the summary counts. The history may have gained more since that was read."""
    if summary["notices"] == heard.notices:
        return []
    stored = notices_after(history, heard.notices)
    return [notice for number, notice in stored if number <= summary["notices"]]


def _span(rule: tuple[int, int], summary: Summary) -> float:
    least, paces = rule
    return float(max(least, paces * pace_of(summary["period"], summary["pause"])))


def _readings(summary: Summary, age: float | None, heard: Heard) -> Readings:
    """Only a monitor that was seen to watch live readings can stop. One that is off may."""
    if age is None or summary["limit"] is None:
        return "idle"
    silence = age - summary["lag"]
    if silence <= _span(FLOWING, summary):
        return "flowing"
    period = summary["period"] or 0
    longest = max(STOPPED_PERIODS * period, STOPPED_PAUSES * summary["pause"])
    if heard.readings == "flowing" and silence > longest:
        return "idle" if summary["state"] == "off" else "stopped"
    return heard.readings


def _with_outages(summary: Summary, heard: Heard) -> Heard:
    """One that is mending is no news, but goes on for a receiver that has heard of it."""
    known = set(heard.lost)
    lost = [tag for tag, stage in summary["lost"].items() if stage == "out" or tag in known]
    blind = summary["blind"] == "out" or (heard.blind and summary["blind"] == "mending")
    return replace(heard, lost=lost, blind=blind)


def _about_alarm(name: str, notice: Notice) -> Item:
    tags = ", ".join(map(plain, notice["tags"][:LEADING_TAGS])) or "none"
    details = (
        f"Likely fault: {plain(notice['fault'])}. Leading tags: {tags}. "
        f"Severity {notice['severity']:,.1f} times the limit, at {clock(notice['time'])}."
    )
    headline = f"{name} {HEADLINES[notice['notice']]}"
    page = f"monitors/{name}?alarm={notice['alarm']}"
    return Item(name, notice["notice"], headline, details, page, notice)


def _about_readings(name: str, summary: Summary, before: Heard, after: Heard) -> Iterator[Item]:
    change = before.readings, after.readings
    if change in (("flowing", "stopped"), ("stopped", "flowing")):
        kind = "stopped" if after.readings == "stopped" else "resumed"
        details = f"The newest is from {clock(iso(summary['newest']))}."
        yield Item(name, kind, f"The readings of {name} have {kind}", details, f"monitors/{name}")


def _about_outages(name: str, before: Heard, after: Heard) -> Iterator[Item]:
    """While a monitor is blind, single tags do not matter."""
    page = f"monitors/{name}"
    known = set(before.lost)
    new = [tag for tag in after.lost if tag not in known]
    lost = f"Missing or frozen: {_listed([*new, *(tag for tag in after.lost if tag in known)])}."
    if after.blind:
        if not before.blind:
            details = f"Its readings come, but cannot be judged, so no fault will be told. {lost}"
            yield Item(name, "blind", f"{name} is not being watched", details, page)
    elif before.blind:
        yield Item(name, "watched", f"{name} is being watched again", lost, page)
    elif new:
        details = f"A fault that shows only in them will not be told. {lost}"
        yield Item(name, "lost", f"{name} has lost tags", details, page)
    elif before.lost and not after.lost:
        yield Item(name, "watched", f"{name} has all its tags again", lost, page)


def _listed(tags: Sequence[str]) -> str:
    more = f" and {len(tags) - LISTED_TAGS:,} more" * (len(tags) > LISTED_TAGS)
    return (", ".join(map(plain, tags[:LISTED_TAGS])) or "none") + more


def clock(time: str) -> str:
    return f"{time[:10]} {time[11:19]} UTC"


def plain(text: str) -> str:
    """A user's text on one line, so that it cannot pass for another part of the message."""
    printable = "".join(letter if letter.isprintable() else " " for letter in text)
    return MENTION.sub("@\N{ZERO WIDTH SPACE}", printable)
