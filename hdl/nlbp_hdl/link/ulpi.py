"""The link's side of a ULPI 1.1 bus, with a register behind every pin.

luna-usb's own translator drives the pins through most of a cycle of logic, and a PHY needs 5 ns of
that cycle for its set-up.
"""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

#: A high-speed PHY's bus. The FPGA drives `data_o` while `dir` is low.
ULPI = wiring.Signature(
    {"data_i": In(8), "data_o": Out(8), "oe": Out(1), "dir": In(1), "nxt": In(1), "stp": Out(1)}
)
#: What the link shows in a cycle. One that `waits` stays until the PHY takes it. Zeros are idle.
Word = data.StructLayout({"byte": 8, "stp": 1, "waits": 1})

_TRANSMIT, _WRITE = 0x40, 0x80
_FUNCTION_CONTROL, _OTG_CONTROL = 0x04, 0x0A
#: In the function control register.
_AWAKE = 0x40
#: The operating mode of a chirp, which is sent with no PID.
_UNENCODED = 2
#: The PHY is given a millisecond to start.
_START_CYCLES = 60_000


class Pads(wiring.Component):
    """All that touches the pins. Synthesis keeps it apart, and a build gives each cell its place.

    dir, nxt, byte: what the pins showed in the last cycle.
    taken, kept: what to show in the next, if `nxt` is high in this one and if it is low.
    """

    def __init__(self) -> None:
        heard = {"dir": Out(1), "nxt": Out(1), "byte": Out(8)}
        super().__init__({"phy": Out(ULPI), "taken": In(9), "kept": In(9)} | heard)

    def elaborate(self, platform: Any) -> Module:
        m, phy = Module(), self.phy
        heard, shown = Signal(10, reset_less=True), Signal(9, reset_less=True)
        m.d.usb += [
            heard.eq(Cat(phy.dir, phy.nxt, phy.data_i)),
            shown.eq(Mux(phy.nxt, self.taken, self.kept)),
        ]
        m.d.comb += [
            Cat(self.dir, self.nxt, self.byte).eq(heard),
            Cat(phy.data_o, phy.stp).eq(shown),
        ]
        return m


class Sender(wiring.Component):
    """Shows `words` on the bus, and learns a cycle late what became of each.

    A transfer is some words that wait, and then one with `stp`. If the PHY takes the bus before
    the first has gone, the transfer waits. If it does so later, the rest is dropped.

    ended: a transfer's last word has gone.
    dropped: with `ended`, that the PHY did not get all of it.
    Its other ports are those of `Pads`.
    """

    def __init__(self) -> None:
        pads = {"dir": In(1), "nxt": In(1), "taken": Out(9), "kept": Out(9)}
        words = In(stream.Signature(Word, always_valid=True))
        super().__init__({"words": words, "ended": Out(1), "dropped": Out(1)} | pads)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        # The word of the last cycle and the two behind it, and then those of this cycle.
        last, second, third = (Signal(Word, name=name) for name in ("last", "second", "third"))
        now, following = Signal(Word), Signal(Word)
        shows, showed, begun = Signal(), Signal(), Signal()
        moved, may_show = self.words.ready, ~self.dir & ~self.dropped
        m.d.comb += [
            moved.eq(self.dropped | showed & ~self.dir & (self.nxt | ~last.waits)),
            now.eq(Mux(moved, second, last)),
            following.eq(Mux(moved, third, second)),
            self.ended.eq(moved & last.stp),
        ]
        with m.If(may_show):
            m.d.comb += [
                self.taken.eq(Mux(shows, following, now)),
                self.kept.eq(Mux(shows & ~now.waits, following, now)),
            ]
        m.d.usb += [last.eq(now), second.eq(following)]
        m.d.usb += [shows.eq(may_show), showed.eq(shows & may_show)]
        with m.If(moved):
            m.d.usb += [third.eq(self.words.payload), begun.eq(last.waits)]
        with m.If(self.ended):
            m.d.usb += self.dropped.eq(0)
        with m.Elif(begun & self.dir):
            m.d.usb += self.dropped.eq(1)
        return m


class UlpiLink(wiring.Component):
    """Gives a PHY on `phy` the UTMI signals that luna-usb's device uses, in the domain `usb`.

    busy: the PHY does not have the modes yet, or the bus is in use.
    """

    def __init__(self) -> None:
        inputs = {"tx_data": 8, "tx_valid": 1, "xcvr_select": 2, "term_select": 1, "op_mode": 2}
        inputs |= {"dp_pulldown": 1, "dm_pulldown": 1}
        outputs = {"rx_data": 8, "rx_valid": 1, "rx_active": 1, "tx_ready": 1, "busy": 1}
        outputs |= {"line_state": 2, "session_end": 1}
        super().__init__(
            {name: In(bits) for name, bits in inputs.items()}
            | {name: Out(bits) for name, bits in outputs.items()}
            | {"phy": Out(ULPI)}
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.pads = pads = Pads()
        m.submodules.sender = sender = Sender()
        for name in "data_i", "dir", "nxt":
            m.d.comb += getattr(pads.phy, name).eq(getattr(self.phy, name))
        m.d.comb += [
            self.phy.data_o.eq(pads.phy.data_o),
            self.phy.stp.eq(pads.phy.stp),
            # A register would leave both sides driving in the cycle after the turn-around.
            self.phy.oe.eq(~self.phy.dir),
            sender.dir.eq(pads.dir),
            sender.nxt.eq(pads.nxt),
            pads.taken.eq(sender.taken),
            pads.kept.eq(sender.kept),
        ]
        self._receive(m, pads)
        self._send(m, sender)
        return m

    def _receive(self, m: Module, pads: Any) -> None:
        turned, status = Signal(), Signal(4)
        m.d.usb += [turned.eq(pads.dir), self.rx_data.eq(pads.byte), self.rx_valid.eq(0)]
        with m.If(~pads.dir | ~turned):
            m.d.usb += self.rx_active.eq(pads.dir & pads.nxt)
        with m.Elif(pads.nxt):
            m.d.usb += self.rx_valid.eq(self.rx_active)
        with m.Else():
            m.d.usb += Cat(status, self.rx_active).eq(pads.byte)
        m.d.comb += [self.line_state.eq(status[:2]), self.session_end.eq(status[2:] == 0)]

    def _send(self, m: Module, sender: Any) -> None:
        word, moves = sender.words.payload, sender.words.ready
        # Each register's address, the value that it should have, and the one that a reset gives it.
        registers = [
            (_OTG_CONTROL, Cat(Const(0), self.dp_pulldown, self.dm_pulldown), 0x06),
            (
                _FUNCTION_CONTROL,
                Cat(self.xcvr_select, self.term_select, self.op_mode) | _AWAKE,
                0x41,
            ),
        ]
        held = [Signal(8, init=init, name=f"held_{address}") for address, _, init in registers]
        stale = Cat(has != wanted for has, (_, wanted, _) in zip(held, registers, strict=True))
        value, writing = Signal(8), Signal(len(registers))
        waited = Signal(range(_START_CYCLES + 1))

        def offer(byte: Any) -> None:
            m.d.comb += [word.byte.eq(byte), word.waits.eq(1)]

        with m.FSM(domain="usb") as fsm:
            with m.State("starting"):
                m.d.usb += waited.eq(waited + 1)
                with m.If(waited == _START_CYCLES):
                    m.next = "idle"
            with m.State("idle"):
                with m.If(stale.any()):
                    for number, (address, wanted, _) in reversed(list(enumerate(registers))):
                        with m.If(stale[number]):
                            offer(_WRITE | address)
                            m.d.usb += [value.eq(wanted), writing.eq(1 << number)]
                    with m.If(moves):
                        m.next = "value"
                with m.Elif(self.tx_valid):
                    has_pid = self.op_mode != _UNENCODED
                    offer(_TRANSMIT | Mux(has_pid, self.tx_data[:4], 0))
                    m.d.comb += self.tx_ready.eq(moves & has_pid)
                    m.d.usb += writing.eq(0)
                    with m.If(moves):
                        m.next = "packet"
            with m.State("value"):
                offer(value)
                with m.If(moves):
                    m.next = "stop"
            with m.State("stop"):
                m.d.comb += word.stp.eq(1)
                with m.If(moves):
                    m.next = "ending"
            with m.State("packet"):
                m.d.comb += [self.tx_ready.eq(moves), word.stp.eq(~self.tx_valid)]
                with m.If(self.tx_valid):
                    offer(self.tx_data)
                with m.Elif(moves):
                    m.next = "ending"
            with m.State("ending"), m.If(sender.ended):
                m.next = "idle"
                # A write that was dropped leaves its register stale, and so is made again.
                for number, has in enumerate(held):
                    with m.If(writing[number] & ~sender.dropped):
                        m.d.usb += has.eq(value)
        m.d.comb += self.busy.eq(~fsm.ongoing("idle") | stale.any() | sender.dir)
