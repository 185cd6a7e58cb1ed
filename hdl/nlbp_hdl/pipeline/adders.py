"""Many short sums. On an ECP5 each carry chain costs four cells beyond its bits, so these share
their chains, or have none."""

from collections.abc import Sequence
from typing import Any

from amaranth import Cat, Const, Module, Value

from ..shared.registers import adder_tree, register

#: A longer chain would be slow, and hard to place.
_CHAIN_BITS = 40
#: Up to this width, gates are smaller than a chain.
_GATED_BITS = 3


def offset(value: Value) -> Value:
    """A signed number plus half its range, or the reverse. Such a sum never carries out of its
    top bit, so the next may lie straight above it."""
    return Cat(value[:-1], ~value[-1])


def packed_trees(m: Module, rows: Sequence[Sequence[Value]], name: str) -> list[Value]:
    """As `adder_tree` for each of the `rows`, whose terms are signed and of one width."""
    columns, level = [[offset(term) for term in column] for column in zip(*rows, strict=True)], 0
    while len(columns) > 1:
        level, width = level + 1, len(columns[0][0]) + 1
        pairs = zip(columns[::2], columns[1::2], strict=False)
        sums = [_added(m, *pair, width, f"{name}_{level}_{n}") for n, pair in enumerate(pairs)]
        if len(columns) % 2:
            sums.append([register(m, Cat(offset(it), it[-1]), name) for it in columns[-1]])
        columns = sums
    return [offset(total).as_signed() for total in columns[0]]


def _added(m: Module, left: list[Value], right: list[Value], width: int, name: str) -> list[Value]:
    chains = -(-len(left) * width // _CHAIN_BITS)
    each, sums = -(-len(left) // chains), list[Value]()
    for first in range(0, len(left), each):
        a, b = (Cat(Cat(term, 0) for term in side[first : first + each]) for side in (left, right))
        total = register(m, (a + b)[: len(a)], f"{name}_{first}")
        sums += [total.word_select(row, width) for row in range(len(a) // width)]
    return sums


def _counted(a: Value, b: Value) -> Value:
    a, b = Value.cast(a), Value.cast(b)
    if (width := max(len(a), len(b))) > _GATED_BITS:
        return a + b
    bits, carry = [], Const(0)
    for x, y in zip(*((it | Const(0, width)) for it in (a, b)), strict=True):
        bits.append(x ^ y ^ carry)
        carry = x & y | carry & (x | y)
    return Cat(*bits, carry)


def count_tree(m: Module, counts: Sequence[Any], name: str, group: int = 2) -> Value:
    """As `adder_tree`, for counts."""
    return adder_tree(m, counts, name, group, _counted)
