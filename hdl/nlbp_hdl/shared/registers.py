"""Registers and arithmetic that every stage uses.

Data registers have no reset: only the bits that say whether data is valid need one.
"""

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Generic, TypeVar, cast

from amaranth import Cat, Module, Mux, Shape, Signal, Value, signed
from amaranth.hdl import ShapeLike
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from ..formats import Fixed

Fields = TypeVar("Fields")


def shape(number: Fixed) -> Shape:
    return signed(number.width)


def register(m: Module, value: Any, name: str, enable: Any = 1) -> Signal:
    """`value`, one cycle later."""
    value = Value.cast(value)
    held = Signal(value.shape(), name=name, reset_less=True)
    with m.If(enable):
        m.d.sync += held.eq(value)
    return held


def delayed(m: Module, value: Any, cycles: int, name: str) -> Any:
    if cycles < 0:
        raise ValueError(f"{name} is needed {-cycles} cycles before it is made")
    for cycle in range(1, cycles + 1):
        value = register(m, value, f"{name}_{cycle}")
    return value


def echo(m: Module, flag: Any, cycles: int, name: str) -> Any:
    """`flag`, so many cycles later. Unlike `delayed`, a reset clears it."""
    for cycle in range(1, cycles + 1):
        earlier, flag = flag, Signal(name=f"{name}_{cycle}")
        m.d.sync += flag.eq(earlier)
    return flag


def lately(m: Module, stirs: Any, cycles: int) -> Value:
    """Whether `stirs` has been high in the last so many cycles."""
    left = Signal(range(cycles + 1), name="lately")
    m.d.sync += left.eq(Mux(stirs, cycles, left - (left != 0)))
    return left != 0


class Relay(wiring.Component):
    """A register. Synthesis keeps one named `relay…` apart from others that hold the same."""

    latency = 1

    def __init__(self, layout: ShapeLike) -> None:
        super().__init__({"i": In(layout), "o": Out(layout)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.d.comb += self.o.eq(register(m, self.i, "copy"))
        return m


def relayed(m: Module, value: Any, name: str = "relay") -> Any:
    m.submodules[name] = relay = Relay(value.shape())
    m.d.comb += relay.i.eq(value)
    return relay.o


def among(value: Value, members: Iterable[int]) -> Value:
    """Whether `value` is one of an enum's `members`. It may be too narrow to hold them all."""
    return Cat(value == member for member in members).any()


class Stages(Generic[Fields]):
    """A struct's fields as they were some cycles ago: `stages[timing.write].row`.

    `Fields` is a class that names them, for the type checker and the reader.

    Registers are made on first use, so only what a stage needs is carried to it. Where an
    operation may as well finish, `resets` is off, and the reset need not reach so far.
    """

    def __init__(
        self: "Stages[Any]", m: Module, view: data.View, name: str, resets: bool = True
    ) -> None:
        self._view, self._name, self._resets = view, name, resets
        self._lines: dict[str, list[Any]] = {}
        self._registers = Module()
        m.submodules += self._registers

    def __getitem__(self, cycle: int) -> Fields:
        if cycle < 0:
            raise IndexError(f"{self._name} is needed {-cycle} cycles before it is given")
        return cast(Fields, _Stage(self, cycle))

    def tap(self, field: str, cycle: int) -> Any:
        line = self._lines.setdefault(field, [Value.cast(self._view[field])])
        if not len(line[0]):
            return line[0]
        while len(line) <= cycle:
            name = f"{self._name}_{field}_{len(line)}"
            resets = self._resets and field == "valid"
            line.append(Signal(line[0].shape(), name=name, reset_less=not resets))
            # In a module of their own, they escape any condition that is open in `m`.
            self._registers.d.sync += line[-1].eq(line[-2])
        return line[cycle]


class _Stage:
    def __init__(self, stages: Stages[Any], cycle: int) -> None:
        self._stages, self._cycle = stages, cycle

    def __getattr__(self, field: str) -> Any:
        return self._stages.tap(field, self._cycle)


def saturate(value: Value, width: int) -> tuple[Value, Value]:
    """The nearest signed `width`-bit number to `value`, and whether it differs."""
    sign, excess = value[-1], value[width - 1 :]
    overflows = excess.any() & ~excess.all()
    limit = Cat((~sign).replicate(width - 1), sign)
    return Mux(overflows, limit, value[:width]).as_signed(), overflows


def rounded(value: Value, bits: int) -> Value:
    """Drop `bits` bits, to nearest with ties upward."""
    return (value.shift_right(bits - 1) + 1).shift_right(1)


def add(a: Value, b: Value, carry: Value) -> Value:
    """Signed `a` + signed `b` + `carry`, as one carry chain."""
    return (Cat(1, a).as_signed() + Cat(carry, b).as_signed()).shift_right(1)


def adder_tree(
    m: Module, terms: Sequence[Any], name: str, group: int = 2, join: Callable = operator.add
) -> Any:
    """The exact sum, or what `join` makes of pairs, with a register after each `group` of terms."""
    level = 0
    while len(terms) > 1:
        level += 1
        groups = (terms[start : start + group] for start in range(0, len(terms), group))
        terms = [
            register(m, _joined(it, join), f"{name}_{level}_{n}") for n, it in enumerate(groups)
        ]
    return terms[0]


def _joined(terms: Sequence[Any], join: Callable) -> Any:
    half = len(terms) // 2
    return join(_joined(terms[:half], join), _joined(terms[half:], join)) if half else terms[0]
