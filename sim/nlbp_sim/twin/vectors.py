"""The twin's inner loops, written as vector instructions.

Rows are a few vectors long. At that length, the checks and remainders of a loop that the compiler
vectorises cost more than its work. LLVM splits these vectors to suit any processor.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

#: Rows and unit arrays are padded with zeros to a multiple of this.
WIDTH = 16

#: Rows that share the loading of the units, and the shuffles that end their sums.
_GROUP = 4

_I32, _I64 = ir.IntType(32), ir.IntType(64)
_NARROW, _WIDE = ir.VectorType(_I32, WIDTH), ir.VectorType(_I64, WIDTH)
_PAIRS = ir.VectorType(_I64, WIDTH // 2)


class _Vectors:
    def __init__(self, context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        self.builder = builder
        self.arguments = [
            context.make_array(kind)(context, builder, value).data
            if isinstance(kind, types.Array)
            else context.cast(builder, value, kind, types.int64)
            for kind, value in zip(signature.args, arguments, strict=True)
        ]

    def pointer(self, array: Any, *offsets: Any) -> Any:
        for offset in offsets:
            array = self.builder.gep(array, [offset])
        return self.builder.bitcast(array, ir.VectorType(array.type.pointee, WIDTH).as_pointer())

    def load(self, array: Any, *offsets: Any) -> Any:
        return self.builder.load(self.pointer(array, *offsets), align=4)

    def widened(self, array: Any, *offsets: Any) -> Any:
        return self.builder.sext(self.load(array, *offsets), _WIDE)

    def halves(self, narrow: Any) -> list[Any]:
        """The even and the odd elements, widened where they lie, which takes no shuffle."""
        pairs, half = self.builder.bitcast(narrow, _PAIRS), _PAIRS([32] * _PAIRS.count)
        return [self.builder.ashr(part, half) for part in (self.builder.shl(pairs, half), pairs)]

    def add_to(self, total: Any, term: Any) -> None:
        self.builder.store(self.builder.add(self.builder.load(total), term), total)

    def element(self, array: Any, index: Any) -> Any:
        return self.builder.sext(self.builder.load(self.builder.gep(array, [index])), _I64)

    def below(self, start: Any, count: Any) -> Any:
        """Which elements of the vector at `start` lie below `count`."""
        left = self.splat(self.builder.sub(count, start))
        return self.builder.icmp_signed("<", _NARROW(list(range(WIDTH))), left)

    def wide(self, scalar: Any) -> Any:
        return self.builder.sext(self.splat(scalar), _WIDE)

    def power(self, bits: Any, less: int = 0) -> Any:
        """2^(bits − less), or 0."""
        return self.builder.lshr(self.builder.shl(_I64(1), bits), _I64(less))

    def splat(self, scalar: Any) -> Any:
        one = self.builder.insert_element(_NARROW(None), self.builder.trunc(scalar, _I32), _I32(0))
        return self.builder.shuffle_vector(one, one, _NARROW(None))

    def sign(self, vector: Any, wanted: Any) -> Any:
        """−1 for each negative element if `wanted` is 1, and else 0."""
        signs = self.builder.ashr(vector, _NARROW([31] * WIDTH))
        return self.builder.and_(signs, self.splat(self.builder.neg(wanted)))

    def each(self, length: Any) -> Any:
        return cgutils.for_range_slice(self.builder, _I64(0), length, _I64(WIDTH))

    def fold_together(self, vectors: list[Any]) -> Any:
        """A vector of each one's sum, by adding neighbours until one element is left of each."""
        count = len(vectors)
        while vectors[0].type.count > count or len(vectors) > 1:
            single = len(vectors) == 1
            places = range(vectors[0].type.count * (2 - single))
            kind = ir.VectorType(_I32, len(places) // 2)
            vectors = [
                self.builder.add(
                    *(self.builder.shuffle_vector(x, y, kind([*places[k::2]])) for k in (0, 1))
                )
                for x, y in zip(vectors[::2], vectors[1::2] or vectors, strict=True)
            ]
        return vectors[0]

    def store_saturated(self, exact: Any, width: Any, out: Any, start: Any, count: Any) -> Any:
        """Stores what lies below `count`, and zeros after it. Returns how many saturated."""
        b, kind = self.builder, exact.type
        highest = b.sext(self.splat(b.sub(self.power(width, 1), _I64(1))), kind)
        limited = exact = b.select(self.below(start, count), exact, kind(None))
        for comparison, limit in (">", highest), ("<", b.xor(highest, kind([-1] * WIDTH))):
            limited = b.select(b.icmp_signed(comparison, limited, limit), limit, limited)
        b.store(b.trunc(limited, _NARROW), self.pointer(out, start), align=4)
        changed = b.bitcast(b.icmp_signed("!=", limited, exact), ir.IntType(WIDTH))
        return b.zext(b.ctpop(changed), _I64)

    def fold(self, name: str, vector: Any) -> Any:
        kind = ir.FunctionType(vector.type.element, [vector.type])
        name = f"llvm.vector.reduce.{name}.v{WIDTH}{vector.type.element}"
        return self.builder.call(
            cgutils.get_or_insert_function(self.builder.module, kind, name), [vector]
        )


def _emitting(body: Callable[..., Any]) -> Callable[..., Any]:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vectors = _Vectors(context, builder, signature, arguments)
        return body(vectors, builder, *vectors.arguments)

    return generate


@intrinsic
def dots(_: Any, sums: Any, weights: Any, start: Any, stride: Any, units: Any, count: Any) -> Any:
    """sums[n] = Σ weights[start + n × stride + i] × units[i], for some rows at a time.

    The last row stands in for those that the last group lacks.
    """

    def body(v: _Vectors, b: Any, *arguments: Any) -> Any:
        sums, weights, start, stride, units, count = arguments
        totals = [cgutils.alloca_once(b, _PAIRS) for _ in range(_GROUP)]
        last = b.sub(count, _I64(1))
        with cgutils.for_range_slice(b, _I64(0), count, _I64(_GROUP)) as (n, _):
            rows = [b.add(n, _I64(offset)) for offset in range(_GROUP)]
            rows = [b.select(b.icmp_signed("<", row, last), row, last) for row in rows]
            for total in totals:
                b.store(_PAIRS(None), total)
            with v.each(stride) as (i, _):
                unit = v.halves(v.load(units, i))
                for total, row in zip(totals, rows, strict=True):
                    weight = v.halves(v.load(weights, start, b.mul(row, stride), i))
                    v.add_to(total, b.add(*map(b.mul, weight, unit)))
            group = v.fold_together([b.load(total) for total in totals])
            b.store(group, b.bitcast(b.gep(sums, [n]), group.type.as_pointer()), align=8)
        return _I64(0)

    return types.int64(sums, weights, start, stride, units, count), _emitting(body)


@intrinsic
def accumulate(
    _: Any, sums: Any, weights: Any, stride: Any, starts: Any, values: Any, count: Any
) -> Any:
    """sums[i] = Σ weights[starts[n] + i] × values[n]."""

    def body(v: _Vectors, b: Any, *arguments: Any) -> Any:
        sums, weights, stride, starts, values, count = arguments
        totals = [cgutils.alloca_once(b, _PAIRS) for _ in range(2)]
        in_turn = _NARROW([i // 2 + i % 2 * _PAIRS.count for i in range(WIDTH)])
        with v.each(stride) as (i, _):
            for total in totals:
                b.store(_PAIRS(None), total)
            with cgutils.for_range(b, count) as n:
                value, _ = v.halves(v.splat(v.element(values, n.index)))
                row = v.load(weights, i, v.element(starts, n.index))
                for total, half in zip(totals, v.halves(row), strict=True):
                    v.add_to(total, b.mul(half, value))
            b.store(b.shuffle_vector(*map(b.load, totals), in_turn), v.pointer(sums, i), align=4)
        return _I64(0)

    return types.int64(sums, weights, stride, starts, values, count), _emitting(body)


@intrinsic
def step_rows(
    _: Any,
    weights: Any,
    stride: Any,
    starts: Any,
    steps: Any,
    count: Any,
    units: Any,
    bits: Any,
    width: Any,
    by_step: Any,
    by_unit: Any,
) -> Any:
    """weights[starts[n] + i] += round(steps[n] × units[i] / 2^bits).

    Ties go up, but down where the step is negative if `by_step`, or the unit if `by_unit`.
    The products must fit 32 bits. Returns whether any weight now needs more than `width`.
    """

    def body(v: _Vectors, b: Any, *arguments: Any) -> Any:
        weights, stride, starts, steps, count, units, bits, width, by_step, by_unit = arguments
        half, offset = v.splat(v.power(bits, 1)), v.splat(v.power(width, 1))
        seen = cgutils.alloca_once_value(b, _NARROW(None))
        with v.each(stride) as (i, _):
            unit = v.load(units, i)
            tie = b.add(half, v.sign(unit, by_unit))
            with cgutils.for_range(b, count) as n:
                row = v.pointer(weights, i, v.element(starts, n.index))
                step = v.splat(v.element(steps, n.index))
                product = b.add(b.mul(unit, step), b.add(tie, v.sign(step, by_step)))
                new = b.add(b.load(row, align=4), b.ashr(product, v.splat(bits)))
                b.store(new, row, align=4)
                b.store(b.or_(b.load(seen), b.add(new, offset)), seen)
        return b.lshr(b.zext(v.fold("or", b.load(seen)), _I64), width)

    kinds = weights, stride, starts, steps, count, units, bits, width, by_step, by_unit
    return types.int64(*kinds), _emitting(body)


@intrinsic
def combine(
    _: Any, out: Any, x: Any, j: Any, y: Any, k: Any, bits: Any, width: Any, count: Any
) -> Any:
    """out[i] = round((x[i] × j + y[i] × k) / 2^bits), saturated to `width` bits.

    The rest of the last vector becomes zero. Returns how many saturated.
    """

    def body(v: _Vectors, b: Any, *arguments: Any) -> Any:
        out, x, j, y, k, bits, width, count = arguments
        clipped = cgutils.alloca_once_value(b, _I64(0))
        with v.each(count) as (i, _):
            exact = b.add(b.mul(v.widened(x, i), v.wide(j)), b.mul(v.widened(y, i), v.wide(k)))
            exact = b.ashr(b.add(exact, v.wide(v.power(bits, 1))), v.wide(bits))
            v.add_to(clipped, v.store_saturated(exact, width, out, i, count))
        return b.load(clipped)

    return types.int64(out, x, j, y, k, bits, width, count), _emitting(body)


@intrinsic
def add(_: Any, out: Any, x: Any, y: Any, sign: Any, width: Any, count: Any) -> Any:
    """`combine` for x[i] + y[i] × sign, which fits 32 bits and so takes half the instructions."""

    def body(v: _Vectors, b: Any, *arguments: Any) -> Any:
        out, x, y, sign, width, count = arguments
        clipped = cgutils.alloca_once_value(b, _I64(0))
        with v.each(count) as (i, _):
            exact = b.add(v.load(x, i), b.mul(v.load(y, i), v.splat(sign)))
            v.add_to(clipped, v.store_saturated(exact, width, out, i, count))
        return b.load(clipped)

    return types.int64(out, x, y, sign, width, count), _emitting(body)


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Asks for the cache line of array.flat[index], which need not exist."""

    def body(v: _Vectors, b: Any, array: Any, index: Any) -> Any:
        address = b.bitcast(b.gep(array, [index]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, _I32, _I32, _I32])
        to_read, to_keep, as_data = _I32(0), _I32(3), _I32(1)
        function = cgutils.get_or_insert_function(b.module, kind, "llvm.prefetch.p0")
        b.call(function, [address, to_read, to_keep, as_data])
        return _I64(0)

    return types.int64(array, index), _emitting(body)


@intrinsic
def magnitude(_: Any, values: Any, count: Any) -> Any:
    """A bound on every |values[i]|, to the end of the last vector."""

    def body(v: _Vectors, b: Any, values: Any, count: Any) -> Any:
        seen = cgutils.alloca_once_value(b, _NARROW(None))
        with v.each(count) as (i, _):
            x = v.load(values, i)
            b.store(b.or_(b.load(seen), b.xor(x, b.ashr(x, v.splat(_I64(31))))), seen)
        return b.add(b.zext(v.fold("or", b.load(seen)), _I64), _I64(1))

    return types.int64(values, count), _emitting(body)
