"""A host's end of a USB port's pins, for cocotb: the bare wires, and a high-speed ULPI PHY.

Each has `reset`, `send` a packet, and `receive` one, which is None if the device stays silent.
"""

import random

from cocotb.clock import Clock
from cocotb.simtime import get_sim_time
from cocotb.triggers import FallingEdge, First, RisingEdge, Timer

J, K, SE0 = (1, 0), (0, 1), (0, 0)
_SYNC = b"\x80"
_LINE = {SE0: 0, J: 1, K: 2}


def bits_of(data):
    return [byte >> bit & 1 for byte in data for bit in range(8)]


class Wires:
    """The device's clocks are those of the ULX3S's PLL, 0.16% fast. The host's is exact."""

    packet_bytes, bit_ps = 64, 83_333

    def __init__(self, dut):
        self.dut = dut
        self._drive(J)
        for clock, period in (dut.usb_io_clk, 20_800), (dut.usb_clk, 83_200):
            Clock(clock, period, "ps", impl="gpi").start(start_high=False)
        self.resets = dut.usb_rst, dut.usb_io_rst

    def _drive(self, state):
        self.dut.phy__d_p_i.value, self.dut.phy__d_n_i.value = state

    async def reset(self):
        await Timer(2, "us")
        assert self.dut.phy__pullup.value == 1
        for state, microseconds in (SE0, 40), (J, 5):
            self._drive(state)
            await Timer(microseconds, "us")

    async def send(self, packet):
        states, ones = [J, J], 0
        for bit in bits_of(_SYNC + packet):
            ones = bit * (ones + 1)
            states.append(states[-1] if bit else states[-1][::-1])
            if ones == 6:
                states.append(states[-1][::-1])
                ones = 0
        for state in [*states, SE0, SE0]:
            assert self.dut.phy__oe.value == 0
            self._drive(state)
            await Timer(self.bit_ps, "ps")
        self._drive(J)

    async def receive(self):
        dut = self.dut
        # A host gives up after 16 bit times.
        silence = Timer(16 * self.bit_ps, "ps")
        if await First(RisingEdge(dut.phy__d_n_o), silence) is silence:
            return None
        bits, before, ones = [], J, 0
        await Timer(self.bit_ps // 2, "ps")
        while (state := (int(dut.phy__d_p_o.value), int(dut.phy__d_n_o.value))) != SE0:
            assert dut.phy__oe.value == 1
            self._drive(state)
            bits += [int(state == before)] * (ones < 6)
            ones, before = (state == before) * (ones + 1), state
            await Timer(83_200, "ps")
        self._drive(SE0)
        await FallingEdge(dut.phy__oe)
        self._drive(J)
        number = sum(bit << place for place, bit in enumerate(bits))
        packet = number.to_bytes(len(bits) // 8, "little")
        assert packet[:1] == _SYNC
        return packet[1:]


class Ulpi:
    """By the ULPI specification, 1.1. It pauses at random, as bits are stuffed."""

    packet_bytes = 512
    _FUNCTION_CONTROL, _VBUS_VALID, _RX_ACTIVE = 4, 0x0C, 0x10

    def __init__(self, dut):
        self.dut, self.edge, self.dice = dut, RisingEdge(dut.usb_clk), random.Random(0)
        dut.phy__dir.value = dut.phy__nxt.value = dut.phy__data_i.value = 0
        Clock(dut.usb_clk, 16_666, "ps", impl="gpi").start(start_high=False)
        self.resets, self.registers = (dut.usb_rst,), {}
        self.released_ps = self.commanded_ps = 0

    async def reset(self):
        if not self.registers:
            await self._line(J, 1100)
            assert self.registers[self._FUNCTION_CONTROL] & 0x1F == 0b00101, "not at full speed"
        chirp = await self._line(SE0, 6000)
        assert chirp == b"", "the device does not offer high speed"
        for state in [K, J] * 4 + [SE0]:
            await self._line(state, 5)
        assert self.registers[self._FUNCTION_CONTROL] & 0x1F == 0, "not at high speed"

    async def _line(self, state, microseconds):
        await self._tell([(0, 0), (0, self._VBUS_VALID | _LINE[state])])
        return await self._serve(microseconds * 1000)

    async def _tell(self, cycles):
        dut = self.dut
        await self.edge
        for nxt, data in cycles:
            dut.phy__dir.value, dut.phy__nxt.value, dut.phy__data_i.value = 1, nxt, data
            await self.edge
            assert dut.phy__oe.value == 0
        dut.phy__dir.value = dut.phy__nxt.value = dut.phy__data_i.value = 0
        self.released_ps = get_sim_time("ps")
        await self.edge

    async def send(self, packet):
        active = 0, self._VBUS_VALID | self._RX_ACTIVE | _LINE[J]
        cycles = [(1, 0), active]
        for byte in packet:
            cycles += [active] * (self.dice.random() < 0.05) + [(1, byte)]
        await self._tell([*cycles, active, (0, self._VBUS_VALID)])

    async def receive(self):
        # A host gives up after 736 bit times, some of which the two PHYs take.
        packet = await self._serve(1000)
        # The link may take 14 cycles to answer, of which the end of `send` has used one.
        assert packet is None or round((self.commanded_ps - self.released_ps) / 16_666) <= 13
        return packet

    async def _serve(self, patience_ns):
        """Take register writes, until a packet or a chirp comes, or nothing does."""
        dut = self.dut
        while True:
            await self.edge
            if not (command := int(dut.phy__data_o.value)):
                silence = Timer(patience_ns, "ns")
                if await First(dut.phy__data_o.value_change, silence) is silence:
                    return None
                continue
            dut.phy__nxt.value, self.commanded_ps = 1, get_sim_time("ps")
            await self.edge
            if command == 0x40:
                await RisingEdge(dut.phy__stp)
            data = await self._take(pauses=command < 0x80)
            if command >= 0x80:
                (self.registers[command & 0x3F],) = data
            else:
                return bytes([command & 15 | (~command & 15) << 4, *data]) * (command != 0x40)

    async def _take(self, pauses):
        dut, data, takes = self.dut, [], True
        while True:
            await self.edge
            if dut.phy__stp.value:
                dut.phy__nxt.value = 0
                return data
            data += [int(dut.phy__data_o.value)] * takes
            dut.phy__nxt.value = takes = not pauses or self.dice.random() > 0.05
