"""The one place where the core multiplies."""

from typing import Any

from amaranth import Module, Signal, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from .registers import delayed, register

_DIGIT_BITS = 3
#: A hard multiplier has a register before it and one behind.
_CELL_LATENCY = 2


class Multiplier(wiring.Component):
    """`product` is signed `a` × signed `b`, `latency` cycles later.

    If `hard`, it is the platform's own cell where there is one, and else a plain product for
    synthesis to infer. Otherwise it is built from logic, with its registers inside the sum.
    That limits the clock, so for a `patient` user it registers its operands too, and is `late`.
    """

    #: Any cycles beyond the cell's own are registers behind it.
    latency = _CELL_LATENCY

    def __init__(self, a_bits: int, b_bits: int, hard: bool = True, patient: bool = False) -> None:
        self._hard = hard
        self.late = int(patient and not hard)
        super().__init__(
            {
                "a": In(signed(a_bits)),
                "b": In(signed(b_bits)),
                "product": Out(signed(a_bits + b_bits)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        product = Signal.like(self.product)
        m.d.comb += self.product.eq(delayed(m, product, self.latency - _CELL_LATENCY, "product"))
        if self._hard and hasattr(platform, "multiplier"):
            m.submodules.hard = platform.multiplier(self.a, self.b, product)
            return m
        if self._hard:
            total = register(m, self.a, "a_held") * register(m, self.b, "b_held")
        else:
            a, b = delayed(m, self.a, self.late, "a"), delayed(m, self.b, self.late, "b")
            total = 0
            for low in range(0, len(b), _DIGIT_BITS):
                digit = b[low : low + _DIGIT_BITS]
                if low + _DIGIT_BITS >= len(b):
                    digit = digit.as_signed()
                total += register(m, a * digit, f"partial_{low}").shift_left(low)
        m.d.comb += product.eq(register(m, total[: len(product)], "total"))
        return m


class Multipliers:
    """Hands out a device's hard multipliers while they last. None means no limit.

    The last `reserved` are kept for those who ask `first`.
    """

    def __init__(self, hard: int | None = None, reserved: int = 0) -> None:
        self._left, self._reserved = hard, reserved

    def take(
        self, a_bits: int, b_bits: int, first: bool = False, patient: bool = False
    ) -> Multiplier:
        self._reserved = max(0, self._reserved - first)
        hard = self._left is None or self._left > (0 if first else self._reserved)
        if hard and self._left:
            self._left -= 1
        return Multiplier(a_bits, b_bits, hard, patient)
