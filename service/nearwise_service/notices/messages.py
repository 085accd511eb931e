"""One message for all that is waiting, however much that is."""

from collections import Counter
from collections.abc import Sequence

from nearwise_service.notices.news import Item
from nearwise_service.notices.receivers import Message, Tone

MOST_ITEMS = 10
BREAK = "\n\n"
# The most urgent first.
TONES: dict[str, Tone] = {
    "worse": "failure",
    "alarm": "failure",
    "stopped": "failure",
    "blind": "failure",
    "drift": "warning",
    "lost": "warning",
    "resumed": "success",
    "watched": "success",
}


def compose(items: Sequence[Item], url: str, room: int) -> Message:
    """Of a subject's items, only the last of each kind is spelled out. `url` is the dashboard's.

    After the first, items are spelled out only while the message has `room` for their characters.
    """
    counts = Counter((item.subject, item.kind) for item in items)
    latest = sorted({(item.subject, item.kind): item for item in items}.values(), key=_rank)
    first = latest[0]
    title = first.headline + f", and {len(items) - 1:,} more" * (len(items) > 1)
    room -= len(title) + len(_more(len(items), url))
    parts: list[str] = []
    for item in latest[:MOST_ITEMS]:
        count = counts[item.subject, item.kind]
        times = f" ({count:,} times, of which this is the last)" if count > 1 else ""
        part = f"{item.headline}{times}. {item.details}\n{url}/#/{item.page}"
        room -= len(part) + len(BREAK)
        if parts and room < 0:
            break
        parts.append(part)
        del counts[item.subject, item.kind]
    if counts:
        parts.append(_more(counts.total(), url))
    return Message(title, BREAK.join(parts), TONES[first.kind])


def _more(count: int, url: str) -> str:
    return f"And {count:,} more.\n{url}/"


def _rank(item: Item) -> tuple[int, float]:
    return list(TONES).index(item.kind), -item.notice["severity"] if item.notice else 0
