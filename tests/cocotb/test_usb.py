"""USB from the PHY's pins, with a simulated host."""

import random
from dataclasses import replace

import pytest
from amaranth import ClockDomain, Module
from amaranth.lib import wiring
from amaranth.sim import Simulator

from nlbp.boards.link.hosts import Host
from nlbp_hdl.boards import load_board
from nlbp_hdl.boards.serial_top import SerialTop
from nlbp_hdl.device import Device
from nlbp_hdl.formats import Formats
from nlbp_hdl.interpreter import PORTS
from nlbp_hdl.link.settings import FULL_SPEED, HIGH_SPEED
from nlbp_hdl.link.usb import Crossing
from support.icarus import run_bench
from support.jobs import TINY_CORE, tiny_case

EVENTS = [
    *("damaged packets", "repeated packets", "lost acknowledgements"),
    *("refused reads", "empty packets", "bus resets"),
]


class Echo(wiring.Component):
    def __init__(self):
        super().__init__(PORTS)

    def elaborate(self, platform):
        m = Module()
        wiring.connect(m, wiring.flipped(self.i), wiring.flipped(self.o))
        return m


def test_full_speed_learns_through_every_fault_and_the_uart_still_works(tmp_path):
    top = SerialTop(Device(TINY_CORE, 512), 20e6, 3_000_000, FULL_SPEED)
    given = {"phy": "Wires", "clock_hz": 20e6, "events": EVENTS, "baud": 3e6}
    run_bench("usb", top, tmp_path, case=tiny_case(), **given)


@pytest.mark.long
def test_high_speed_learns_through_every_fault(tmp_path):
    """Long tables, and a slow clock, fill the port's buffer."""
    core = replace(TINY_CORE, formats=Formats(18, 512))
    top = SerialTop(Device(core, 4096), 20e6, 3_000_000, HIGH_SPEED)
    given = {"phy": "Ulpi", "clock_hz": 20e6, "events": [*EVENTS, "refused writes"]}
    run_bench("usb", top, tmp_path, case=tiny_case(), **given)


@pytest.mark.parametrize(("name", "phy"), [("ulx3s-85f", "Wires"), ("ecpix5-85f", "Ulpi")])
def test_the_port_carries_more_than_the_timed_host_asks(name, phy, tmp_path):
    board = load_board(name).with_link("usb")
    top = SerialTop(Echo(), board.clock_hz, 3_000_000, board.usb.speed)
    wanted = Host.of(board, 3_000_000).packets
    run_bench("usb", top, tmp_path, phy=phy, clock_hz=board.clock_hz, packets_per_ms=wanted)


@pytest.mark.parametrize("usb_mhz", [12, 59.3, 60, 100, 101, 317])
def test_bytes_cross_between_the_clocks_once_and_in_order(usb_mhz):
    m = Module()
    m.domains += ClockDomain("sync"), ClockDomain("usb")
    m.submodules.crossing = crossing = Crossing()
    simulator, dice = Simulator(m), random.Random(0)
    simulator.add_clock(1e-8)
    simulator.add_clock(1e-6 / usb_mhz, domain="usb", phase=1.3e-9)
    data, ends = dice.randbytes(200), []

    def giver(port, domain):
        async def give(ctx):
            for byte in data:
                await ctx.tick(domain).repeat(dice.choice([1] * 20 + [3, 40]))
                ctx.set(port.payload, byte)
                ctx.set(port.valid, 1)
                await ctx.tick(domain).until(port.ready)
                ctx.set(port.valid, 0)

        return give

    def taker(port, domain):
        async def take(ctx):
            for byte in data:
                if dice.random() < 0.05:
                    await ctx.tick(domain).repeat(60)
                ctx.set(port.ready, 1)
                got, last = (
                    await ctx.tick(domain).sample(port.payload, crossing.last).until(port.valid)
                )
                ctx.set(port.ready, 0)
                assert got == byte
            ends.append((domain, last or domain == "sync"))

        return take

    for bench in (
        giver(crossing.i, "sync"),
        taker(crossing.sent, "usb"),
        giver(crossing.received, "usb"),
        taker(crossing.o, "sync"),
    ):
        simulator.add_testbench(bench)
    simulator.run_until(4e-4 if usb_mhz < 50 else 1e-4)
    assert sorted(ends) == [("sync", True), ("usb", True)]
