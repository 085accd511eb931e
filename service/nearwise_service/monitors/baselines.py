"""Fit a baseline beside the monitor's queue, and then set it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import cast

import numpy as np

from nearwise.data.times import iso
from nearwise.errors import InputError
from nearwise.monitor import Baseline, MonitorSettings, fit_baseline, rows_needed
from nearwise.snapshot import pack
from nearwise_service.errors import NotFound
from nearwise_service.monitors import descriptions
from nearwise_service.monitors.commands import require_room
from nearwise_service.monitors.journal import Journal
from nearwise_service.monitors.records import BASELINES, READINGS, sealed, stored_tags
from nearwise_service.monitors.resource import KEPT_BASELINES, Config, Monitor, Rescore
from nearwise_service.monitors.stretches import (
    ReadingSeries,
    as_fields,
    as_tables,
    kept_stretches,
    merged,
    read_stretches,
)
from nearwise_service.runtime.commit import Transaction
from nearwise_service.runtime.registry import Runtime
from nearwise_service.runtime.resource import Command
from nearwise_service.runtime.retries import RequestKey
from nearwise_service.schemas.monitors.answers import BaselineBrief, Description, FittedBaseline
from nearwise_service.schemas.monitors.times import ALWAYS, Span, joined, key_of
from nearwise_service.settings import Limits
from nearwise_service.store import History


@dataclass(frozen=True)
class BaselineChoice:
    """A baseline's readings: new `ranges`, and those of the baseline whose id is `earlier`.

    With `without`, they are those of the baseline in force, less its range at that index.
    """

    ranges: Sequence[Span] = ()
    earlier: int | None = None
    without: int | None = None


@dataclass(frozen=True)
class Fit:
    """A baseline that has been fitted, and what is to be stored with it.

    Attributes:
        spans: Its ranges, which hold so many `readings`.
        period: The usual seconds between its rows.
        rows: Those rows, kept so that it can be set again when its readings are gone.
        later: How many readings are stored after it.
        passed_over: Whether readings that are not its own are stored before its end.
    """

    baseline: Baseline
    spans: list[Span]
    readings: int
    period: float
    rows: bytes
    later: int
    passed_over: bool

    @property
    def afterwards(self) -> Span:
        """What a monitor's first baseline judges."""
        return Span(self.spans[-1].end + 1, ALWAYS.end)


async def fit(runtime: Runtime, name: str, choice: BaselineChoice) -> Fit:
    """Fit the chosen readings, and change nothing."""
    settings, known = await runtime.read(
        Monitor, name, lambda monitor: (monitor.process.parameters, monitor.baselines)
    )
    return await runtime.work(Monitor, name, partial(fit_choice, choice, settings, known))


def fit_choice(
    choice: BaselineChoice,
    settings: MonitorSettings,
    known: Sequence[BaselineBrief],
    history: History,
) -> Fit:
    tags = stored_tags(history)
    earlier_spans, id = _earlier_ranges(known, choice)
    spans = joined([*choice.ranges, *earlier_spans])
    earlier = [] if id is None else kept_stretches(history, id, tags, earlier_spans)
    asked = joined(choice.ranges) if earlier else spans
    stretches = read_stretches(history, asked, len(tags))
    stretches = merged([*stretches, *earlier, *_expired(known, history, asked, tags)], len(tags))
    for span in asked:
        kept = any(span.overlaps(each.span) for each in stretches)
        if not kept and history.first(READINGS, *span) is None:
            raise InputError(
                f"No readings are stored from {span}. A baseline of this monitor needs at least "
                f"{rows_needed(len(tags))} rows: send them first, or choose another range."
            )
    if not stretches:
        raise InputError(f"Give ranges with at least {rows_needed(len(tags))} rows in all.")
    times = [each.times for each in stretches]
    stored = sum(history.count(READINGS, *span) for span in spans)
    return Fit(
        baseline=fit_baseline(as_tables(stretches, tags), times, settings),
        spans=spans,
        readings=max(stored, sum(map(len, times))),
        period=float(np.median(np.diff(np.concatenate(times)))),
        rows=pack(*as_fields(stretches, tags)),
        later=history.count(READINGS, spans[-1].end + 1),
        passed_over=history.count(READINGS, end=spans[-1].end) > stored,
    )


def adopt(monitor: Monitor, transaction: Transaction, fit: Fit, limits: Limits) -> FittedBaseline:
    """Put a fit in force. A monitor's first also begins a rescore of the readings after it."""
    is_first = monitor.process.baseline is None
    baseline = _under(monitor.process.parameters, fit.baseline)
    brief = BaselineBrief(
        id=1 if is_first else monitor.baselines[-1]["id"] + 1,
        time=iso(key_of(transaction.now)),
        ranges=[span.to_json() for span in fit.spans],
        limit=baseline.limit,
        readings=fit.readings,
        rows=baseline.rows,
        period=fit.period,
        current=False,
    )
    journal = Journal(monitor, transaction)
    _set(monitor, transaction, baseline, brief, limits)
    transaction.history.put(BASELINES, [sealed(brief["id"], fit.rows)])
    transaction.history.delete(BASELINES, end=brief["id"] - KEPT_BASELINES)
    if not is_first or fit.passed_over:
        journal.outdate("baseline")
    journal.close()
    start, end = fit.afterwards
    if is_first and transaction.history.first(READINGS, start) is not None:
        transaction.run(Rescore(warm_up=start, start=start, end=end, total=fit.later).command())
    shown = descriptions.baseline(monitor)
    assert shown is not None
    return cast(FittedBaseline, {**shown, "judged": fit.later if is_first else 0})


async def change_settings(
    runtime: Runtime, name: str, changes: Config, key: RequestKey | None
) -> Description:
    """Change some settings. If the baseline rests on them, it is fitted again."""
    parameters = {name: value for name, value in changes.items() if name != "retention_days"}

    def present(monitor: Monitor) -> tuple[MonitorSettings, Baseline | None, int]:
        process = monitor.process
        in_force = monitor.baselines[-1]["id"] if monitor.baselines else 0
        return process.parameters.changed(**parameters), process.baseline, in_force

    settings, refitted, refitted_id = await runtime.read(Monitor, name, present)
    if refitted is not None and not refitted.fits(settings):
        refit = refitted.refit
        refitted = await runtime.work(Monitor, name, lambda _: refit(settings))

    def commit(monitor: Monitor, transaction: Transaction) -> Description:
        settings, baseline, id = present(monitor)
        if monitor.config | changes == monitor.config:
            return descriptions.describe(monitor)
        require_room(monitor, runtime.limits, 0, settings.memory)
        journal = Journal(monitor, transaction)
        judges_differently = settings != monitor.process.parameters
        if baseline is not None and not baseline.fits(settings):
            ready = refitted if refitted is not None and id == refitted_id else baseline
            _set(monitor, transaction, _under(settings, ready), None, runtime.limits)
        transaction.run(Command("configure", changes))
        if judges_differently:
            journal.outdate("settings")
        journal.close()
        return descriptions.describe(monitor)

    return await runtime.write(Monitor, name, commit, request_key=key)


def _under(settings: MonitorSettings, baseline: Baseline) -> Baseline:
    """If another change has overtaken the fit, which is rare, readings wait for a second one."""
    return baseline if baseline.fits(settings) else baseline.refit(settings)


def _set(
    monitor: Monitor,
    transaction: Transaction,
    baseline: Baseline,
    brief: BaselineBrief | None,
    limits: Limits,
) -> None:
    """The command holds the fit, so that replay fits nothing."""
    old = monitor.process.baseline
    require_room(monitor, limits, baseline.nbytes - (0 if old is None else old.nbytes))
    monitor.set_baseline(baseline, brief)
    monitor.ledger.state = "no_data"
    monitor.ledger.misplaced = []
    state, arrays = baseline.to_state()
    transaction.log(Command("baseline", {"state": state, "brief": brief}, arrays))


def _earlier_ranges(
    known: Sequence[BaselineBrief], choice: BaselineChoice
) -> tuple[list[Span], int | None]:
    """The ranges that a choice takes from an earlier baseline, and that baseline's id."""
    if choice.without is not None:
        spans = list(map(Span.of, known[-1]["ranges"])) if known else []
        if choice.without >= len(spans):
            raise NotFound(f"The baseline has {len(spans)} ranges, which are counted from 0.")
        if len(spans) == 1:
            raise InputError("That is the baseline's only range. Set another baseline instead.")
        del spans[choice.without]
        return spans, known[-1]["id"]
    if choice.earlier is None:
        return [], None
    for brief in known:
        if brief["id"] == choice.earlier:
            return list(map(Span.of, brief["ranges"])), choice.earlier
    raise NotFound(f"The monitor has no baseline {choice.earlier}. GET /baselines lists them.")


def _expired(
    known: Sequence[BaselineBrief], history: History, spans: Sequence[Span], tags: Sequence[str]
) -> list[ReadingSeries]:
    """The rows that baselines have kept of some spans, from before the oldest stored reading."""
    oldest = history.first(READINGS)
    end = ALWAYS.end if oldest is None else oldest.key - 1
    gone = [Span(span.start, min(span.end, end)) for span in spans if span.start <= end]
    stretches: list[ReadingSeries] = []
    for brief in known:
        if any(Span.of(each).overlaps(span) for each in brief["ranges"] for span in gone):
            kept = kept_stretches(history, brief["id"], tags, gone)
            stretches = merged([*stretches, *kept], len(tags))
    return stretches
