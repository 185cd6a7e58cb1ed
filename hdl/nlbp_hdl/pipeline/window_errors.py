"""A convolution's backward sums: each δ adds w δ to the ε of every input in its window (eq. 4)."""

from typing import Any

from amaranth import Array, Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from ..shared.registers import delayed, echo, register, shape
from .accumulator import Accumulator
from .beats import beats, delta_lane, level_layout
from .counting import Counter, count_flags
from .kernels import WEIGHED
from .layer_config import LayerConfig
from .narrow import at_mid_step, copy_of
from .products import delta_latency, error_fraction, error_term, narrowed
from .windows import absent_lanes, bank_count, bank_rows, bank_words, chunk_layout


def error_width(layer: LayerConfig) -> int:
    conv = layer.geometry.conv
    terms = conv.channels * conv.kernel * layer.geometry.window_rows
    delta = layer.levels - 1 if layer.levels else layer.formats.signal.width
    return layer.seen.width + delta + terms.bit_length()


class WindowErrors(wiring.Component):
    """chunk, delta: what is served. Its `weights` come WEIGHED cycles later.

    gives: from this pulse on, the sums leave as `errors`, and are cleared. A reset clears them
        too. It is `busy` while it does either.
    """

    def __init__(self, layer: LayerConfig) -> None:
        self._layer, lanes = layer, layer.input_lanes
        super().__init__(
            {
                "chunk": In(chunk_layout(layer)),
                "delta": In(delta_lane(layer)),
                "weights": In(data.ArrayLayout(shape(layer.formats.weight), layer.block.columns)),
                "gives": In(1),
                "busy": Out(1, init=1),
                "errors": Out(beats(shape(layer.formats.signal), lanes)),
                "saturations": Out(range(lanes + 1)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        layer, banks, lanes = self._layer, bank_count(self._layer), self._layer.input_lanes
        wiping, beat = Signal(init=1), Counter(m, "beat", layer.input_beats, self.busy)
        m.d.sync += self.busy.eq(self.gives | self.busy & ~beat.last)
        m.d.sync += wiping.eq(wiping & ~beat.wraps)
        parts = (banks // lanes).bit_length() - 1
        part, row = beat.value[:parts], beat.value[parts:]

        terms, short = self._terms(m)
        # The stage at which a visit is chosen, if its term is to be turned in time.
        chosen = WEIGHED + delta_latency(layer) - Accumulator.latency
        first = delayed(m, self.chunk.place.first, chosen - 1, "first")
        turn = register(m, first[: banks.bit_length() - 1], "turn")
        absent = delayed(m, absent_lanes(m, layer, self.chunk), chosen - 1, "absent")
        # What a reset has cut short must not land behind the wiping.
        present = Mux(echo(m, self.chunk.valid, chosen, "served"), ~absent, 0)
        held = []
        for bank, its_row in enumerate(bank_rows(layer, first)):
            sums = Accumulator(error_width(layer), bank_words(layer), layer.lut_ram_bits)
            m.submodules[f"bank_{bank}"] = sums
            address = Mux(self.busy, row, register(m, its_row, "row"))[: len(sums.visit.address)]
            adds = self._of_bank(list(present[: len(absent)]), bank, turn)
            visit = Cat(address, Mux(self.busy, part == bank // lanes, adds), self.busy)
            term = self._of_bank(terms, bank, delayed(m, turn, Accumulator.latency, "turned"))
            m.d.comb += [
                sums.visit.eq(register(m, visit, f"visit_{bank}")),
                sums.term.eq(register(m, term, f"term_{bank}")),
                sums.carry.eq(short),
            ]
            held.append(sums.held)

        age, flags = 1 + Accumulator.latency, []
        gives = echo(m, self.busy & ~wiping, age + 1, "gives")
        m.d.sync += self.errors.valid.eq(gives)
        for lane, given in enumerate(self.errors.payload):
            total = register(m, Array(held[lane::lanes])[delayed(m, part, age, "part")], "total")
            error, overflows = narrowed(layer.formats.signal, total, error_fraction(layer))
            m.d.comb += given.eq(register(m, error, f"error_{lane}"))
            flags.append(gives & overflows)
        m.d.comb += self.saturations.eq(count_flags(m, flags, "saturations"))
        return m

    def _terms(self, m: Module) -> tuple[list[Value], Any]:
        """Each lane's w δ, and a cycle after them whether they are 1 short."""
        layer, delta, short = self._layer, delayed(m, self.delta, WEIGHED, "delta"), Const(0)
        if layer.levels:
            delta = level_layout(layer.levels)(delta)
            short = delayed(m, delta.negative, delta_latency(layer) + 1, "short")
        seen = (at_mid_step(layer, copy_of(layer, weight)) for weight in self.weights)
        return [error_term(m, layer, delta, it, f"term_{n}") for n, it in enumerate(seen)], short

    def _of_bank(self, lanes: list[Value], bank: int, turn: Value) -> Value:
        """That of the `lanes` which lies in this bank, if the first lies in the bank `turn`."""
        banks = bank_count(self._layer)
        padded = lanes + [Const(0, lanes[0].shape())] * (banks - len(lanes))
        return Array(padded[(bank - first) % banks] for first in range(banks))[turn]
