from cocotb.task import bridge

import cocotb
from nlbp.boards.link import Link
from support.damage import Damaged, Forgetful
from support.icarus import parameters
from support.jobs import check_case
from support.streams import ByteStreams, start


@cocotb.test(timeout_time=2, timeout_unit="ms")
async def learns_through_the_link(dut):
    given = parameters()
    line = ByteStreams(dut)
    if given["one_in"]:
        # Random damage may spare every reply, and then none would be sent again.
        line = Forgetful(line, place=30)
    line = Damaged(line, given["one_in"])
    await start(dut)
    await bridge(lambda: check_case(given["case"], Link(line)))()
    assert line.damage.count > 0 or not given["one_in"]
