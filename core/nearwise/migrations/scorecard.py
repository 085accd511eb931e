"""The steps from a scorecard's older states to the present one."""

from nearwise.migrations import Format, Header, State
from nearwise.snapshot import Arrays


def _to_2(header: Header, arrays: Arrays) -> State:
    """Give each test a place in the stream and a weight. Its label was not kept, but a number was.

    The tests are spread over the newest third of the stream, so that new ones replace them evenly.
    """
    hits = header["hits"]
    seen, tests, tests_a_point = header["schedule"]
    numbers = any(len(hit) > 3 for hit in hits)
    step = seen / 3 / max(1, len(hits))
    trials = [
        [seen - int(step * (len(hits) - i)), 0, step, hit[3] if numbers else None, None, hit[:3]]
        for i, hit in enumerate(hits, 1)
    ]
    return {
        "history": header["history"],
        "trials": trials,
        "withheld": [],
        "numbers": numbers,
        "last_label": header["last_label"],
        "kinds": [],
        "schedule": [seen, tests, tests_a_point],
    }, arrays


SCORECARD_FORMAT = Format("scorecard", "format", [_to_2])
