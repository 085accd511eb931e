"""Which members stand apart from the rest of their fleet, whatever their own baselines say.

Members are compared at the same times, so what they share, such as the weather, drops out.
"""

import warnings
from collections.abc import Sequence
from itertools import islice

import numpy as np

from nearwise.errors import InputError
from nearwise_service.fleets.members import StoredMonitor
from nearwise_service.fleets.resource import Fleet
from nearwise_service.monitors.records import (
    READINGS,
    Floats,
    are_off,
    severities_and_values,
    stored_span,
    stored_tags,
)
from nearwise_service.monitors.revisions import revised
from nearwise_service.schemas.fleets import Difference, Peer, Peers
from nearwise_service.schemas.monitors.times import Span
from nearwise_service.store import Record

FEWEST_PEERS = 3
# The sample is runs of consecutive times from all over the range, and no more values than this.
RUN_PERIODS = 32
MOST_IN_RUN = 4 * RUN_PERIODS
MOST_RUNS = 64
MOST_VALUES = 2_000_000
TRIMMED = 10  # The percentile at which a member's deviations are clipped, so that trips count less.
APART = 3
MAD_TO_DEVIATION = 1.4826
# An offset under this share of the tag's usual deviation from the median is never odd.
NEGLIGIBLE = 0.1


def compare(fleet: Fleet, members: Sequence[StoredMonitor], asked: Span) -> Peers:
    spans = {each.name: stored_span(each.history, asked) for each in members}
    present = [each for each in members if spans[each.name] and each.summary["period"]]
    if len(present) < FEWEST_PEERS:
        raise InputError(
            f"Peers need {FEWEST_PEERS} members with readings in the range, and this fleet has "
            f"{len(present)}."
        )
    everyones = {tag for each in present for tag in stored_tags(each.history)}
    ignored = [tag for tag, how in fleet.config["treatments"].items() if how == "ignore"]
    tags = sorted(everyones.difference(fleet.config["inputs"], ignored))
    period = max(1, round(1e6 * np.median([each.summary["period"] for each in present])))
    ends = [end for span in spans.values() if span for end in span]
    runs = min(MOST_RUNS, MOST_VALUES // (len(present) * RUN_PERIODS * max(len(tags), 1)) + 1)
    places = np.linspace(0, (max(ends) - min(ends)) // (period * RUN_PERIODS), runs).astype(int)
    starts = [min(ends) + place * period * RUN_PERIODS for place in sorted(set(places.tolist()))]
    values = np.array([_sample(each, tags, starts, period, asked) for each in present])
    with warnings.catch_warnings(action="ignore"):  # NaN stands wherever too little is known.
        offsets, relative, oddness = _measure(values)
    peers = []
    for row, member in enumerate(present):
        differences = [
            Difference(
                tag=tags[column],
                offset=float(offsets[row, column]),
                relative=float(relative[row, column]),
                oddness=float(oddness[row, column]),
            )
            for column in np.argsort(-oddness[row])
            if oddness[row, column] > APART
        ]
        highest = float(oddness[row].max(initial=0))
        peers.append(Peer(**fleet.member(member.name), oddness=highest, tags=differences))
    return {"members": sorted(peers, key=lambda peer: -peer["oddness"])}


def _sample(
    member: StoredMonitor, tags: list[str], starts: list[int], period: int, asked: Span
) -> Floats:
    """A member's values at each period of the runs, and NaN where it had none or was off."""
    own = stored_tags(member.history)
    places = np.array([own.index(tag) if tag in own else len(own) for tag in tags], int)
    records: list[Record] = []
    slots = []
    for run, start in enumerate(starts):
        first = start - period // 2
        last = min(first + RUN_PERIODS * period - 1, asked.end)
        found = member.history.scan(READINGS, max(first, asked.start), last, size=MOST_IN_RUN)
        some = list(revised(member.history, islice(found, MOST_IN_RUN)))
        records += some
        slots += [run * RUN_PERIODS + (key - first) // period for key, _ in some]
    _, values = severities_and_values(records, len(own) + 1)
    running = ~are_off(records)
    sample = np.full((len(starts) * RUN_PERIODS, len(own) + 1), np.nan)
    sample[np.array(slots, int)[running]] = values[running]
    return sample[:, places]


def _measure(values: Floats) -> tuple[Floats, Floats, Floats]:
    """From members x times x tags: each member's offsets, as shares, and in robust deviations."""
    enough = (~np.isnan(values)).sum(axis=0) >= FEWEST_PEERS
    median = np.where(enough, np.nanmedian(values, axis=0), np.nan)
    deviations = values - median
    low, high = np.nanpercentile(deviations, [TRIMMED, 100 - TRIMMED], axis=1, keepdims=True)
    offsets = np.nanmean(np.clip(deviations, low, high), axis=1)
    apart = np.abs(offsets - np.nanmedian(offsets, axis=0))
    spread = np.hypot(
        MAD_TO_DEVIATION * np.nanmedian(apart, axis=0),
        NEGLIGIBLE * np.nanmean(np.abs(deviations), axis=(0, 1)),
    )
    return offsets, offsets / np.abs(np.nanmean(median, axis=0)), np.nan_to_num(apart / spread)
