"""The ULPI link against a PHY that stalls, and takes the bus, in any cycle that it may."""

import random
from collections import Counter

import pytest
from amaranth import ClockDomain, Module
from amaranth.sim import Simulator

from nlbp_hdl.link import ulpi

RX_ACTIVE = 0x10


class RestlessPhy:
    """By the ULPI specification, 1.1. It samples the link's pins at each edge, and then changes."""

    def __init__(self, link, dice, one_in):
        self.link, self.dice, self.one_in = link, dice, one_in
        self.registers, self.packets, self.sent, self.seen = {4: 0x41, 10: 6}, [], [], Counter()

    async def cycle(self, ctx, dir=0, nxt=0, data=0):
        phy = self.link.phy
        for pin, level in (phy.dir, dir), (phy.nxt, nxt), (phy.data_i, data):
            ctx.set(pin, level)
        *_, byte, stp, oe = await ctx.tick("usb").sample(phy.data_o, phy.stp, phy.oe)
        assert oe != dir
        return byte, stp

    async def takes_bus(self, ctx, during):
        if self.dice.randrange(self.one_in):
            return False
        self.seen[during] += 1
        packet, at_once = self.dice.randbytes(self.dice.randrange(4)), self.dice.randrange(2)
        noise = self.dice.randrange(256)
        await self.cycle(ctx, 1, bool(packet) and at_once, noise)
        for number, byte in enumerate(packet):
            for _ in range(self.dice.randrange(2) or not (number or at_once)):
                await self.cycle(ctx, 1, 0, RX_ACTIVE)
            await self.cycle(ctx, 1, 1, byte)
        if not packet or self.dice.randrange(2):
            await self.cycle(ctx, 1, 0, 0x0D)
        await self.cycle(ctx, data=noise)
        self.sent += [packet] * bool(packet)
        return True

    async def run(self, ctx):
        while True:
            if not await self.takes_bus(ctx, "idle"):
                command, stp = await self.cycle(ctx)
                assert not stp
                if command:
                    await self.transfer(ctx, command)

    async def transfer(self, ctx, command):
        taken, is_write = [], command >> 6 == 2
        assert is_write or command >> 4 == 4
        while not await self.takes_bus(ctx, (is_write, bool(taken))):
            takes = self.dice.random() < 0.7
            byte, stp = await self.cycle(ctx, nxt=takes)
            assert taken or (byte, stp) == (command, 0)
            if stp:
                assert byte == 0
                if is_write:
                    (self.registers[command & 63],) = taken[1:]
                else:
                    self.packets.append(bytes(taken))
                return
            taken += [byte] * takes
        if taken and not is_write:
            self.packets.append(None)


@pytest.mark.parametrize("one_in", [6, 25])
def test_packets_and_modes_pass_whole_or_are_made_again(one_in, monkeypatch):
    monkeypatch.setattr(ulpi, "_START_CYCLES", 5)
    m, dice = Module(), random.Random(one_in)
    m.domains.usb = ClockDomain()
    m.submodules.link = link = ulpi.UlpiLink()
    phy, given, heard = RestlessPhy(link, dice, one_in), [], [b""]

    async def listen(ctx):
        was_active = False
        async for *_, active, valid, byte in ctx.tick("usb").sample(
            link.rx_active, link.rx_valid, link.rx_data
        ):
            if valid:
                assert was_active and active
                heard[-1] += bytes([byte])
            if not active and heard[-1]:
                heard.append(b"")
            was_active = active

    async def talk(ctx):
        for _ in range(150):
            mode = dice.choice([0, 2])
            ctx.set(link.op_mode, mode)
            await ctx.tick("usb").until(~link.busy)
            assert phy.registers == {4: 0x40 | mode << 3, 10: 0}
            packet = dice.randbytes(dice.randint(1, 6))
            given.append(b"\x40" + packet if mode else bytes([0x40 | packet[0] & 15]) + packet[1:])
            ctx.set(link.tx_valid, 1)
            for byte in packet:
                ctx.set(link.tx_data, byte)
                await ctx.tick("usb").until(link.tx_ready)
            ctx.set(link.tx_valid, 0)
            await ctx.tick("usb")
        await ctx.tick("usb").until(~link.busy)
        assert ctx.get(link.line_state) == 1 and not ctx.get(link.session_end)
        done.append(True)

    simulator, done = Simulator(m), []
    simulator.add_clock(1e-8, domain="usb")
    for bench in phy.run, listen, talk:
        simulator.add_testbench(bench, background=bench is not talk)
    while not done:
        simulator.advance()
        assert phy.seen["idle"] < 20_000, "the link has stopped"

    assert [got or sent for got, sent in zip(phy.packets, given, strict=True)] == given
    assert phy.packets.count(None) == phy.seen[False, True]
    assert heard[: len(phy.sent) - 1] == phy.sent[:-1]
    assert len(phy.seen) == 5, "the bus was not taken at each stage of both kinds of transfer"
