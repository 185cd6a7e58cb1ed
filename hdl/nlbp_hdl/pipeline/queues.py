"""Where patterns wait: in order for their ε or δ, or whole for a sweep."""

from collections.abc import Sequence
from typing import Any

from amaranth import Cat, Module, Mux, Shape, Signal, Value
from amaranth.hdl import ShapeLike
from amaranth.lib import data, wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from ..shared.registers import delayed, echo, register
from .beats import beats
from .counting import Counter, Tally

#: Up to this depth, a block RAM would be all but empty.
SHALLOW = 32
#: So many lanes lie close enough together to share block RAMs.
_NEAR_LANES = 8
BACKLOG_LATENCY = 2
RING_LATENCY = 3


def shallow(lut_ram_bits: int | None) -> int:
    """The deepest memory that is kept in logic, however wide. With no LUT RAM, in flip-flops."""
    return 2 if lut_ram_bits == 0 else SHALLOW


def in_lut_ram(width: int, depth: int, lut_ram_bits: int) -> bool:
    return depth <= shallow(lut_ram_bits) or width * depth <= lut_ram_bits


def store(
    m: Module,
    name: str,
    width: int,
    depth: int,
    lut_ram_bits: int | None,
    clocked: bool = True,
    init: Sequence[int] = (),
) -> tuple[Any, Any]:
    """The write port and the read port of a memory that needs no bypass logic."""
    attributes: dict[str, Any] = {"no_rw_check": 1} if clocked else {}
    if lut_ram_bits is not None and depth > 2:
        small = not clocked or in_lut_ram(width, depth, lut_ram_bits)
        in_logic = "distributed" if lut_ram_bits else "logic"
        attributes["ram_style"] = in_logic if small else "block"
    m.submodules[name] = made = Memory(shape=width, depth=depth, init=init, attrs=attributes)
    return made.write_port(), made.read_port(domain="sync" if clocked else "comb")


def memories(width: int, depth: int, lut_ram_bits: int | None, lanes: int) -> int:
    """How many a `backlog` is spread over."""
    apart = lut_ram_bits and lanes > _NEAR_LANES and not in_lut_ram(width, depth, lut_ram_bits)
    return lanes if apart else 1


def backlog(
    m: Module,
    name: str,
    entry: Any,
    push: Any,
    pop: Any,
    depth: int,
    lut_ram_bits: int | None,
    lanes: int = 1,
) -> Signal:
    """A queue that its user keeps from running over or dry. An entry follows `pop` by 2 cycles.

    If they are many, each of an entry's `lanes` has a block RAM of its own, to lie beside it.
    """
    entry, early = Value.cast(entry), lut_ram_bits != 0
    if not early:
        # Where registers are dear, it is the pop that waits a cycle, and not the entry.
        pop, depth = echo(m, pop, 1, f"{name}_popped"), depth + 1
    tail, head = Counter(m, f"{name}_tail", depth, push), Counter(m, f"{name}_head", depth, pop)
    count, words = memories(len(entry), depth, lut_ram_bits, lanes), []
    for lane in range(count):
        part = entry.word_select(lane, len(entry) // count)
        write, read = store(
            m, f"{name}_{lane}", len(part), depth, lut_ram_bits if count == 1 else 1
        )
        m.d.comb += [write.en.eq(push), write.addr.eq(tail.value), write.data.eq(part)]
        m.d.comb += read.addr.eq(head.value)
        words.append(read.data)
    return delayed(m, Cat(words), early, f"{name}_entry")


class PatternRing(wiring.Component):
    """Holds `capacity` whole patterns, each of `folds` words, for readers that each go round it.

    i: beats, of which `gather` make a word. If `guarded`, it waits for the last reader.
    filled: pulses when a pattern is whole.
    readers: `word` follows `fold` by RING_LATENCY cycles, and `done` moves on to the next pattern.
    """

    def __init__(
        self,
        lane: ShapeLike,
        lanes: int,
        folds: int,
        capacity: int,
        *,
        gather: int = 1,
        readers: int = 1,
        guarded: bool = False,
        lut_ram_bits: int | None = None,
    ) -> None:
        self._folds, self._capacity, self._gather = folds, capacity, gather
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
        depth, taken = self._capacity * self._folds, self.i.valid & self.i.ready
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
            held = Tally(m, "held", self._capacity, fold.wraps, self.readers[-1].done)
            m.d.comb += self.i.ready.eq(~held.full)

        # A block RAM's word comes late, and may have far to go. With one word to a pattern, an
        # address needs no adder, which leaves a cycle for the way.
        bits = self._lut_ram_bits
        far = bool(bits) and self._folds == 1 and not in_lut_ram(self._width, depth, bits or 0)
        for number, reader in enumerate(self.readers):
            base = Signal(range(depth), name=f"base_{number}")
            with m.If(reader.done):
                m.d.sync += base.eq(Mux(base == depth - self._folds, 0, base + self._folds))
            address = delayed(m, (base + reader.fold)[: len(base)], not far, f"address_{number}")
            parts = []
            for each, enable in enumerate(writes):
                name = f"words_{number}_{each}"
                write, read = store(m, name, self._width, depth, self._lut_ram_bits)
                m.d.comb += [write.en.eq(enable), write.addr.eq(tail), write.data.eq(beat)]
                m.d.comb += read.addr.eq(address)
                parts.append(read.data)
            m.d.comb += reader.word.eq(delayed(m, Cat(parts), 1 + far, f"word_{number}"))
        return m
