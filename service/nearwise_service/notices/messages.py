"""One message for all that is waiting, however much that is."""

from collections import Counter
from collections.abc import Sequence

from nearwise_service.notices.news import Item
from nearwise_service.notices.receivers import Message, Tone

MOST_ITEMS = 10
# The most urgent first.
TONES: dict[str, Tone] = {
    "worse": "failure",
    "alarm": "failure",
    "stopped": "failure",
    "drift": "warning",
    "resumed": "success",
}


def compose(items: Sequence[Item], url: str) -> Message:
    """Of a subject's items, only the last of each kind is spelled out. `url` is the dashboard's."""
    counts = Counter((item.subject, item.kind) for item in items)
    latest = sorted({(item.subject, item.kind): item for item in items}.values(), key=_rank)
    first = latest[0]
    if len(items) == 1:
        body = f"{first.headline}. {first.details}\n{url}/#/{first.page}"
        return Message(first.headline, body, TONES[first.kind])
    parts = []
    for item in latest[:MOST_ITEMS]:
        count = counts.pop((item.subject, item.kind))
        times = f" ({count:,} times, of which this is the last)" if count > 1 else ""
        parts.append(f"{item.headline}{times}. {item.details}\n{url}/#/{item.page}")
    if counts:
        parts.append(f"And {counts.total():,} more.\n{url}/")
    title = f"{first.headline}, and {len(items) - 1:,} more"
    return Message(title, "\n\n".join(parts), TONES[first.kind])


def _rank(item: Item) -> tuple[int, float]:
    return list(TONES).index(item.kind), -item.notice["severity"] if item.notice else 0
