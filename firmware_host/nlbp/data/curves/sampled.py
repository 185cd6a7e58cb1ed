"""Curves that a run folder can keep: the named ones, and any other as its points."""

from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from nlbp_hdl.curves import SOFTMAX, Curve
from nlbp_hdl.errors import NlbpError
from nlbp_hdl.formats import Reals
from nlbp_sim.curves import CURVES, LEAKY_RELU, leaky_relu


@dataclass(frozen=True)
class CurveMapping:
    """From a device's input x and output y to the network's h and g.

    h = (x − input_offset) · input_scale, and g = (y − output_offset) · output_scale.
    """

    input_offset: float = 0.0
    input_scale: float = 1.0
    output_offset: float = 0.0
    output_scale: float = 1.0

    def __post_init__(self) -> None:
        if not (self.input_scale and self.output_scale):
            raise NlbpError("a curve's mapping cannot have a scale of zero")

    def to_network(self, points: Reals) -> Reals:
        """Two rows, x and y, as h and g."""
        offsets = [[self.input_offset], [self.output_offset]]
        return (points - offsets) * [[self.input_scale], [self.output_scale]]


@dataclass(frozen=True)
class Measurement:
    """A curve's file, in the device's units."""

    #: Two rows, x and y, in the file's order.
    readings: Reals
    names: tuple[str, str]
    #: The largest difference in y between the sweeps up and down, if they differ.
    gap: float | None = None


@dataclass(frozen=True)
class SampledCurve(Curve):
    """Straight lines between points, and flat beyond them."""

    #: None if the points are the device's own.
    mapping: CurveMapping | None = None
    #: Known only to the run that read the file.
    measurement: Measurement | None = field(default=None, compare=False, repr=False)

    @property
    def points(self) -> Reals:
        """Two rows: h, and g(h)."""
        return np.array([self.knots, self(self.knots)])

    @classmethod
    def of(
        cls,
        name: str,
        points: ArrayLike,
        ends: tuple[float, float] | None = None,
        mapping: CurveMapping | None = None,
        measurement: Measurement | None = None,
    ) -> "SampledCurve":
        """`ends` are the low and the high target. They default to the whole range."""
        array = np.array(points, dtype=np.float64, order="C")
        curve = Curve.through(array[0], array[1], name)
        low, high = ends or (curve.low, curve.high)
        return cls(name, curve.function, low, high, curve.knots, mapping, measurement)


def named_curve(name: str) -> Curve:
    """A leaky ReLU may have its slope behind a colon."""
    kind, _, slope = name.partition(":")
    if kind == LEAKY_RELU.name and slope:
        with suppress(ValueError):
            return leaky_relu(float(slope))
    if name not in (known := CURVES | {SOFTMAX.name: SOFTMAX}):
        raise NlbpError(f"there is no curve {name!r}")
    return known[name]


def mapping_of(curve: Curve | None) -> CurveMapping:
    return (isinstance(curve, SampledCurve) and curve.mapping) or CurveMapping()
