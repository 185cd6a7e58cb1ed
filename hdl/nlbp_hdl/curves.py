"""What a layer's neurons make of their fields. The rule needs nothing of a curve but its values."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .errors import NlbpError
from .formats import Fixed, Formats, Reals


@dataclass(frozen=True)
class Curve:
    """g(h). Class targets are `low` and `high`, the ends of its range."""

    name: str
    function: Callable[[Reals], Reals] = field(repr=False)
    low: float
    high: float
    #: Where straight lines meet that follow the curve closely, for code that cannot call it.
    knots: Reals = field(
        default_factory=lambda: np.linspace(-8, 8, 4097), compare=False, repr=False
    )

    def __call__(self, fields: Reals) -> Reals:
        return self.function(fields)

    def slope(self, fields: Reals) -> Reals:
        """g′(h), which only ordinary back-propagation asks for."""
        step = 1e-5
        return (self(fields + step) - self(fields - step)) / (2 * step)

    @classmethod
    def through(cls, fields: ArrayLike, activities: ArrayLike, name: str = "measured") -> "Curve":
        """Straight lines between points in rising order of h, and flat beyond them."""
        xs, ys = np.asarray(fields, dtype=np.float64), np.asarray(activities, dtype=np.float64)
        if not (np.isfinite(xs).all() and np.isfinite(ys).all()):
            raise NlbpError(f"the curve {name} has a value that is not a finite number")
        if len(xs) < 2 or (np.diff(xs) <= 0).any():
            raise NlbpError(f"the curve {name} needs at least two points, in rising order of h")
        if ys.min() == ys.max():
            raise NlbpError(f"the curve {name} is flat, so nothing can learn through it")
        lines: Callable[..., Any] = partial(np.interp, xp=xs, fp=ys)
        return cls(name, lines, float(ys.min()), float(ys.max()), xs)


def _unknown(fields: Reals) -> Reals:
    raise NlbpError("gateware does not know its curves: the host loads them")


#: Any curve at all. Gateware is built with a table, and the host fills it.
LOADED = Curve("table", _unknown, -1.0, 1.0)


def _softmax(fields: Reals) -> Reals:
    powers = np.exp(fields - np.max(fields, axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


#: For the outputs only. It takes a pattern's fields together, and its scores sum to 1.
SOFTMAX = Curve("softmax", _softmax, 0.0, 1.0)

#: A softmax's fields. Only their differences count, so a signal's range would be too small.
LOGIT = Fixed(Formats().signal.width + 4, Formats().signal.fraction)
#: The fraction bits of a field that a softmax looks at.
SOFTMAX_FRACTION = 6
#: The entries of its two tables.
SOFTMAX_ENTRY = Fixed(16, 14)
SOFTMAX_INDEX_BITS = 10
_INDICES = np.arange(1 << SOFTMAX_INDEX_BITS)
#: exp(−d), by the distance d of a field below the largest.
EXPONENTIALS = SOFTMAX_ENTRY.encode(np.exp(-_INDICES / (1 << SOFTMAX_FRACTION)))
#: 1 / x in the middle of each step from 1 to 2. The first is 1, so a sure score leaves no error.
RECIPROCALS = SOFTMAX_ENTRY.encode(1 / (1 + (_INDICES + 0.5 * (_INDICES > 0)) / len(_INDICES)))
