"""The CPU peer with the narrow pipeline's liberties: few bits, late updates and few errors."""

import ctypes
from math import gcd

import numpy as np
from llvmlite.binding import get_host_cpu_features

from nlbp_hdl.errors import NlbpError
from nlbp_sim.backend import Epoch, State, starting_weights
from nlbp_sim.network import Network
from nlbp_sim.patterns import Text
from nlbp_sim.rule import Rule

from .native import compile_c, padded

#: Per instruction set: the feature that it needs, its vectors' bytes, and the compiler's target.
_TARGETS = {
    "AVX-512": ("avx512bw", 64, "native"),
    "AVX2": ("avx2", 32, "x86_64_v3"),
    "portable": ("", 16, "baseline"),
}
#: The top byte of a weight of 1 in each layer, and an output's bias of 1.
_FIRST_ONE, _SECOND_ONE = 7, 48
_BIAS_ONE = 32 * _SECOND_ONE
_BATCH, _BARS = 16, 2048
_MOST_OUTPUTS = 32
#: Each layer's η in a run's first epoch and its last, tuned for 8 rows and 80 hidden units.
_RATES, _TUNED_FOR = ((0.15, 0.006), (0.02, 0.0006)), (8, 80)


def instruction_sets() -> list[str]:
    """The vector instructions that this processor has, or else `portable`."""
    features = get_host_cpu_features()
    return [name for name, (needs, *_) in _TARGETS.items() if features.get(needs)] or ["portable"]


def vector_target(instructions: str) -> tuple[int, str]:
    """The vectors' bytes, and the compiler's target."""
    _, vector_bytes, cpu = _TARGETS[instructions]
    if instructions == "AVX2" and get_host_cpu_features().get("avxvnni"):
        cpu += "+avxvnni"
    return vector_bytes, cpu


class LateC:
    """late.c, compiled for this network. Its targets are ±1. It has its own rates and order."""

    #: How its weights are to be read.
    rule = Rule(activity_bits=(2,))

    def __init__(self, network: Network, text: Text, instructions: str, epochs: int = 50) -> None:
        _, hidden, outputs = network.sizes
        if not self.takes(network):
            raise NlbpError(
                f"the late C peer takes hidden units in sixteens, and at most {_MOST_OUTPUTS} "
                f"outputs, in a first layer of 512 kB, which {network.topology} does not have"
            )
        self._network, (self._lanes, cpu) = network, vector_target(instructions)
        sizes = {"HIDDEN": hidden, "OUTPUTS": outputs, "WINDOW": text.window, "BYTES": self._lanes}
        units = {"FIRST_ONE": _FIRST_ONE, "SECOND_ONE": _SECOND_ONE, "BARS": _BARS}
        self._epoch = compile_c("late.c", sizes | units, cpu).epoch
        self._epoch.argtypes = [
            *[ctypes.c_void_p] * 6,
            *(ctypes.c_int64, ctypes.c_int64, ctypes.c_uint32, ctypes.c_float, ctypes.c_float),
        ]
        shares = np.minimum(1, np.divide(_TUNED_FOR, (text.window + 1, hidden)))
        self._rates = (np.geomspace(*_RATES, epochs) * shares).tolist()
        random = np.random.default_rng(0)
        self._patterns = random.permutation(_records(text, _row_bytes(hidden, self._lanes)))
        # tanh's shortfall from 1 is above u where the margin is below this.
        bars = np.arctanh(1 - (random.permutation(_BARS) + 0.5) / _BARS) * 2 * _SECOND_ONE
        self._bars = np.resize(np.rint(bars), _BARS + 2 * _BATCH).astype(np.int16)
        self.restart()

    @staticmethod
    def takes(network: Network) -> bool:
        inputs, hidden, outputs = network.sizes
        is_small = outputs <= _MOST_OUTPUTS and inputs * _row_bytes(hidden, 64) < 8 << 16
        return hidden % 16 == 0 and is_small

    def restart(self, seed: int = 0) -> None:
        network, lanes = self._network, self._lanes
        first, second = starting_weights(network.topology, seed, network.per_layer(0.5)).weights
        # Outputs come in pairs.
        second = np.pad(second, ((0, len(second) % 2), (0, 0)))
        tops, rests = np.divmod(np.rint(first.T * 256 * _FIRST_ONE) + 128, 256)
        kept = padded(np.rint(second[:, 1:] * 256 * _SECOND_ONE), lanes, np.int16)
        kept[:] = kept.reshape(len(kept), -1, lanes // 2, 2).swapaxes(2, 3).reshape(kept.shape)
        biases = np.rint(second[:, 0] * _BIAS_ONE).astype(np.int16)
        self._weights = (
            padded(tops, lanes, np.int8),
            padded(rests - 128, lanes, np.int8),
            kept,
            biases,
        )
        self._done = 0
        self._pointers = [each.ctypes.data for each in (*self._weights, self._bars, self._patterns)]

    def train(self, epoch: Epoch) -> None:
        count, key = len(self._patterns), epoch.order_key
        stride = key % count
        while gcd(stride, count) != 1:
            stride += 1
        rates = self._rates[min(self._done, len(self._rates) - 1)]
        self._epoch(*self._pointers, count, stride, key, *rates)
        self._done += 1

    def state(self) -> State:
        """What its forward sums see."""
        (first, _, kept, biases), (_, hidden, outputs) = self._weights, self._network.sizes
        second = kept.reshape(len(kept), -1, 2, self._lanes // 2).swapaxes(2, 3).reshape(kept.shape)
        second = np.column_stack([biases / _BIAS_ONE, (second[:, :hidden] >> 8) / _SECOND_ONE])
        return State([first[:, :hidden].T / _FIRST_ONE, second[:outputs]])


def _row_bytes(hidden: int, lanes: int) -> int:
    return -(-hidden // lanes) * lanes


def _records(text: Text, row_bytes: int) -> np.ndarray:
    """As late.c's `pattern`."""
    patterns = text.patterns
    assert patterns.indices is not None and patterns.targets is not None
    outputs = np.arange(patterns.targets.shape[1])
    records = np.zeros(len(text), [("rows", np.uint16, (text.window,)), ("lows", np.uint32)])
    records["rows"] = (patterns.indices + 1) * (row_bytes // 8)
    records["lows"] = (patterns.targets < 0) @ (1 << outputs // 2 + outputs % 2 * 16)
    return records
