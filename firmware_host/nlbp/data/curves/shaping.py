"""From a device's readings to one curve that a network can learn through."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from nlbp_hdl.formats import Formats, Reals

from .sampled import CurveMapping

#: A sweep has turned once it has gone back by this share of its range. Less is noise.
_TURN = 0.1
#: A step of this share of the range is the source jumping to its next start.
_JUMP = 0.3
_POINTS_IN_A_SWEEP = 5
#: Of the swing: sweeps that are closer than this are one curve.
_LEAST_GAP = 0.01

#: tanh passes from a tenth of its swing to nine tenths within ± this.
_TANH_HALF_WIDTH = float(np.arctanh(0.8))
#: Curves within these bounds learn about as well as tanh or the logistic curve, at the default
#: rates. Those beyond them were measured to fall far behind, on the embedded lexicon.
_LEAST_SWING = 0.9
_HALF_WIDTHS = 0.15, 4.0
_MOST_HALF_WIDTHS_OFF = 2.2
_MOST_OFFSET, _MOST_OFFSET_OF_SWING = 1.3, 0.55


def averaged(readings: Reals) -> tuple[Reals, float | None]:
    """One y for each x, in rising order of x, and the gap between the sweeps up and down."""
    knots, places = np.unique(readings[0], return_inverse=True)
    counts = np.bincount(places)
    means = np.bincount(places, readings[1]) / counts
    up, down = (_mean_of(sweeps, knots) for sweeps in _sweeps(readings))
    both = ~np.isnan(up + down)
    if both.sum() < _POINTS_IN_A_SWEEP or not _differ(up[both], down[both], np.ptp(means)):
        return np.array([knots, means]), None
    if np.mean(counts[both] > 1) < 0.9:
        # The sweeps read at different x, so a mean at each x would jump between them.
        means = np.where(both, (up + down) / 2, means)
    return np.array([knots, means]), float(np.abs(up - down)[both].max())


def _sweeps(readings: Reals) -> tuple[list[Reals], list[Reals]]:
    """The stretches in which x rises, and those in which it falls. None in a shuffled file."""
    xs, span = readings[0].tolist(), np.ptp(readings[0])
    stretches, start, extreme, sign = [], 0, 0, 0.0
    for place in range(1, len(xs)):
        if abs(xs[place] - xs[place - 1]) > _JUMP * span:
            stretches.append(readings[:, start:place])
            start, extreme, sign = place, place, 0.0
        elif not sign:
            if abs(xs[place] - xs[start]) > _TURN * span:
                extreme, sign = place, np.sign(xs[place] - xs[start])
        elif sign * (xs[place] - xs[extreme]) > 0:
            extreme = place
        elif sign * (xs[extreme] - xs[place]) > _TURN * span:
            stretches.append(readings[:, start : extreme + 1])
            start, extreme, sign = extreme, place, -sign
    stretches.append(readings[:, start:])
    long = [each for each in stretches if each.shape[1] >= _POINTS_IN_A_SWEEP]
    if sum(each.shape[1] for each in long) < 0.9 * len(xs):
        return [], []
    return [s for s in long if s[0, -1] > s[0, 0]], [s for s in long if s[0, -1] < s[0, 0]]


def _mean_of(sweeps: list[Reals], knots: Reals) -> Reals:
    """NaN where no sweep reaches."""
    total, count = np.zeros(len(knots)), np.zeros(len(knots))
    for sweep in sweeps:
        xs, ys = sweep[:, np.argsort(sweep[0], kind="stable")]
        within = slice(np.searchsorted(knots, xs[0]), np.searchsorted(knots, xs[-1], "right"))
        total[within] += np.interp(knots[within], xs, ys)
        count[within] += 1
    return np.divide(total, count, out=np.full(len(knots), np.nan), where=count > 0)


def _differ(up: Reals, down: Reals, swing: float) -> bool:
    """Whether the sweeps lie apart over some stretch, by more than their noise."""
    parts = np.array_split(up - down, max(1, min(len(up) // 4, 20)))
    noise = np.median(np.abs(np.diff(up - down)))
    return bool(max(abs(part.mean()) for part in parts) > max(_LEAST_GAP * swing, 5 * noise))


def is_jagged(points: Reals) -> bool:
    """Whether neighbouring points jump to and fro, as two sweeps that were sorted together do."""
    steps = np.diff(points[1])
    turns = [min(abs(a), abs(b)) for a, b in pairwise(steps.tolist()) if a * b < 0]
    return bool(np.sum(np.array(turns) > 0.08 * np.ptp(points[1])) > max(4, len(steps) / 20))


def smoothed(points: Reals) -> Reals:
    """Weights of 1, 2 and 1 cancel a jump to and fro, and a second pass most of what is uneven."""
    xs, ys = points
    for _ in range(2):
        ys = np.convolve(np.pad(ys, 1, mode="reflect"), [0.25, 0.5, 0.25], mode="valid")
    return np.array([xs, ys])


class _Shape(NamedTuple):
    middle: float
    swing: float
    #: The x at which y passes the middle, and half of the stretch in which it mostly changes.
    centre: float
    half_width: float
    #: 1 if it rises, −1 if it falls, and 0 if it does both.
    direction: int


def _shape(points: Reals) -> _Shape:
    xs, ys = points
    low, swing = ys.min(), np.ptp(ys)
    direction = int(np.sign(ys[-1] - ys[0]))
    if abs(ys[-1] - ys[0]) <= swing / 2 or direction * np.corrcoef(xs, ys / swing)[0, 1] <= 0:
        return _Shape(low + swing / 2, swing, (xs[0] + xs[-1]) / 2, np.ptp(xs) / 8, 0)
    shares = (ys - low) / swing if direction > 0 else 1 - (ys - low) / swing
    least, most = np.minimum(shares[:-1], shares[1:]), np.maximum(shares[:-1], shares[1:])

    def crossing(level: float) -> float:
        # The length of x over which y is below the level. Noise hardly moves that.
        below = np.clip((level - least) / np.maximum(most - least, 1e-12), 0, 1)
        return float(xs[0] + below @ np.diff(xs))

    half_width = (crossing(0.9) - crossing(0.1)) / 2
    return _Shape(low + swing / 2, swing, crossing(0.5), half_width, direction)


def misfit(points: Reals) -> str | None:
    """Why a network cannot learn well through these points as they are."""
    whole, formats = _shape(points), Formats()
    if whole.direction < 0:
        return "it falls"
    # The network sees only what lies within h's range.
    fields = np.unique(np.clip(points[0], -formats.signal.reach, formats.signal.reach))
    seen = np.interp(fields, *points)
    if _fits_as_activity(seen) and _fits_as_field(np.array([fields, seen])):
        return None
    if not _fits_as_activity(points[1]):
        return f"its output spans {points[1].min():.3g} to {points[1].max():.3g}"
    ends = whole.centre - whole.half_width, whole.centre + whole.half_width
    return "it changes between inputs of {:.3g} and {:.3g}".format(*ends)


def _fits_as_activity(ys: Reals) -> bool:
    swing, offset = np.ptp(ys), abs(ys.min() + ys.max()) / 2
    central = offset <= max(_MOST_OFFSET, _MOST_OFFSET_OF_SWING * swing)
    return bool(swing >= _LEAST_SWING and central and np.abs(ys).max() <= Formats().entry.reach)


def _fits_as_field(points: Reals) -> bool:
    shape, (narrowest, widest) = _shape(points), _HALF_WIDTHS
    # A comparator's step at zero is as sharp on any scale.
    step = np.ptp(points[0]) >= 2 and max(shape.half_width, abs(shape.centre)) < narrowest / 5
    central = abs(shape.centre) <= _MOST_HALF_WIDTHS_OFF * shape.half_width
    return bool(step or (central and narrowest <= shape.half_width <= widest))


def mapping_for(points: Reals) -> CurveMapping:
    """The mapping under which the curve rises from −1 to 1 around zero, as widely as tanh."""
    shape = _shape(points)
    return CurveMapping(
        input_offset=float(shape.centre),
        input_scale=float((shape.direction or 1) * _TANH_HALF_WIDTH / shape.half_width),
        output_offset=float(shape.middle),
        output_scale=float(2 / shape.swing),
    )
