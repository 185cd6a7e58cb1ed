"""A non-linear channel, and the signal that an equaliser learns to undo it from."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from nlbp.common.writing import write_whole
from nlbp_hdl.errors import NlbpError
from nlbp_hdl.formats import Reals

SYMBOLS = (-1, -1 / 3, 1 / 3, 1)
TAPS = (0.1, 0.8, 0.25, -0.1)
NOISE = 0.01
SAMPLES = 600_000
#: The equaliser sees so many samples, and estimates the symbol at their middle.
WINDOW = 11
HIDDEN = 12


class Signal(NamedTuple):
    """Row n has what was received while symbol n was the strongest part of it."""

    received: Reals
    symbols: Reals

    @property
    def windows(self) -> Reals:
        return sliding_window_view(self.received, WINDOW)

    @property
    def targets(self) -> Reals:
        """The symbol at the middle of each window."""
        return self.symbols[WINDOW // 2 : -(WINDOW // 2)]

    def then(self, later: "Signal") -> "Signal":
        """This signal and then another, as when the channel changes."""
        return Signal(*(np.concatenate(pair) for pair in zip(self, later, strict=True)))


def transmit(
    count: int = SAMPLES, seed: int = 0, taps: Sequence[float] = TAPS, noise: float = NOISE
) -> Signal:
    """Random symbols, smeared by `taps`, compressed by an amplifier, and with Gaussian noise."""
    if count < WINDOW:
        raise NlbpError(f"a signal needs at least a window of {WINDOW} samples, not {count}")
    if not (np.any(taps) and np.isfinite(taps).all()):
        raise NlbpError(f"a channel's taps must be finite, and not all zero: {tuple(taps)}")
    random = np.random.default_rng(seed)
    # Symbols are sent before the first row and after the last, so that no row is special.
    sent = random.choice(SYMBOLS, count + len(taps) - 1)
    smeared = np.convolve(sent, taps, "valid")
    received = np.tanh(1.4 * smeared) + 0.1 * smeared**2 + random.normal(0, noise, count)
    first = len(taps) - 1 - int(np.argmax(np.abs(taps)))
    return Signal(received, sent[first : first + count])


def write_csv(path: Path | str, signal: Signal) -> None:
    """With the columns `received` and `symbol`."""
    rows, text = np.column_stack(signal), io.BytesIO()
    np.savetxt(text, rows, fmt="%.6f", delimiter=",", header="received,symbol", comments="")
    write_whole(path, text.getvalue())


def rmse_over_linear(signal: Signal, predictions: Reals) -> float:
    """On the last third of the windows. The linear filter is least squares on those before."""
    targets = signal.targets
    split = len(targets) - len(targets) // 3
    inputs = np.column_stack([signal.windows, np.ones(len(targets))])
    linear = inputs @ np.linalg.lstsq(inputs[:split], targets[:split])[0]
    ours, theirs = (np.linalg.norm((each - targets)[split:]) for each in (predictions, linear))
    return float(ours / theirs)
