"""Feeds a series to any back end a piece at a time: in order, and in little memory."""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from nlbp.boards.driver import Driver
from nlbp.tables.series import Windows, piece_rows, pieces
from nlbp_hdl.formats import Reals
from nlbp_sim.backend import Backend, Epoch, EpochReport, State, StreamingBackend
from nlbp_sim.generators import FIELD_KEY, shuffle
from nlbp_sim.pattern_stream import PatternStream
from nlbp_sim.patterns import Data
from nlbp_sim.rule import Rule

if TYPE_CHECKING:
    from .plan import Plan

#: Each piece's report is a point of the running error.
_PIECES, _LEAST_PIECE = 200, 16


def outputs_of(backend: Backend, data: Data) -> Reals:
    if isinstance(data, Windows):
        return np.concatenate([backend.outputs(p) for p in pieces(data, data.values.shape[1])])
    return backend.outputs(data)


def _piece_size(data: Windows) -> int:
    return min(max(len(data) // _PIECES, _LEAST_PIECE), piece_rows(data.values.shape[1]))


class InPieces:
    """One of the four back ends, for `Windows`. An epoch is one stream, cut anywhere.

    `on_piece` is given each piece's epoch, length and report.
    """

    def __init__(
        self,
        backend: StreamingBackend,
        rule: Rule,
        shuffled: bool,
        on_piece: Callable[[int, int, EpochReport], None] = lambda *_: None,
    ) -> None:
        self._backend = backend
        self._shuffled, self._on_piece = shuffled, on_piece

    def draw(self, seed: int, bounds: Sequence[float]) -> None:
        self._backend.draw(seed, bounds)

    def load(self, state: State) -> None:
        self._backend.load(state)

    def state(self) -> State:
        return self._backend.state()

    def train(self, data: Data, epochs: Sequence[Epoch]) -> Iterator[EpochReport]:
        assert isinstance(data, Windows)
        if isinstance(driver := self._backend, Driver) and epochs and driver.keeps(data):
            yield from self._replay(driver, data, epochs)
            return
        for epoch in epochs:
            yield sum(self._learn(data, epoch), EpochReport(0.0, 0))

    def stream(
        self, etas: Sequence[float], noise_key: int = FIELD_KEY, length: int | None = None
    ) -> PatternStream:
        return self._backend.stream(etas, noise_key, length)

    def outputs(self, data: Data) -> Reals:
        if isinstance(self._backend, Driver):
            return self._backend.outputs(data)
        return outputs_of(self._backend, data)

    def close(self) -> None:
        self._backend.close()

    def _replay(
        self, driver: Driver, data: Windows, epochs: Sequence[Epoch]
    ) -> Iterator[EpochReport]:
        """Only the latest epoch's pieces are plotted, and their reports would keep a link busy."""
        *earlier, latest = epochs
        size, in_order = _piece_size(data), not self._shuffled
        if earlier:
            yield from driver.train(data, earlier, in_order)
        reports = driver.train_in_pieces(data, latest, size, in_order)
        for start, report in zip(range(0, len(data), size), reports, strict=True):
            self._on_piece(latest.number, min(size, len(data) - start), report)
        yield sum(reports, EpochReport(0.0, 0))

    def _learn(self, data: Windows, epoch: Epoch) -> Iterator[EpochReport]:
        size = _piece_size(data)
        order = shuffle(epoch.order_key, len(data)) if self._shuffled else np.arange(len(data))
        stream = self.stream(epoch.etas, epoch.noise_key, len(data))
        for start in range(0, len(data), size):
            piece = data.take(order[start : start + size])
            stream.train(piece)
            report = stream.report()
            self._on_piece(epoch.number, len(piece), report)
            yield report


def in_pieces(
    plan: "Plan",
    backend: StreamingBackend,
    on_piece: Callable[[int, int, EpochReport], None] = lambda *_: None,
) -> StreamingBackend:
    """`backend`, ready for the plan's patterns even if they are a series."""
    if isinstance(plan.lessons, Windows):
        return InPieces(backend, plan.run.rule, plan.shuffled, on_piece)
    return backend
