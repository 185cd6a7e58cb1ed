"""An engine that has been set up for a network: what epochs and streams both need."""

from nlbp_hdl.formats import Reals
from nlbp_hdl.program.compiler import Inputs
from nlbp_hdl.protocol import Region
from nlbp_sim.network import Network
from nlbp_sim.pattern_stream import Streams
from nlbp_sim.quantise import Quantiser
from nlbp_sim.rule import Rule

from ..engines import engine_of
from ..engines.commands import Commands

#: Results that one RUN may give, which bounds the memory that they take on their way.
_RESULTS_AT_ONCE = 1 << 20


class Chip(Streams):
    def __init__(self, commands: Commands, network: Network, rule: Rule) -> None:
        self.commands, self.config = commands, commands.config
        self.network, self.rule = network, rule
        self._engine = engine_of(self.config)
        self.runner = self._engine.runner(commands, network, rule)
        self.quantiser = quantiser = Quantiser(network, rule, self.config.formats)
        self.runner.load_tables(quantiser)
        if rule.momentum:
            commands.write(Region.DECAY, quantiser.decay)
        commands.set(
            midpoint=quantiser.midpoint,
            tolerance=quantiser.tolerance,
            iterations=network.iterations - 1,
        )

    @property
    def predictions_at_once(self) -> int:
        return max(1, _RESULTS_AT_ONCE // self.runner.prediction_words)

    def predictions(self, count: int) -> Reals:
        """Those of one RUN."""
        words = self.runner.prediction_words
        codes = self.commands.results(count * words).reshape(-1, words)
        return self.config.formats.signal.decode(codes[:, : self.network.sizes[-1]])

    def check(self, inputs: Inputs, learns: bool) -> None:
        self._engine.check_fits(self.network, self.rule, inputs, "the board", learns)
