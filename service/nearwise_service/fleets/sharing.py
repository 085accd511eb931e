"""A fault that is taught on one member of a fleet is adopted by the others.

A member's summary stands for what it teaches, and for what its fleet taught when it last adopted.
Any worker compares the two, and brings those that are behind up to date. So nothing is lost by a
kill, and a new member or a renamed monitor needs no case of its own.
"""

import asyncio
import hashlib
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial

from nearwise.errors import InputError
from nearwise.monitor import Signature
from nearwise_service.errors import Damaged, Refusal, Unavailable
from nearwise_service.fleets import members
from nearwise_service.fleets.resource import Fleet
from nearwise_service.monitors.journal import Journal
from nearwise_service.monitors.resource import Monitor
from nearwise_service.runtime.commit import Transaction
from nearwise_service.runtime.registry import Runtime
from nearwise_service.runtime.resource import Command
from nearwise_service.schemas.monitors.answers import AdoptedLabel

logger = logging.getLogger("nearwise")

POLL_SECONDS = 2.0

Taught = tuple[AdoptedLabel, Signature]


async def share(runtime: Runtime) -> None:
    """Keep every fleet's faults shared, until cancelled."""
    while True:
        await asyncio.sleep(POLL_SECONDS)
        with _trying_again("The fleets"):
            if await runtime.summaries(Fleet):
                await catch_up(runtime)


async def catch_up(runtime: Runtime) -> None:
    for fleet, monitors in (await runtime.survey(members.stored)).items():
        await _share_among(runtime, monitors, is_fleet=fleet is not None)


async def _share_among(
    runtime: Runtime, monitors: list[members.StoredMonitor], *, is_fleet: bool
) -> None:
    teachers = {
        name: (history.incarnation, summary["teaches"])
        for name, summary, history in monitors
        if is_fleet and summary.get("teaches") is not None
    }
    as_of = hashlib.sha256(ascii(teachers).encode()).hexdigest()[:16] if teachers else None
    behind = [each.name for each in monitors if each.summary.get("adopted_as_of") != as_of]
    taught: list[Taught] = []
    for name in teachers if behind else ():
        with suppress(Damaged):  # The others go on without what it taught.
            teacher = await runtime.read(Monitor, name, Monitor.copy)
            taught += await asyncio.to_thread(_signatures, name, teacher)

    async def adopt(name: str) -> None:
        others = [each for each in taught if each[0]["monitor"] != name]
        with _trying_again(f"The monitor {name!r}"):
            await runtime.write(Monitor, name, partial(_adopt, taught=others, as_of=as_of))

    await members.attempt(behind, adopt)


def _signatures(name: str, monitor: Monitor) -> list[Taught]:
    taught = []
    for id, label in monitor.labels.items():
        if label["label"] is not None:
            signature = monitor.process.signature(id)
            shown = AdoptedLabel(
                label=label["label"], monitor=name, label_id=id, digest=signature.digest[:16]
            )
            taught.append((shown, signature))
    return taught


def _adopt(
    monitor: Monitor, transaction: Transaction, taught: Sequence[Taught], as_of: str | None
) -> None:
    journal = Journal(monitor, transaction)
    version = monitor.version
    wanted = [label for label, _ in taught]
    for id in [id for id, label in monitor.adopted.items() if label not in wanted]:
        transaction.run(Command("disown", {"id": id}))
    for label, signature in taught:
        if label not in monitor.adopted.values():
            header, arrays = signature.to_state()
            with suppress(InputError):  # The two have too few tags in common.
                transaction.run(Command("adopt", {"label": label, "signature": header}, arrays))
    transaction.run(Command("adopted_as_of", {"as_of": as_of}))
    if monitor.version != version:
        journal.outdate("labels")
    journal.close()


@contextmanager
def _trying_again(who: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        expected = isinstance(error, Refusal | Unavailable | Damaged)
        logger.warning("%s must wait for shared faults. %s", who, error, exc_info=not expected)
