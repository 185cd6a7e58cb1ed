"""The analog neurons of the paper's section 5, and their errors."""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from nlbp_hdl.errors import NlbpError

from ..generators import key

Design = Literal["pairs", "sampled"]

#: A neuron's errors. V = gain × g(h + offset), and the block that is nudged has its own of each.
#: δ then gains `scale` and `shift`.
ERRORS = np.dtype(
    [
        (name, np.float64)
        for name in ("gain", "offset", "nudged_gain", "nudged_offset", "scale", "shift")
    ]
)


@dataclass(frozen=True)
class Analog:
    """A device's errors, as standard deviations. Each neuron draws its own, once, from `seed`.

    circuit: `pairs` is figure 3, with one block for g(h) and another for g(h + ε). `sampled` is
        figure 4, which uses one block twice and holds g(h) on a capacitor.
    gain, offset: of each block. The gain is relative, and the offset is in units of h.
    sampling: the capacitor's gain error and charge injection, as shares of g's swing.
    noise: on every reading of a block, as a share of g's swing.
    compensated: subtract the δ that the neuron gives for ε = 0 at the same h.

    Under ordinary back-propagation the second block gives g′, and a multiplier with errors of
    `gain` and `offset` (a share of half the swing) makes δ.
    """

    circuit: Design = "pairs"
    gain: float = 0.0
    offset: float = 0.0
    sampling: float = 0.0
    noise: float = 0.0
    compensated: bool = False
    seed: int = 0

    def __post_init__(self) -> None:
        if self.circuit not in get_args(Design):
            raise NlbpError(f"the analog circuit must be pairs or sampled, not {self.circuit!r}")
        for name in "gain", "offset", "sampling", "noise":
            if not 0 <= getattr(self, name) <= 1:
                raise NlbpError(f"the analog {name} must be 0 to 1, not {getattr(self, name)}")

    def errors(self, shape: tuple[int, int], swing: float, multiplier: bool) -> np.ndarray:
        """One record of ERRORS for each layer and unit."""
        random = np.random.default_rng(key(self.seed, "mismatch"))
        drawn = dict(zip(ERRORS.names or (), random.standard_normal((6, *shape)), strict=True))
        errors = np.zeros(shape, dtype=ERRORS)
        shared = self.circuit == "sampled"
        for name in "gain", "nudged_gain":
            errors[name] = 1 + self.gain * drawn["gain" if shared else name]
        for name in "offset", "nudged_offset":
            errors[name] = self.offset * drawn["offset" if shared else name]
        if multiplier:
            errors["scale"] = 1 + self.gain * drawn["scale"]
            errors["shift"] = self.offset * swing / 2 * drawn["shift"]
        else:
            errors["scale"] = 1 + self.sampling * shared * drawn["scale"]
            errors["shift"] = self.sampling * shared * swing * drawn["shift"]
        return errors
