"""The built-in activation curves."""

from dataclasses import dataclass

import numpy as np

from nlbp_hdl.curves import Curve
from nlbp_hdl.errors import NlbpError
from nlbp_hdl.formats import Formats, Reals

_REACH = Formats().signal.reach


def _logistic(field: Reals) -> Reals:
    return 0.5 + 0.5 * np.tanh(0.5 * field)


def _saturating_relu(field: Reals) -> Reals:
    return np.clip(field, 0.0, 1.0)


@dataclass(frozen=True)
class Leak:
    """The function of a `leaky_relu`."""

    slope: float

    def __call__(self, field: Reals) -> Reals:
        field = np.clip(field, -_REACH, 1.0)
        return np.maximum(field, self.slope * field)


def leaky_relu(slope: float) -> Curve:
    """`RELU`, which ends at 1, but with this slope from the lowest field up to zero."""
    if not 0 < slope <= 0.5:
        raise NlbpError(f"a leaky ReLU's slope must be above 0 and at most 0.5, not {slope}")
    name = "leaky_relu" if slope == 0.01 else f"leaky_relu:{slope!r}"
    return Curve(name, Leak(slope), -slope * _REACH, 1.0, np.array([-_REACH, 0.0, 1.0]))


TANH = Curve("tanh", np.tanh, -1.0, 1.0)
LOGISTIC = Curve("logistic", _logistic, 0.0, 1.0)
RELU = Curve("relu", _saturating_relu, 0.0, 1.0)
LEAKY_RELU = leaky_relu(0.01)
CURVES = {curve.name: curve for curve in (TANH, LOGISTIC, RELU, LEAKY_RELU)}
