"""The whole core, behind its commands: eq. 1 to 6, as the golden model has them."""

from cocotb.task import bridge
from cocotb.triggers import ClockCycles

import cocotb
from nlbp.boards.driver import Commands
from nlbp_hdl.protocol import HEADER, Opcode
from nlbp_hdl.shared.multiplier import Multiplier
from support.icarus import parameters
from support.jobs import check_case
from support.streams import ByteStreams, start


@cocotb.test()
async def equals_the_golden_model(dut):
    given = parameters()
    streams = ByteStreams(dut, *given["stalls"])
    await start(dut)

    # Leave a reply stalled in mid-stream, which a reset must clear away.
    streams.write(HEADER.pack(Opcode.IDENTIFY, 0, 0, 0) + bytes(3))
    await bridge(streams.read)(3)
    streams.task.cancel()
    dut.rst.value, dut.i__valid.value, dut.o__ready.value = 1, 0, 0
    await ClockCycles(dut.clk, 2)
    dut.rst.value = 0

    # The scheduler runs in this process, and must see the multiplier that was built.
    Multiplier.latency = given.get("multiplier_latency", Multiplier.latency)
    commands = await bridge(Commands)(ByteStreams(dut, *given["stalls"]))
    for case in given["cases"]:
        await bridge(check_case)(case, commands)
