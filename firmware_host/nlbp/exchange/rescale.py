"""Fits a ReLU network into fixed point, without changing what it computes.

A ReLU's weights in may grow as its weights out shrink. The larger a unit is, the finer the table
resolves it, and the smaller its weights out. So each, from the input side on, is made as large as
its own weights and the table's top allow. If any scaling clips no weight, that one does not.
"""

from collections.abc import Iterable, Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from nlbp.runs.curves import SampledCurve
from nlbp_hdl.formats import Formats, Reals

#: A ReLU saturates where the table's entries end.
_TOP = Formats().entry.reach - 1 / 64
#: Fields reach twice as far as entries, so a flatter ReLU gains entries, for larger weights.
_STRETCHES = 1, 1.75
#: Room above a unit's peak for rows that were not seen, in spans of its field.
_ROOM = 0.25
#: The share of their range that weights may take, which leaves them room to learn.
_WEIGHT_SHARE = 0.75
#: Smaller units suit narrow weights, because they leave the last layer more of its bits.
_UNIT_SHARES = 1, 1 / 2, 1 / 4, 1 / 8
#: A row near a tie goes by how its activities round, which so small a change of size alters.
_TRIMS = 0.98 ** np.arange(8)
#: All room is given up only where that divides the error by more than this.
_WORTH_OF_ROOM = 4


class _Span(NamedTuple):
    """Of each field in a layer."""

    lowest: Reals
    highest: Reals

    def size(self, room: float) -> Reals:
        # A unit that is hardly ever on must not be blown up by its small peak.
        wanted = np.maximum(self.highest + room * (self.highest - self.lowest), -room * self.lowest)
        return np.maximum(wanted, 1e-12)


class Rescaled(NamedTuple):
    weights: list[Reals]
    #: The field that gives an activity of 1.
    stretch: float

    @property
    def curve(self) -> SampledCurve:
        return SampledCurve.of("wide relu", [[0, self.stretch * _TOP], [0, _TOP]])


def rescaled(
    weights: list[Reals], pieces: Iterable[Reals], sample: Reals, formats: Formats, classes: bool
) -> Rescaled:
    """No unit saturates on any of the rows in `pieces`. Precision is judged on `sample`."""
    spans = _spans(weights, pieces)
    most = float(formats.weight.decode(formats.weight.highest))
    *_, wanted = _fields(weights, sample)

    def sums(candidate: Rescaled) -> Reals:
        *_, last = _fields(candidate.weights, sample, formats, candidate.stretch)
        return last

    def error(candidate: Rescaled) -> float:
        return float(np.sqrt(np.mean((sums(candidate) - wanted) ** 2)))

    def clips(candidate: Rescaled) -> bool:
        return bool(np.abs(candidate.weights[-1]).max() > most)

    def changed(candidate: Rescaled) -> int:
        return int(np.sum(_best(sums(candidate)) != _best(wanted)))

    def roomy(share: float, stretch: float) -> Rescaled:
        sizes = [span.size(_ROOM) / share for span in spans]
        return _largest(weights, sizes, _WEIGHT_SHARE * most, stretch)

    share, stretch = min(
        product(_UNIT_SHARES, _STRETCHES), key=lambda way: (clips(it := roomy(*way)), error(it))
    )
    chosen = roomy(share, stretch)
    if classes and changed(chosen):
        trimmed = (roomy(share * trim, stretch) for trim in _TRIMS)
        chosen = min(trimmed, key=lambda candidate: (clips(candidate), changed(candidate)))
    tight = _largest(weights, [span.size(0) for span in spans], most, 1)
    better = (clips(tight), _WORTH_OF_ROOM * error(tight)) < (clips(chosen), error(chosen))
    return tight if better else chosen


def _best(sums: Reals) -> np.ndarray:
    return sums.argmax(axis=1) if sums.shape[1] > 1 else sums[:, 0] >= 0


def _largest(weights: list[Reals], sizes: list[Reals], most: float, stretch: float) -> Rescaled:
    scaled = [layer.copy() for layer in weights]
    for into, out, size in zip(scaled, scaled[1:], sizes, strict=False):
        excess = np.maximum(size / _TOP, stretch * np.abs(into).max(axis=1) / most)
        into *= stretch / excess[:, None]
        out[:, 1:] *= excess
    return Rescaled(scaled, stretch)


def _spans(weights: list[Reals], pieces: Iterable[Reals]) -> list[_Span]:
    spans = [_Span(np.full(len(w), np.inf), np.full(len(w), -np.inf)) for w in weights[:-1]]
    for rows in pieces:
        for span, fields in zip(spans, _fields(weights, rows), strict=False):
            np.minimum(span.lowest, fields.min(axis=0), out=span.lowest)
            np.maximum(span.highest, fields.max(axis=0), out=span.highest)
    return spans


def _fields(
    weights: list[Reals], rows: Reals, formats: Formats | None = None, stretch: float = 1
) -> Iterator[Reals]:
    """Each layer's. With `formats`, weights are rounded and activities come from the table."""
    for layer in weights:
        held = formats.weight.decode(formats.weight.encode(layer)) if formats else layer
        fields = rows @ held[:, 1:].T + held[:, 0]
        yield fields
        if formats:
            step = 2 * formats.signal.reach / formats.table_size
            fields = np.minimum((np.floor(fields / step) + 0.5) * step / stretch, _TOP)
        rows = np.maximum(fields, 0)
