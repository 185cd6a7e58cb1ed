"""An epoch that the chip replays, with a report for each piece of it."""

from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from nlbp_sim.backend import Epoch, EpochReport
from nlbp_sim.patterns import Data
from nlbp_sim.stream import Part

from .feeds import Feed
from .stream import DriverStream, spells

if TYPE_CHECKING:
    from .driver import Driver

_NOTHING = EpochReport(0.0, 0)


class ReplayedStream(DriverStream):
    """It sends no pattern, and reads no report until the whole epoch is on its way."""

    def __init__(self, owner: "Driver", feed: Feed, epoch: Epoch, length: int) -> None:
        self._feed_of_rows, self._asked = feed, 0
        super().__init__(owner, epoch.etas, epoch.noise_key, length)

    def in_pieces(self, data: Data, size: int) -> list[EpochReport]:
        marks = [0]
        for start in range(0, len(data), size):
            self.train(data, np.arange(start, min(start + size, len(data))))
            self.report()
            marks.append(self._asked)
        reports = [EpochReport.of_counters(self._owner.commands.report()) for _ in range(marks[-1])]
        return [sum(reports[first:end], _NOTHING) for first, end in pairwise(marks)]

    def _clear(self) -> None:
        """The driver has cleared the counters, and each stretch ends with a report."""

    def _take(self, data: Data, part: Part) -> None:
        for _, spell in spells(part, 0, len(part.rows)):
            self._owner.engine.stream(self._feed_of_rows.inputs, self._rates, spell)

    def _count(self) -> EpochReport:
        self._owner.commands.ask_report()
        self._asked += 1
        return _NOTHING
