"""Streams in the gateware of both engines."""

from dataclasses import replace

import pytest

from nlbp.boards.driver import Commands, Driver
from nlbp.boards.engines.planning import NETTALK, plan_for
from nlbp.boards.link import Link, VirtualLine
from nlbp.boards.link.transports import virtual_device
from nlbp_sim import Rule
from support.cases import random_case, random_config
from support.jobs import check_case, nettalk_case
from support.pipelines import random_pipeline
from support.playback import check_pipeline
from support.streaming import Streamed, decaying


@pytest.mark.parametrize("core", [2, 4])
def test_the_programmable_core_in_any_pieces(core):
    config = random_config(core)
    with virtual_device(config, 256) as board:
        for seed in range(1000 * core, 1000 * core + 25):
            case = Streamed(**vars(decaying(random_case(seed, config), seed)))
            check_case(case, Link(VirtualLine(board)))


@pytest.mark.parametrize(
    ("seed", "idle", "stall"),
    [
        (2, 0, 0),
        (3, 0, 90),
        (5, 30, 30),
        # As on a real line, the bytes come so slowly that the pipeline falls still between them.
        pytest.param(2, 98, 0, marks=pytest.mark.long),
        *(pytest.param(seed, 0, 0, marks=pytest.mark.long) for seed in range(6, 16)),
    ],
)
def test_a_random_pipeline_in_any_pieces(seed, idle, stall, tmp_path):
    config, case = random_pipeline(seed, patterns=10, widest=4)
    check_pipeline(config, Streamed(**vars(case)), tmp_path, idle, stall)


def test_nettalks_pipeline_keeps_its_pace_and_its_patterns_in_flight():
    config = plan_for(NETTALK)
    case = nettalk_case(4, 7, 80, Rule(delays=config.delays, error_levels=config.levels))
    with virtual_device(config, 4096) as device:
        commands = Commands(Link(VirtualLine(device)))
        check_case(Streamed(**vars(replace(case, epochs=case.epochs * 2))), commands)
        stream = Driver(commands, case.network, case.rule).stream(case.epochs[0].etas)
        for _ in range(3):
            stream.train(case.data)
            cycles = stream.report().cycles
    # Finishing would take a sweep for each pattern in flight.
    assert len(case.data) <= cycles / config.period < len(case.data) + 2
