"""Feeds a series to any back end a piece at a time: in order, and in little memory."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from nlbp.tables.series import Windows, piece_rows, pieces
from nlbp_hdl.formats import Reals
from nlbp_sim.backend import Backend, Epoch, EpochReport, State
from nlbp_sim.generators import shuffle
from nlbp_sim.patterns import Data
from nlbp_sim.rule import Rule
from nlbp_sim.stretches import Piece

#: Each piece's report is a point of the running error.
_PIECES, _LEAST_PIECE = 200, 16
#: A piece ends by finishing the patterns in flight, so it is many delays long.
_DELAYS_IN_A_PIECE = 32
#: Each piece needs noise of its own, so it counts as an epoch whose number no other has.
_PIECE_BITS = 32


def outputs_of(backend: Backend, data: Data) -> Reals:
    if isinstance(data, Windows):
        return np.concatenate([backend.outputs(p) for p in pieces(data, data.values.shape[1])])
    return backend.outputs(data)


class InPieces:
    """`backend`, for `Windows`. `on_piece` is given each piece's epoch, length and report."""

    def __init__(
        self,
        backend: Backend,
        rule: Rule,
        shuffled: bool,
        on_piece: Callable[[int, int, EpochReport], None] = lambda *_: None,
    ) -> None:
        self._backend, self._rule, self._shuffled = backend, rule, shuffled
        self._on_piece = on_piece

    def draw(self, seed: int, bounds: Sequence[float]) -> None:
        self._backend.draw(seed, bounds)

    def load(self, state: State) -> None:
        self._backend.load(state)

    def state(self) -> State:
        return self._backend.state()

    def train(self, data: Data, epochs: Sequence[Epoch]) -> Iterator[EpochReport]:
        assert isinstance(data, Windows)
        for epoch in epochs:
            yield _total(list(self._learn(data, epoch)))

    def outputs(self, data: Data) -> Reals:
        return outputs_of(self._backend, data)

    def close(self) -> None:
        self._backend.close()

    def _learn(self, data: Windows, epoch: Epoch) -> Iterator[EpochReport]:
        size = self._piece_size(data)
        order = shuffle(epoch.order_key, len(data)) if self._shuffled else np.arange(len(data))
        for place, start in enumerate(range(0, len(data), size)):
            number = (epoch.number << _PIECE_BITS) + place
            part = replace(epoch, number=number, piece=Piece(start, len(data)))
            wanted = order[start : start + size]
            # A back end always shuffles, so the piece is laid out for that to put it in order.
            laid_out = np.empty_like(wanted)
            laid_out[shuffle(part.order_key, len(wanted))] = wanted
            (report,) = self._backend.train(data.take(laid_out), [part])
            self._on_piece(epoch.number, len(wanted), report)
            yield report

    def _piece_size(self, data: Windows) -> int:
        rule = self._rule
        size = max(len(data) // _PIECES, _LEAST_PIECE, _DELAYS_IN_A_PIECE * max((0, *rule.delays)))
        return -(-min(size, piece_rows(data.values.shape[1])) // rule.batch) * rule.batch


def _total(reports: list[EpochReport]) -> EpochReport:
    saturations: Counter[str] = Counter()
    for report in reports:
        saturations.update(report.saturations)
    return EpochReport(
        sum(report.squared_error for report in reports),
        sum(report.all_right for report in reports),
        dict(saturations),
        sum(report.unsettled for report in reports),
        None if reports[0].cycles is None else sum(report.cycles or 0 for report in reports),
    )
