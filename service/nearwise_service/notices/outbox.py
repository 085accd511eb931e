"""What one receiver has been told, as a resource: so it outlasts a worker, and all share it."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

from nearwise.snapshot import pack, unpack
from nearwise_service.notices.news import Heard
from nearwise_service.runtime.resource import Command, Resource, check_format

FORMAT = 1
LEASE_SECONDS = 45  # Longer than a receiver may take.
LONGEST_WAIT_SECONDS = 60
BURST = 5  # So many messages go at once, and then one in each `PACE_SECONDS`.
PACE_SECONDS = 60
ONCE_SECONDS = 86_400


@dataclass(frozen=True)
class Sending:
    """How sending goes. Times are epoch seconds.

    Attributes:
        since: When the receiver was first set. It hears of nothing earlier.
        turn: Counts the changes, so that of workers that saw one state only one acts on it.
        wait_until: No worker sends before this: another is at it, or it failed, or much was sent.
        paced_until: When the messages so far would have ended, had they all kept the pace.
        failures: Tries that have failed in a row, and `error` says how the last did.
        told: When the first of each item's `once` keys was sent.
    """

    since: float
    turn: int = 0
    wait_until: float = 0
    paced_until: float = 0
    messages: int = 0
    last_sent: float | None = None
    failures: int = 0
    failing_since: float | None = None
    error: str | None = None
    told: dict[str, float] = field(default_factory=dict)

    def is_due(self, now: float) -> bool:
        """A wait that is longer than any comes from a clock that has been set back."""
        return not 0 < self.wait_until - now <= 2 * LONGEST_WAIT_SECONDS

    def has_told(self, key: str, now: float) -> bool:
        return key in self.told and now < self.told[key] + ONCE_SECONDS

    def claimed(self, now: float) -> Self:
        return replace(self, wait_until=now + LEASE_SECONDS)

    def cleared(self) -> Self:
        return replace(self, failures=0, failing_since=None, error=None)

    def sent(self, now: float, keys: list[str]) -> Self:
        owed = min(max(self.paced_until - now, 0) + PACE_SECONDS, BURST * PACE_SECONDS)
        told = {key: time for key, time in self.told.items() if self.has_told(key, now)}
        return replace(
            self.cleared(),
            wait_until=now + owed - (BURST - 1) * PACE_SECONDS,
            paced_until=now + owed,
            messages=self.messages + 1,
            last_sent=now,
            told=told | dict.fromkeys(keys, now),
        )

    def failed(self, now: float, error: str) -> Self:
        return replace(
            self,
            wait_until=now + min(2**self.failures, LONGEST_WAIT_SECONDS),
            failures=self.failures + 1,
            failing_since=self.failing_since or now,
            error=error,
        )


class Outbox(Resource):
    """It is named by the receiver's number, and `heard` is by each monitor's incarnation.

    Both fields are replaced and never changed, so a query may keep them.
    """

    kind = "outbox"

    def __init__(self, delivery: Sending, heard: dict[str, Heard]) -> None:
        self.delivery = delivery
        self.heard = heard

    @classmethod
    def create(cls, settings: Mapping[str, Any]) -> Self:
        return cls(Sending(**settings), {})

    @classmethod
    def restore(cls, data: bytes) -> Self:
        header, _ = unpack(data)
        check_format(header["outbox"], FORMAT)
        outbox = cls.create(header["delivery"])
        outbox.apply(Command("change", header))
        return outbox

    def dump(self) -> bytes:
        return pack({"outbox": FORMAT, **change(self.delivery, self.heard).fields}, {})

    def apply(self, command: Command) -> None:
        self.delivery = Sending(**command.fields["delivery"])
        changes = {key: each and Heard(**each) for key, each in command.fields["heard"].items()}
        self.heard = {key: each for key, each in (self.heard | changes).items() if each}

    def summary(self) -> dict[str, Any]:
        return asdict(self.delivery)

    @property
    def nbytes(self) -> int:
        return 1_000 + 500 * len(self.heard)


def change(delivery: Sending, heard: Mapping[str, Heard | None]) -> Command:
    """An outbox's one command. None stands for a monitor that is gone."""
    changes = {key: each and asdict(each) for key, each in heard.items()}
    return Command("change", {"delivery": asdict(delivery), "heard": changes})
