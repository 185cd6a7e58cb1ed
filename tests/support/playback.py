"""A whole case through Icarus with no Python in the loop, which is several times quicker.

No command depends on a reply but the identity. So the commands are recorded first, and played to
the gateware, and the driver then runs again on the replies that this gave.
"""

import io
import subprocess
from pathlib import Path

from amaranth.back import rtlil

from nlbp.boards.bitstream.tools import run_tool
from nlbp.boards.driver import Commands, Driver
from nlbp_hdl.own_rule import rule_identity
from nlbp_hdl.pipeline.identity import pipeline_identity
from nlbp_hdl.pipeline.trainer import PipelineTrainer
from support.collisions import WithCollisions
from support.jobs import check_case

BENCH = Path(__file__).with_suffix(".v")


class Tape:
    """A `Channel` that gives `replies`, and after them zeros if it is `endless`."""

    def __init__(self, replies, endless=False):
        self.replies, self.endless = io.BytesIO(replies), endless
        self.written, self.asked = bytearray(), 0

    def write(self, data):
        self.written += data

    def read(self, count):
        self.asked += count
        data = self.replies.read(count)
        assert self.endless or len(data) == count, "the design hangs"
        return data.ljust(count, b"\0")


def check_pipeline(config, case, folder, idle=0, stall=0):
    """`idle` and `stall` are percentages of cycles. Returns all that the gateware showed."""
    rehearsal = Tape(rule_identity(config.rule) + pipeline_identity(config), endless=True)
    case.run(Driver(Commands(rehearsal), case.network, case.rule))
    (folder / "commands.hex").write_text(rehearsal.written.hex("\n"))

    design = WithCollisions(PipelineTrainer(config))
    (folder / "top.il").write_text(rtlil.convert(design, emit_src=False))
    script = "read_rtlil top.il; proc -noopt; memory_collect; write_verilog -noattr top.v"
    run_tool("yosys", ["-q", "-p", script], folder / "yosys.log")
    sizes = {"COMMANDS": len(rehearsal.written), "REPLIES": rehearsal.asked}
    given = [f"-Pplayback.{k}={v}" for k, v in (sizes | {"IDLE": idle, "STALL": stall}).items()]
    subprocess.run(["iverilog", "-g2005", *given, BENCH, "top.v"], cwd=folder, check=True)
    shown = subprocess.run(["vvp", "a.out"], cwd=folder, check=True, capture_output=True, text=True)
    assert "x" not in shown.stdout.lower(), "a reply is undefined"

    performance = Tape(bytes.fromhex(shown.stdout))
    seen = check_case(case, performance)
    assert performance.written == rehearsal.written
    return seen
