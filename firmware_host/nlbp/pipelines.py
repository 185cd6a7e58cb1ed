"""The pipeline that a command line asks for."""

import logging
import re
from dataclasses import dataclass
from pathlib import Path

from nlbp.driver.pipeline_fit import pipeline_job
from nlbp.nettalk.coding import Coding
from nlbp_hdl.boards import Board
from nlbp_hdl.errors import NlbpError
from nlbp_hdl.formats import Formats
from nlbp_hdl.job import Topology
from nlbp_hdl.pipeline.config import PipelineConfig
from nlbp_hdl.pipeline.cost import Cost
from nlbp_hdl.pipeline.delays import ample_delays, keeps_pace
from nlbp_hdl.pipeline.job import PipelineJob
from nlbp_hdl.pipeline.planner import Part, PerLayer, plan_pipeline
from nlbp_hdl.program.compiler import Inputs
from nlbp_sim.rule import listed

log = logging.getLogger(__name__)

ENGINES = "programmable", "pipeline"
_TEXT = Coding()
_ALPHABET = _TEXT.inputs // _TEXT.window
NETTALK = PipelineJob(Topology((_TEXT.inputs, 80, _TEXT.output_count)), alphabet=_ALPHABET)


def check_engine(engine: str, cycles: int | None = None) -> None:
    if engine not in ENGINES:
        raise NlbpError(f"the engine must be {' or '.join(ENGINES)}, not {engine!r}")
    if cycles and engine != "pipeline":
        raise NlbpError("--cycles needs --engine pipeline")


def part_of(board: Board) -> Part:
    build, fpga = board.pipeline_build, board.fpga
    budget = Cost(fpga.multipliers, fpga.block_rams, build.logic_cells)
    return Part(board.name, budget, board.buffer_bytes, build.letters, build.lut_ram_bits)


def plan_for(
    job: PipelineJob,
    board: Board | None = None,
    cycles: int | None = None,
    delays: PerLayer | None = None,
    levels: PerLayer | None = None,
) -> PipelineConfig:
    """Whatever is left out is chosen: the fastest that fits `board`, or else a small quick one."""
    config = plan_pipeline(job, board and part_of(board), cycles, delays, levels)
    if not keeps_pace(config):
        log.warning(
            "with --delay %s the pipeline will wait for its errors, and take more than its %d "
            "cycles a pattern; --delay %s would keep it busy",
            *(listed(config.delays), config.period, listed(ample_delays(config))),
        )
    return config


@dataclass(frozen=True)
class PipelineRequest:
    """The flags of `build` and `serve`. With no `run` and no `network`, it is for NetTalk."""

    #: A run's folder, which gives the network and the settings that were given to `train`.
    run: Path | None = None
    #: Layer sizes, as "11-12-1", and the `traits` that are compiled in with them.
    network: str | None = None
    traits: str | None = None
    cycles: int | None = None
    delay: str | None = None
    error_levels: str | None = None

    def plan(self, board: Board | None = None) -> PipelineConfig:
        job, given = self._job(board.core.formats if board else None)
        delays = _numbers(self.delay, "--delay") or given.get("delay")
        levels = _numbers(self.error_levels, "--error-levels") or given.get("error_levels")
        if levels and len(levels) == 1:
            levels *= job.topology.layers
        cycles = self.cycles or given.get("cycles")
        return plan_for(job, board, cycles, delays and tuple(delays), levels and tuple(levels))

    def for_engine(self, engine: str, board: Board | None) -> PipelineConfig | None:
        """None for the programmable core, which takes any network at run time."""
        check_engine(engine := engine.lower(), self.cycles)
        if engine == "pipeline":
            return self.plan(board)
        if self != PipelineRequest():
            raise NlbpError(
                "the programmable core takes its network at run time: leave the run and its "
                "settings out, or add --engine pipeline"
            )
        return None

    def _job(self, formats: Formats | None) -> tuple[PipelineJob, dict]:
        if self.run and (self.network or self.traits):
            raise NlbpError("give a run's folder or --network, not both")
        if not self.run:
            sizes = _numbers(self.network, "--network") or NETTALK.topology.sizes
            traits = self.traits or ("" if self.network else "text")
            return PipelineJob.with_traits(sizes, formats or Formats(), traits, _ALPHABET), {}
        from nlbp.runs.files import load_run

        run = load_run(self.run)
        inputs = Inputs(1, alphabet=_ALPHABET * isinstance(run.coding, Coding))
        return pipeline_job(run.network, run.rule, formats or run.formats, inputs), run.settings


def _numbers(text: str | None, flag: str) -> PerLayer | None:
    if text is None:
        return None
    separator = "[-,x]" if flag == "--network" else ","
    parts = [part.strip() for part in re.split(separator, text)]
    if not all(re.fullmatch("[0-9]{1,9}", part) for part in parts):
        example = "11-12-1" if flag == "--network" else "8,4"
        raise NlbpError(f"{flag} takes whole numbers, as in {example}, and not {text!r}")
    return tuple(map(int, parts))
