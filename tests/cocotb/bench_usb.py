from bench_pins import Pins
from cocotb.clock import Clock
from cocotb.task import bridge, resume
from cocotb.triggers import Timer

import cocotb
from nlbp.boards.link import Link
from nlbp_hdl.link.settings import USB_PRODUCT, USB_SERIAL, USB_VENDOR
from support import usb_phys
from support.icarus import parameters
from support.jobs import check_case
from support.usb_host import UsbHost


class UsbLine:
    name, patience = "USB", 3600.0

    def __init__(self, host):
        self.host, self.unsent, self.resets_after = host, b"", None

    def send(self, data):
        self.unsent += data

    @resume
    async def receive(self):
        host, size, data, silent = self.host, self.host.phy.packet_bytes, b"", 0
        if self.resets_after is not None and self.resets_after < len(self.unsent):
            # In the middle of a frame, whose rest is lost.
            await host.write(self.unsent[:size])
            self.unsent, self.resets_after = b"", None
            await host.enumerate()
            host.seen["bus resets"] += 1
        while self.unsent or silent < (1 if data else 40):
            if self.unsent and await host.write(self.unsent[:size]):
                self.unsent, silent = self.unsent[size:], 0
                if not self.unsent:
                    await host.write(b"")
            packet = await host.read()
            data, silent = data + (packet or b""), 0 if packet else silent + 1
            await Timer(1, "us")
        return data

    def close(self):
        pass


async def start(dut, one_in=0):
    given = parameters()
    phy = getattr(usb_phys, given["phy"])(dut)
    dut.rx.value = 1
    Clock(dut.clk, 2 * round(5e11 / given["clock_hz"]), "ps", impl="gpi").start(start_high=False)
    for level in 1, 0:
        for reset in dut.rst, *phy.resets:
            reset.value = level
        await Timer(1, "us")
    host = UsbHost(phy, one_in)
    await host.enumerate()
    assert host.identity == (USB_VENDOR, USB_PRODUCT, USB_SERIAL)
    return host, given


async def learns(dut):
    host, given = await start(dut, one_in=4)
    line = UsbLine(host)

    def twice():
        link = Link(line)
        check_case(given["case"], link)
        assert link._round == 0, "USB has lost or repeated a byte"
        line.resets_after = 100
        check_case(given["case"], Link(line))

    await bridge(twice)()
    assert all(host.seen[event] for event in given["events"]), host.seen
    if baud := given.get("baud"):
        await bridge(lambda: check_case(given["case"], Link(Pins(dut, baud))))()
    assert dut.fault.value == 0


async def echoes(dut):
    host, given = await start(dut)
    size = host.phy.packet_bytes
    data = bytes(range(256)) * 2

    async def read():
        for _ in range(100):
            if (packet := await host.read()) is not None:
                return packet

    # A host would wait for more after a full packet, but for an empty one.
    assert await host.write(data[:size])
    assert [await read(), await read(), await host.read()] == [data[:size], b"", None]

    began, written, echoed = cocotb.simtime.get_sim_time("ms"), b"", b""
    while len(echoed) < 8 * size:
        if len(written) < 8 * size and await host.write(data[:size]):
            written += data[:size]
        echoed += await host.read() or b""
    assert echoed == written
    assert 16 / (cocotb.simtime.get_sim_time("ms") - began) >= given["packets_per_ms"]


@cocotb.test(timeout_time=100, timeout_unit="ms")
async def over_usb(dut):
    await (learns if "case" in parameters() else echoes)(dut)
