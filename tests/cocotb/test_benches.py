"""Every bench demands exact equality with the golden model."""

import re
import shutil
from dataclasses import replace

import numpy as np
import pytest

from nlbp.boards.bitstream import synthesise
from nlbp_hdl.boards import load_board
from nlbp_hdl.boards.serial_top import SerialTop
from nlbp_hdl.config import CoreConfig
from nlbp_hdl.core import BackpropNeuron, Neuron, Synapse, Table
from nlbp_hdl.core.feeder import Feeder
from nlbp_hdl.core.image import Image
from nlbp_hdl.core.sequencer import Sequencer
from nlbp_hdl.core.serial import SerialStage
from nlbp_hdl.device import Device
from nlbp_hdl.formats import Formats
from nlbp_hdl.pipeline.cost import pipeline_cost
from nlbp_hdl.pipeline.trainer import PipelineTrainer
from nlbp_hdl.program.timing import Timing
from nlbp_hdl.protocol import Region
from nlbp_hdl.shared.multiplier import Multiplier, Multipliers
from nlbp_hdl.trainer import Trainer
from nlbp_sim import Rule
from support.cases import random_case
from support.icarus import BENCHES, run_bench
from support.jobs import TINY_CORE, nettalk_case, tiny_case
from support.own_rules import RULES, by_rule
from support.pipelines import random_pipeline

SMALL = CoreConfig(rows=512, lane_units=32, serial_units=128, active_inputs=16, letters=32)
SYNAPSES = {
    "plain": CoreConfig(),
    "single_port": CoreConfig(Formats(16), multipliers=1, single_port=True),
    "narrow": CoreConfig(Formats(8), stochastic=True),
    "pending": CoreConfig(pending_rows=8, stochastic=True, hard_multipliers=2),
    "narrow_pending": CoreConfig(Formats(12), pending_rows=8),
}
#: Each with its shares of idle and of stalled cycles, and the seeds of its random cases.
CORES = {
    "plain": (replace(SMALL, formats=Formats(18, 64), lanes=3), (0, 0), (1,)),
    "single_port": (
        replace(
            SMALL,
            formats=Formats(16, 32),
            lanes=4,
            lanes_per_table=4,
            multipliers=1,
            single_port=True,
            letters=0,
        ),
        (0.3, 0.3),
        (9,),
    ),
    "everything": (
        replace(
            SMALL,
            formats=Formats(10, 16),
            lanes=4,
            lanes_per_table=2,
            lanes_per_relay=2,
            pending_rows=512,
            recurrent=True,
            stochastic=True,
        ),
        (0, 0.5),
        (2, 8),
    ),
    "backprop": (replace(SMALL, formats=Formats(17, 16), lanes=1, backprop=True), (0.5, 0), ()),
}


@pytest.mark.parametrize("size", [2, 32, 1024])
def test_table(size, tmp_path):
    formats = Formats(table_size=size)
    run_bench("table", Table(formats, pages=2), tmp_path, formats=formats)


@pytest.mark.parametrize(("kind", "size"), [(Neuron, 8), (Neuron, 256), (BackpropNeuron, 64)])
def test_neuron(kind, size, tmp_path):
    config = CoreConfig(Formats(table_size=size), backprop=kind is BackpropNeuron)
    run_bench("neuron", kind(config, 4), tmp_path, config=config)


@pytest.mark.parametrize("rule", RULES)
def test_own_neuron(rule, tmp_path):
    config = CoreConfig(Formats(table_size=256), rule=RULES[rule])
    run_bench("neuron", Neuron(config, 4), tmp_path, config=config)


@pytest.mark.parametrize(("name", "lanes"), [*zip(SYNAPSES, (1, 4, 3, 2, 2), strict=True)])
def test_synapse(name, lanes, tmp_path):
    config = replace(SYNAPSES[name], rows=8)
    synapse = Synapse(config, range(lanes), multipliers=Multipliers(config.hard_multipliers))
    run_bench("synapse", synapse, tmp_path, config=config, lanes=lanes)


@pytest.mark.parametrize("name", ["small", "branching", "large"])
def test_sequencer(name, tmp_path):
    config = replace(SMALL, lanes=3, passes=8, lanes_per_relay=int(name == "large"))
    if name != "small":
        config = replace(config, recurrent=True, pending_rows=8)
    run_bench("sequencer", Sequencer(config, Image()), tmp_path, config=config)


@pytest.mark.parametrize("name", ["plain", "narrow_pending"])
def test_feeder(name, tmp_path):
    config, decay = replace(SYNAPSES[name], stochastic=name != "plain"), [*range(5, 4000, 99)]
    feeder = Feeder(config, Image(regions={Region.DECAY: decay}), Multipliers())
    run_bench("feeder", feeder, tmp_path, config=config, decay=decay)


def test_serial_stage(tmp_path):
    config, tolerance = replace(SMALL, formats=Formats(18, 64), recurrent=True), 40
    entry = config.formats.entry
    tables = np.random.default_rng(0).integers(entry.lowest, entry.highest, (2, 64))
    regions = dict(zip((Region.HIDDEN_TABLE, Region.OUTPUT_TABLE), tables.tolist(), strict=True))
    stage = SerialStage(config, Image({"tolerance": tolerance}, regions), Multipliers())
    run_bench("serial", stage, tmp_path, config=config, tables=tables, tolerance=tolerance)


@pytest.mark.parametrize("name", CORES)
def test_core(name, tmp_path):
    config, stalls, seeds = CORES[name]
    cases = [random_case(seed, config, patterns=3) for seed in seeds]
    if name != "everything":
        case = nettalk_case(words=2 if name == "plain" else 1, window=3 if name == "plain" else 1)
        cases.append(
            replace(case, rule=replace(case.rule, kind="backprop" if config.backprop else "nlbp"))
        )
    run_bench("core", Trainer(config), tmp_path, cases=cases, stalls=stalls)


def test_kept_rows(tmp_path):
    config = replace(TINY_CORE, letters=16, keeps_rows=True)
    run_bench("core", Trainer(config), tmp_path, cases=[tiny_case()], stalls=(0.3, 0.3))


@pytest.mark.parametrize(
    ("name", "rule"),
    [
        ("plain", "ThreePoint"),
        pytest.param("everything", "ThreePoint", marks=pytest.mark.long),
        pytest.param("everything", "SignOnly", marks=pytest.mark.long),
        pytest.param("single_port", "Clipped", marks=pytest.mark.long),
    ],
)
def test_own_core(name, rule, tmp_path):
    config, stalls, seeds = CORES[name]
    config = replace(config, rule=RULES[rule])
    cases = [random_case(seed, config, patterns=3) for seed in seeds]
    cases.append(replace(tiny_case(), rule=Rule(cost="squared")))
    cases = [by_rule(case, rule) for case in cases]
    run_bench("core", Trainer(config), tmp_path, cases=cases, stalls=stalls)


@pytest.mark.parametrize(
    ("name", "latency"),
    [
        ("single_port", 3),
        pytest.param("everything", 3, marks=pytest.mark.long),
        *(pytest.param(name, 4, marks=pytest.mark.long) for name in CORES),
    ],
)
def test_a_slower_multiplier_learns_the_same(name, latency, monkeypatch, tmp_path):
    """One number changes. Every block round it, and the scheduler, must follow."""
    config, stalls, seeds = CORES[name]
    before = Timing(config).drain
    monkeypatch.setattr(Multiplier, "latency", latency)
    assert Timing(config).drain > before
    cases = [random_case(seed, config, patterns=3) for seed in seeds or (1,)]
    run_bench(
        "core", Trainer(config), tmp_path, cases=cases, stalls=stalls, multiplier_latency=latency
    )


def test_link(tmp_path):
    run_bench("device", Device(TINY_CORE, 32), tmp_path, case=tiny_case(), one_in=300)


@pytest.mark.parametrize("error", [pytest.param(-0.02, marks=pytest.mark.long), 0.02])
def test_pins(error, tmp_path):
    clock_hz, baud = 20e6, 3e6
    top = SerialTop(Device(TINY_CORE, 512), clock_hz, round(baud))
    run_bench(
        "pins", top, tmp_path, case=tiny_case(), clock_hz=clock_hz, host_baud=baud * (1 + error)
    )


@pytest.mark.long
def test_icebreaker_netlist(tmp_path):
    board = load_board("icebreaker")
    netlist = synthesise(Device(board.core, board.buffer_bytes), "ice40", tmp_path)
    assert (netlist.resources.single_port_rams, netlist.resources.multipliers) == (4, 8)
    sources, options = [netlist.verilog, netlist.cell_models], ["-DNO_ICE40_DEFAULT_ASSIGNMENTS"]
    run_bench(
        "device", sources, tmp_path, top="nlbp", options=options, case=tiny_case(None), one_in=0
    )


def check_ecp5_netlist(trainer, case, multipliers, tmp_path):
    """Block RAM has no model, so LUT RAM stands in."""
    netlist = synthesise(trainer, "ecp5", tmp_path, options=["-nobram", "-nodsp", "-nowidelut"])
    assert netlist.resources.multipliers == multipliers
    # Icarus 11 cannot parse an $error outside a process, which these models have.
    models = shutil.copytree(netlist.cell_models.parent, tmp_path / "models")
    for file in models.iterdir():
        file.write_text(re.sub(r"\$error\(", "initial $error(", file.read_text()))
    sources = [netlist.verilog, models / "cells_sim.v", BENCHES / "mult18x18d.v"]
    options = [f"-I{models}", "-DNO_INCLUDES"]
    run_bench("core", sources, tmp_path, top="nlbp", options=options, cases=[case], stalls=(0, 0))


@pytest.mark.long
def test_ecp5_netlist(tmp_path):
    """Some multipliers are hard, and some not."""
    check_ecp5_netlist(Trainer(replace(TINY_CORE, hard_multipliers=7)), tiny_case(), 7, tmp_path)


@pytest.mark.long
@pytest.mark.parametrize("seed", [1, 3])
def test_pipeline_netlist(seed, tmp_path):
    """One has dense inputs, and the other text."""
    config, case = random_pipeline(seed, patterns=8, widest=3)
    assert bool(config.alphabet) == (seed == 3)
    multipliers = pipeline_cost(config, 32).multipliers
    check_ecp5_netlist(PipelineTrainer(config), case, multipliers, tmp_path)
