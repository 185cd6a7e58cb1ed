"""The cycles of a run that is too long to simulate, from samples of its epochs."""

from dataclasses import replace

import numpy as np

from nlbp.boards.driver import Commands, Driver
from nlbp.boards.link import Link, VirtualLine
from nlbp.boards.link.transports import virtual_device
from nlbp.training.checked import Checked
from nlbp.training.pieces import in_pieces
from nlbp.training.plan import Plan
from nlbp_hdl.boards import Board
from nlbp_hdl.pipeline.config import PipelineConfig
from nlbp_sim.backend import Epoch
from nlbp_sim.compiled import FixedModel
from nlbp_sim.patterns import Data, Text

#: A sample is about so many cycles' work, and has from so few patterns to so many.
_CYCLES, _FEWEST, _MOST = 1 << 19, 128, 8192
_SAMPLES = 10


def sampled_cycles(plan: Plan, schedule: list[Epoch], board: Board) -> float:
    """A pipeline's cycles per pattern, stalls included.

    `fixed` learns the whole run. Before some of its epochs, most of them early ones, the gateware
    is given its weights and learns a random sample. The epochs between are interpolated.
    """
    run, config = plan.run, board.engine
    assert isinstance(config, PipelineConfig)
    if config.alphabet:
        # A pipeline that waited for the link would catch up on its errors, and seem never to stall.
        config = replace(config, letters=config.letters or _MOST)
    size = min(max(_CYCLES // config.period, _FEWEST), _MOST)
    size = min(size, config.letters or config.kept_rows or size)
    whole, twin = (FixedModel(run.network, run.rule, run.formats) for _ in range(2))
    plan.start(whole)
    numbers = np.unique(np.geomspace(1, len(schedule), _SAMPLES).round())
    cycles, random = [], np.random.default_rng(0)
    with virtual_device(config, board.buffer_bytes, has_usb=board.builds_usb) as device:
        gateware = Checked(Driver(Commands(Link(VirtualLine(device))), run.network, run.rule), twin)
        for number, epoch in enumerate(schedule, 1):
            if number in numbers:
                gateware.load(whole.state())
                (report,) = gateware.train(sample := _sample(plan.lessons, size, random), [epoch])
                cycles.append((report.cycles or 0) / len(sample))
            if number == len(schedule):
                gateware.state()  # which compares the two
            else:
                list(in_pieces(plan, whole).train(plan.lessons, [epoch]))
    return float(np.interp(np.arange(len(schedule)) + 1, numbers, cycles).mean())


def _sample(data: Data, size: int, random: np.random.Generator) -> Data:
    if not isinstance(data, Text):
        return data.take(random.permutation(len(data))[:size])
    # Whole words, so that each letter keeps its window.
    words = np.cumsum(data.starts)
    places = np.argsort(random.permutation(words[-1] + 1)[words], kind="stable")[:size]
    parts = "letters", "starts", "phonemes", "stresses"
    return replace(data, **{name: getattr(data, name)[places] for name in parts})
