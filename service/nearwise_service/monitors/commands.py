"""What people do to a monitor: make it, acknowledge, shelve, and delete readings."""

from nearwise import OnlineLDML
from nearwise.data.times import iso
from nearwise.errors import InputError
from nearwise_service.errors import Conflict, TooLarge
from nearwise_service.monitors import alarms, remarks, revisions
from nearwise_service.monitors.descriptions import describe
from nearwise_service.monitors.journal import Journal
from nearwise_service.monitors.records import READINGS
from nearwise_service.monitors.resource import Config, Monitor
from nearwise_service.monitors.sensors import estimates
from nearwise_service.runtime.commit import Transaction
from nearwise_service.runtime.limits import check_lengths
from nearwise_service.schemas.monitors.answers import Alarm, Deleted, Description
from nearwise_service.schemas.monitors.requests import MonitorSettings, Shelving
from nearwise_service.schemas.monitors.times import Span, key_of
from nearwise_service.settings import Limits


def checked(settings: MonitorSettings, limits: Limits) -> Config:
    """The settings that a request has given, in the form in which a monitor gives them back."""
    for name, tags in (("treatments", settings.treatments), ("inputs", settings.inputs)):
        if len(tags) > limits.max_tags:
            raise InputError(f"{name} may name {limits.max_tags:,} tags (NEARWISE_MAX_TAGS).")
    switch = settings.running and settings.running.tag
    check_lengths("The tag", [*settings.treatments, *settings.inputs, switch], limits)
    given = settings.model_dump(exclude_unset=True)
    complete = Monitor.create({"retention_days": None} | given).config
    return {name: complete[name] for name in given}


def confirm(monitor: Monitor, transaction: Transaction, config: Config) -> tuple[bool, Description]:
    """Answer a PUT: whether it has made the monitor, and the monitor's state."""
    for name, value in monitor.config.items():
        if config[name] != value:
            raise Conflict(
                f"The monitor exists, with {name} {value!r:.200} and not {config[name]!r:.200}. "
                "PATCH changes that, and keeps the history and the labels."
            )
    return transaction.created, describe(monitor)


def acknowledge(monitor: Monitor, transaction: Transaction, id: int) -> Alarm:
    """Note that a person has seen an alarm's time, up to the newest reading."""
    ledger = monitor.ledger
    # An open alarm may outlast its record's retention.
    still_open = (alarm for alarm in ledger.open_alarms if alarm["id"] == id)
    alarm = next(still_open, None) or alarms.find(transaction.history, id)
    if alarm["acknowledged"]:
        return alarm
    journal = Journal(monitor, transaction)
    remarks.acknowledge(transaction.history, alarm["kind"], remarks.on_alarm(alarm, ledger.newest))
    journal.announce(alarm | {"acknowledged": True})
    journal.close()
    return journal.alarms[id]


def shelve(monitor: Monitor, transaction: Transaction, shelving: Shelving) -> Description:
    now = key_of(transaction.now)
    if shelving.until <= now:
        raise InputError(
            f"Shelving cannot end at {iso(shelving.until)}, which is past: it is {iso(now)}."
        )
    monitor.ledger.shelved = {"until": iso(shelving.until), "reason": shelving.reason}
    journal = Journal(monitor, transaction)
    journal.add_event("shelved", monitor.ledger.shelved)
    journal.close()
    return describe(monitor)


def unshelve(monitor: Monitor, transaction: Transaction) -> Description:
    if monitor.ledger.shelved is not None:
        monitor.ledger.shelved = monitor.ledger.shelved | {"until": iso(0)}
        Journal(monitor, transaction).close()
    return describe(monitor)


def delete_readings(monitor: Monitor, transaction: Transaction, span: Span) -> Deleted:
    """Delete readings, with their values in alarms and events.

    If the newest goes, the stream starts again after the newest that is left.
    """
    newest = monitor.ledger.newest
    count = transaction.history.count(READINGS, *span)
    journal = Journal(monitor, transaction)
    if newest is not None and span.start <= newest <= span.end:
        journal.rewind(span.start)
    elif not count:
        return {"deleted": 0}
    journal.erase(span)
    transaction.history.delete(READINGS, *span)
    revisions.replace(transaction.history, span)
    estimates.amend(monitor, transaction, span, deleted=True)
    journal.summarize(span)
    if monitor.rescore is not None:
        transaction.run(monitor.rescore.afresh().command())
    journal.outdate("readings")
    journal.close()
    return {"deleted": count}


def require_room(monitor: Monitor, limits: Limits, more: int, memory: int | None = None) -> None:
    library = OnlineLDML(memory=memory or monitor.process.parameters.memory)
    needed = monitor.nbytes + more + library.max_nbytes(len(monitor.tags))
    if needed > limits.max_resource_bytes:
        raise TooLarge(
            f"The monitor could grow to {needed:,} bytes, and may hold "
            f"{limits.max_resource_bytes:,} (NEARWISE_MAX_RESOURCE_BYTES). "
            "Delete labels, choose shorter ranges, or lower its memory."
        )
