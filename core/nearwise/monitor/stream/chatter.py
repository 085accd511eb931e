"""Keeps a sensor that spikes now and then from calling somebody each time.

A *blip* is an alarm that is over within a few rows of opening. Once a tag has led some, its next
alarm is held back for those few rows, unless it is much worse. A blip is still announced every so
often, so a fault that comes and goes does not fade.
"""

import math

import numpy as np

from nearwise.monitor.settings import MonitorSettings
from nearwise.monitor.stream.notices import WORSE
from nearwise.monitor.stream.verdict import Alarm

# A blip lasts up to so many rows for each row that `open_after` has waited, up to two of those.
BLIP_ROWS = 3
# A tag chatters after so many blips, which are forgotten over so many rows.
CHATTERING = 2.0
FORGETTING_ROWS = 2000
REMINDING_ROWS = 1000
# The columns of `Chatter.table`: how many blips a tag has led of late, their mean peak severity,
# the row of the last, and the row at which the tag last opened an alarm.
BLIPS, LEVEL, LAST, CALLED = range(4)


class Chatter:
    """Follows the alarms of one stream, open or held back.

    Attributes:
        table: A line for each tag.
        now: How many rows have been scored.
        rows: For how many the present alarm has been fit to be open.
    """

    def __init__(self, tags: int) -> None:
        self.table = np.zeros((tags, CALLED + 1))
        self.now = self.rows = 0

    def lets_open(self, alarm: Alarm, severity: float, settings: MonitorSettings) -> bool:
        """Whether the present alarm is to be announced at a row of this severity."""
        tag = alarm.evidence.leader
        line = self.table[tag]
        is_alike = self._is_blip(settings) and max(alarm.severity, severity) <= WORSE * line[LEVEL]
        is_known = self._blips(tag) >= CHATTERING and self.now - line[CALLED] < REMINDING_ROWS
        if is_alike and is_known:
            return False
        line[CALLED] = self.now
        return True

    def settle(self, alarm: Alarm, settings: MonitorSettings) -> None:
        """The present alarm is over."""
        if self._is_blip(settings):
            tag = alarm.evidence.leader
            line = self.table[tag]
            line[BLIPS] = self._blips(tag) + 1
            line[LEVEL] += (alarm.severity - line[LEVEL]) / line[BLIPS]
            line[LAST] = self.now

    def chattering(self) -> list[int]:
        """The places of the tags whose blips are held back."""
        return [tag for tag in range(len(self.table)) if self._blips(tag) >= CHATTERING]

    def _is_blip(self, settings: MonitorSettings) -> bool:
        return self.rows <= BLIP_ROWS * min(settings.open_after - 1, 2)

    def _blips(self, tag: int) -> float:
        blips, _, last, _ = self.table[tag].tolist()
        return float(blips * math.exp(min(last - self.now, 0) / FORGETTING_ROWS))
