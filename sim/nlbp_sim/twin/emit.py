"""What the inner loops are written with: vectors in LLVM's own terms."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

#: Rows and unit arrays are padded with zeros to a multiple of this.
WIDTH = 16

I32, I64 = ir.IntType(32), ir.IntType(64)
NARROW, WIDE = ir.VectorType(I32, WIDTH), ir.VectorType(I64, WIDTH)
PAIRS = ir.VectorType(I64, WIDTH // 2)


class Vectors:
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
        return self.builder.sext(self.load(array, *offsets), WIDE)

    def halves(self, narrow: Any) -> list[Any]:
        """The even and the odd elements, widened where they lie, which takes no shuffle."""
        pairs, half = self.builder.bitcast(narrow, PAIRS), PAIRS([32] * PAIRS.count)
        return [self.builder.ashr(part, half) for part in (self.builder.shl(pairs, half), pairs)]

    def add_to(self, total: Any, term: Any) -> None:
        self.builder.store(self.builder.add(self.builder.load(total), term), total)

    def element(self, array: Any, index: Any) -> Any:
        """A scalar stands for an array whose elements are all alike."""
        if not array.type.is_pointer:
            return array
        return self.builder.sext(self.builder.load(self.builder.gep(array, [index])), I64)

    def below(self, start: Any, count: Any) -> Any:
        """Which elements of the vector at `start` lie below `count`."""
        left = self.splat(self.builder.sub(count, start))
        return self.builder.icmp_signed("<", NARROW(list(range(WIDTH))), left)

    def wide(self, scalar: Any) -> Any:
        return self.builder.sext(self.splat(scalar), WIDE)

    def power(self, bits: Any, less: int = 0) -> Any:
        """2^(bits − less), or 0."""
        return self.builder.lshr(self.builder.shl(I64(1), bits), I64(less))

    def splat(self, scalar: Any) -> Any:
        one = self.builder.insert_element(NARROW(None), self.builder.trunc(scalar, I32), I32(0))
        return self.builder.shuffle_vector(one, one, NARROW(None))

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

    def store_saturated(self, exact: Any, width: Any, out: Any, start: Any, count: Any) -> Any:
        """Stores what lies below `count`, and zeros after it. Returns how many saturated."""
        b, kind = self.builder, exact.type
        highest = b.sext(self.splat(b.sub(self.power(width, 1), I64(1))), kind)
        limited = exact = b.select(self.below(start, count), exact, kind(None))
        for comparison, limit in (">", highest), ("<", b.xor(highest, kind([-1] * WIDTH))):
            limited = b.select(b.icmp_signed(comparison, limited, limit), limit, limited)
        b.store(b.trunc(limited, NARROW), self.pointer(out, start), align=4)
        changed = b.bitcast(b.icmp_signed("!=", limited, exact), ir.IntType(WIDTH))
        return b.zext(b.ctpop(changed), I64)

    def fold(self, name: str, vector: Any) -> Any:
        kind = ir.FunctionType(vector.type.element, [vector.type])
        name = f"llvm.vector.reduce.{name}.v{WIDTH}{vector.type.element}"
        return self.builder.call(
            cgutils.get_or_insert_function(self.builder.module, kind, name), [vector]
        )


def emitting(body: Callable[..., Any]) -> Callable[..., Any]:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vectors = Vectors(context, builder, signature, arguments)
        return body(vectors, builder, *vectors.arguments)

    return generate
