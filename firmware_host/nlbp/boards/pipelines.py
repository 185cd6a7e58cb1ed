"""The pipeline that a command line asks for."""

import logging
import re
from dataclasses import dataclass, replace
from pathlib import Path

from nlbp.data.words.coding import Coding
from nlbp.runs.rules import Named, core_with, rule_fields, with_rule
from nlbp.runs.run import Run
from nlbp_hdl.boards import Board
from nlbp_hdl.config import CoreConfig
from nlbp_hdl.errors import NlbpError
from nlbp_hdl.formats import Formats
from nlbp_hdl.job import Topology
from nlbp_hdl.pipeline.config import PipelineConfig
from nlbp_hdl.pipeline.cost import Cost
from nlbp_hdl.pipeline.delays import ample_delays, keeps_pace
from nlbp_hdl.pipeline.job import PipelineJob
from nlbp_hdl.pipeline.planner import ANY_SIZE, SMALL, Part, PerLayer, plan_pipeline
from nlbp_hdl.program.compiler import Inputs
from nlbp_sim.network import Network
from nlbp_sim.rule import Rule, listed
from nlbp_sim.rule_checks import checked_gateware

from .driver.pipeline_fit import check_offered, pipeline_job

log = logging.getLogger(__name__)

ENGINES = "programmable", "pipeline"
#: For a board with no [pipeline] section: the share of a large part that routes well, that of a
#: small one, and the largest memory for LUT RAM.
_OF_LARGE, _OF_SMALL, _LUT_RAM_BITS = 0.55, 0.96, 2048
_DELAYS_IN_AN_EPOCH = 16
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
    # Whichever link is built, so that `train` and `build` plan the same pipeline.
    for_usb = board.usb.block_rams if board.usb else 0
    budget = Cost(fpga.multipliers, fpga.block_rams - for_usb, build.logic_cells)
    return Part(board.name, budget, board.pipeline_buffer_bytes, lut_ram_bits=build.lut_ram_bits)


def export_part(board: Board | None, cycles: int | None) -> Part:
    """An export has no link and keeps no text, so it fits any board's FPGA."""
    if not board:
        return replace(ANY_SIZE if cycles else SMALL, buffer_bytes=0)
    if board.pipeline:
        return replace(part_of(board), buffer_bytes=0)
    fpga, has_lut_ram = board.fpga, board.family.has_lut_ram
    # A device's name gives its thousands of cells. If it does not, the router will tell.
    thousands = re.search(r"(\d+)[FK]", fpga.device)
    cells = fpga.logic_cells or (1024 * int(thousands[1]) if thousands else 1 << 28)
    usable = int(cells * (_OF_LARGE if has_lut_ram else _OF_SMALL))
    budget = Cost(fpga.multipliers, fpga.block_rams, usable)
    return Part(board.name, budget, 0, _LUT_RAM_BITS * has_lut_ram)


def job_of(run: Run, formats: Formats | None = None) -> PipelineJob:
    """For gateware, so a rule of one's own must have its circuit."""
    if run.rule.own:
        checked_gateware(run.rule.own.having(), formats or run.formats)
    inputs = Inputs(1, alphabet=_ALPHABET * isinstance(run.coding, Coding))
    return pipeline_job(run.network, run.rule, formats or run.formats, inputs)


def plan_for(
    job: PipelineJob,
    board: Board | None = None,
    cycles: int | None = None,
    delays: PerLayer | None = None,
    levels: PerLayer | None = None,
    exported: bool = False,
    patterns: int | None = None,
    kept: int | None = None,
) -> PipelineConfig:
    """Whatever is left out is chosen: the fastest that fits `board`, or else a small quick one.

    Its delays suit an epoch of so many `patterns`. What it leaves of the block RAM keeps them, or
    as many as `kept`, if they fit.
    """
    if levels and len(levels) == 1:
        levels *= job.topology.layers
    part = export_part(board, cycles) if exported else board and part_of(board)
    kept = 0 if exported else patterns if kept is None else kept
    config = plan_pipeline(job, part, cycles, delays, levels, kept)
    ample = ample_delays(config)
    suited = _suited(ample, patterns) if patterns and not cycles else ample
    if not delays:
        return replace(config, delays=suited)
    if suited == ample and not keeps_pace(config):
        log.warning(
            "with --delay %s the pipeline will wait for its errors, and take more than its %d "
            "cycles a pattern; --delay %s would keep it busy",
            *(listed(config.delays), config.period, listed(ample)),
        )
    return config


def _suited(delays: PerLayer, patterns: int) -> PerLayer:
    """Shorter ones, if so few patterns would be learned in only a few steps."""
    longest = min(delays[0], max(patterns // _DELAYS_IN_AN_EPOCH, 1))
    spare = max(longest - len(delays), 0) / max(delays[0] - len(delays), 1)
    least = range(len(delays), 0, -1)
    return tuple(n + int((delay - n) * spare) for n, delay in zip(least, delays, strict=True))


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
    #: For either engine. With a `run`, it must be that run's.
    rule: Named | None = None
    #: The patterns that the chip is to keep. By default, those of an epoch of the `run`.
    keep: int | None = None

    def core(self, config: CoreConfig) -> CoreConfig:
        return core_with(config, self.rule)

    def board(self, engine: str, board: Board) -> Board:
        """`board`, with what is to be built on it."""
        if pipeline := self.for_engine(engine, board):
            return board.with_pipeline(pipeline)
        return board.model_copy(update={"core": self.core(board.core)})

    def plan(self, board: Board | None = None) -> PipelineConfig:
        job, given = self._job(board.core.formats if board else None)
        delays = whole_numbers(self.delay, "--delay") or given.get("delay")
        levels = whole_numbers(self.error_levels, "--error-levels") or given.get("error_levels")
        cycles = self.cycles or given.get("cycles")
        delays, levels = delays and tuple(delays), levels and tuple(levels)
        return plan_for(job, board, cycles, delays, levels, False, given.get("patterns"), self.keep)

    def for_engine(self, engine: str, board: Board | None) -> PipelineConfig | None:
        """None for the programmable core, which takes any network at run time."""
        check_engine(engine := engine.lower(), self.cycles)
        if engine == "pipeline":
            return self.plan(board)
        if self != PipelineRequest(rule=self.rule):
            raise NlbpError(
                "the programmable core takes its network at run time: leave the run and its "
                "settings out, or add --engine pipeline"
            )
        return None

    def _job(self, formats: Formats | None) -> tuple[PipelineJob, dict]:
        if self.run and (self.network or self.traits):
            raise NlbpError("give a run's folder or --network, not both")
        if not self.run:
            sizes = whole_numbers(self.network, "--network") or NETTALK.topology.sizes
            traits = self.traits or ("" if self.network else "text")
            job = PipelineJob.with_traits(sizes, formats or Formats(), traits, _ALPHABET)
            rule = Rule(**rule_fields(self.rule or "nlbp"))
            check_offered(Network(sizes), rule)
            if rule.own:
                job = replace(job, rule=checked_gateware(rule.own.having(), job.formats))
            return job, {}
        from nlbp.runs.files import lessons_of, load_run

        run = with_rule(load_run(self.run), self.rule)
        return job_of(run, formats), run.settings | {"patterns": lessons_of(self.run)}


def whole_numbers(text: str | None, flag: str) -> PerLayer | None:
    if text is None:
        return None
    separator = "[-,x]" if flag == "--network" else ","
    parts = [part.strip() for part in re.split(separator, text)]
    if not all(re.fullmatch("[0-9]{1,9}", part) for part in parts):
        example = "11-12-1" if flag == "--network" else "8,4"
        raise NlbpError(f"{flag} takes whole numbers, as in {example}, and not {text!r}")
    return tuple(map(int, parts))
