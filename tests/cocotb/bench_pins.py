import logging

from cocotb.task import bridge, resume
from cocotb.triggers import Timer
from cocotbext.uart import UartSink, UartSource

import cocotb
from nlbp.boards.link import Link
from support.icarus import parameters
from support.jobs import check_case
from support.streams import start


class Pins:
    name, patience = "the pins", 3600.0

    def __init__(self, dut, baud):
        self.source, self.sink = UartSource(dut.rx, baud), UartSink(dut.tx, baud)
        for end in self.source, self.sink:
            end.log.setLevel(logging.WARNING)
        self.wait_ns = round(30 * 10 * 1e9 / baud)

    @resume
    async def send(self, data):
        await self.source.write(data)

    @resume
    async def receive(self):
        await self.source.wait()
        await Timer(self.wait_ns, "ns")
        return bytes(self.sink.read_nowait())

    def close(self):
        pass


@cocotb.test(timeout_time=50, timeout_unit="ms")
async def learns_at_the_uart(dut):
    given = parameters()
    dut.rx.value = 1
    await start(dut, 2 * round(5e11 / given["clock_hz"]))
    pins = Pins(dut, given["host_baud"])
    await bridge(lambda: check_case(given["case"], Link(pins)))()
    assert dut.fault.value == 0
