"""The table: g of eq. 1."""

import numpy as np
from cocotb.triggers import FallingEdge

import cocotb
from nlbp_hdl.shared.table import table_write
from nlbp_sim.golden import Arithmetic
from support.icarus import parameters
from support.streams import bits, start


@cocotb.test()
async def every_step_of_both_pages(dut):
    formats, random = parameters()["formats"], np.random.default_rng(0)
    signal, entry = formats.signal, formats.entry
    pages = random.integers(entry.lowest, entry.highest + 1, (2, formats.table_size))
    pages[0, :2] = entry.lowest, entry.highest
    await start(dut)
    for address, value in enumerate(pages.ravel()):
        await FallingEdge(dut.clk)
        dut.write.value = bits(table_write(formats, 2), valid=1, address=address, entry=value)
    await FallingEdge(dut.clk)
    dut.write.value = 0

    edges = np.arange(signal.lowest, signal.highest, (1 << signal.width) // formats.table_size)
    for field in [*edges, *(edges[1:] - 1), signal.highest]:
        page = int(random.integers(2))
        dut.field.value, dut.page.value = int(field), page
        await FallingEdge(dut.clk)
        assert dut.entry.value.to_signed() == Arithmetic(formats).table(pages[page], field)
