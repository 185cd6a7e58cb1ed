"""Fits ReLU layers, leaky or not, into fixed point, without changing what it computes.

A ReLU's weights in may grow as its weights out shrink. The larger a unit is, the finer the table
resolves it, and the smaller its weights out. So each, from the input side on, is made as large as
its own weights and the table's top allow. If any scaling clips no weight, that one does not.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

import numpy as np

from nlbp.data.curves.sampled import SampledCurve
from nlbp_hdl.curves import Curve
from nlbp_hdl.formats import Formats, Reals
from nlbp_hdl.layers import Layer

from .forms import fields_of
from .trace import Traced

_REACH = Formats().signal.reach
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


@dataclass(frozen=True)
class Rectifier:
    """A ReLU, with this slope below zero."""

    slope: float

    @staticmethod
    def of(layer: Layer) -> "Rectifier | None":
        function = layer.curve and layer.curve.function
        return function if isinstance(function, Rectifier) else None

    def __call__(self, fields: Reals) -> Reals:
        return np.where(fields < 0, self.slope * fields, fields)

    @property
    def unbounded(self) -> Curve:
        return Curve("relu", self, -np.inf, np.inf)

    def depth(self, stretch: float) -> float:
        """How far below zero the table can follow it. `stretch` is the field that gives 1."""
        return min(_REACH / stretch, _TOP / abs(self.slope)) if self.slope else np.inf

    def bounded(self, stretch: float) -> SampledCurve:
        ends = np.array([*[-self.depth(stretch)] * bool(self.slope), 0, _TOP])
        name = f"wide leaky_relu:{self.slope:g}" if self.slope else "wide relu"
        return SampledCurve.of(name, [stretch * ends, self(ends)])


class _Span(NamedTuple):
    """Of each unit's or channel's fields in a layer."""

    lowest: Reals
    highest: Reals

    def excess(self, room: float, depth: float) -> Reals:
        """What each must be divided by, to lie between −`depth` and the table's top."""
        margin = room * (self.highest - self.lowest)
        # A unit that is hardly ever on must not be blown up by its small peak.
        peak = np.maximum(self.highest + margin, -room * self.lowest)
        return np.maximum(np.maximum(peak / _TOP, (margin - self.lowest) / depth), 1e-12)


def rescaled(
    model: Traced, pieces: Iterable[Reals], sample: Reals, formats: Formats, classes: bool
) -> Traced:
    """No unit saturates on any of the rows in `pieces`. Precision is judged on `sample`."""
    rectifiers = {at: it for at, layer in enumerate(model.layers) if (it := Rectifier.of(layer))}
    if not rectifiers:
        return model
    spans = _spans(model, pieces)
    most = float(formats.weight.decode(formats.weight.highest))
    wanted = fields_of(model, sample)[-1]

    def largest(room: float, share: float, limit: float, stretch: float) -> Traced:
        layers, weights = list(model.layers), [each.copy() for each in model.weights]
        # Layers that have one curve can share a table.
        curves = {each: each.bounded(stretch) for each in rectifiers.values()}
        for at, rectifier in rectifiers.items():
            into, out = weights[at : at + 2]
            excess = spans[at].excess(room, rectifier.depth(stretch)) / share
            excess = np.maximum(excess, stretch * np.abs(into).max(axis=1) / limit)
            into *= stretch / excess[:, None]
            # The channels come last, and each has one scale for all its places.
            seen = layers[at + 1].matrices(at + 1)[0].columns - 1
            out[:, 1 : 1 + seen] *= np.resize(excess, seen)
            layers[at] = replace(layers[at], curve=curves[rectifier])
        return replace(model, layers=layers, weights=weights)

    def error(candidate: Traced) -> float:
        return float(np.sqrt(np.mean((fields_of(candidate, sample, formats)[-1] - wanted) ** 2)))

    def clips(candidate: Traced) -> bool:
        # A rectified layer's own weights were made to fit.
        after = (at + 1 for at in rectifiers if at + 1 not in rectifiers)
        return any(np.abs(candidate.weights[at]).max() > most for at in after)

    def changed(candidate: Traced) -> int:
        classes = best_of(fields_of(candidate, sample, formats)[-1])
        return int(np.sum(classes != best_of(wanted)))

    def roomy(share: float, stretch: float) -> Traced:
        return largest(_ROOM, share, _WEIGHT_SHARE * most, stretch)

    share, stretch = min(
        product(_UNIT_SHARES, _STRETCHES), key=lambda way: (clips(it := roomy(*way)), error(it))
    )
    chosen = roomy(share, stretch)
    if classes and changed(chosen):
        trimmed = (roomy(share * trim, stretch) for trim in _TRIMS)
        chosen = min(trimmed, key=lambda candidate: (clips(candidate), changed(candidate)))
    tight = largest(0, 1, most, 1)
    better = (clips(tight), _WORTH_OF_ROOM * error(tight)) < (clips(chosen), error(chosen))
    return tight if better else chosen


def best_of(sums: Reals) -> np.ndarray:
    """Each row's class."""
    return sums.argmax(axis=1) if sums.shape[1] > 1 else (sums[:, 0] > 0).astype(np.intp)


def _spans(model: Traced, pieces: Iterable[Reals]) -> list[_Span]:
    spans = [_Span(np.full(len(w), np.inf), np.full(len(w), -np.inf)) for w in model.weights]
    for rows in pieces:
        for span, fields in zip(spans, fields_of(model, rows), strict=True):
            fields = fields.reshape(-1, len(span.lowest))
            np.minimum(span.lowest, fields.min(axis=0), out=span.lowest)
            np.maximum(span.highest, fields.max(axis=0), out=span.highest)
    return spans
