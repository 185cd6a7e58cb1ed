"""Narrow pipelines as a whole: their bits, their cycles, and what the planner makes of them."""

from dataclasses import replace

import numpy as np
import pytest

import differential_pipelines
from nlbp.boards.driver.feeds import inputs_of
from nlbp.boards.engines.pipeline_fit import pipeline_job
from nlbp.boards.engines.planning import NETTALK, plan_for
from nlbp_hdl.boards import load_board
from nlbp_hdl.errors import NlbpError
from nlbp_hdl.formats import Formats
from nlbp_hdl.job import Topology
from nlbp_hdl.pipeline.config import PipelineConfig
from nlbp_hdl.pipeline.delays import ample_delays
from nlbp_hdl.pipeline.job import PipelineJob
from nlbp_hdl.pipeline.layer_config import Block
from nlbp_sim import Epoch, Network, Rule, State
from support.cases import Case
from support.jobs import nettalk_case
from support.playback import check_pipeline

NARROW = replace(NETTALK, forward_bits=(7, 5), activity_bits=(2,))
#: The window, the hidden units, the outputs, and the settings of the pipeline.
SHAPES = {
    "groups": (1, 35, 7, {"blocks": ((9, 1), (2, 36)), "gathers": (0, 4), "output_lanes": 2}),
    "skipping": (
        3,
        8,
        5,
        {"blocks": ((4, 1), (3, 2)), "gathers": (0, 2), "shared_port": True, "skips_updates": True},
    ),
}


def shaped(name, patterns):
    """NetTalk's pipelines in small, with the delays that the planner would choose."""
    window, hidden, outputs, settings = SHAPES[name]
    text = nettalk_case(words=patterns, window=window).data.head(patterns)
    text = replace(text, book=text.book[:, :outputs], split=outputs)
    network = Network((text.inputs, hidden, outputs))
    rule = Rule(error_levels=(0, 2), forward_bits=(7, 5), activity_bits=(2,))
    job = pipeline_job(network, rule, Formats(18, 8), inputs_of(text))
    settings = settings | {"blocks": tuple(Block(*block) for block in settings["blocks"])}
    built = {"delays": (2, 1), "levels": (0, 2), "letters": patterns, "lut_ram_bits": 1024}
    config = PipelineConfig(**vars(job), **built, dual_ports=True, **settings)
    config = replace(config, delays=ample_delays(config))
    epochs = (Epoch(0, 1, network.per_layer(0.1)),)
    return config, Case(network, replace(rule, delays=config.delays), text, epochs, 0, 0.25, None)


@pytest.mark.parametrize("seed", [33, pytest.param(6, marks=pytest.mark.long)])
def test_a_random_narrow_pipeline_agrees_with_the_models(seed, tmp_path):
    differential_pipelines.compare(seed, tmp_path, narrow=True)


@pytest.mark.parametrize("name", ["skipping", pytest.param("groups", marks=pytest.mark.long)])
def test_it_learns_the_golden_weights(name, tmp_path):
    check_pipeline(*shaped(name, 64), tmp_path, 20, 20)


@pytest.mark.parametrize("wrong", [pytest.param(False, marks=pytest.mark.long), True])
@pytest.mark.parametrize("name", ["skipping", pytest.param("groups", marks=pytest.mark.long)])
def test_each_further_error_takes_a_pass(name, wrong, tmp_path):
    """Every output is right in every pattern, or every one is wrong. Nothing is learned."""
    config, case = shaped(name, 64)
    weights = [np.zeros(matrix.shape) for matrix in case.network.topology.matrices]
    weights[1][:, 0] = 7.9 if wrong else -7.9
    text = replace(case.data, book=np.zeros_like(case.data.book))
    case = replace(case, data=text, start=State(weights), epochs=(Epoch(0, 1, (0, 0)),))
    cycles = check_pipeline(config, case, tmp_path)["reports"][0].cycles
    first, last = config.layers
    passes = last.units if wrong else last.row_folds
    period = max(first.least_period, passes * last.column_folds)
    assert 0 <= cycles - 64 * period <= (config.delays[0] + 1) * max(period, config.period) + 16


@pytest.mark.parametrize(
    ("board", "cycles", "delays"), [("ecpix5-85f", 4, (27, 11)), ("ulx3s-12f", 54, (6, 2))]
)
def test_what_is_chosen_for_nettalk(board, cycles, delays):
    """The delays and levels decide a run's hash, so they may never move."""
    config = plan_for(NARROW, load_board(board))
    assert (config.period, config.delays, config.levels) == (cycles, delays, (0, 2))


def test_three_cycles_are_refused_with_what_they_lack():
    with pytest.raises(NlbpError, match=r"it needs .* the fastest that fits is --cycles 4"):
        plan_for(NARROW, load_board("ecpix5-85f"), cycles=3)


def test_an_export_takes_the_same_cycles_for_every_pattern():
    config = plan_for(NARROW, cycles=40, exported=True)
    assert not (config.gathers or config.skips_updates)


def test_a_wide_layer_queues_its_errors_where_they_are_few_and_that_is_smaller():
    job, board = PipelineJob(Topology((4, 8, 100))), load_board("ulx3s-85f")
    assert plan_for(job, board, 32, levels=(8, 2)).gathers
    assert not plan_for(job, board, 32).gathers


def test_few_error_levels_never_make_a_pipeline_slower():
    assert plan_for(NETTALK, load_board("ulx3s-12f"), levels=(0, 2)).period == 160
