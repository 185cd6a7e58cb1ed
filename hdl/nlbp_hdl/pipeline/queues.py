"""Where patterns wait: in order for their ε or δ, or whole for a sweep."""

from typing import Any

from amaranth import Cat, Module, Mux, Shape, Signal, Value
from amaranth.hdl import ShapeLike
from amaranth.lib import data, wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from ..core.registers import register
from .beats import beats
from .counting import Counter, Tally, echo

#: Up to this depth, a block RAM would be all but empty.
SHALLOW = 32
BACKLOG_LATENCY = 2
RING_LATENCY = 3


def in_lut_ram(width: int, depth: int, lut_ram_bits: int) -> bool:
    return depth <= SHALLOW or width * depth <= lut_ram_bits


def store(
    m: Module, name: str, width: int, depth: int, lut_ram_bits: int | None, clocked: bool = True
) -> tuple[Any, Any]:
    """The write port and the read port of a memory that needs no bypass logic."""
    attributes: dict[str, Any] = {"no_rw_check": 1} if clocked else {}
    if lut_ram_bits is not None and depth > 2:
        small = not clocked or in_lut_ram(width, depth, lut_ram_bits)
        attributes["ram_style"] = "distributed" if small else "block"
    m.submodules[name] = made = Memory(shape=width, depth=depth, init=[], attrs=attributes)
    return made.write_port(), made.read_port(domain="sync" if clocked else "comb")


def backlog(
    m: Module, name: str, entry: Any, push: Any, pop: Any, depth: int, lut_ram_bits: int | None
) -> Signal:
    """A queue that its user keeps from running over or dry. An entry follows `pop` by 2 cycles."""
    entry = Value.cast(entry)
    write, read = store(m, name, len(entry), depth, lut_ram_bits)
    m.d.comb += [
        write.en.eq(push),
        write.addr.eq(Counter(m, f"{name}_tail", depth, push).value),
        write.data.eq(entry),
        read.addr.eq(Counter(m, f"{name}_head", depth, pop).value),
    ]
    return register(m, read.data, f"{name}_entry")


class Ring(wiring.Component):
    """Holds `slots` whole patterns, each of `folds` words, for readers that each go round it.

    i: beats, of which `gather` make a word. If `guarded`, it waits for the last reader.
    filled: pulses when a pattern is whole.
    readers: `word` follows `fold` by RING_LATENCY cycles, and `done` moves on to the next pattern.
    """

    def __init__(
        self,
        lane: ShapeLike,
        lanes: int,
        folds: int,
        slots: int,
        *,
        gather: int = 1,
        readers: int = 1,
        guarded: bool = False,
        lut_ram_bits: int | None = None,
    ) -> None:
        self._folds, self._slots, self._gather = folds, slots, gather
        self._guarded, self._lut_ram_bits = guarded, lut_ram_bits
        self._width = Shape.cast(lane).width * lanes
        word = data.ArrayLayout(lane, lanes * gather)
        reader = wiring.Signature({"fold": Out(range(folds)), "done": Out(1), "word": In(word)})
        super().__init__(
            {
                "i": In(beats(lane, lanes, always_ready=not guarded)),
                "filled": Out(1),
                "readers": In(reader).array(readers),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        depth, taken = self._slots * self._folds, self.i.valid & self.i.ready
        part = Counter(m, "part", self._gather, taken)
        fold = Counter(m, "fold", self._folds, part.wraps)
        tail = register(m, Counter(m, "tail", depth, part.wraps).value, "written")
        beat = register(m, self.i.payload, "beat")
        writes = [
            echo(m, taken & (part.value == each), 1, f"writes_{each}")
            for each in range(self._gather)
        ]
        m.d.sync += self.filled.eq(fold.wraps)
        if self._guarded:
            held = Tally(m, "held", self._slots, fold.wraps, self.readers[-1].done)
            m.d.comb += self.i.ready.eq(~held.full)

        for number, reader in enumerate(self.readers):
            base = Signal(range(depth), name=f"base_{number}")
            with m.If(reader.done):
                m.d.sync += base.eq(Mux(base == depth - self._folds, 0, base + self._folds))
            address = register(m, (base + reader.fold)[: len(base)], f"address_{number}")
            parts = []
            for each, enable in enumerate(writes):
                name = f"words_{number}_{each}"
                write, read = store(m, name, self._width, depth, self._lut_ram_bits)
                m.d.comb += [write.en.eq(enable), write.addr.eq(tail), write.data.eq(beat)]
                m.d.comb += read.addr.eq(address)
                parts.append(read.data)
            m.d.comb += reader.word.eq(register(m, Cat(parts), f"word_{number}"))
        return m
