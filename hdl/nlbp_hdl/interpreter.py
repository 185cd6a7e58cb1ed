"""The commands, as gateware. Both engines obey the same ones."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from .formats import Formats
from .protocol import COUNT_BITS, HEADER, Opcode
from .replies import ResultBytes, StatusBytes
from .shared.bus import Load
from .shared.registers import register

_Header = data.StructLayout({"opcode": 8, "region": 8, "address": 16, "count": 32})
#: These follow the RUN that consumes them. Every other command waits until the core is idle.
_FEEDS = Opcode.VALUES, Opcode.WINDOWS, Opcode.WEIGHTS
PORTS = wiring.Signature(
    {"i": In(stream.Signature(8)), "o": Out(stream.Signature(8)), "busy": Out(1), "fault": Out(1)}
)


class Interpreter(wiring.Component):
    """Takes commands on the byte stream `i`, and answers on `o`.

    busy: something will happen without further input.
    fault: an unknown opcode has arrived since the last reset.

    A subclass supplies an engine with `Core`'s ports, and the front ends that feed it.
    """

    def __init__(
        self, formats: Formats, identity: bytes, flags: int = 0, is_large: bool = False
    ) -> None:
        self._formats, self._identity, self._flags = formats, identity, flags
        self._is_large = is_large
        #: `_replay` may set these: that a store is still being filled or searched, and that a
        #: replay is of numbers. The core then counts its cycles as if they were streamed.
        self._unsettled: Value | None = None
        self._replays_rows: Value | None = None
        super().__init__(PORTS)

    def _parts(self) -> tuple[Any, Any, Any]:
        """The engine, a front end that takes `words`, and one that takes `symbols`.

        The first front end may have `flags` of its own for the identity.
        """
        raise NotImplementedError

    def _feed(self, m: Module, core: Any, values: Any, windows: Any, from_values: Value) -> None:
        """Join the front ends to the engine."""
        raise NotImplementedError

    def _replay(
        self, m: Module, load: Any, count: Value, values: Any, windows: Any, chosen: Value
    ) -> tuple[Signal, Value]:
        """Returns what starts a replay, and whether it is at work and not held up."""
        raise NotImplementedError

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        core, values, windows = self._parts()
        m.submodules.core, m.submodules.values, m.submodules.windows = core, values, windows
        m.submodules.result_bytes = results = ResultBytes(self._formats.step.width)
        flags = self._flags | getattr(values, "flags", 0)
        m.submodules.status_bytes = status = StatusBytes(self._identity, flags, self._is_large)
        wiring.connect(m, core.results, results.results)
        wiring.connect(m, results.o, wiring.flipped(self.o))

        header = Signal(_Header, reset_less=True)
        datum = Signal(24, reset_less=True)
        count = header.count[:COUNT_BITS]
        load = Signal(Load)
        from_values = Signal()
        m.d.comb += [
            results.flush.eq(~core.busy),
            *(part.load.eq(load) for part in (core, values, windows)),
            load.region.eq(header.region),
            load.address.eq(header.address),
            load.word.eq(datum),
            core.start.payload.entry.eq(header.address),
            core.start.payload.count.eq(count),
            *(port.payload.eq(datum) for port in (values.words, windows.symbols, core.words)),
        ]
        self._feed(m, core, values, windows, from_values)
        start_replay, replaying = self._replay(m, load, count, values, windows, core.count_waits)
        m.d.sync += self.busy.eq(core.busy & ~core.starved | ~results.idle & ~core.busy | replaying)
        idle, unsettled = ~core.busy & results.idle, self._unsettled
        quiet = register(m, idle if unsettled is None else idle & ~unsettled, "quiet")
        if flags:
            m.d.comb += status.more.eq(register(m, header.address[0], "more"))

        # Decoded as the header arrives, since the opcode is its first byte.
        place = Signal(range(HEADER.size))
        opcode = Signal(8, reset_less=True)
        is_ = {code: register(m, opcode == code, f"is_{code.name.lower()}") for code in Opcode}
        feeds = Cat(is_[code] for code in _FEEDS).any()
        offering = {code: Signal(name=f"offers_{code.name.lower()}") for code in _FEEDS}
        m.d.comb += [
            values.words.valid.eq(offering[Opcode.VALUES]),
            core.words.valid.eq(offering[Opcode.WEIGHTS]),
            status.report.eq(is_[Opcode.REPORT]),
            status.counters.eq(core.counters),
        ]
        with m.If(~core.count_waits):
            m.d.comb += windows.symbols.valid.eq(offering[Opcode.WINDOWS])
        weight_bytes = -(-self._formats.step.width // 8)
        last_byte = Mux(is_[Opcode.WINDOWS], 0, Mux(is_[Opcode.WEIGHTS], weight_bytes - 1, 1))
        is_empty = register(m, count == 0, "is_empty")
        # The end of a reply depends on its taker, which may lie far away.
        replied = register(m, status.done, "replied")

        with m.FSM():
            with m.State("header"):
                m.d.comb += self.i.ready.eq(1)
                with m.If(self.i.valid):
                    m.d.sync += [
                        header.eq(Cat(header.as_value()[8:], self.i.payload)),
                        place.eq(place + 1),
                    ]
                    with m.If(place == 0):
                        m.d.sync += opcode.eq(self.i.payload)
                    with m.If(place == HEADER.size - 1):
                        m.d.sync += place.eq(0)
                        m.next = "decode"
            with m.State("decode"):
                m.next = "wait"
            with m.State("wait"), m.If(feeds | quiet):
                with m.If(is_[Opcode.IDENTIFY] | is_[Opcode.REPORT]):
                    m.d.comb += status.start.eq(1)
                    m.next = "reply"
                with m.Elif(~Cat(is_.values()).any()):
                    m.d.sync += self.fault.eq(1)
                    m.next = "header"
                with m.Elif(is_empty):
                    m.next = "header"
                with m.Elif(is_[Opcode.RUN]):
                    m.next = "run"
                with m.Elif(is_[Opcode.REPLAY]):
                    rows = self._replays_rows
                    m.d.sync += core.count_waits.eq(1 if rows is None else ~rows)
                    m.d.sync += from_values.eq(0 if rows is None else rows)
                    m.next = "replay"
                with m.Else():
                    with m.If(is_[Opcode.VALUES] | is_[Opcode.WINDOWS]):
                        m.d.sync += [core.count_waits.eq(0), from_values.eq(is_[Opcode.VALUES])]
                    m.next = "gather"
            with m.State("run"):
                m.d.comb += core.start.valid.eq(1)
                m.next = "header"
            with m.State("replay"):
                m.d.comb += start_replay.eq(1)
                m.next = "prime"
            with m.State("prime"), m.If(~replaying):
                m.next = "header"

            with m.State("gather"):
                m.d.comb += self.i.ready.eq(1)
                with m.If(self.i.valid):
                    m.d.sync += [
                        datum.word_select(place[:2], 8).eq(self.i.payload),
                        place.eq(place + 1),
                    ]
                    with m.If(place[:2] == last_byte):
                        m.d.sync += [
                            place.eq(0),
                            count.eq(count - 1),
                            load.valid.eq(is_[Opcode.WRITE]),
                        ]
                        m.d.sync += [offering[code].eq(is_[code]) for code in _FEEDS]
                        m.next = "deliver"
            with m.State("deliver"):
                m.d.sync += load.valid.eq(0)
                for code, port in zip(
                    _FEEDS, (values.words, windows.symbols, core.words), strict=True
                ):
                    with m.If(port.ready):
                        m.d.sync += offering[code].eq(0)
                with m.If(load.valid):
                    m.d.sync += header.address.eq(header.address + 1)
                with m.Elif(~Cat(offering.values()).any()):
                    with m.If(is_empty):
                        m.next = "header"
                    with m.Else():
                        m.next = "gather"

            with m.State("reply"):
                wiring.connect(m, status.o, wiring.flipped(self.o))
                with m.If(replied):
                    m.d.comb += core.clear.eq(is_[Opcode.REPORT])
                    m.next = "header"
        return m
