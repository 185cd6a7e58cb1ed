"""The programmable core and its front ends, behind the command interface."""

from typing import Any

from amaranth import Const, Module, Mux, Signal, Value
from amaranth.lib import wiring

from .config import CoreConfig
from .core import Core
from .core.replay import Replay
from .core.values import Values
from .core.windows import LetterWindows
from .interpreter import Interpreter
from .own_rule import rule_identity
from .protocol import KEEPS_ROWS, identity
from .shared.packing import PackedFront


class Trainer(Interpreter):
    """The core of `config`. It takes the commands on the byte stream `i`, and answers on `o`."""

    def __init__(self, config: CoreConfig) -> None:
        self._config = config
        about = rule_identity(config.rule) + identity(config)
        super().__init__(config.formats, about, KEEPS_ROWS * config.keeps_rows, config.is_large)

    def _parts(self) -> tuple[Core, Values | PackedFront, LetterWindows]:
        config = self._config
        return (
            Core(config),
            PackedFront() if config.keeps_rows else Values(config),
            LetterWindows(config),
        )

    def _feed(self, m: Module, core: Any, values: Any, windows: Any, from_values: Value) -> None:
        if self._config.keeps_rows:
            packed, values = values, Values(self._config)
            m.submodules.unpacked = values
            wiring.connect(m, packed.values, values.words)
            m.d.comb += values.load.eq(packed.load)
        m.d.comb += [
            *(front.elements.ready.eq(core.patterns.ready) for front in (values, windows)),
            core.patterns.valid.eq(values.elements.valid | windows.elements.valid),
            core.patterns.payload.eq(
                Mux(from_values, values.elements.payload, windows.elements.payload)
            ),
        ]

    def _replay(
        self, m: Module, load: Any, count: Value, values: Any, windows: LetterWindows, chosen: Value
    ) -> tuple[Signal, Value]:
        start = Signal(name="start_replay")
        if not self._config.letters:
            return start, Const(0)
        m.submodules.replay = replay = Replay(self._config)
        m.d.comb += [replay.load.eq(load), replay.start.eq(start), replay.count.eq(count)]
        with m.If(chosen):
            wiring.connect(m, replay.symbols, windows.symbols)
        if not self._config.keeps_rows:
            return start, replay.working
        m.d.comb += [replay.mode.eq(values.mode), replay.restart.eq(values.restart)]
        self._replays_rows, self._unsettled = values.mode.rows, replay.working
        wiring.connect(m, values.kept, replay.kept)
        wiring.connect(m, replay.rows, values.packed)
        return start, replay.working | values.working
