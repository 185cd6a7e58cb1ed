"""Inner loops that stay within 32 bits, as one-hot inputs and rounded errors allow."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from nlbp_hdl.formats import NOISE_BITS, Formats
from nlbp_hdl.job import NOISE_PER_UNIT

from .emit import I32, I64, NARROW, PAIRS, WIDTH, Vectors, emitting

_FORMATS = Formats()
#: A weight is split at this bit into two digits, each within ±2^(this − 1).
_DIGIT_BITS = _FORMATS.weight.width // 2
#: A sum of fewer products of a digit and a table entry than this fits 32 bits.
DIGIT_COLUMNS = 1 << 31 - (_DIGIT_BITS - 1) - (_FORMATS.entry.width - 1)
#: `digit_dots` takes so many rows at a time, and so reads beyond a matrix's last.
DIGIT_ROWS = PAIRS.count

_SHORTS = ir.VectorType(ir.IntType(16), WIDTH)
_DIGITS, _PRODUCTS = ir.VectorType(ir.IntType(16), 2 * WIDTH), ir.VectorType(I32, 2 * WIDTH)
_FLOATS = ir.VectorType(ir.FloatType(), WIDTH)
_FLOAT_EXPONENT = 0x7F80_0000


def _all(value: int) -> Any:
    return NARROW([value] * WIDTH)


def _side_by_side(b: Any, first: Any, second: Any) -> Any:
    shorts = (b.trunc(each, _SHORTS) for each in (first, second))
    return b.shuffle_vector(*shorts, _PRODUCTS(list(range(2 * WIDTH))))


@intrinsic
def split_row(_: Any, digits: Any, weights: Any, start: Any, count: Any) -> Any:
    """Each vector of weights becomes their low digits and then their high ones, as int16."""

    def body(v: Vectors, b: Any, digits: Any, weights: Any, start: Any, count: Any) -> Any:
        with v.each(count) as (i, _):
            whole = v.load(weights, start, i)
            high = b.ashr(b.add(whole, _all(1 << _DIGIT_BITS - 1)), _all(_DIGIT_BITS))
            both = _side_by_side(b, b.sub(whole, b.shl(high, _all(_DIGIT_BITS))), high)
            b.store(b.bitcast(both, NARROW), v.pointer(digits, start, i), align=4)
        return I64(0)

    return types.int64(digits, weights, start, count), emitting(body)


@intrinsic
def digit_dots(
    _: Any, sums: Any, digits: Any, start: Any, stride: Any, units: Any, count: Any
) -> Any:
    """`dots` on split rows. Processors multiply and add pairs of int16 in one instruction."""

    def body(v: Vectors, b: Any, *arguments: Any) -> Any:
        sums, digits, start, stride, units, count = arguments
        totals = [cgutils.alloca_once(b, NARROW) for _ in range(DIGIT_ROWS)]
        evens, odds = (NARROW(list(range(k, 2 * WIDTH, 2))) for k in (0, 1))
        with cgutils.for_range_slice(b, I64(0), count, I64(DIGIT_ROWS)) as (n, _):
            for total in totals:
                b.store(NARROW(None), total)
            with v.each(stride) as (i, _):
                unit = v.load(units, i)
                twice = b.sext(_side_by_side(b, unit, unit), _PRODUCTS)
                for offset, total in enumerate(totals):
                    row = v.load(digits, start, b.mul(n, stride), i, b.mul(I64(offset), stride))
                    terms = b.mul(b.sext(b.bitcast(row, _DIGITS), _PRODUCTS), twice)
                    pairs = (b.shuffle_vector(terms, terms, half) for half in (evens, odds))
                    v.add_to(total, b.add(*pairs))
            low, high = v.halves(v.fold_together([b.load(total) for total in totals], parts=2))
            group = b.add(low, b.shl(high, PAIRS([_DIGIT_BITS] * PAIRS.count)))
            b.store(group, b.bitcast(b.gep(sums, [n]), PAIRS.as_pointer()), align=8)
        return I64(0)

    return types.int64(sums, digits, start, stride, units, count), emitting(body)


@intrinsic
def sum_rows(
    _: Any, out: Any, weights: Any, starts: Any, values: Any, rows: Any, bits: Any, count: Any
) -> Any:
    """out[i] = round(Σ weights[starts[n] + i] × values[n] / 2^bits), saturated to a signal.

    The sums must fit 32 bits. Returns how many saturated.
    """

    def body(v: Vectors, b: Any, *arguments: Any) -> Any:
        out, weights, starts, values, rows, bits, count = arguments
        total, clipped = cgutils.alloca_once(b, NARROW), cgutils.alloca_once_value(b, I64(0))
        with v.each(count) as (i, _):
            b.store(v.splat(v.power(bits, 1)), total)
            with cgutils.for_range(b, rows) as n:
                row = v.load(weights, i, v.element(starts, n.index))
                v.add_to(total, b.mul(row, v.splat(v.element(values, n.index))))
            exact = b.ashr(b.load(total), v.splat(bits))
            v.add_to(clipped, v.store_saturated(exact, I64(_FORMATS.signal.width), out, i, count))
        return b.load(clipped)

    return types.int64(out, weights, starts, values, rows, bits, count), emitting(body)


@intrinsic
def times(_: Any, out: Any, x: Any, k: Any, bits: Any, width: Any, count: Any) -> Any:
    """`combine` for x[i] × k alone, which must fit 32 bits."""

    def body(v: Vectors, b: Any, *arguments: Any) -> Any:
        out, x, k, bits, width, count = arguments
        clipped = cgutils.alloca_once_value(b, I64(0))
        with v.each(count) as (i, _):
            exact = b.add(b.mul(v.load(x, i), v.splat(k)), v.splat(v.power(bits, 1)))
            exact = b.ashr(exact, v.splat(bits))
            v.add_to(clipped, v.store_saturated(exact, width, out, i, count))
        return b.load(clipped)

    return types.int64(out, x, k, bits, width, count), emitting(body)


@intrinsic
def round_deltas(
    _: Any, out: Any, deltas: Any, top: Any, levels: Any, noise: Any, count: Any
) -> Any:
    """The golden model's `rounder`. `noise` is that of unit 0."""

    def body(v: Vectors, b: Any, *arguments: Any) -> Any:
        out, deltas, top, levels, noise, count = arguments
        largest, whole = v.splat(v.power(top)), I64(NOISE_BITS)
        least_gap = v.splat(v.power(b.sub(whole, b.sub(levels, I64(1)))))
        with v.each(count) as (i, _):
            delta = v.load(deltas, i)
            negative = b.icmp_signed("<", delta, _all(0))
            size = b.select(negative, b.neg(delta), delta)
            size = b.select(b.icmp_signed("<", size, largest), size, largest)
            size = b.shl(size, v.splat(b.sub(whole, top)))
            # A float without its mantissa is the power of two at or below it.
            exponent = b.and_(b.bitcast(b.sitofp(size, _FLOATS), NARROW), _all(_FLOAT_EXPONENT))
            gap = b.fptosi(b.bitcast(exponent, _FLOATS), NARROW)
            gap = b.select(b.icmp_signed(">", gap, least_gap), gap, least_gap)
            own = b.add(
                v.splat(b.add(noise, b.mul(i, I64(NOISE_PER_UNIT)))),
                NARROW([unit * NOISE_PER_UNIT for unit in range(WIDTH)]),
            )
            chosen = b.and_(b.add(size, b.and_(own, b.sub(gap, _all(1)))), b.neg(gap))
            chosen = b.lshr(chosen, _all(NOISE_BITS - _FORMATS.signal.fraction))
            b.store(b.select(negative, b.neg(chosen), chosen), v.pointer(out, i), align=4)
        return I64(0)

    return types.int64(out, deltas, top, levels, noise, count), emitting(body)


@intrinsic
def nonzero(_: Any, values: Any, start: Any, count: Any) -> Any:
    """Bit k says whether values[start + k] is not zero, for at most 64 values below `count`."""

    def body(v: Vectors, b: Any, values: Any, start: Any, count: Any) -> Any:
        found, left = cgutils.alloca_once_value(b, I64(0)), b.sub(count, start)
        with v.each(b.select(b.icmp_signed("<", left, I64(64)), left, I64(64))) as (i, _):
            flags = b.icmp_signed("!=", v.load(values, start, i), _all(0))
            v.add_to(found, b.shl(b.zext(b.bitcast(flags, ir.IntType(WIDTH)), I64), i))
        return b.load(found)

    return types.int64(values, start, count), emitting(body)


@intrinsic
def lowest_bit(_: Any, word: Any) -> Any:
    def body(_: Vectors, b: Any, word: Any) -> Any:
        return b.cttz(word, cgutils.true_bit)

    return types.int64(word), emitting(body)
