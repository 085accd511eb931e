"""A column that counts time, in which the rows of one outcome run ahead of another's.

Where rows are sent only once they are labelled, none is seen to wait. But if frauds are known
sooner, they come with this month's number while other payments still come with last month's.
"""

from typing import NamedTuple

import numpy as np

from nearwise._kernels.jit import kernel
from nearwise._kernels.simd import Array
from nearwise.learners.engine import Engine
from nearwise.memory import Memory, slots

GLANCED, SAMPLED = 48, 512  # Rows, to find a counter and to find a lead in it.
FEWEST_ROWS = 10  # Of an outcome.
CLEAR = 5.0  # A lead, in standard errors,
EXCESS = 1.5  # and a period's excess of early labels.
MOST_FALLS = 0.1  # The share of a counter's steps that may go back.
CAUGHT_UP = 0.75  # The share of a period's slow rows that must have come.
PERIODS = 4


class Lead(NamedTuple):
    """The outcomes whose rows run ahead in a counter, and that whose rows are farthest behind."""

    early: list[int]
    slowest: int


def sample(memory: Memory, most: int) -> Array:
    """Return some labelled slots, with the labels about equal, the oldest first."""
    found = np.empty(most, np.int64)
    found = found[: slots.sample_evenly(memory.slots, np.zeros(len(memory.slots.groups)), found)]
    return found[np.argsort(memory.slots.serial[found])]


def times(memory: Memory, rows: Array, columns: list[int]) -> Array:
    """Return a counter in some slots: a column's values, or a category's levels' numbers."""
    values = memory.slots.raw[rows[:, None], columns]
    if len(columns) == 1:
        return np.asarray(values[:, 0])
    numbers = values @ np.arange(1.0, len(columns) + 1.0)
    return np.where(numbers == 0.0, np.inf, numbers)  # A level that is newer than these columns.


def candidates(engine: Engine) -> list[list[int]]:
    """Return the columns of each feature that rises along each outcome's rows."""
    memory = engine.memory
    rows = sample(memory, GLANCED)
    values = memory.slots.raw[rows]
    features = {columns[0]: columns for columns in engine.columns.columns_of.values()}
    for first, columns in features.items():
        values[:, first] = values[:, columns] @ np.arange(1.0, len(columns) + 1.0)
    rising = np.zeros((2, values.shape[1]))
    codes = memory.slots.label[rows]
    if memory.numbers:
        codes[memory.slots.target[rows].argsort(kind="stable")] = (
            np.arange(len(rows)) * 4 // GLANCED
        )
    pairs = _count_rises(values, codes, rising)
    found = np.flatnonzero(rising[0] > 0.15 * pairs + GLANCED + 4.0 * rising[1]).tolist()
    indicators = engine.columns.indicators
    return [features.get(i, [i]) for i in found if i in features or not indicators[i]]


@kernel
def _count_rises(values: Array, codes: Array, out: Array) -> int:
    """Count in each column the pairs of one code that rise, and that fall. Return all pairs."""
    pairs = 0
    for later in range(len(values)):
        for earlier in range(later):
            if codes[earlier] == codes[later]:
                pairs += 1
                for i in range(values.shape[1]):
                    out[0, i] += values[later, i] > values[earlier, i]
                    out[1, i] += values[later, i] < values[earlier, i]
    return pairs


def find_lead(counter: Array, outcomes: Array) -> Lead | None:
    """Return who is ahead in a sample's counter, which is in the order of arrival.

    A row is ahead by as many places as it moves when the rows are sorted by the counter. Only
    outcomes that still come are compared, so that a table sorted by its labels shows no lead.
    """
    outcomes = outcomes[~np.isnan(counter)]
    counter = counter[~np.isnan(counter)]
    places = np.arange(len(counter))
    ahead = np.argsort(np.argsort(counter, kind="stable")) - places
    if not ahead.any():
        return None
    recent = dict.fromkeys(outcomes[3 * len(outcomes) // 4 :].tolist())
    rows = {outcome: places[outcomes == outcome] for outcome in recent}
    leads = {outcome: ahead[own].mean() for outcome, own in rows.items() if len(own) >= FEWEST_ROWS}
    if not leads:
        return None
    slowest = min(leads, key=leads.__getitem__)
    slow = rows[slowest]
    early = []
    for outcome, mean in leads.items():
        own = rows[outcome]
        lead = mean - leads[slowest]
        error = np.sqrt((ahead[own].var() + 1.0) / len(own) + (ahead[slow].var() + 1.0) / len(slow))
        mingled = own[-2] > slow[len(slow) // 2] and slow[-2] > own[0]
        clear = mingled and lead > CLEAR * error
        if clear and _counts_time(counter, own, slow, lead / len(counter)):
            early.append(outcome)
    return Lead(early, slowest) if early else None


def _counts_time(counter: Array, early: Array, slow: Array, lead: float) -> bool:
    """Tell a shared counter from a value that rises, and is truly higher for one outcome.

    Args:
        counter: The values, in the order of arrival.
        early: The places of the outcome that is ahead,
        slow: and of that which is behind.
        lead: The share of the rows by which it is ahead.
    """
    ahead = counter[early]
    behind = counter[slow]
    if _goes_back(ahead) or ahead[1] > behind.max():
        return False
    gaps = np.interp(slow, early, ahead) - behind
    quarter = len(gaps) // 4
    if 3.0 * gaps[:quarter].mean() < gaps[-quarter:].mean() and not _goes_back(behind):
        return False  # Each has its own pace.
    starts_alike = np.mean(behind < ahead.min()) < lead / 2.0
    return bool(starts_alike or (ahead % 1.0 == 0.0).all())


def _goes_back(values: Array) -> bool:
    step = max(1, len(values) // 32)
    return bool(np.mean(values[step:] < values[:-step]) > MOST_FALLS)


def frontier(counter: Array, masses: Array, early: Array, slow: Array) -> float:
    """Return the time from which the slow rows are clearly too few, beside the early ones.

    The rows are in the order of arrival, and `early` and `slow` are masks.
    """
    arrived = counter[slow]
    newest = arrived[-max(2 * FEWEST_ROWS, len(arrived) // 16) :]
    complete, front = np.quantile(newest, [0.03, 0.99], method="nearest")
    waiting = counter[early & (counter >= complete) & (counter <= front)]
    steps = np.quantile(np.r_[complete, waiting], np.arange(PERIODS) / PERIODS, method="lower")
    starts = np.unique(np.r_[steps, front, np.nextafter(front, np.inf)])
    periods = np.searchsorted(starts, counter, "right")
    ahead = np.bincount(periods, masses * early, len(starts) + 1)
    behind = np.bincount(periods, masses * slow, len(starts) + 1)
    enough = np.minimum(ahead.cumsum(), behind.cumsum()) >= FEWEST_ROWS
    usual = min(1 + int(enough.argmax()), len(starts)) if enough.any() else len(starts)
    ratio = ahead[:usual].sum() / behind[:usual].sum()
    lacking = ahead - ratio * behind > EXCESS * np.sqrt(ratio * (ahead + behind))
    lacking &= ratio * behind < CAUGHT_UP * ahead
    lacking[-1] = True
    return float(starts[usual - 1 + lacking[usual:].argmax()])
