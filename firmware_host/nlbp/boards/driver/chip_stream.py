"""A stream in the gateware. What is in flight between two pieces stays on the chip."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from nlbp_hdl.formats import Integers
from nlbp_hdl.job import Learning
from nlbp_sim.backend import Epoch
from nlbp_sim.pattern_stream import PatternStream, Portion
from nlbp_sim.patterns import Data
from nlbp_sim.reports import EpochReport

from ..engines.programs import Spell
from .chip import Chip
from .feeds import Feed, inputs_of

_NOTHING = EpochReport(0.0, 0)


class ChipStream(PatternStream[Learning]):
    _owner: Chip
    #: The shape of inputs that is known to fit.
    _fitting: object = None

    def _check(self, data: Data) -> None:
        super()._check(data)
        if (inputs := inputs_of(data)) != self._fitting:
            self._owner.check(inputs, learns=True)
            self._fitting = inputs

    def _convert(self, etas: Sequence[float], batch: int) -> Learning:
        return self._owner.quantiser.learning(etas, batch)

    def _start(self, draw: int) -> None:
        self._clear()
        self._owner.commands.set(random=draw)
        self._owner.runner.begin_stream(self._rates)

    def _clear(self) -> None:
        self._count()

    def _shrink(self, shares: Sequence[float], draw: int) -> None:
        self._owner.runner.shrink(self._owner.quantiser.shrinking(self._rates, shares))

    def _take(self, data: Data, part: Portion) -> None:
        driver, predicts = self._owner, len(part.predictions) > 0
        outputs, at_once = driver.network.sizes[-1], driver.predictions_at_once
        for first in range(0, len(part.rows), at_once):
            cut = [*spells(part, first, min(first + at_once, len(part.rows)))]
            # All are sent before any reply is read, because a reply is slow to come.
            for rows, spell in cut:
                feed = Feed(driver.commands, data, outputs * spell.learns)
                driver.runner.stream(feed.inputs, self._rates, spell)
                feed.stream(rows)
            for rows, _ in cut if predicts else ():
                part.predictions[rows] = driver.predictions(len(rows))

    def _settle(self, draw: int) -> None:
        self._owner.runner.finish_stream(self._rates)

    def _count(self) -> EpochReport:
        self._owner.commands.ask_report()
        return EpochReport.of_counters(self._owner.commands.report())


def spells(part: Portion, first: int, end: int) -> Iterator[tuple[Integers, Spell]]:
    """Cuts where learning goes on or off, and after a batch that an earlier RUN began."""
    rows = part.rows[first:end]
    learns = part.learns[rows] if len(part.learns) else np.ones(len(rows), np.bool_)
    for start, stop in pairwise([0, *(np.flatnonzero(np.diff(learns)) + 1).tolist(), len(rows)]):
        kind = bool(learns[start]), len(part.predictions) > 0
        owed = -(part.batched + first + start) % part.batch
        middle = min(start + owed, stop)
        for chosen, batch in (rows[start:middle], owed), (rows[middle:stop], part.batch):
            if len(chosen):
                yield chosen, Spell(len(chosen), *kind, batch)


class ReplayedStream(ChipStream):
    """An epoch that the chip replays. No report is read until all of it is on its way."""

    def __init__(self, owner: Chip, feed: Feed, epoch: Epoch, length: int) -> None:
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

    def _take(self, data: Data, part: Portion) -> None:
        for _, spell in spells(part, 0, len(part.rows)):
            self._owner.runner.stream(self._feed_of_rows.inputs, self._rates, spell)

    def _count(self) -> EpochReport:
        self._owner.commands.ask_report()
        self._asked += 1
        return _NOTHING
