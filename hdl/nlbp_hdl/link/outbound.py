"""Frames to the host."""

from typing import Any

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ..shared.registers import echo, register
from . import frames
from .checksum import Checksum
from .inbound import status_layout
from .ring import Ring, is_nearly_full

#: Cycles for which a frame waits for one more byte, so that frames are not tiny.
_LINGER = 31


class Outbound(wiring.Component):
    """Sends the bytes `i` in frames on `o`, and keeps each until the host acknowledges it.

    It also sends a frame when asked to `answer`, and each time that a quarter of the inbound
    buffer has been consumed. `rewind` goes back to the first byte that is not acknowledged.

    With `has_usb`, on a line that `flows`, it goes on for three buffers beyond what is
    acknowledged. It ignores a `rewind` to bytes that it may then have overwritten.
    While the host is `in_frame`, a quarter is left to the answer that will follow.
    """

    def __init__(self, buffer_bytes: int, quick: bool = False, has_usb: bool = False) -> None:
        self._size, self._quick, self._has_usb = buffer_bytes, quick, has_usb
        self.ring = Ring(buffer_bytes)
        super().__init__(
            {
                "i": In(stream.Signature(8)),
                "o": Out(stream.Signature(8)),
                "status": In(status_layout(buffer_bytes)),
                "consumed": In(frames.position_bits(buffer_bytes)),
                "busy": In(1),
                "fault": In(1),
                "answer": In(1),
                "rewind": In(1),
                **({"flows": In(1), "in_frame": In(1)} if has_usb else {}),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.ring = ring = self.ring
        m.submodules.crc = crc = Checksum(self._quick)
        status, size_bits = self.status, self._size.bit_length() - 1

        written = Signal.like(ring.end)
        rested = Signal()
        full = Signal()
        m.d.sync += [
            rested.eq(~ring.write),
            full.eq((written - status.acknowledged)[size_bits : len(written)] != 0),
        ]
        rewind = self.rewind
        if self._has_usb:
            goes_on, rewind = self._run_ahead(m, written)
            full &= ~goes_on
        m.d.comb += [
            self.i.ready.eq(rested & ~full),
            ring.write.eq(self.i.valid & self.i.ready),
            ring.address.eq(written),
            ring.byte.eq(self.i.payload),
            ring.end.eq(written),
            ring.seek.eq(rewind),
            ring.to.eq(status.acknowledged),
        ]
        with m.If(ring.write):
            m.d.sync += written.eq(written + 1)

        # A header is copied whole, as its counters move on while it is being sent.
        fresh, held, header = (
            Signal(data.StructLayout(frames.TO_HOST), name=n) for n in ("fresh", "held", "header")
        )
        m.d.comb += [
            *(fresh[name].eq(status[name]) for name in ("session", "round", "gap", "received")),
            fresh.buffer_bits.eq(size_bits),
            fresh.literal.eq(1),
            fresh.has_usb.eq(self._has_usb),
            fresh.busy.eq(self.busy | ~ring.empty),
            fresh.fault.eq(self.fault),
            fresh.consumed.eq(self.consumed),
        ]
        m.d.comb += [header.eq(held), header.position.eq(ring.position)]
        owed = Signal()
        quarter = Signal()
        m.d.sync += quarter.eq(self.consumed[size_bits - 2])

        byte = Signal(8)
        holding = Signal()
        is_end = Signal()
        escaping = Signal()
        special = ~is_end & ((byte == frames.END) | (byte == frames.ESCAPE))
        escaped = Mux(byte == frames.END, frames.ESCAPED_END, frames.ESCAPED_ESCAPE)
        with m.If(self.o.ready):
            m.d.sync += self.o.valid.eq(0)
        with m.If(holding & ~self.o.valid):
            m.d.sync += [
                self.o.valid.eq(1),
                self.o.payload.eq(Mux(escaping, escaped, Mux(special, frames.ESCAPE, byte))),
                escaping.eq(special & ~escaping),
                holding.eq(special & ~escaping),
            ]

        free = ~holding & ~crc.take & ~crc.busy
        count = Signal(8)
        patience = Signal(range(_LINGER + 1))
        m.d.comb += crc.byte.eq(byte)
        m.d.sync += crc.take.eq(0)

        def send(value: Any, checked: bool = False, end: bool = False) -> None:
            m.d.sync += [byte.eq(value), holding.eq(1), is_end.eq(end), crc.take.eq(checked)]
            m.d.sync += [count.eq(count + 1), patience.eq(_LINGER)]

        def go_on(after: int, then: str) -> None:
            with m.If(count == after - 1):
                m.d.sync += count.eq(0)
                m.next = then

        with m.FSM():
            with m.State("idle"), m.If(free & (owed | ring.o.valid) & ~rewind):
                send(frames.END, end=True)
                m.d.comb += crc.start.eq(1)
                m.d.sync += [held.eq(fresh), owed.eq(0), count.eq(0)]
                m.next = "header"
            with m.State("header"):
                with m.If(rewind):
                    m.next = "idle"
                with m.Elif(free):
                    send(header.as_value().word_select(count[:3], 8), checked=True)
                    go_on(frames.header_bytes(frames.TO_HOST), "payload")
            with m.State("payload"):
                m.d.comb += ring.o.ready.eq(free)
                with m.If(rewind):
                    m.next = "idle"
                with m.Elif(free & ring.o.valid):
                    send(ring.o.payload, checked=True)
                    go_on(frames.MAX_PAYLOAD, "crc")
                with m.Elif(free):
                    m.d.sync += patience.eq(patience - 1)
                    with m.If(patience == 0):
                        m.d.sync += count.eq(0)
                        m.next = "crc"
            with m.State("crc"), m.If(free):
                send(crc.crc.word_select(count[:2], 8))
                go_on(frames.CRC_BYTES, "end")
            with m.State("end"), m.If(free):
                send(frames.END, end=True)
                m.next = "idle"
        is_news = quarter != self.consumed[size_bits - 2]
        # A late rewind may cut short the answer to the frame that asked for it.
        with m.If(self.answer | (is_news & ~self.in_frame | rewind if self._has_usb else is_news)):
            m.d.sync += owed.eq(1)
        return m

    def _run_ahead(self, m: Module, written: Value) -> tuple[Value, Value]:
        """Whether to overwrite bytes that have been sent, and a late rewind to some that remain."""
        acknowledged, bits = self.status.acknowledged, len(written)
        buffers = register(m, (written - acknowledged)[bits - 2 : bits], "unacknowledged")
        halves = register(m, (written - self.ring.position)[bits - 3 : bits], "unsent")
        goes_on = register(m, self.flows & ~buffers.all() & ~halves.any(), "goes_on")
        is_gone = self.flows & is_nearly_full(m, written, acknowledged)
        return goes_on, echo(m, echo(m, self.rewind, 2, "asked") & ~is_gone, 1, "rewinds")
