"""Sets the programmable core to work: each job is a program."""

from functools import lru_cache
from typing import NamedTuple

from nlbp_hdl.config import CoreConfig
from nlbp_hdl.core.passes import Pass, encode
from nlbp_hdl.job import Learning, Shrink, Topology
from nlbp_hdl.program.compiler import Inputs
from nlbp_hdl.program.streaming import StreamCompiler
from nlbp_hdl.protocol import Region
from nlbp_sim.quantise import Quantiser

from .commands import Commands


class Spell(NamedTuple):
    """The patterns of a stream that one RUN takes. They learn, or predict, or both."""

    patterns: int
    learns: bool
    predicts: bool
    #: Patterns from the first one to a release. A RUN counts its batches from its own start.
    batch: int


class Programs:
    """Each method begins a RUN. The caller then feeds it, or takes its results."""

    def __init__(self, commands: Commands, config: CoreConfig, topology: Topology) -> None:
        self._commands, self._config = commands, config
        self._compiler = StreamCompiler(config, topology)
        #: Words in the results of one pattern.
        self.prediction_words = topology.sizes[-1]
        self._flush_entry: int | None = None
        # An epoch's spans all decay alike but for the last, and their programs are long.
        self._shrinking = lru_cache(maxsize=2)(self._encode_shrinks)
        self._streaming = lru_cache(maxsize=4)(self._encode_stream)

    def load_tables(self, quantiser: Quantiser) -> None:
        """The hidden layers share one."""
        *hidden, output = quantiser.network.curves
        for region, curve in (
            (Region.HIDDEN_TABLE, [*hidden, None][0]),
            (Region.OUTPUT_TABLE, output),
        ):
            if curve:
                self._commands.write(region, quantiser.table(curve))

    def draw(self, bounds: list[int]) -> None:
        self._run(self._compiler.draw(bounds))

    def write(self, velocities: bool) -> None:
        self._run(self._compiler.write(velocities))

    def read(self, velocities: bool) -> None:
        self._run(self._compiler.read(velocities))

    def stop_momentum(self) -> None:
        self._run(self._compiler.stop_momentum())

    def withhold_targets(self) -> None:
        """Before a replay that only predicts. The core takes targets, and ignores them."""

    def predict(self, inputs: Inputs, count: int) -> None:
        self._run(self._compiler.predict(inputs), count)

    def train(self, inputs: Inputs, learning: Learning, count: int) -> None:
        self.shrink(learning)
        program = self._compiler.train(inputs, learning)
        flush = self._compiler.flush(learning) if self._compiler.is_lazy(learning) else []
        self._flush_entry = len(program) if flush else None
        self._commands.set(batch=learning.batch - 1)
        self._run(program + flush, count)

    def finish(self) -> None:
        """After the patterns of `train`."""
        if self._flush_entry is not None:
            self._commands.run(entry=self._flush_entry)

    def shrink(self, learning: Learning) -> None:
        if learning.shrinks:
            for words in self._shrinking(learning.shrinks, learning.stochastic):
                self._commands.write(Region.PROGRAM, words)
                self._commands.run()

    def begin_stream(self, learning: Learning) -> None:
        pass

    def stream(self, inputs: Inputs, learning: Learning, spell: Spell) -> None:
        """`train`, with nothing to follow it. The rows that momentum leaves for later stay so."""
        words = self._streaming(inputs, learning, spell.learns, spell.predicts)
        self._commands.write(Region.PROGRAM, words)
        self._commands.set(batch=spell.batch - 1)
        self._commands.run(spell.patterns)

    def finish_stream(self, learning: Learning) -> None:
        if self._compiler.is_lazy(learning):
            self._run(self._compiler.flush(learning))

    def _encode_stream(
        self, inputs: Inputs, learning: Learning, learns: bool, predicts: bool
    ) -> dict[int, int]:
        if not predicts:
            return encode(self._config, self._compiler.train(inputs, learning))
        return encode(self._config, self._compiler.stream(inputs, learning, learns))

    def _encode_shrinks(
        self, shrinks: tuple[Shrink, ...], stochastic: bool
    ) -> list[dict[int, int]]:
        return [encode(self._config, each) for each in self._compiler.shrink(shrinks, stochastic)]

    def _run(self, program: list[Pass], count: int = 1) -> None:
        self._commands.write(Region.PROGRAM, encode(self._config, program))
        self._commands.run(count)
