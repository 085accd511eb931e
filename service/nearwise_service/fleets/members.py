"""Do one thing to every member of a fleet. Each member commits by itself."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import suppress
from copy import copy
from itertools import chain
from typing import Any, NamedTuple, TypeVar, cast

from nearwise.data.messages import quoted
from nearwise.errors import InputError
from nearwise_service.errors import Busy, Conflict, Damaged, NotFound, Refusal, Unavailable
from nearwise_service.fleets.resource import LONGEST_NAME, Fleet, fleet_of
from nearwise_service.formats.reader import MOST_ASSETS
from nearwise_service.monitors import alarms, descriptions, intake
from nearwise_service.monitors.resource import Config, Monitor, default_config
from nearwise_service.runtime.cleaning import summaries
from nearwise_service.runtime.commit import Transaction
from nearwise_service.runtime.limits import check_lengths
from nearwise_service.runtime.registry import Runtime
from nearwise_service.runtime.resource import Command
from nearwise_service.runtime.retries import RequestKey
from nearwise_service.schemas.fleets import (
    Failure,
    FleetBrief,
    FleetState,
    MemberIntake,
    MemberState,
    monitor_of,
)
from nearwise_service.schemas.monitors.answers import Intake, MonitorBrief, Standing
from nearwise_service.store import History, Store

T = TypeVar("T")

AT_ONCE = 4  # Members that one request works on, so that it leaves threads for others.
WORST_FIRST = ("alarm", "drift", "no_data", "no_baseline", "normal", "off")


class StoredMonitor(NamedTuple):
    """A monitor as the store has it, which can be read without loading it."""

    name: str
    summary: Mapping[str, Any]
    history: History

    def standing(self) -> Standing:
        alarm = None
        if self.summary["alarm"] is not None:
            with suppress(NotFound):  # Its record may have expired.
                alarm = alarms.find(self.history, self.summary["alarm"])
        return descriptions.standing(self.summary, alarm)


def stored(store: Store) -> dict[str | None, list[StoredMonitor]]:
    """All monitors by their fleets, and under None those of no fleet."""
    found: dict[str | None, list[StoredMonitor]] = {
        name: [] for name, *_ in summaries(store, Fleet)
    }
    groups = defaultdict(list, found)
    for name, incarnation, summary in summaries(store, Monitor):
        fleet = fleet_of(name)
        monitor = StoredMonitor(name, summary, store.history(incarnation))
        groups[fleet if fleet in found else None].append(monitor)
    return groups


async def survey(
    runtime: Runtime,
    name: str,
    query: Callable[[Fleet, list[StoredMonitor]], T],
    *,
    long: bool = False,
) -> T:
    """Run a query, in a thread, on a fleet and its members."""
    fleet = await runtime.read(Fleet, name, copy, quick=True)
    return await runtime.survey(lambda store: query(fleet, stored(store)[name]), long=long)


async def first_config(runtime: Runtime, monitor: str) -> Config:
    """The settings that a new monitor of this name starts from: its fleet's, if it has one."""
    if fleet := fleet_of(monitor):
        with suppress(NotFound):
            return await runtime.read(Fleet, fleet, lambda own: own.config, quick=True)
    return default_config()


def monitors(store: Store) -> list[MonitorBrief]:
    """How every monitor stands, whether or not it is of a fleet, by name."""
    everyone = sorted(chain(*stored(store).values()), key=lambda monitor: monitor.name)
    return [{"name": monitor.name, **monitor.standing()} for monitor in everyone]


def briefs(store: Store) -> list[FleetBrief]:
    return [
        {"name": name, "states": Counter(member.summary["state"] for member in members)}
        for name, members in stored(store).items()
        if name is not None
    ]


async def describe(runtime: Runtime, name: str, failed: Iterable[Failure] = ()) -> FleetState:
    def state(fleet: Fleet, members: list[StoredMonitor]) -> FleetState:
        shown = sorted((_state(fleet, member) for member in members), key=_rank)
        return {"name": name, "config": fleet.config, "members": shown, "failed": list(failed)}

    return await survey(runtime, name, state)


async def create(runtime: Runtime, name: str, config: Config, key: RequestKey | None) -> bool:
    """Make a fleet unless it exists with these settings, and tell whether that was done."""
    if "." in name or len(name) > LONGEST_NAME:
        raise InputError(
            f"A fleet's name has no dot, and at most {LONGEST_NAME} characters, since its monitors "
            "are named FLEET.ASSET."
        )
    loners = (await runtime.survey(stored))[None]
    if taken := [each.name for each in loners if fleet_of(each.name) == name]:
        raise Conflict(
            f"Monitors exist that would become members of this fleet: {quoted(*taken)}. Choose "
            "another name. A monitor joins a fleet when it is renamed to FLEET.ASSET."
        )

    def confirm(fleet: Fleet, transaction: Transaction) -> bool:
        if differing := [setting for setting in config if fleet.config[setting] != config[setting]]:
            raise Conflict(
                f"The fleet exists, with other {quoted(*differing)}. PATCH changes that."
            )
        return transaction.created

    return await runtime.write(Fleet, name, confirm, create=config, request_key=key)


async def change(runtime: Runtime, name: str, key: RequestKey | None = None, **fields: Any) -> None:
    """Store some of a fleet's `config`, or some `assets`."""
    command = Command("change", fields)
    await runtime.write(Fleet, name, lambda _, commit: commit.run(command), request_key=key)


async def delete(runtime: Runtime, name: str, key: RequestKey | None) -> None:
    """The members go first, so that a deletion which is cut short can be asked for again."""
    for member in (await runtime.survey(stored))[name]:
        with suppress(NotFound):
            await runtime.delete(Monitor, member.name, key)
    await runtime.delete(Fleet, name, key)


async def on_each(
    runtime: Runtime, name: str, act: Callable[[str], Awaitable[T]]
) -> tuple[Fleet, dict[str, T], list[Failure]]:
    """Act on every member. Give the fleet, the results by monitor, and those that refused."""
    fleet, names = await survey(runtime, name, lambda fleet, all: (fleet, [m.name for m in all]))
    done, errors = await attempt(names, act)
    return fleet, done, [{**fleet.member(each), "error": str(errors[each])} for each in errors]


async def send(
    runtime: Runtime,
    name: str,
    batches: Mapping[str, intake.Batch],
    key: RequestKey | None,
    *,
    verdicts: bool,
    preview: bool,
) -> list[MemberIntake]:
    """Give each asset its batch. If any is refused, the others are still stored."""
    if len(batches) > MOST_ASSETS:
        raise InputError(
            f"The readings name {len(batches):,} assets, such as {quoted(*batches, most=3)}, and a "
            f"request may have {MOST_ASSETS:,}. Check that these are the names of units."
        )
    check_lengths("The asset", list(batches), runtime.limits)
    assets = {monitor_of(name, asset): asset for asset in batches}
    try:
        fleet = await runtime.read(Fleet, name, copy, quick=True)
    except NotFound:
        fleet = Fleet.create(default_config())
        if not preview:
            await create(runtime, name, fleet.config, None)
    unknown = {
        each: asset for each, asset in assets.items() if fleet.member(each)["asset"] != asset
    }
    if unknown and not preview:
        await change(runtime, name, assets=unknown)

    def take(monitor: str) -> Awaitable[Intake]:
        batch = batches[assets[monitor]]
        if preview:
            return intake.preview(runtime, monitor, batch, fleet.config)
        return intake.send(runtime, monitor, batch, fleet.config, key, verdicts)

    done, errors = await attempt(assets, take)
    if errors:
        # A sender tries again after an error that may pass, so one of those is the one to give.
        first = max(errors, key=lambda each: isinstance(errors[each], Busy | Unavailable))
        others = f" Those of the other {len(done):,} are stored." if done and not preview else ""
        raise type(errors[first])(
            f"The readings of {quoted(*map(assets.get, errors))} were not taken.{others} "
            f"For {assets[first]!r}: {errors[first]}"
        )
    return [
        cast(MemberIntake, {"asset": assets[monitor], "monitor": monitor, **answer})
        for monitor, answer in done.items()
    ]


async def attempt(
    monitors: Iterable[str], act: Callable[[str], Awaitable[T]]
) -> tuple[dict[str, T], dict[str, Exception]]:
    """Act on a few monitors at a time. Give the results and the refusals, by monitor."""
    turns = asyncio.Semaphore(AT_ONCE)
    done = {}
    errors: dict[str, Exception] = {}

    async def take_turn(monitor: str) -> None:
        async with turns:
            try:
                done[monitor] = await act(monitor)
            except (InputError, Refusal, Unavailable, Damaged) as error:
                errors[monitor] = error

    await asyncio.gather(*map(take_turn, monitors))
    return dict(sorted(done.items())), dict(sorted(errors.items()))


def _state(fleet: Fleet, member: StoredMonitor) -> MemberState:
    return {**fleet.member(member.name), **member.standing()}


def _rank(member: MemberState) -> tuple[int, float]:
    return WORST_FIRST.index(member["state"]), -(member["severity"] or 0)
