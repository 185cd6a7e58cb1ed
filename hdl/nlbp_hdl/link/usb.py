"""The link's bytes over USB. luna-usb does the protocol; this joins it to the device's clock."""

from types import SimpleNamespace
from typing import Any

from amaranth import Module, ResetInserter, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.fifo import AsyncFIFO
from amaranth.lib.wiring import In, Out
from luna.gateware.usb.usb2.control import USBControlEndpoint
from luna.gateware.usb.usb2.device import USBDevice
from luna.gateware.usb.usb2.endpoints.stream import USBStreamInEndpoint, USBStreamOutEndpoint

from .settings import HIGH_SPEED, Speed
from .ulpi import ULPI, UlpiLink
from .usb_class import DATA_ENDPOINT, NOTICE_BYTES, NOTICE_ENDPOINT, LineRequests, descriptors

#: The socket's two wires, and the resistor that shows a full-speed device.
WIRES = wiring.Signature(
    {"d_p_i": In(1, init=1), "d_n_i": In(1)}
    | {"d_p_o": Out(1), "d_n_o": Out(1), "oe": Out(1), "pullup": Out(1)}
)
#: A pause of so many USB cycles ends a transfer. Those within a run of frames are shorter.
_PAUSE = 63
_CROSSING_BYTES = 16


class Crossing(wiring.Component):
    """Carries bytes both ways between the domains `sync` and `usb`, and marks where they pause.

    i, o: to and from the host, in `sync`.
    sent, received: the same bytes in `usb`.
    last: no byte follows that of `sent` soon, so the host should have it now.
    """

    def __init__(self) -> None:
        octets = stream.Signature(8)
        ends = {"i": In(octets), "o": Out(octets), "received": In(octets), "sent": Out(octets)}
        super().__init__(ends | {"last": Out(1)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        size: Any = {"width": 8, "depth": _CROSSING_BYTES}
        m.submodules.inward = inward = AsyncFIFO(**size, w_domain="usb", r_domain="sync")
        m.submodules.outward = outward = AsyncFIFO(**size, w_domain="sync", r_domain="usb")
        wiring.connect(m, wiring.flipped(self.received), inward.w_stream)
        wiring.connect(m, inward.r_stream, wiring.flipped(self.o))
        wiring.connect(m, wiring.flipped(self.i), outward.w_stream)

        # One byte is held back until it is known whether another follows.
        holding, waited = Signal(), Signal(range(_PAUSE + 1))
        m.d.comb += [
            self.last.eq(waited == _PAUSE),
            self.sent.valid.eq(holding & (outward.r_rdy | self.last)),
            outward.r_en.eq(~holding | self.sent.ready),
        ]
        with m.If(outward.r_rdy):
            m.d.usb += waited.eq(0)
        with m.Elif(~self.last):
            m.d.usb += waited.eq(waited + 1)
        with m.If(~holding | self.sent.valid & self.sent.ready):
            m.d.usb += [holding.eq(outward.r_rdy), self.sent.payload.eq(outward.r_data)]
        return m


class _Restarts:
    """An endpoint that forgets its packets and its data toggle on `restart`, as USB requires.

    luna-usb's keep both over a bus reset. It names each after its class, or else by its address
    in memory, so each has a class of its own.
    """

    restart: Signal

    def elaborate(self, platform: Any) -> Any:
        return ResetInserter({"usb": self.restart})(super().elaborate(platform))  # type: ignore[misc]


class _Control(_Restarts, USBControlEndpoint): ...


class _FromHost(_Restarts, USBStreamOutEndpoint): ...


class _ToHost(_Restarts, USBStreamInEndpoint): ...


class UsbPort(wiring.Component):
    """A USB serial device. It needs the clock domains of its `speed`, besides `sync`.

    i, o: bytes to and from the host, in `sync`. A bus reset may lose some.
    phy: `ULPI` at high speed, and `WIRES` at full speed.
    """

    def __init__(self, speed: Speed) -> None:
        self._speed = speed
        octets, phy = stream.Signature(8), ULPI if speed == HIGH_SPEED else WIRES
        super().__init__({"i": In(octets), "o": Out(octets), "phy": Out(phy)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.crossing = crossing = Crossing()
        wiring.connect(m, wiring.flipped(self.i), crossing.i)
        wiring.connect(m, crossing.o, wiring.flipped(self.o))

        m.submodules.usb = usb = self._device(m)
        control = _Control(utmi=usb.utmi)
        control.add_standard_request_handlers(descriptors(self._speed), avoid_blockram=True)
        control.add_request_handler(LineRequests())
        bulk = {"endpoint_number": DATA_ENDPOINT, "max_packet_size": self._speed.packet_bytes}
        from_host, to_host = _FromHost(**bulk), _ToHost(**bulk)
        notices = USBStreamInEndpoint(endpoint_number=NOTICE_ENDPOINT, max_packet_size=NOTICE_BYTES)
        for endpoint in control, notices, from_host, to_host:
            usb.add_endpoint(endpoint)

        control.restart = was_reset = Signal()
        from_host.restart = to_host.restart = starts_anew = Signal()
        m.d.usb += [
            was_reset.eq(usb.reset_detected),
            starts_anew.eq(usb.reset_detected | control.interface.config_changed),
        ]
        m.d.comb += [usb.connect.eq(1), to_host.stream.last.eq(crossing.last)]
        for source, sink in (from_host.stream, crossing.received), (crossing.sent, to_host.stream):
            m.d.comb += [
                sink.valid.eq(source.valid),
                sink.payload.eq(source.payload),
                source.ready.eq(sink.ready),
            ]
        return m

    def _device(self, m: Module) -> Any:
        phy, pin = self.phy, SimpleNamespace
        if self._speed != HIGH_SPEED:
            wires = SimpleNamespace(
                d_p=pin(i=phy.d_p_i, o=phy.d_p_o, oe=phy.oe),
                d_n=pin(i=phy.d_n_i, o=phy.d_n_o, oe=Signal()),
                pullup=pin(o=phy.pullup),
            )
            return USBDevice(bus=wires, handle_clocking=False)
        m.submodules.ulpi = link = UlpiLink()
        wiring.connect(m, wiring.flipped(phy), link.phy)
        usb = USBDevice(bus=link, handle_clocking=False)
        # luna-usb takes any UTMI bus but its own for one of full speed.
        usb.always_fs, usb.data_clock, usb.bus_busy = False, HIGH_SPEED.clocks_hz["usb"], link.busy
        return usb
