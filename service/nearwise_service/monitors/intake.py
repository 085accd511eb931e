"""Take readings in: score the new, store the late, and merge the repeated."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count, islice

import numpy as np

from nearwise._inputs.features import Block, Columns
from nearwise._inputs.messages import quoted
from nearwise._inputs.times import iso
from nearwise.errors import InputError
from nearwise_service.monitors.journal import Journal
from nearwise_service.monitors.records import (
    READINGS,
    TAGS,
    Floats,
    Json,
    Reading,
    json_record,
    table,
)
from nearwise_service.monitors.reports import most_readings
from nearwise_service.monitors.resource import Monitor
from nearwise_service.monitors.times import EARLIEST, key_of, seconds
from nearwise_service.runtime.commit import Transaction
from nearwise_service.runtime.limits import check_lengths, check_shape
from nearwise_service.runtime.resource import Command
from nearwise_service.settings import Limits


@dataclass(frozen=True)
class Batch:
    """The readings of one request. A row without a key is stamped when it is stored."""

    block: Block
    keys: Sequence[int | None]
    warnings: Sequence[str] = ()


@dataclass
class Outcome:
    """The readings of a batch by time, as they now stand, and how each came to."""

    readings: dict[int, Reading] = field(default_factory=dict)
    added: list[int] = field(default_factory=list)
    merged: set[int] = field(default_factory=set)
    repeated: int = 0
    conflicts: list[tuple[int, str]] = field(default_factory=list)


def take(
    monitor: Monitor, transaction: Transaction, batch: Batch, limits: Limits, verdicts: bool
) -> Json:
    """Store a batch, all or nothing, and return the answer to it."""
    keys = _stamped(batch.keys, monitor.ledger.newest, transaction.now, limits)
    present = np.flatnonzero(~np.isnan(batch.block.values).all(axis=0))
    given = [str(batch.block.names[column]) for column in present]
    new_tags = _new_tags(monitor, given, len(keys), limits)
    tags = [*monitor.tags, *new_tags]
    rows = Columns(tags).matrix(batch.block)
    newest = EARLIEST - 1 if monitor.ledger.newest is None else monitor.ledger.newest
    stored = transaction.history.get_many(READINGS, {key for key in keys if key <= newest})
    outcome = Outcome({key: Reading.of(record) for key, record in stored.items()})
    for key, row in zip(keys, rows, strict=True):
        _merge(outcome, key, row, tags)

    if new_tags:
        transaction.run(Command("tags", {"tags": new_tags}))
        transaction.history.put(TAGS, [json_record(0, tags)])
    late = [key for key in outcome.added if key <= newest]
    journal = Journal(monitor, transaction)
    _score(monitor, journal, outcome.readings, sorted(set(outcome.added).difference(late)))
    changed = sorted(outcome.merged.union(outcome.added))
    transaction.history.put(READINGS, (outcome.readings[key].record() for key in changed))
    if outcome.added:
        monitor.ledger.seen += len(outcome.added)
        journal.close()

    in_order = (outcome.readings[key] for key in sorted(outcome.readings))
    judged = [reading.verdict for reading in in_order if reading.verdict]
    warnings = [*batch.warnings, *_order_warnings(outcome, late, newest)]
    if new_tags and len(new_tags) < len(tags):
        warnings.append(f"New tags: {quoted(*new_tags)}.")
    warnings += _tag_warnings(monitor, batch.block, given, judged)
    return {
        "accepted": len(outcome.added),
        "repeated": outcome.repeated,
        "merged": len(outcome.merged),
        "late": len(late),
        "conflicts": len(outcome.conflicts),
        "verdicts": judged if verdicts else [],
        "alarms": list(journal.alarms.values()),
        "warnings": warnings,
    }


def judge_stored(
    monitor: Monitor, transaction: Transaction, after: int, limits: Limits
) -> tuple[int, list[str]]:
    """Judge the readings that are stored after a time. Returns their count, and warnings."""
    history, most = transaction.history, most_readings(len(monitor.tags), limits)
    records = list(islice(history.scan(READINGS, after + 1, reverse=True), most + 1))
    if not records:
        return 0, []
    warnings = [f"Only the newest {most:,} stored readings are judged."] * (len(records) > most)
    records = records[:most][::-1]
    readings = {record.key: Reading.of(record) for record in records}
    journal = Journal(monitor, transaction)
    monitor.process.restart()
    _score(monitor, journal, readings, list(readings), live=False)
    history.put(READINGS, (reading.record() for reading in readings.values()))
    journal.close()
    return len(records), warnings


def _stamped(
    keys: Sequence[int | None], newest: int | None, now: float, limits: Limits
) -> list[int]:
    horizon = key_of(now) + round(min(limits.max_clock_skew_seconds, 1e9) * 1e6)
    for row, key in enumerate(keys):
        if key is not None and key > horizon:
            raise InputError(
                f"Row {row} is dated {iso(key)}, more than {limits.max_clock_skew_seconds:g} "
                f"seconds ahead of the server's clock, {iso(key_of(now))} "
                "(NEARWISE_MAX_CLOCK_SKEW_SECONDS). It would make the right readings late. "
                "Check the sender's clock and time zone."
            )
        if key is not None and key < EARLIEST:
            raise InputError(f"Row {row} is dated {iso(key)}, before {iso(EARLIEST)}.")
    stamps = count(1 + max(key for key in (key_of(now), newest, *keys) if key is not None))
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
    known = outcome.readings.get(key)
    if known is None:
        outcome.readings[key] = Reading(key, row, None)
        outcome.added.append(key)
        return
    values = np.full(len(row), np.nan)
    values[: len(known.values)] = known.values
    differs = ~np.isnan(row) & (row != values)
    fills = differs & np.isnan(values)
    outcome.conflicts += [(key, tags[column]) for column in np.flatnonzero(differs & ~fills)]
    outcome.repeated += not differs.any()
    if fills.any():
        outcome.readings[key] = known._replace(values=np.where(fills, row, values))
        outcome.merged.add(key)


def _score(
    monitor: Monitor,
    journal: Journal,
    readings: dict[int, Reading],
    keys: list[int],
    *,
    live: bool = True,
) -> None:
    rows = table(monitor.tags, [readings[key].values for key in keys])
    verdicts = monitor.process.observe_each(rows, list(map(seconds, keys)))
    for key, verdict in zip(keys, verdicts, strict=True):
        readings[key] = readings[key]._replace(verdict=journal.add_verdict(key, verdict, live=live))


def _order_warnings(outcome: Outcome, late: list[int], newest: int) -> Iterator[str]:
    if late:
        yield (
            f"Late readings are stored but not scored: {len(late):,}, from {iso(min(late))}. "
            f"The monitor had reached {iso(newest)}."
        )
    if outcome.conflicts:
        key, tag = outcome.conflicts[0]
        yield (
            f"Values that conflict with an earlier one for their time are not stored: "
            f"{len(outcome.conflicts):,}, the first for {tag!r} at {iso(key)}. "
            "To replace readings, delete them first."
        )


def _tag_warnings(
    monitor: Monitor, block: Block, given: list[str], verdicts: list[Json]
) -> Iterator[str]:
    if (baseline := monitor.process.baseline) is None:
        return
    ignored = (tag for tag, how in monitor.config["treatments"].items() if how == "ignore")
    constant = set(baseline.constant)
    known = {*baseline.tags, *constant, *baseline.ignored, *ignored}
    moved = [
        tag
        for tag, column in zip(map(str, block.names), block.values.T, strict=True)
        if tag in constant
        and not np.isclose(column[~np.isnan(column)], monitor.medians[tag], 1e-9, 0).all()
    ]
    frozen = dict.fromkeys(tag for verdict in verdicts for tag in verdict["frozen"])
    for finding, tags in (
        ("Not in the baseline, so stored but not scored", [t for t in given if t not in known]),
        ("Constant in the baseline and so not scored, but now moved", moved),
        ("Frozen at one value", list(frozen)),
    ):
        if tags:
            yield f"{finding}: {quoted(*tags)}."
