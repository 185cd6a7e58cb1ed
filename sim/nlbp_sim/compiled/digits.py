"""A quicker forward sum for rows that seldom change, as those of a layer with error levels do.

A copy of each weight is kept as two int16 digits. Processors multiply and add pairs of those in one
instruction.
"""

from typing import Any

from llvmlite import ir
from numba.core import cgutils

from .emit import I32, I64, NARROW, PAIRS, Vectors, emitted
from .memory import DIGIT_BITS, WIDTH

_SHORTS = ir.VectorType(ir.IntType(16), WIDTH)
_DIGITS, _PRODUCTS = ir.VectorType(ir.IntType(16), 2 * WIDTH), ir.VectorType(I32, 2 * WIDTH)


def _side_by_side(b: Any, first: Any, second: Any) -> Any:
    shorts = (b.trunc(each, _SHORTS) for each in (first, second))
    return b.shuffle_vector(*shorts, _PRODUCTS(list(range(2 * WIDTH))))


@emitted
def split(v: Vectors, b: Any, *arguments: Any) -> None:
    """Each vector of weights becomes their low digits and then their high ones."""
    digits, weights, count = arguments
    half, bits = v.splat(I64(1 << DIGIT_BITS - 1)), v.splat(I64(DIGIT_BITS))
    with v.each(count) as (i, _):
        whole = v.load(weights, i)
        high = b.ashr(b.add(whole, half), bits)
        both = _side_by_side(b, b.sub(whole, b.shl(high, bits)), high)
        b.store(b.bitcast(both, NARROW), v.pointer(digits, i), align=4)


@emitted
def dots(v: Vectors, b: Any, *arguments: Any) -> None:
    """`vectors.dots`, half a vector of rows at a time. It reads so far beyond the last row."""
    sums, digits, stride, units, count, adds = arguments
    totals = [cgutils.alloca_once(b, NARROW) for _ in range(PAIRS.count)]
    evens, odds = (NARROW(list(range(k, 2 * WIDTH, 2))) for k in (0, 1))
    with cgutils.for_range_slice(b, I64(0), count, I64(PAIRS.count)) as (n, _):
        for total in totals:
            b.store(NARROW(None), total)
        with v.each(stride) as (i, _):
            unit = v.load(units, i)
            twice = b.sext(_side_by_side(b, unit, unit), _PRODUCTS)
            for offset, total in enumerate(totals):
                row = v.load(digits, b.mul(n, stride), i, b.mul(I64(offset), stride))
                terms = b.mul(b.sext(b.bitcast(row, _DIGITS), _PRODUCTS), twice)
                v.add_to(total, b.add(*(b.shuffle_vector(terms, terms, k) for k in (evens, odds))))
        low, high = v.halves(v.fold_together([b.load(total) for total in totals], parts=2))
        v.store_sums(b.add(low, b.shl(high, PAIRS([DIGIT_BITS] * PAIRS.count))), sums, n, adds)
