"""What the inner loops are written with: vectors in LLVM's own terms."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .memory import WIDTH

I32, I64 = ir.IntType(32), ir.IntType(64)
NARROW, WIDE = ir.VectorType(I32, WIDTH), ir.VectorType(I64, WIDTH)
PAIRS = ir.VectorType(I64, WIDTH // 2)


class Vectors:
    def __init__(self, builder: Any) -> None:
        self.builder = builder

    def pointer(self, array: Any, *offsets: Any) -> Any:
        for offset in offsets:
            array = self.builder.gep(array, [offset])
        return self.builder.bitcast(array, ir.VectorType(array.type.pointee, WIDTH).as_pointer())

    def load(self, array: Any, *offsets: Any) -> Any:
        return self.builder.load(self.pointer(array, *offsets), align=4)

    def element(self, array: Any, index: Any) -> Any:
        """A scalar stands for an array whose elements are all alike."""
        if not array.type.is_pointer:
            return array
        return self.builder.sext(self.builder.load(self.builder.gep(array, [index])), I64)

    def store_sums(self, totals: Any, sums: Any, place: Any, adds: Any) -> None:
        b = self.builder
        pointer = b.bitcast(b.gep(sums, [place]), totals.type.as_pointer())
        # A load of what was stored in other widths would wait, so there is none unless it is used.
        with b.if_else(b.icmp_signed("!=", adds, I64(0)), likely=False) as (adding, fresh):
            with adding:
                b.store(b.add(totals, b.load(pointer, align=8)), pointer, align=8)
            with fresh:
                b.store(totals, pointer, align=8)

    def halves(self, narrow: Any) -> list[Any]:
        """The even and the odd elements, widened where they lie, which takes no shuffle."""
        pairs, half = self.builder.bitcast(narrow, PAIRS), PAIRS([32] * PAIRS.count)
        return [self.builder.ashr(part, half) for part in (self.builder.shl(pairs, half), pairs)]

    def add_to(self, total: Any, term: Any) -> None:
        self.builder.store(self.builder.add(self.builder.load(total), term), total)

    def or_into(self, total: Any, term: Any) -> None:
        self.builder.store(self.builder.or_(self.builder.load(total), term), total)

    def least(self, x: Any, y: Any) -> Any:
        return self.builder.select(self.builder.icmp_signed("<", x, y), x, y)

    def most(self, x: Any, y: Any) -> Any:
        return self.builder.select(self.builder.icmp_signed(">", x, y), x, y)

    def flags(self, truths: Any) -> Any:
        """A bit for each element."""
        return self.builder.zext(self.builder.bitcast(truths, ir.IntType(WIDTH)), I64)

    def any(self, narrow: Any) -> Any:
        return self.flags(self.builder.icmp_signed("!=", narrow, NARROW(None)))

    def below(self, start: Any, count: Any) -> Any:
        """Which elements of the vector at `start` lie below `count`."""
        left = self.splat(self.builder.sub(count, start))
        return self.builder.icmp_signed("<", NARROW(list(range(WIDTH))), left)

    def power(self, bits: Any, less: int = 0) -> Any:
        """2^(bits − less), or 0."""
        return self.builder.lshr(self.builder.shl(I64(1), bits), I64(less))

    def splat(self, scalar: Any) -> Any:
        one = self.builder.insert_element(NARROW(None), self.builder.trunc(scalar, I32), I32(0))
        return self.builder.shuffle_vector(one, one, NARROW(None))

    def wide(self, scalar: Any) -> Any:
        return self.builder.sext(self.splat(scalar), WIDE)

    def sign(self, vector: Any, wanted: Any) -> Any:
        """−1 for each negative element if `wanted` is 1, and else 0."""
        signs = self.builder.ashr(vector, NARROW([31] * WIDTH))
        return self.builder.and_(signs, self.splat(self.builder.neg(wanted)))

    def each(self, length: Any) -> Any:
        return cgutils.for_range_slice(self.builder, I64(0), length, I64(WIDTH))

    def fold_together(self, vectors: list[Any], parts: int = 1) -> Any:
        """A vector of each one's sum, by adding neighbours until `parts` are left of each."""
        count = len(vectors) * parts
        while vectors[0].type.count > count or len(vectors) > 1:
            single = len(vectors) == 1
            places = range(vectors[0].type.count * (2 - single))
            kind = ir.VectorType(I32, len(places) // 2)
            vectors = [
                self.builder.add(
                    *(self.builder.shuffle_vector(x, y, kind([*places[k::2]])) for k in (0, 1))
                )
                for x, y in zip(vectors[::2], vectors[1::2] or vectors, strict=True)
            ]
        return vectors[0]


def emitted(body: Callable[..., Any]) -> Any:
    """An intrinsic of pointers and integers, from what `body` builds with `Vectors`."""

    @intrinsic
    def function(_: Any, *kinds: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
            arguments = [
                value
                if isinstance(kind, types.CPointer)
                else context.cast(builder, value, kind, types.int64)
                for kind, value in zip(kinds, cgutils.unpack_tuple(builder, packed[0]), strict=True)
            ]
            result = body(Vectors(builder), builder, *arguments)
            return I64(0) if result is None else result

        return types.int64(types.StarArgTuple.from_types(kinds)), generate

    return function
