"""How often each tag comes, by its sender's clock, which tells whether a row is still to get it."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from nearwise_service.bridges.values import MOST_TAGS, SECOND

PATIENCE = 15 * SECOND  # Longer than the 10 s between Telegraf's flushes.
JITTER = 0.25  # Of a step. A tag whose steps differ by more comes on change, and is not waited for.


@dataclass
class Pace:
    """A tag's last message. Times are in microseconds.

    Attributes:
        time: The time that it gave.
        value: Its value.
        step: How long after the one before it was dated.
        is_steady: Whether the next can be expected a step later.
        repeated_at: When the sender last repeated a value with its old time.
    """

    time: int
    value: float | None
    step: int | None = None
    is_steady: bool = True
    repeated_at: int | None = None


class Paces:
    def __init__(self) -> None:
        self.by_tag: dict[str, Pace] = {}

    def note(self, tag: str, time: int, value: float | None) -> None:
        pace = self.by_tag.get(tag)
        if pace is None:
            if len(self.by_tag) >= MOST_TAGS:
                del self.by_tag[next(iter(self.by_tag))]
            self.by_tag[tag] = Pace(time, value)
        elif time != pace.time:
            step = time - pace.time
            usual = pace.step or step
            pace.is_steady = abs(step - usual) <= JITTER * usual
            pace.step = step if step > 0 else pace.step
            pace.time = time
            pace.value = value

    def is_repeat(self, tag: str, time: int, value: float | None) -> bool:
        pace = self.by_tag.get(tag)
        return pace is not None and (pace.time, pace.value) == (time, value)

    def confirm(self, tag: str, arrival: int) -> None:
        """Its sender dates it by its last change, and says that it has not changed since."""
        self.by_tag[tag].repeated_at = arrival
        self.by_tag[tag].is_steady = False

    def confirmed(self, arrival: int) -> set[str]:
        """The tags whose senders have lately said that they have not changed."""
        return {
            tag
            for tag, pace in self.by_tag.items()
            if pace.repeated_at is not None and arrival - pace.repeated_at <= PATIENCE
        }

    def shortest_step(self, tags: Iterable[str]) -> int | None:
        paces = (self.by_tag[tag] for tag in tags if tag in self.by_tag)
        return min((pace.step for pace in paces if pace.step), default=None)

    def awaits(self, present: Collection[str], time: int, reach: float, waited: float) -> bool:
        """Whether a row should go on waiting. A tag that has been waited for too long is given up.

        Args:
            present: The tags that the row has.
            time: The row's time.
            reach: How much later a value may be dated, and still join it.
            waited: How long the row has waited.
        """
        awaited = False
        for tag, pace in self.by_tag.items():
            due = pace.time + (pace.step or 0)
            if tag in present or not pace.is_steady or pace.time >= time or due > time + reach:
                continue
            if waited < PATIENCE + max(0, due - time):
                awaited = True
            else:
                pace.is_steady = False
        return awaited
