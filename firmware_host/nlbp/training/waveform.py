"""A waveform of the gateware learning a few patterns."""

import tempfile
from pathlib import Path

from nlbp.boards.driver import Commands, Driver
from nlbp.boards.engines import EngineConfig, engine_of
from nlbp.common.replacing import Output, Purpose, beginning, write_outputs
from nlbp_sim.virtual import VirtualBoard

from .plan import Plan

PATTERNS = 4
#: Other simulators begin with a date or their version.
_VCD = Purpose("a waveform of nlbp", beginning(rb"\$timescale 1 ns \$end\n\$scope module top "))


def write_waveform(plan: Plan, config: EngineConfig, path: Path) -> None:
    overwrite = bool(plan.run.settings.get("overwrite"))
    _VCD.check(path, overwrite)
    with tempfile.TemporaryDirectory() as folder:
        _record(plan, config, recorded := Path(folder, "waveform.vcd"))
        write_outputs([Output(path, recorded.read_bytes(), _VCD)], overwrite)


def _record(plan: Plan, config: EngineConfig, path: Path) -> None:
    """It comes from a board of its own, because one that can show its signals is slow."""
    with VirtualBoard(engine_of(config).trainer, config, waveform=path) as board:
        driver = Driver(Commands(board), plan.run.network, plan.run.rule)
        plan.start(driver)
        while not board.idle:
            board.run()
        board.record()
        # Enough for the first layer to take one pattern forward while it learns from another.
        patterns = PATTERNS + max(plan.run.rule.delays, default=0)
        list(driver.train(plan.data.train.head(patterns), [plan.epoch(1)]))
