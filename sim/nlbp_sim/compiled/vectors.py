"""Fixed point's inner loops, written as vector instructions.

Rows are a few vectors long. At that length, the checks and remainders of a loop that the compiler
vectorises cost more than its work. LLVM splits these vectors to suit any processor.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from nlbp_hdl.formats import NOISE_BITS, Formats
from nlbp_hdl.job import NOISE_PER_UNIT

from .emit import I32, I64, NARROW, PAIRS, WIDE, Vectors, emitted
from .memory import WIDTH

#: Rows that share the loading of the units, and the shuffles that end their sums.
_GROUP = 4
_FLOATS = ir.VectorType(ir.FloatType(), WIDTH)
_FLOAT_EXPONENT = 0x7F80_0000


def _all(value: int) -> Any:
    return NARROW([value] * WIDTH)


@emitted
def dots(v: Vectors, b: Any, *arguments: Any) -> None:
    """sums[n] = Σ weights[n × stride + i] × units[i], for some rows at a time.

    The last row stands in for those that the last group lacks.
    """
    sums, weights, stride, units, count, adds = arguments
    totals = [cgutils.alloca_once(b, PAIRS) for _ in range(_GROUP)]
    last = b.sub(count, I64(1))
    with cgutils.for_range_slice(b, I64(0), count, I64(_GROUP)) as (n, _):
        rows = [v.least(b.add(n, I64(offset)), last) for offset in range(_GROUP)]
        for total in totals:
            b.store(PAIRS(None), total)
        with v.each(stride) as (i, _):
            unit = v.halves(v.load(units, i))
            for total, row in zip(totals, rows, strict=True):
                weight = v.halves(v.load(weights, b.mul(row, stride), i))
                v.add_to(total, b.add(*map(b.mul, weight, unit)))
        v.store_sums(v.fold_together([b.load(total) for total in totals]), sums, n, adds)


@emitted
def wide_sums(v: Vectors, b: Any, *arguments: Any) -> None:
    """sums[i] = Σ weights[rows[n] × stride + i] × values[n], in whole vectors up to `length`."""
    sums, weights, stride, rows, values, count, adds, length = arguments
    totals = [cgutils.alloca_once(b, PAIRS) for _ in range(2)]
    in_turn = NARROW([i // 2 + i % 2 * PAIRS.count for i in range(WIDTH)])
    with v.each(length) as (i, _):
        for total in totals:
            b.store(PAIRS(None), total)
        with cgutils.for_range(b, count) as n:
            value, _ = v.halves(v.splat(v.element(values, n.index)))
            row = v.load(weights, i, b.mul(v.element(rows, n.index), stride))
            for total, half in zip(totals, v.halves(row), strict=True):
                v.add_to(total, b.mul(half, value))
        v.store_sums(b.shuffle_vector(*map(b.load, totals), in_turn), sums, i, adds)


@emitted
def narrow_sums(v: Vectors, b: Any, *arguments: Any) -> None:
    """`wide_sums`, where each value ends in so many `zeros`, and without them sums fit 32 bits."""
    sums, weights, stride, rows, values, count, adds, zeros = arguments
    total = cgutils.alloca_once(b, NARROW)
    with v.each(stride) as (i, _):
        b.store(NARROW(None), total)
        with cgutils.for_range(b, count) as n:
            value = b.ashr(v.splat(v.element(values, n.index)), v.splat(zeros))
            row = v.load(weights, i, b.mul(v.element(rows, n.index), stride))
            v.add_to(total, b.mul(row, value))
        v.store_sums(b.shl(b.sext(b.load(total), WIDE), v.wide(zeros)), sums, i, adds)


@emitted
def step_rows(v: Vectors, b: Any, *arguments: Any) -> Any:
    """weights[rows[n] × stride + i] += round(steps[n] × units[i] / 2^bits).

    Ties go up. Each of these turns them round: a negative step if `by_step`, a negative unit if
    `by_unit`, and `turned`. The products must fit 32 bits. Returns whether any weight now needs
    more than `width`.
    """
    weights, stride, rows, steps, count, units, bits, width, by_step, by_unit, turned = arguments
    half, offset = v.splat(v.power(bits, 1)), v.splat(v.power(width, 1))
    seen = cgutils.alloca_once_value(b, NARROW(None))
    with v.each(stride) as (i, _):
        unit = v.load(units, i)
        down = b.xor(v.sign(unit, by_unit), v.splat(b.neg(turned)))
        with cgutils.for_range(b, count) as n:
            row = v.pointer(weights, i, b.mul(v.element(rows, n.index), stride))
            step = v.splat(v.element(steps, n.index))
            product = b.add(b.mul(unit, step), b.add(half, b.xor(down, v.sign(step, by_step))))
            new = b.add(b.load(row, align=4), b.ashr(product, v.splat(bits)))
            b.store(new, row, align=4)
            v.or_into(seen, b.add(new, offset))
    return v.any(b.lshr(b.load(seen), v.splat(width)))


def _combining(kind: Any) -> Any:
    def combine(v: Vectors, b: Any, *arguments: Any) -> Any:
        """out[i] = round((x[i] × j + y[i] × k) / 2^bits), saturated to `width` bits.

        The rest of the last vector becomes zero. Returns how many saturated.
        """
        out, x, j, y, k, bits, width, count = arguments
        clipped = cgutils.alloca_once_value(b, I64(0))
        scalars = j, k, v.power(bits, 1), bits, b.sub(v.power(width, 1), I64(1))
        j, k, half, bits, highest = (b.sext(v.splat(each), kind) for each in scalars)
        with v.each(count) as (i, _):
            first, second = (b.sext(v.load(each, i), kind) for each in (x, y))
            exact = b.ashr(b.add(b.add(b.mul(first, j), b.mul(second, k)), half), bits)
            exact = b.select(v.below(i, count), exact, kind(None))
            limited = v.most(v.least(exact, highest), b.xor(highest, kind([-1] * WIDTH)))
            b.store(b.trunc(limited, NARROW), v.pointer(out, i), align=4)
            v.add_to(clipped, b.ctpop(v.flags(b.icmp_signed("!=", limited, exact))))
        return b.load(clipped)

    return emitted(combine)


#: The first is for what fits 32 bits, and takes half the instructions.
narrow, wide = _combining(NARROW), _combining(WIDE)


@emitted
def to_levels(v: Vectors, b: Any, *arguments: Any) -> Any:
    """The golden model's `rounder`. `noise` is that of unit 0. Returns whether any is not zero."""
    out, deltas, top, levels, noise, count = arguments
    largest, whole = v.splat(v.power(top)), I64(NOISE_BITS)
    least_gap = v.splat(v.power(b.sub(whole, b.sub(levels, I64(1)))))
    seen = cgutils.alloca_once_value(b, NARROW(None))
    with v.each(count) as (i, _):
        delta = v.load(deltas, i)
        size = b.shl(v.least(v.most(delta, b.neg(delta)), largest), v.splat(b.sub(whole, top)))
        # A float without its mantissa is the power of two at or below it.
        exponent = b.and_(b.bitcast(b.sitofp(size, _FLOATS), NARROW), _all(_FLOAT_EXPONENT))
        gap = v.most(b.fptosi(b.bitcast(exponent, _FLOATS), NARROW), least_gap)
        own = b.add(
            v.splat(b.add(noise, b.mul(i, I64(NOISE_PER_UNIT)))),
            NARROW([unit * NOISE_PER_UNIT for unit in range(WIDTH)]),
        )
        chosen = b.and_(b.add(size, b.and_(own, b.sub(gap, _all(1)))), b.neg(gap))
        chosen = b.lshr(chosen, _all(NOISE_BITS - Formats().signal.fraction))
        signed = b.select(b.icmp_signed("<", delta, _all(0)), b.neg(chosen), chosen)
        b.store(signed, v.pointer(out, i), align=4)
        v.or_into(seen, chosen)
    return v.any(b.load(seen))


@emitted
def nonzero(v: Vectors, b: Any, *arguments: Any) -> Any:
    """Bit i says whether values[i] is not zero. At most 64 are given, and then zeros."""
    values, count = arguments
    found = cgutils.alloca_once_value(b, I64(0))
    with v.each(count) as (i, _):
        v.or_into(found, b.shl(v.any(v.load(values, i)), i))
    return b.load(found)


@emitted
def trailing_zeros(v: Vectors, b: Any, *arguments: Any) -> Any:
    return b.cttz(arguments[0], cgutils.true_bit)


@intrinsic
def prefetch(_: Any, rows: Any, row: Any) -> Any:
    """Asks for the cache lines at the two ends of rows[row], which need not exist."""

    def generate(context: Any, b: Any, signature: Any, arguments: Any) -> Any:
        array = context.make_array(rows)(context, b, arguments[0])
        width = b.extract_value(array.shape, 1)
        first = b.mul(arguments[1], width)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, I32, I32, I32])
        function = cgutils.get_or_insert_function(b.module, kind, "llvm.prefetch.p0")
        to_read, to_keep, as_data = I32(0), I32(3), I32(1)
        for place in first, b.add(first, b.sub(width, I64(1))):
            address = b.bitcast(b.gep(array.data, [place]), cgutils.voidptr_t)
            b.call(function, [address, to_read, to_keep, as_data])
        return context.get_dummy_value()

    return types.none(rows, types.int64), generate
