"""Take readings in: score the new, store the late, and merge the repeated."""

import asyncio
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from typing import Self

import numpy as np

from nearwise.data.features import Columns, NamedMatrix
from nearwise.data.messages import quoted
from nearwise.data.times import iso
from nearwise.errors import InputError
from nearwise_service.errors import NotFound, TooLarge
from nearwise_service.formats import Table
from nearwise_service.monitors import alarms, revisions, strays, trends, views
from nearwise_service.monitors.journal import Journal
from nearwise_service.monitors.records import (
    READINGS,
    TAGS,
    Floats,
    Reading,
    json_record,
    padded,
    reading_records,
)
from nearwise_service.monitors.resource import Config, Monitor
from nearwise_service.monitors.sensors import estimates
from nearwise_service.runtime.commit import Transaction
from nearwise_service.runtime.limits import check_lengths, check_shape
from nearwise_service.runtime.points import gather
from nearwise_service.runtime.registry import Runtime
from nearwise_service.runtime.resource import Command
from nearwise_service.runtime.retries import RequestKey
from nearwise_service.schemas.monitors.answers import Intake, Verdict
from nearwise_service.schemas.monitors.requests import NewReading, ReadingTable
from nearwise_service.schemas.monitors.times import EARLIEST, Span, key_of
from nearwise_service.settings import Limits
from nearwise_service.store import History, PendingHistory

LONG_BATCH = 1_000  # Beyond so many readings, queries do not wait for the batch.
# A tag that a reading lacks takes room all the same. These bound that, in bytes.
ABSENT_VALUE = 8
FREE_ABSENCES = 16 << 20
ABSENCES_A_VALUE = 200


@dataclass(frozen=True)
class Batch:
    """The readings of one request. A row without a key is stamped when it is stored."""

    rows: NamedMatrix
    keys: Sequence[int | None]
    warnings: Sequence[str] = ()
    roles: dict[str, str] | None = None  # How each column of a file was read.

    @classmethod
    def of(cls, sent: ReadingTable | Sequence[NewReading], limits: Limits) -> Self:
        if isinstance(sent, ReadingTable):
            values = np.array(sent.rows, dtype=float).reshape(-1, len(sent.columns))
            return cls(NamedMatrix(tuple(sent.columns), values), sent.times or [None] * len(values))
        points = [reading.values for reading in sent]
        _check_absences(len(points), len(set().union(*points)), sum(map(len, points)))
        return cls(gather(points, limits), [reading.time for reading in sent])

    @classmethod
    def of_file(cls, table: Table) -> Self:
        assert table.times is not None
        keys = [key_of(moment) for moment in table.times.tolist()]
        return cls(NamedMatrix(table.names, table.values), keys, table.warnings, dict(table.roles))


@dataclass
class Outcome:
    """The readings of a batch by time, as they would now stand, and how each came to.

    Attributes:
        given: The tags that have a value in the batch.
        newest: The time after which readings are scored.
        amends: Whether the batch reaches back among the stored readings.
        ahead: The added readings that are dated too far ahead to be scored.
    """

    given: list[str]
    new_tags: list[str]
    newest: int
    amends: bool = False
    ahead: list[int] = field(default_factory=list)
    values: dict[int, Floats] = field(default_factory=dict)
    verdicts: dict[int, Verdict] = field(default_factory=dict)
    added: list[int] = field(default_factory=list)
    merged: set[int] = field(default_factory=set)
    repeated: int = 0
    conflicts: list[tuple[int, str]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def late(self) -> list[int]:
        return [key for key in self.added if key <= self.newest]


async def send(
    runtime: Runtime,
    name: str,
    batch: Batch,
    config: Config | None,
    key: RequestKey | None,
    verdicts: bool,
) -> Intake:
    """Give a batch to a monitor, which is made with `config`, if given, when it does not exist."""
    change = partial(take, batch=batch, limits=runtime.limits, verdicts=verdicts)
    long = len(batch.keys) > LONG_BATCH
    return await runtime.write(Monitor, name, change, create=config, request_key=key, long=long)


async def preview(runtime: Runtime, name: str, batch: Batch, config: Config) -> Intake:
    """What `send` would do."""
    compare = partial(_preview, batch=batch, now=time.time(), limits=runtime.limits)
    try:
        trial = await runtime.read(Monitor, name, Monitor.copy)
        return await runtime.browse(Monitor, name, partial(compare, trial))
    except NotFound:
        return await asyncio.to_thread(compare, Monitor.create(config), None)


def take(
    monitor: Monitor, transaction: Transaction, batch: Batch, limits: Limits, verdicts: bool
) -> Intake:
    """Store a batch, all or nothing, and return the answer to it."""
    history = transaction.history
    outcome = _compare(monitor, history, batch, transaction.now, limits)
    if outcome.new_tags:
        transaction.run(Command("tags", {"tags": outcome.new_tags}))
        history.put(TAGS, [json_record(0, monitor.tags)])
    alarms.name_alarms(history, sorted(outcome.verdicts.items()))
    journal = Journal(monitor, transaction)
    if outcome.added or outcome.merged:
        _judge(monitor, history, journal, outcome)
        if changed := [key for key in (*outcome.late, *outcome.merged) if key <= outcome.newest]:
            estimates.amend(monitor, transaction, Span(min(changed), max(changed)))
        _store(monitor, history, journal, outcome)
        journal.close()
    shown = [outcome.verdicts[key] for key in sorted(outcome.verdicts)]
    answer = _answer(monitor, batch, outcome, shown)
    return answer | {"verdicts": shown if verdicts else [], "alarms": [*journal.alarms.values()]}


def _preview(
    monitor: Monitor, history: History | None, batch: Batch, now: float, limits: Limits
) -> Intake:
    """A monitor that does not exist yet has no history."""
    outcome = _compare(monitor, history, batch, now, limits)
    keys = sorted(outcome.values)
    return _answer(monitor, batch, outcome, []) | {
        "rows": len(batch.keys),
        "start": iso(keys[0]) if keys else None,
        "end": iso(keys[-1]) if keys else None,
        "tags": outcome.given,
        "new_tags": outcome.new_tags,
        "roles": batch.roles,
    }


def _judge(monitor: Monitor, history: History, journal: Journal, outcome: Outcome) -> None:
    if monitor.ledger.newest is not None and outcome.newest < monitor.ledger.newest:
        journal.rewind(outcome.newest + 1)
    keys = sorted(set(outcome.added).difference(outcome.late, outcome.ahead))
    if keys:
        rows = NamedMatrix(tuple(monitor.tags), np.array([outcome.values[key] for key in keys]))
        judged = views.judge(monitor.process, keys, rows, journal.shelved)
        verdicts = journal.add_verdicts(judged)
        outcome.warnings += estimates.add(monitor, history, verdicts, rows.values)
        outcome.verdicts |= verdicts


def _store(monitor: Monitor, history: PendingHistory, journal: Journal, outcome: Outcome) -> None:
    ledger = monitor.ledger
    keys = sorted(outcome.merged.union(outcome.added))
    readings = [Reading(key, outcome.values[key], outcome.verdicts.get(key)) for key in keys]
    history.put(READINGS, reading_records(readings))
    runs = ledger.seen // trends.RUN
    ledger.seen += len(outcome.added)
    ledger.amendments += outcome.amends
    if keys[0] <= outcome.newest:
        journal.outdate("readings")
    if outcome.amends or ledger.seen // trends.RUN > runs:
        journal.summarize(Span(keys[0], keys[-1]), readings)


def _compare(
    monitor: Monitor, history: History | None, batch: Batch, now: float, limits: Limits
) -> Outcome:
    period = monitor.process.period
    newest = EARLIEST - 1 if monitor.ledger.newest is None else monitor.ledger.newest
    keys = _stamped(batch.keys, newest, period, now, limits)
    present = ~np.isnan(batch.rows.values)
    given = [str(batch.rows.names[column]) for column in np.flatnonzero(present.any(axis=0))]
    new_tags = _new_tags(monitor, given, len(keys), limits)
    tags = [*monitor.tags, *new_tags]
    # Each verdict names the tags that it goes without.
    names = sum(map(len, tags)) if monitor.process.baseline else 0
    _check_absences(len(keys), len(tags), int(present.sum()), names)
    last = None if history is None else history.last(READINGS)
    earlier = {key for key in keys if last and key <= last.key}
    stored = [] if history is None else revisions.readings_at(history, earlier)
    outcome = Outcome(given, new_tags, newest, amends=bool(earlier))
    for key, values, verdict in stored:
        outcome.values[key] = values
        if verdict is not None:
            outcome.verdicts[key] = verdict
    for key, row in zip(keys, Columns(tags).matrix(batch.rows), strict=True):
        if key in outcome.values:
            _merge(outcome, key, row, tags)
        else:
            outcome.values[key] = row
            outcome.added.append(key)
    if history is not None and outcome.late:
        outcome.newest = strays.resumed_after(history, outcome.late, newest, period, now)
    fresh = sorted(key for key in outcome.added if key > outcome.newest)
    outcome.ahead = strays.leaping(fresh, outcome.newest, period, now)
    return outcome


def _check_absences(rows: int, tags: int, values: int, characters: int = 0) -> None:
    """Refuse readings that are nearly all gaps, given the `characters` of all the tags' names."""
    absent = rows * tags - values
    cost = absent * (ABSENT_VALUE + characters / max(tags, 1))
    if cost > FREE_ABSENCES + ABSENCES_A_VALUE * values:
        raise TooLarge(
            f"These {rows:,} readings of {tags:,} tags hold {values:,} values, and lack "
            f"{absent:,}. Send the tags of one time together, as one reading, or send at most "
            f"{max(1, int(rows * FREE_ABSENCES / cost)):,} such readings in a request."
        )


def _answer(monitor: Monitor, batch: Batch, outcome: Outcome, verdicts: list[Verdict]) -> Intake:
    warnings = [*batch.warnings, *_order_warnings(outcome), *outcome.warnings]
    if outcome.new_tags and set(monitor.tags).difference(outcome.new_tags):
        warnings.append(f"New tags: {quoted(*outcome.new_tags)}.")
    warnings += _tag_warnings(monitor, outcome.given, verdicts)
    return {
        "accepted": len(outcome.added),
        "repeated": outcome.repeated,
        "merged": len(outcome.merged),
        "late": len(outcome.late) + len(outcome.ahead),
        "conflicts": len(outcome.conflicts),
        "verdicts": [],
        "alarms": [],
        "warnings": warnings,
    }


def _stamped(
    keys: Sequence[int | None], newest: int, period: float | None, now: float, limits: Limits
) -> list[int]:
    horizon = key_of(now) + round(min(limits.max_clock_skew_seconds, 1e9) * 1e6)
    for row, key in enumerate(keys):
        if key is not None and key > horizon:
            raise InputError(
                f"Row {row} is dated {iso(key)}, more than {limits.max_clock_skew_seconds:g} "
                f"seconds ahead of the server's clock, {iso(key_of(now))} "
                "(NEARWISE_MAX_CLOCK_SKEW_SECONDS). Check the sender's clock and time zone."
            )
        if key is not None and key < EARLIEST:
            raise InputError(f"Row {row} is dated {iso(key)}, before {iso(EARLIEST)}.")
    soon = key_of(now) + strays.margin(period)
    taken = (key for key in (key_of(now), newest, *keys) if key is not None and key <= soon)
    stamps = count(1 + max(taken))
    return [next(stamps) if key is None else key for key in keys]


def _new_tags(monitor: Monitor, given: list[str], rows: int, limits: Limits) -> list[str]:
    known = set(monitor.tags)
    new_tags = [tag for tag in given if tag not in known]
    width = len(known) + len(new_tags)
    if new_tags and width > limits.max_tags:
        raise InputError(
            f"The monitor would have {width:,} tags, and may have {limits.max_tags:,} "
            "(NEARWISE_MAX_TAGS). Give each unit of the plant a monitor of its own."
        )
    check_lengths("The tag", new_tags, limits)
    check_shape(rows, width, limits)
    return new_tags


def _merge(outcome: Outcome, key: int, row: Floats, tags: list[str]) -> None:
    """A time has one reading. A tag's first value for it stands."""
    (values,) = padded([outcome.values[key]], len(row))
    differs = ~np.isnan(row) & (row != values)
    fills = differs & np.isnan(values)
    outcome.conflicts += [(key, tags[column]) for column in np.flatnonzero(differs & ~fills)]
    outcome.repeated += not differs.any()
    if fills.any():
        outcome.values[key] = np.where(fills, row, values)
        outcome.merged.add(key)


def _order_warnings(outcome: Outcome) -> Iterator[str]:
    if late := outcome.late:
        yield (
            f"Late readings are stored but not scored: {len(late):,}, from {iso(min(late))}. "
            f"The monitor had reached {iso(outcome.newest)}. A rescore judges them."
        )
    if ahead := outcome.ahead:
        yield (
            f"Readings dated ahead of the others are stored but not scored: {len(ahead):,}, from "
            f"{iso(ahead[0])}. Check their sender's clock."
        )
    if outcome.conflicts:
        key, tag = outcome.conflicts[0]
        yield (
            f"Values that conflict with an earlier one for their time are not stored: "
            f"{len(outcome.conflicts):,}, the first for {tag!r} at {iso(key)}. "
            "To replace readings, delete them first."
        )


def _tag_warnings(monitor: Monitor, given: list[str], verdicts: list[Verdict]) -> Iterator[str]:
    if (baseline := monitor.process.baseline) is None:
        return
    known = {*baseline.tags, *baseline.inputs, *baseline.constant, *baseline.ignored}
    if unknown := [tag for tag in given if tag not in known]:
        config = monitor.config
        known = {tag for tag, how in config["treatments"].items() if how == "ignore"}
        known.add((config["running"] or {}).get("tag"))
        unknown = [tag for tag in unknown if tag not in known]
    frozen = dict.fromkeys(tag for verdict in verdicts for tag in verdict["frozen"])
    for finding, tags in (
        ("Not in the baseline, so stored but not scored", unknown),
        ("Frozen at one value", list(frozen)),
    ):
        if tags:
            yield f"{finding}: {quoted(*tags)}."
