"""Patterns that are learned in the order given, a piece at a time, on any back end."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nlbp_hdl.errors import NlbpError
from nlbp_hdl.formats import Integers, Reals

from .generators import FIELD_KEY, xorshift
from .network import Network
from .patterns import Data
from .reports import EpochReport
from .rule import Rule
from .stretches import Endless, Finite

Rates = TypeVar("Rates")
# Compiled code takes an empty array where there is none.
_NO_ROWS, _ALL, _UNWANTED = np.zeros(0, np.int64), np.zeros(0, np.bool_), np.zeros((0, 0))


class Portion(NamedTuple):
    """Patterns that follow each other with the same rates and batch size."""

    #: Their rows in the data, in order.
    rows: Integers
    #: A state of the generator for each, and then the next pattern's.
    draws: Integers
    #: Patterns since the stream was last finished.
    since: int
    batch: int
    #: Patterns that are already in the first one's batch.
    batched: int
    #: By row, whether it is learned from. Empty means all.
    learns: NDArray[np.bool_]
    #: By row, where the predictions go. Empty if they are not wanted.
    predictions: Reals

    @classmethod
    def nothing(cls, since: int) -> "Portion":
        return cls(_NO_ROWS, _NO_ROWS, since, 1, 0, _ALL, _UNWANTED)

    def gathered(self, start: int, count: int) -> "Portion":
        """Some of it, for data that holds only those patterns, in their order."""
        rows = self.rows[start : start + count]
        return self._replace(
            rows=np.arange(len(rows)),
            draws=self.draws[start : start + len(rows) + 1],
            since=self.since + start,
            batched=(self.batched + start) % self.batch,
            learns=self.learns[rows] if len(self.learns) else _ALL,
            predictions=self.predictions[rows] if len(self.predictions) else _UNWANTED,
        )


class PatternStream(ABC, Generic[Rates]):
    """However the patterns are divided among calls, they learn the same bits.

    The generator, patterns in flight, momentum, a batch and weight decay all run on from one call
    to the next. A subclass does the learning, and `Rates` is its own form of the rates.
    """

    def __init__(
        self, owner: "Streams", etas: Sequence[float], noise_key: int, length: int | None
    ) -> None:
        self._owner, self._length = owner, length
        self._stretches = Endless(owner.rule) if length is None else Finite(owner.rule, length)
        #: Patterns so far.
        self.position = 0
        self._state = noise_key
        self._since = self._batched = 0
        self._counted = EpochReport(0.0, 0)
        self._batch = min(owner.rule.batch, length or owner.rule.batch)
        self.set_rates(etas)

    def learn(self, data: Data, learns: ArrayLike | None = None) -> Reals:
        """The output activities, a row per pattern, each from before the pattern's own update.

        A pattern whose `learns` is false has an error of zero, and is not counted as right or
        wrong. It still takes its draw, its sweep and its place in a batch.
        """
        predictions = np.empty((len(data), self._owner.network.sizes[-1]))
        mask = _ALL if learns is None else np.require(learns, np.bool_, ["C", "W"])
        if learns is not None and mask.shape != (len(data),):
            raise NlbpError(f"`learns` has the shape {mask.shape}, for {len(data):,} patterns")
        self._feed(data, np.arange(len(data)), mask, predictions)
        return predictions

    def train(self, data: Data, rows: Integers | None = None) -> None:
        """`learn` from all patterns, or from `rows` in their order, with no predictions."""
        if rows is not None and len(rows) and not 0 <= rows.min() <= rows.max() < len(data):
            raise NlbpError(f"a row lies outside 0 to {len(data) - 1:,}")
        order = np.arange(len(data)) if rows is None else np.require(rows, np.int64, ["C", "W"])
        self._feed(data, order, _ALL, _UNWANTED)

    def set_rates(self, etas: Sequence[float]) -> None:
        """Each layer's, as in `Epoch`. The patterns in flight first finish at the old ones."""
        layers = len(self._owner.network.topology)
        if len(etas) != layers:
            raise NlbpError(f"{len(etas)} rates were given for {layers} layers")
        rates = self._convert(etas, self._batch)
        self._stretches.set_rates(etas, self.position)
        self.finish()
        self.etas, self._rates = tuple(etas), rates

    def finish(self) -> None:
        """Make the updates of the patterns in flight. An unfinished batch stays as it is."""
        if self._since:
            self._settle(self._draw)
            self._counted += self._count()
            self._since, self._owner.streaming = 0, None

    def report(self) -> EpochReport:
        """What has been seen since the last report. Nothing is finished for it.

        Back ends agree on the saturations once no pattern is in flight.
        """
        report, self._counted = self._counted, EpochReport(0.0, 0)
        return report + self._count() if self._since else report

    @property
    def _draw(self) -> int:
        """The next pattern's."""
        return int(xorshift(self._state, 1)[0])

    def _feed(self, data: Data, rows: Integers, learns: NDArray[np.bool_], out: Reals) -> None:
        if self._length is not None and self.position + len(rows) > self._length:
            raise NlbpError(f"this stream was opened for {self._length:,} patterns, and no more")
        if data.patterns.targets is None and len(rows) and (not len(learns) or learns.any()):
            raise NlbpError("patterns that are to be learned from need targets")
        self._check(data)
        while len(rows):
            left, batch, shares = self._stretches.at(self.position)
            if batch != self._batch:
                self._batch, self._rates = batch, self._convert(self.etas, batch)
            if not self._since:
                self._owner.finish_stream()
                self._start(self._draw)
                self._owner.streaming = self
            if shares:
                self._shrink(shares, self._draw)
            count = min(left, len(rows))
            draws = xorshift(self._state, count + 1)
            self._take(
                data, Portion(rows[:count], draws, self._since, batch, self._batched, learns, out)
            )
            self._state, rows = int(draws[count - 1]), rows[count:]
            self.position += count
            self._since += count
            self._batched = (self._batched + count) % batch
            if count == left:
                self.finish()

    def _check(self, data: Data) -> None:
        """Refuse patterns that the back end cannot take, before anything has changed."""
        sizes = self._owner.network.sizes
        data.patterns.check(sizes[0], sizes[-1])

    @abstractmethod
    def _convert(self, etas: Sequence[float], batch: int) -> Rates: ...

    @abstractmethod
    def _start(self, draw: int) -> None:
        """Take the back end over, with nothing in flight and nothing counted."""

    @abstractmethod
    def _shrink(self, shares: Sequence[float], draw: int) -> None:
        """Weight decay. It comes only straight after `_start`."""

    @abstractmethod
    def _take(self, data: Data, part: Portion) -> None: ...

    @abstractmethod
    def _settle(self, draw: int) -> None:
        """Finish the patterns in flight, and release the rows that momentum has left for later."""

    @abstractmethod
    def _count(self) -> EpochReport:
        """Read the counters, and clear them."""


class Streams(ABC):
    """A back end's side of its streams. Whatever else it does begins with `finish_stream`."""

    network: Network
    rule: Rule
    #: The stream that has patterns to finish.
    streaming: PatternStream | None = None

    @abstractmethod
    def stream(
        self, etas: Sequence[float], noise_key: int = FIELD_KEY, length: int | None = None
    ) -> PatternStream: ...

    def finish_stream(self) -> None:
        if self.streaming:
            self.streaming.finish()
