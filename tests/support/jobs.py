"""Small jobs that several tests share."""

import numpy as np

from nlbp.boards.driver import Commands, Driver
from nlbp.data.words.coding import Coding
from nlbp.data.words.lexicon import embedded_lexicon
from nlbp_hdl.config import CoreConfig
from nlbp_hdl.device import Device
from nlbp_hdl.formats import Formats
from nlbp_sim import TANH, Epoch, Network, Patterns, Rule
from nlbp_sim.golden import GoldenModel
from nlbp_sim.virtual import VirtualBoard
from support.cases import Case
from support.collisions import WithCollisions

TINY_CORE = CoreConfig(
    Formats(18, 8),
    lanes=2,
    lanes_per_table=2,
    rows=16,
    lane_units=2,
    serial_units=4,
    active_inputs=4,
    passes=8,
    letters=0,
)


def _strict_device(config, buffer_bytes):
    return WithCollisions(Device(config, buffer_bytes))


def strict_board(config, buffer_bytes=256):
    """A virtual board whose memories give wrong data where they are read and written at once."""
    return VirtualBoard(_strict_device, config, buffer_bytes)


def nettalk_case(words=2, window=3, hidden=3, rule=None):
    text = Coding(window).encode(embedded_lexicon()[:words])
    network = Network((text.inputs, hidden, 26))
    epochs = (Epoch(0, 1, network.per_layer(0.25)),)
    return Case(network, rule or Rule(), text, epochs, 0, 0.25, None)


def tiny_case(output=TANH):
    values = np.random.default_rng(0).uniform(-1, 1, (3, 3)).astype(np.float32)
    data = Patterns(2, values[:, :2], None, values[:, 2:])
    return Case(
        Network((2, 2, 1), output=output),
        Rule(lambda_=1),
        data,
        (Epoch(0, 1, (0.5, 0.5)),),
        0,
        1.0,
        None,
    )


def check_case(case, channel):
    """The gateware behind `channel` must show all that the golden model does."""
    commands = channel if isinstance(channel, Commands) else Commands(channel)
    wanted = case.run(GoldenModel(case.network, case.rule, commands.config.formats))
    got = case.run(Driver(commands, case.network, case.rule))
    for part in wanted:
        assert got[part] == wanted[part], f"the {part} differ"
    return got
