"""Each family's own cells, simulated as netlists."""

import re

import pytest

from nlbp.boards.bitstream import synthesise
from nlbp_hdl.boards import load_board
from nlbp_hdl.device import Device
from nlbp_hdl.pipeline.cost import pipeline_cost
from nlbp_hdl.pipeline.trainer import PipelineTrainer
from nlbp_hdl.shared.multiplier import Multiplier
from support.icarus import BENCHES, run_bench
from support.jobs import tiny_case
from support.pipelines import random_pipeline


@pytest.mark.parametrize("widths", [(16, 13), (18, 17)])
def test_an_ice40_multiplier_is_one_cell_at_any_width(widths, tmp_path):
    netlist = synthesise(Multiplier(*widths), "ice40", tmp_path)
    assert netlist.resources.multipliers == 1
    assert bool(netlist.resources.flip_flops) == (max(widths) > 16)
    sources, options = [netlist.verilog, netlist.cell_models], ["-DNO_ICE40_DEFAULT_ASSIGNMENTS"]
    run_bench("multiplier", sources, tmp_path, top="nlbp", options=options)


def check_gowin_netlist(design, bench, tmp_path, **given):
    netlist = synthesise(design, "gowin", tmp_path, options=["-nowidelut"])
    assert not {"LUT1", "LUT2", "LUT3"} & set(netlist.cells), "nextpnr would not time these"
    # The models of the block RAMs leave out their starting contents, which must be none.
    text, inits = netlist.verilog.read_text(), r"\.INIT_RAM_..\(288'h(\w+)\),\s*"
    assert not any(digits.strip("0") for digits in re.findall(inits, text))
    netlist.verilog.write_text(re.sub(inits, "", text))
    models = tmp_path / "models.v"
    models.write_text(netlist.cell_models.read_text().replace("module ALU ", "module unused "))
    sources = [netlist.verilog, models, BENCHES / "gowin_blocks.v"]
    run_bench(bench, sources, tmp_path, top="nlbp", options=[], **given)
    return netlist.resources


def test_a_gowin_multiplier_is_one_cell_at_any_width(tmp_path):
    assert check_gowin_netlist(Multiplier(20, 16), "multiplier", tmp_path).multipliers == 1


@pytest.mark.long
def test_the_tang_nanos_netlist_learns_the_golden_weights(tmp_path):
    board = load_board("tang-nano-20k")
    device = Device(board.core, board.buffer_bytes)
    resources = check_gowin_netlist(device, "device", tmp_path, case=tiny_case(None), one_in=0)
    # Two for each lane and for the biases, and one each for the gain, the rate and the cost.
    assert resources.multipliers == 2 * (board.core.lanes + 1) + 3
    assert resources.block_rams > board.core.lanes


@pytest.mark.long
def test_a_gowin_pipelines_netlist_learns_the_golden_weights(tmp_path):
    config, case = random_pipeline(3, patterns=8, widest=3)
    trainer = PipelineTrainer(config)
    resources = check_gowin_netlist(trainer, "core", tmp_path, cases=[case], stalls=(0, 0))
    assert resources.multipliers == pipeline_cost(config, 32).multipliers
