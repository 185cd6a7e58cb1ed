"""Opens any of the four back ends."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

from nlbp.runs.rules import GATEWARE_PARTS, Named, core_with, rule_fields
from nlbp.runs.run import Run
from nlbp_hdl.boards import DEFAULT_BAUD, Board, load_board
from nlbp_hdl.config import CoreConfig
from nlbp_hdl.errors import NlbpError
from nlbp_hdl.formats import Formats
from nlbp_hdl.pipeline.config import PipelineConfig
from nlbp_hdl.pipeline.job import PipelineJob
from nlbp_hdl.pipeline.planner import PerLayer
from nlbp_hdl.program.compiler import Inputs
from nlbp_hdl.program.layout import check_programmable
from nlbp_sim.backend import State, StreamingBackend
from nlbp_sim.compiled import FixedModel
from nlbp_sim.floating import FloatModel
from nlbp_sim.network import Network
from nlbp_sim.patterns import Data
from nlbp_sim.rule import Rule
from nlbp_sim.rule_checks import checked_gateware

from .driver import Commands, Driver, check_fits, virtual_config
from .driver.feeds import inputs_of
from .driver.fit import PLAIN_CORE
from .driver.pipeline_fit import build_advice, check_offered, pipeline_job, pipeline_lack
from .link import Link, SerialLine, VirtualLine, find_port
from .link.transports import virtual_device
from .pipelines import check_engine, plan_for

Engine = CoreConfig | PipelineConfig
NAMES = ("rtl", "board", "fixed", "float")


def _refuses(check: Callable[..., None], *job: Any) -> bool:
    try:
        check(*job)
    except NlbpError:
        return True
    return False


@dataclass
class Hardware:
    """A back end's name and where to find it. As a context, it holds a real board's port open."""

    backend: str = "fixed"
    board: str | None = None
    port: str | None = None
    baud: int | None = None
    #: None leaves it to `choose_engine`.
    engine: str | None = None
    cycles: int | None = None
    _commands: Commands | None = field(default=None, init=False, repr=False)
    _pipeline: PipelineConfig | None = field(default=None, init=False, repr=False)

    @classmethod
    def of(cls, settings: Any) -> Self:
        """From the `Settings` of the same names."""
        return cls(*(getattr(settings, each.name) for each in fields(cls) if each.init))

    def __post_init__(self) -> None:
        if self.backend not in NAMES:
            raise NlbpError(f"the back end must be one of {', '.join(NAMES)}, not {self.backend!r}")
        if (self.port or self.baud) and self.backend != "board":
            raise NlbpError("--port and --baud need --backend board")
        if self.engine:
            check_engine(self.engine, self.cycles)

    def choose_engine(self, network: Network, rule: Rule, delays: PerLayer | None = None) -> bool:
        """If none was named, the programmable core runs what it can, and the pipeline the rest.

        The models also run what neither can. Returns whether the pipeline was chosen.
        """
        if self.engine:
            return False
        in_gateware = self.backend in ("rtl", "board") or self.board
        late = in_gateware and any(delays or rule.delays)
        wanted = self.cycles or late or _refuses(check_programmable, network.layers)
        if wanted and (in_gateware or self.cycles or not _refuses(check_offered, network, rule)):
            self.engine = "pipeline"
        return self.engine == "pipeline"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._commands:
            self._commands.channel.close()

    @property
    def core(self) -> Engine | None:
        """The engine whose limits apply, if there is one."""
        named = load_board(self.board).core if self.board else None
        if self.backend != "board":
            return self._pipeline or named
        found = self.connect().config
        if not named:
            return found
        lanes = found.lanes if isinstance(found, CoreConfig) else named.lanes
        if (named.formats, named.lanes) != (found.formats, lanes):
            size = f"{lanes} lanes" if isinstance(found, CoreConfig) else "a pipeline"
            raise NlbpError(
                f"the attached core ({size}, {found.formats.weight_bits}-bit "
                f"weights) is not that of {self.board}: leave --board out, or flash that bitstream"
            )
        return found

    @property
    def rounds_at_random(self) -> bool:
        """Whether it can round updates stochastically."""
        core = self.core
        return self.engine != "pipeline" and (not core or getattr(core, "stochastic", False))

    def formats(self, wanted: Formats, **given: int | None) -> Formats:
        """The core's formats, or else `wanted` with what the user has `given`."""
        chosen = {name: value for name, value in given.items() if value is not None}
        if not (core := self.core):
            return Formats(**vars(wanted) | chosen)
        for name, value in chosen.items():
            if value != getattr(core.formats, name):
                raise NlbpError(
                    f"{self.board or 'the board'} has {name.replace('_', ' ')} "
                    f"{getattr(core.formats, name)}, not {value}"
                )
        return core.formats

    def settle(
        self,
        run: Run,
        inputs: Inputs,
        delays: PerLayer | None,
        levels: PerLayer | None,
        patterns: int | None = None,
    ) -> Rule:
        """The run's rule with these delays and error levels. A pipeline chooses those left out.

        It is planned to keep an epoch's `patterns`.
        """
        self._check_parts(run)
        job = None
        if self.engine == "pipeline":
            job = pipeline_job(run.network, run.rule, run.formats, inputs)
        rule = replace(run.rule, delays=delays or (), error_levels=levels or ())
        rule.late_layers(run.network.topology)
        found = self.core if self.backend == "board" else None
        if job is None:
            if isinstance(found, PipelineConfig):
                raise NlbpError(
                    f"the board holds a pipeline for {found.job}: add --engine pipeline, or flash "
                    "the programmable core"
                )
            if found and (rule.own or found.rule):
                check_fits(found, run.network, rule, inputs, "the board")
            return rule

        # With no board named, an attached pipeline that is for this job decides what is left out.
        attached = found if isinstance(found, PipelineConfig) and not self.board else None
        if attached and replace(attached.job, rule=job.rule) == job:
            settled = replace(
                rule, delays=delays or attached.delays, error_levels=levels or attached.levels
            )
        else:
            self._pipeline = planned = self._plan(job, delays, levels, patterns)
            settled = replace(rule, delays=planned.delays, error_levels=planned.levels)
        if found and (lack := self._lack(found, replace(run, rule=settled), inputs)):
            advice = build_advice(job, delays, levels, self.board, self.cycles)
            raise NlbpError(f"the board {lack}; {advice}")
        return settled

    def _check_parts(self, run: Run) -> None:
        """Refuse a rule of one's own now, if this back end could not learn by it."""
        if not (own := run.rule.own):
            return
        if self.backend in ("float", "fixed"):
            own.having("reals" if self.backend == "float" else "integers")
        else:
            checked_gateware(own.having(*GATEWARE_PARTS), run.formats)

    def _plan(
        self,
        job: PipelineJob,
        delays: PerLayer | None,
        levels: PerLayer | None,
        patterns: int | None,
    ) -> PipelineConfig:
        board = load_board(self.board) if self.board else None
        return plan_for(job, board, self.cycles, delays, levels, patterns=patterns)

    def _lack(self, found: Engine, run: Run, inputs: Inputs) -> str | None:
        if isinstance(found, CoreConfig):
            return "holds the programmable core, and no pipeline"
        lack = pipeline_lack(found, run.network, run.rule, inputs)
        if not lack and found.period > (self.cycles or found.period):
            return f"holds a pipeline of {found.period} cycles a pattern, not {self.cycles}"
        return lack

    def connect(self, config: Engine | None = None) -> Commands:
        """The real board, or a virtual one with the core `config`."""
        if self._commands is None:
            link = Link(self._line(config))
            try:
                self._commands = Commands(link)
            except BaseException:
                link.close()
                raise
        return self._commands

    def _line(self, config: Engine | None) -> SerialLine | VirtualLine:
        if self.backend == "board":
            return SerialLine(self.port or find_port(), self.baud or DEFAULT_BAUD)
        return VirtualLine(virtual_device(config or self.core or PLAIN_CORE))

    def config(self, run: Run, inputs: Inputs) -> Engine:
        if self.engine == "pipeline" and self.backend != "board" and not self._pipeline:
            # Nothing was settled, so nothing will be learned, and any delays will do.
            job = pipeline_job(run.network, run.rule, run.formats, inputs)
            self._pipeline = self._plan(job, None, None, 0)
        config = self.core or virtual_config(run.network, run.rule, run.formats, inputs)
        if run.rule.own and self.backend != "board" and isinstance(config, CoreConfig):
            return core_with(config, run.rule.own.having())
        return config

    def built(self, run: Run, inputs: Inputs) -> Board:
        """The named board, with the engine that the run needs on it."""
        assert self.board
        board, config = load_board(self.board), self.config(run, inputs)
        if isinstance(config, PipelineConfig):
            return board.with_pipeline(config)
        return board.model_copy(update={"core": config})

    def open(self, run: Run, inputs: Inputs) -> StreamingBackend:
        """A back end for the run's network and rule. It has no weights yet."""
        if self.backend in ("rtl", "board") or self.board:
            self.choose_engine(run.network, replace(run.rule, delays=()))
        if self.engine != "pipeline" and (core := self.core):
            check_fits(core, run.network, run.rule, inputs, self.board or "the board", learns=False)
        if self.backend == "float":
            return FloatModel(run.network, run.rule, run.analog)
        if self.backend == "fixed":
            return FixedModel(run.network, run.rule, run.formats)
        return Driver(self.connect(self.config(run, inputs)), run.network, run.rule)


@contextmanager
def open_backend(
    network: Network,
    rule: Rule | Named,
    data: Data,
    backend: str = "fixed",
    *,
    board: str | None = None,
    port: str | None = None,
    baud: int | None = None,
    engine: str | None = None,
    cycles: int | None = None,
) -> Iterator[StreamingBackend]:
    """A back end for patterns shaped like `data`, for those who write their own training loop.

    For a pipeline, a rule with no delays gets delays and error levels as in `train`.
    In place of a `Rule`, whatever `train` takes as its `rule` will do.
    """
    rule = rule if isinstance(rule, Rule) else Rule(**rule_fields(rule))
    with Hardware(backend, board, port, baud, engine, cycles) as hardware:
        run = Run(network, None, State([]), rule, hardware.formats(Formats()))
        inputs, zeros = inputs_of(data), (0,) * len(rule.delays)
        hardware.choose_engine(network, rule)
        if hardware.engine == "pipeline":
            levels = rule.error_levels or zeros or None
            run = replace(
                run, rule=hardware.settle(run, inputs, rule.delays or None, levels, len(data))
            )
        yield hardware.open(run, inputs)
