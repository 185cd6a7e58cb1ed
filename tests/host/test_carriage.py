"""Pixels and packed rows on their way to a pipeline. However they travel, it learns the same."""

import numpy as np
import pytest

from nlbp.boards.driver import Commands, Driver, feeds
from nlbp.boards.link import Link
from nlbp.boards.link.hosts import Host
from nlbp.studies.timed_board import TimedUsb
from nlbp_hdl.boards import load_board
from nlbp_hdl.job import Topology
from nlbp_hdl.pipeline.config import PipelineConfig
from nlbp_hdl.pipeline.layer_config import Block
from nlbp_hdl.protocol import HEADER, Opcode
from nlbp_sim import Epoch, Network, Patterns, Rule
from nlbp_sim.compiled import FixedModel
from support.cases import Case
from support.jobs import check_case

INPUTS, OUTPUTS, KEPT = 41, 3, 16
NETWORK, RULE = Network((INPUTS, OUTPUTS)), Rule(delays=(1,))
CONFIG = PipelineConfig(Topology(NETWORK.sizes), (Block(3, 2),), (1,), (0,), 1, kept_rows=KEPT)
BOARD = load_board("ecpix5-85f").with_link("usb").with_pipeline(CONFIG)


@pytest.fixture
def link():
    """It counts the bytes of patterns."""
    link = Link(TimedUsb(BOARD, Host.of(BOARD, 0)))
    write, link.values = link.write, 0

    def counted(data):
        link.values += (len(data) - HEADER.size) * (data[0] == Opcode.VALUES)
        write(data)

    link.write = counted
    yield link
    link.close()


def case_of(kind, count, seed=0):
    random = np.random.default_rng([seed, count])
    shape = count, INPUTS
    values = {
        "pixels": random.integers(0, 256, shape, dtype=np.uint8),
        "levels": (random.integers(0, random.integers(1, 9, INPUTS), shape) * 0.37 - 1),
        "reals": random.uniform(-8, 8, shape),
    }[kind]
    targets = np.where(np.eye(OUTPUTS)[random.integers(0, OUTPUTS, count)], 1, -1)
    values = values if kind == "pixels" else values.astype(np.float32)
    data = Patterns(INPUTS, values, None, targets.astype(np.float32))
    epochs = tuple(Epoch(seed, number, (0.02,)) for number in (1, 2, 3))
    return Case(NETWORK, RULE, data, epochs, seed, 0.1, None)


def test_every_kind_follows_every_other_kept_or_streamed(link, monkeypatch):
    monkeypatch.setattr(feeds, "_CHUNK_BYTES", 3000)
    kinds = [(kind, count) for kind in ("pixels", "levels", "reals") for count in (KEPT, 37)]
    commands = Commands(link)
    for seed, first in enumerate(kinds):
        for second in kinds[seed:]:
            for each in first, second:
                check_case(case_of(*each, seed), commands)


@pytest.mark.parametrize(("kind", "most"), [("pixels", 48), ("levels", 12), ("reals", 88)])
def test_a_pattern_takes_few_bytes(link, kind, most):
    case, driver = case_of(kind, 200), Driver(Commands(link), NETWORK, RULE)
    list(driver.train(case.data, case.epochs))
    assert most / 2 < link.values / (3 * 200) <= most


def test_a_pipeline_that_knows_no_carriage_is_sent_words(link):
    commands = Commands(link)
    commands.carries = False
    for kind in "pixels", "levels":
        check_case(case_of(kind, 37), commands)
    assert link.values == 2 * 37 * 2 * (INPUTS + 3 * (INPUTS + OUTPUTS))


def test_a_stream_learns_from_pixels_with_some_targets_missing(link):
    data, seen = case_of("pixels", 50).data, []
    for backend in Driver(Commands(link), NETWORK, RULE), FixedModel(NETWORK, RULE, CONFIG.formats):
        backend.draw(0, [0.1])
        stream = backend.stream((0.02,))
        stream.train(data.head(21))
        predicted = stream.learn(data, np.arange(50) % 7 < 3)
        stream.train(data)
        seen.append((predicted.tolist(), backend.state().weights[0].tolist()))
    assert seen[0] == seen[1]


def test_pixels_keep_usb_full(link):
    data, driver = case_of("pixels", 12_000).data, Driver(Commands(link), NETWORK, RULE)
    list(driver.train(data, [Epoch(0, 1, (0.02,))]))
    assert link.values == 576_000
    assert link.line.ticks <= 27
