"""A pipeline and its front end, behind the command interface."""

from typing import Any

from amaranth import Const, Module, Signal, Value
from amaranth.lib import wiring

from ..interpreter import Interpreter
from ..own_rule import rule_identity
from .config import PipelineConfig
from .engine import PipelineCore
from .fronts import Drain, TextFront, ValueFront
from .identity import pipeline_identity
from .replay import WindowReplay
from .rows import RowFront


class PipelineTrainer(Interpreter):
    def __init__(self, config: PipelineConfig) -> None:
        self._config = config
        super().__init__(config.formats, rule_identity(config.rule) + pipeline_identity(config))

    def _parts(self) -> tuple[PipelineCore, Any, Any]:
        config = self._config
        if config.alphabet:
            return PipelineCore(config), Drain(), TextFront(config)
        return PipelineCore(config), (RowFront if config.kept_rows else ValueFront)(config), Drain()

    def _feed(self, m: Module, core: Any, values: Any, windows: Any, from_values: Value) -> None:
        front = windows if self._config.alphabet else values
        wiring.connect(m, front.inputs, core.inputs)
        wiring.connect(m, front.targets, core.targets)

    def _replay(
        self, m: Module, load: Any, count: Value, values: Any, windows: Any, chosen: Value
    ) -> tuple[Signal, Value]:
        start = Signal(name="start_replay")
        if self._config.kept_rows:
            m.d.comb += [values.start.eq(start), values.count.eq(count)]
            self._unsettled = values.working
            return start, values.working
        if not self._config.letters:
            return start, Const(0)
        m.submodules.replay = replay = WindowReplay(self._config)
        m.d.comb += [replay.load.eq(load), replay.start.eq(start), replay.count.eq(count)]
        wiring.connect(m, replay.windows, windows.replayed)
        return start, replay.working
