"""The pipeline as a whole: its bits, its cycles, its planner, and its benches' sharpness."""

import io
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import differential_pipelines
import mutate
from nlbp.boards.driver import Commands, Driver
from nlbp.boards.engines.planning import NETTALK, part_of, plan_for
from nlbp.boards.link import Link, VirtualLine
from nlbp.boards.link.transports import virtual_device
from nlbp_hdl.boards import load_board
from nlbp_hdl.errors import NlbpError
from nlbp_hdl.job import Topology
from nlbp_hdl.pipeline.config import PipelineConfig
from nlbp_hdl.pipeline.cost import pipeline_cost
from nlbp_hdl.pipeline.delays import ample_delays, keeps_pace
from nlbp_hdl.pipeline.identity import pipeline_identity, read_pipeline_identity
from nlbp_hdl.pipeline.job import PipelineJob
from nlbp_hdl.pipeline.layer_config import Block
from nlbp_sim import Epoch, Network, Rule
from support.cases import Case
from support.jobs import check_case, nettalk_case
from support.own_rules import RULES, by_rule, neuron_of
from support.pipelines import random_pipeline
from support.playback import check_pipeline

BIG, SMALL = load_board("ulx3s-85f"), load_board("ulx3s-12f")


def case_for(config, letters):
    text = nettalk_case(words=letters, window=config.layers[0].inputs).data.head(letters)
    text = replace(text, book=text.book[:, : config.topology.sizes[-1]], split=1)
    cost = "squared" if config.nudged_output else "entropic"
    own = config.rule and neuron_of(config)
    rule = Rule(cost=cost, delays=config.delays, error_levels=config.levels, own=own)
    rule = replace(rule, forward_bits=config.forward_bits, activity_bits=config.activity_bits)
    network = Network.of(text.inputs, config.topology)
    return Case(network, rule, text, (Epoch(0, 1, network.per_layer(0.1)),), 0, 0.25, None)


@pytest.mark.parametrize("seed", range(2, 8))
def test_a_random_pipeline_agrees_with_golden_model_and_twin(seed, tmp_path):
    differential_pipelines.compare(seed, tmp_path)


@pytest.mark.parametrize(
    ("board", "cycles", "delays"), [(BIG, 16, (10, 4)), (SMALL, 160, (5, 2)), (None, 160, (5, 2))]
)
def test_what_is_chosen_for_nettalk(board, cycles, delays):
    """The delays and levels decide a run's hash, so they may never move."""
    config = plan_for(NETTALK, board)
    assert (config.period, config.delays, config.levels) == (cycles, delays, (0, 4))
    assert plan_for(NETTALK, board, cycles) == config or not board


@pytest.mark.parametrize(
    "board", [None, *(pytest.param(each, marks=pytest.mark.long) for each in (SMALL, BIG))]
)
def test_nettalk_takes_the_planned_cycles(board):
    config = plan_for(NETTALK, board)
    case = case_for(config, 64)
    with virtual_device(config, board.buffer_bytes if board else 4096) as device:
        commands = Commands(Link(VirtualLine(device)))
        (few,) = check_case(case, commands)["reports"]
        more = next(
            Driver(commands, case.network, case.rule).train(case_for(config, 128).data, case.epochs)
        )
    assert more.cycles - few.cycles == 64 * config.period


@pytest.mark.parametrize("cycles", [700, 2500, 9000, 23456])
def test_a_host_that_dies_in_mid_run_leaves_nothing_behind(cycles):
    """The next host's opening resets the pipeline with patterns and accesses in flight."""
    config = plan_for(NETTALK)
    case = case_for(config, 200)
    with virtual_device(config) as device:
        line = VirtualLine(device)
        first = Driver(Commands(link := Link(line)), case.network, case.rule)
        first.outputs(case.data.head(1))
        if cycles == 700:
            first.draw(1, [0.5, 0.5])
        first.queue(case.data, case.epochs[0])
        link.flush()
        device.run(cycles)
        assert not device.idle
        check_case(case_for(config, 20), Link(line))


@pytest.mark.parametrize(
    ("seed", "name"),
    [
        (3, "SignOnly"),
        *(pytest.param(n, name, marks=pytest.mark.long) for n in range(4, 8) for name in RULES),
    ],
)
def test_a_random_pipeline_learns_by_a_rule_of_ones_own(seed, name, tmp_path):
    config, case = random_pipeline(seed, patterns=16, widest=4)
    config, case = replace(config, central=False, rule=RULES[name]), by_rule(case, name)
    check_pipeline(config, case, tmp_path, 30, 30)


#: Sizes, blocks, levels, output lanes, and other settings.
PACED = {
    "every_cycle": ((29, 2, 1), [(2, 1), (1, 2)], (0, 4), 1, {}),
    "shared_port": ((87, 2, 2), [(2, 1), (1, 1)], (3, 0), 1, {"shared_port": True}),
    "nudged": ((29, 2, 2, 12), [(1, 1), (2, 1), (12, 1)], (0, 0, 5), 6, {"nudged_output": True}),
    "softmax_and_skip": ((87, 2, 3), [(2, 1), (3, 2)], (0, 4), 3, {"softmax": True, "skip": True}),
    "own_rule": (
        (29, 2, 1),
        [(2, 1), (1, 2)],
        (0, 4),
        1,
        {"nudged_output": True, "rule": RULES["ThreePoint"]},
    ),
}


@pytest.mark.parametrize("name", PACED)
def test_the_chosen_delays_hide_every_latency(name, tmp_path):
    sizes, blocks, levels, lanes, more = PACED[name]
    shortest = tuple(range(len(blocks), 0, -1))
    blocks = tuple(Block(*block) for block in blocks)
    more = dict(more)
    topology = Topology(sizes, softmax=more.pop("softmax", False), skip=more.pop("skip", False))
    config = PipelineConfig(topology, blocks, shortest, levels, lanes, alphabet=29, **more)
    config = replace(config, delays=ample_delays(config), letters=256)
    config = replace(config, formats=replace(config.formats, table_size=8))
    case = case_for(config, 256)
    seen = check_pipeline(config, case, tmp_path)
    # One stall in each round trip would add 256 cycles for every so many patterns in flight.
    filling = (config.delays[0] + 1) * config.period
    assert 0 <= seen["reports"][0].cycles - 256 * config.period <= filling + 8


jobs = st.builds(
    PipelineJob,
    st.builds(Topology, st.lists(st.integers(1, 40), min_size=2, max_size=4).map(tuple)),
    nudged_output=st.booleans(),
) | st.builds(
    PipelineJob,
    st.builds(
        Topology,
        st.lists(st.integers(2, 40), min_size=3, max_size=4),
        softmax=st.booleans(),
        skip=st.booleans(),
    ),
)


@settings(max_examples=20)
@given(jobs, st.sampled_from([BIG, SMALL]), st.integers(1, 300))
def test_a_plan_fits_and_keeps_its_pace_or_names_one_that_does(job, board, cycles):
    try:
        config = plan_for(job, board, cycles)
    except NlbpError as error:
        assert "it needs" in str(error)
        if "at any speed" in str(error):
            return
        asked, cycles = cycles, int(str(error).rpartition("--cycles ")[2])
        assert cycles > asked
        config = plan_for(job, board, cycles)
    assert config.period <= cycles and keeps_pace(config) and config.job == job
    cost = pipeline_cost(config, board.buffer_bytes)
    assert max(cost.shares(part_of(board, job).budget).values()) <= 1


@given(st.integers(0, 10_000), st.booleans(), st.booleans())
def test_a_pipelines_identity_gives_it_back(seed, additions, narrow):
    config, _ = random_pipeline(seed, additions=additions, narrow=narrow)
    reply = io.BytesIO(pipeline_identity(config)[1:])
    assert read_pipeline_identity(reply.read) == replace(config, lut_ram_bits=None)
    assert not reply.read()


@pytest.mark.parametrize("number", [44, 52])
def test_the_benches_catch_a_planted_fault(number):
    assert mutate.caught(number)
