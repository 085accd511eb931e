"""What the rows of an alarm add up to: the tags to blame, and the faults that they resemble."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from nearwise._exported import exported
from nearwise._kernels.jit import kernel
from nearwise.monitor.baseline.model import Band
from nearwise.monitor.stream.detector import EXPECTED, REPORTED_TAGS, SHARE, VALUE, Detector
from nearwise.monitor.terms import UNKNOWN, Floats, Label, Tag

CANDIDATES = 3
LEAST_SHARE = 0.02  # Over many rows, every tag is blamed now and then by chance.
# The columns of `Evidence.table`: a tag's summed shares, and then of its worst reading how far it
# was from the expected one, both of those, the time, and the three numbers of the usual band.
SHARES, GAP, WORST, WORST_EXPECTED, WORST_TIME, USUAL = range(6)
COLUMNS = USUAL + 3


@exported
class Contribution(NamedTuple):
    """One tag's part in a score.

    Attributes:
        tag: The tag's name.
        value: What it read. In an alarm, its farthest from `expected` in a row over the limit.
        expected: The reading within its normal range that would fit the healthy tags best. For a
            drifting tag, its last reading in normal operation.
        share: Its part of the blame, from 0 to 1.
        time: When it read `value`, in seconds.
        usual: Its usual readings in the mode that the plant was nearest to.
    """

    tag: Tag
    value: float
    expected: float
    share: float
    time: float
    usual: Band


@exported
class Candidate(NamedTuple):
    """A taught fault that a row might be.

    Attributes:
        label: The fault.
        share: Its weight among all taught faults, from 0 to 1, by how near its rows are. It ranks
            them, and is no probability: the only taught fault has 1 whatever the row.
    """

    label: Label
    share: float


@dataclass(eq=False)
class Evidence:
    """Sums over an alarm's rows that are over the limit.

    Every row counts alike: the farthest is often a transient that involves all tags.
    """

    tags: Sequence[Tag]
    table: Floats
    votes: dict[Label | None, int] = field(default_factory=dict)
    shares: dict[Label, float] = field(default_factory=dict)
    farthest: float = 0.0  # The largest distance.
    latest: int | None = None  # The place of the tag that was last announced as a new cause.

    @classmethod
    def empty(cls, tags: Sequence[Tag]) -> "Evidence":
        return cls(tags, np.zeros((len(tags), COLUMNS)))

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Evidence)
            and (self.tags, self.votes, self.shares) == (other.tags, other.votes, other.shares)
            and self.latest == other.latest
            and np.array_equal(self.table, other.table, equal_nan=True)
        )

    @property
    def leader(self) -> int:
        """The place of the tag that is most to blame."""
        return int(self.table[:, SHARES].argmax())

    def add(self, time: float, detector: Detector, causes: Floats) -> None:
        """Add the row that a detector has explained, and add its shares to `causes` too."""
        _gather(
            detector.contributions, time, detector.locator.region.band_table, self.table, causes
        )

    def vote(self, fault: Label, candidates: Sequence[Candidate], leader: Label) -> Label:
        """Count a row's name and candidates, and return the name that leads from now on."""
        for label, share in candidates:
            self.shares[label] = self.shares.get(label, 0.0) + share
        votes = self.votes[fault] = self.votes.get(fault, 0) + 1
        return fault if votes >= self.votes.get(leader, 0) else leader

    def relabel(self, old: Label, new: Label | None, leader: Label) -> Label:
        """Move what a label has gathered to another, or to none. Return the name that leads."""
        share = self.shares.pop(old, 0)
        if share and new is not None:
            self.shares[new] = self.shares.get(new, 0.0) + share
        if old not in self.votes:
            return leader
        name = UNKNOWN if new is None else new
        self.votes[name] = self.votes.pop(old) + self.votes.get(name, 0)
        return max(self.votes, key=self.votes.__getitem__)

    def contributions(self) -> tuple[Contribution, ...]:
        """The latest cause is among them, however small it is beside the first."""
        sums = self.table[:, SHARES]
        total = float(sums.sum())
        largest = np.argsort(-sums, kind="stable")[:REPORTED_TAGS].tolist()
        places = [tag for tag in largest if sums[tag] > LEAST_SHARE * total]
        if self.latest is not None and self.latest not in places and sums[self.latest]:
            places[REPORTED_TAGS - 1 :] = [self.latest]
        found = []
        for tag in places:
            shares, _, value, expected, time, *usual = self.table[tag].tolist()
            found.append(
                Contribution(self.tags[tag], value, expected, shares / total, time, Band(*usual))
            )
        return tuple(found)

    def candidates(self) -> tuple[Candidate, ...]:
        rows = sum(self.votes.values()) or 1
        likeliest = sorted(self.shares.items(), key=itemgetter(1), reverse=True)[:CANDIDATES]
        return tuple(Candidate(label, shares / rows) for label, shares in likeliest)


def largest_parts(detector: Detector, time: float) -> tuple[Contribution, ...]:
    """The tags that account for most of the distance of a row that a detector has explained."""
    tags = detector.model.watched
    bands = detector.locator.region.bands
    parts = []
    for place, share, value, expected in detector.largest.tolist():
        if share:
            place = int(place)
            fields = tags[place], value, expected, share, time, bands[place]
            parts.append(tuple.__new__(Contribution, fields))  # Twice as quick as its own.
    return tuple(parts)


@kernel
def _gather(
    contributions: Floats, time: float, bands: Floats, table: Floats, causes: Floats
) -> None:
    for tag in range(len(table)):
        share = contributions[SHARE, tag]
        if share > 0:
            line = table[tag]
            gap = abs(contributions[VALUE, tag] - contributions[EXPECTED, tag])
            if gap > line[GAP] or line[SHARES] == 0:
                line[GAP] = gap
                line[WORST] = contributions[VALUE, tag]
                line[WORST_EXPECTED] = contributions[EXPECTED, tag]
                line[WORST_TIME] = time
                for number in range(3):
                    line[USUAL + number] = bands[tag, number]
            line[SHARES] += share
            causes[tag] += share
