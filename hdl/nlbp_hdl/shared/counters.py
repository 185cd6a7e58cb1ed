"""The counts of errors, saturations and cycles that an engine reports."""

from typing import Any

from amaranth import Cat, Module, Mux, Value
from amaranth.lib import data

from ..protocol import COUNTERS
from .registers import register

Counters = data.StructLayout({name: 8 * size for name, size in COUNTERS.items()})
#: A longer counter is split, and its carry comes a cycle late.
_CARRY_CHAIN = 32


def count(m: Module, counter: Value, amount: Value, counts: Any, clear: Value) -> None:
    """A counter stops once its top bit is set, so it never wraps."""
    chain = max(_CARRY_CHAIN, len(amount))
    low = counter[:chain]
    _count_from(m, low, counter[chain:], low + amount, counts & ~counter[-1], clear)


def count_wide(m: Module, counter: Value, amount: Value, counts: Value, clear: Value) -> None:
    """As `count`, but the amount's upper half goes in a cycle later.

    Added whole, a square would be the iCE40's longest path.
    """
    half = _CARRY_CHAIN // 2
    low, middle, high = counter[:half], counter[half:_CARRY_CHAIN], counter[_CARRY_CHAIN:]
    total, counts = low + amount[:half], counts & ~counter[-1]
    _take(m, low, total, counts, clear)
    upper = register(m, Cat(total[half], amount[half:]), "carry_and_upper_half")
    total = (Cat(1, middle) + upper)[1:]
    _count_from(m, middle, high, total, register(m, counts, "counts_upper_half"), clear)


def _count_from(
    m: Module, low: Value, high: Value, total: Value, counts: Value, clear: Value
) -> None:
    """`low` takes the `total`, and `high` its carry a cycle later."""
    _take(m, low, total, counts, clear)
    if len(high):
        _take(m, high, high + 1, register(m, counts & total[len(low)], "carry"), clear)


def _take(m: Module, part: Value, total: Value, counts: Value, clear: Value) -> None:
    with m.If(clear | counts):
        m.d.sync += part.eq(Mux(clear, 0, total))
