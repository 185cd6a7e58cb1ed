"""Reads a weight for the host, where no sum can: a narrow sum sees only the weight's copy."""

from collections.abc import Sequence
from operator import or_
from typing import Any

from amaranth import Array, Module, Mux, Value

from ..shared.registers import adder_tree, register

#: The inputs of a LUT.
_JOINED = 4


def recalled(m: Module, word: Sequence[Value], lane: Any, picked: Any) -> Value:
    """That `lane` of the `word` if it is `picked`, and otherwise zero, a cycle later."""
    weights = Array(Value.cast(weight).as_unsigned() for weight in word)
    return register(m, Mux(picked, weights[lane], 0), "recalled")


def any_of(m: Module, weights: Sequence[Value], joined: int = _JOINED) -> Value:
    """The one that is not zero, `joining_latency` cycles later."""
    return adder_tree(m, [Value.cast(it).as_unsigned() for it in weights], "recalled", joined, or_)


def joining_latency(weights: int, joined: int = _JOINED) -> int:
    return -(-(weights - 1).bit_length() // (joined - 1).bit_length())
