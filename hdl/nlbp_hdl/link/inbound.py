"""Frames from the host."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ..shared.registers import register
from . import frames
from .checksum import Checksum
from .ring import Ring, is_nearly_full

#: A trainer may stall the line while it takes 2⁸ bytes in 2¹⁷ cycles. A slower one may be waiting
#: for a later frame, and credit is enough to feed it.
_PROGRESS_BITS, _PATIENCE_BITS = 8, 17


def status_layout(buffer_bytes: int) -> data.StructLayout:
    """All that a frame from the host can change. It changes only if the frame's CRC is right."""
    bits = frames.position_bits(buffer_bytes)
    return data.StructLayout(
        {
            **{name: frames.TO_HOST[name] for name in ("session", "round", "gap")},
            "received": bits,
            "acknowledged": bits,
        }
    )


class Inbound(wiring.Component):
    """Takes the line's bytes on `i`, and gives each payload byte once and in order on `o`.

    A payload goes into the buffer as it arrives, and counts only once its frame proves good.
    `heard` pulses after each good frame, with `opened` or `rewound` if it asked for that.

    With `has_usb`, an opening may say that the line `flows`. A frame that finds no room then
    `stalls` the line, for as long as the trainer keeps taking bytes.
    """

    def __init__(self, buffer_bytes: int, quick: bool = False, has_usb: bool = False) -> None:
        self._size, self._has_usb = buffer_bytes, has_usb
        self.ring, self.crc = Ring(buffer_bytes), Checksum(quick)
        #: A frame has just ended with the right CRC.
        self.good = Signal()
        super().__init__(
            {
                "i": In(stream.Signature(8)),
                "o": Out(stream.Signature(8)),
                "status": Out(status_layout(buffer_bytes)),
                "consumed": Out(frames.position_bits(buffer_bytes)),
                "waiting": Out(1),
                "heard": Out(1),
                "opened": Out(1),
                "rewound": Out(1),
                **({"flows": Out(1), "stalls": Out(1), "in_frame": Out(1)} if has_usb else {}),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.ring = ring = self.ring
        m.submodules.crc = crc = self.crc
        wiring.connect(m, ring.o, wiring.flipped(self.o))
        status, bits = self.status, len(self.consumed)

        byte = Signal(8)
        arrives = Signal()
        escaped = Signal()
        # END takes two more cycles to act on. Every byte is followed by a cycle of rest.
        ending = Signal(2)
        resting = Signal()
        taken, raw = self.i.valid & self.i.ready, self.i.payload
        # The two codes differ in their lowest bit.
        special = Mux(raw[0] == frames.ESCAPED_END % 2, frames.END, frames.ESCAPE)
        m.d.comb += self.i.ready.eq(~resting & ~crc.busy & (ending == 0))
        m.d.sync += [
            resting.eq(taken | self.stalls if self._has_usb else taken),
            ending.eq(Cat(taken & (raw == frames.END), ending[0])),
            arrives.eq(taken & (raw != frames.END) & (raw != frames.ESCAPE)),
            byte.eq(Mux(escaped & raw[7], special, raw)),
        ]
        with m.If(taken):
            m.d.sync += escaped.eq(raw == frames.ESCAPE)

        header = Signal(data.StructLayout(frames.TO_BOARD))
        header_bytes = frames.header_bytes(frames.TO_BOARD)
        shortest = header_bytes + frames.CRC_BYTES
        length = Signal(range(shortest + 1))
        overflowed = Signal()
        full = Signal()
        m.d.sync += full.eq((ring.address - ring.position)[bits - 2])
        m.d.comb += [
            crc.start.eq(arrives & (length == 0)),
            crc.take.eq(arrives),
            crc.byte.eq(byte),
            ring.byte.eq(byte),
            ring.end.eq(status.received),
            ring.seek.eq(self.opened),
            self.consumed.eq(ring.position),
            self.waiting.eq(~ring.empty),
        ]
        with m.If(arrives):
            with m.If(length != shortest):
                m.d.sync += length.eq(length + 1)
            with m.If(length == 0):
                m.d.sync += ring.address.eq(status.received)
            with m.If(length < header_bytes):
                m.d.sync += header.eq(Cat(header.as_value()[8:], byte))
            with m.Elif(full | overflowed):
                m.d.sync += overflowed.eq(1)
            with m.Else():
                m.d.comb += ring.write.eq(1)
                m.d.sync += ring.address.eq(ring.address + 1)

        good = self.good
        in_place = Signal()
        m.d.sync += [
            good.eq(ending[0] & crc.matches & (length == shortest)),
            in_place.eq((header.position[:bits] == status.received) & ~overflowed),
            self.heard.eq(good),
            self.opened.eq(0),
            self.rewound.eq(0),
        ]
        with m.If(ending[1]):
            m.d.sync += [length.eq(0), overflowed.eq(0)]
        with m.If(good & header.opens):
            m.d.sync += [status.eq(0), status.session.eq(header.session), self.opened.eq(1)]
        with m.Elif(good & (header.session == status.session) & (status.session != 0)):
            m.d.sync += [
                status.round.eq(header.round),
                status.gap.eq(~in_place),
                status.acknowledged.eq(header.acknowledged),
                self.rewound.eq(header.round != status.round),
            ]
            with m.If(in_place):
                m.d.sync += status.received.eq(ring.address - frames.CRC_BYTES)
        if self._has_usb:
            with m.If(self.opened):
                m.d.sync += self.flows.eq(header.position[0] == frames.FLOWS)
            # From the fourth byte on, the ring's address is that of this frame.
            m.d.sync += self.in_frame.eq(self.flows & length[2:].any())
            self._stall(m)
        return m

    def _stall(self, m: Module) -> None:
        ring, waited = self.ring, Signal(_PATIENCE_BITS + 1)
        progress = ring.position[min(_PROGRESS_BITS, len(ring.position) - 4)]
        with m.If(register(m, progress != register(m, progress, "progress"), "moved")):
            m.d.sync += waited.eq(0)
        with m.Elif(~waited[-1]):
            m.d.sync += waited.eq(waited + 1)
        crowded = is_nearly_full(m, ring.address, ring.position)
        m.d.sync += self.stalls.eq(self.in_frame & crowded & ~waited[-1])
