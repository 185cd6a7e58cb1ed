"""Whether a core can run a job and how fast, and the virtual core that can."""

from dataclasses import replace
from math import gcd

from nlbp_hdl.boards import board_names, load_board
from nlbp_hdl.config import CoreConfig
from nlbp_hdl.errors import NlbpError
from nlbp_hdl.formats import Formats
from nlbp_hdl.job import Coefficient, LayerRates, Learning
from nlbp_hdl.pipeline.config import PipelineConfig
from nlbp_hdl.program.compiler import Compiler, Inputs
from nlbp_hdl.program.layout import Layout, check_programmable
from nlbp_hdl.program.schedule import cycles
from nlbp_sim.network import Network
from nlbp_sim.quantise import Quantiser
from nlbp_sim.rule import Rule

from .pipeline_fit import build_advice, pipeline_job, pipeline_lack, rule_lack, shape_lack

#: Few lanes compile quickly and learn the same bits.
VIRTUAL_LANES = 20
#: The virtual core where there is no job to size it by.
PLAIN_CORE = CoreConfig(lanes=VIRTUAL_LANES, lanes_per_table=4, letters=16384, keeps_rows=True)
#: A pair names its column in one word.
_MOST_SPARSE_INPUTS = 0xFFFF

_MEMORIES = {
    "rows": "weights per lane",
    "pending_rows": "weights per lane with momentum or a batch sum",
    "lane_units": "units per lane",
    "serial_units": "units in its odd and output layers",
    "active_inputs": "inputs per pattern, with the bias",
    "passes": "passes in its program",
}


def needs(lanes: int, network: Network, rule: Rule, inputs: Inputs) -> dict[str, int]:
    """The least of each of `CoreConfig`'s depths that holds the job."""
    check_programmable(network.layers)
    depths = Layout(network.topology, lanes).needs
    depths["active_inputs"] = inputs.length + 1
    depths["pending_rows"] = depths["rows"] * rule.pending
    # The longest program is that of a network in which every layer learns.
    learning = Learning(
        (LayerRates(Coefficient(1), Coefficient(1)),) * network.topology.layers,
        nudged_output=True,
        pending=rule.pending,
    )
    compiler = Compiler(CoreConfig(lanes=lanes), network.topology)
    depths["passes"] = compiler.longest_program(inputs, learning)
    return depths


def _lack(config: CoreConfig, network: Network, rule: Rule, inputs: Inputs) -> str | None:
    depths = needs(config.lanes, network, rule, inputs)
    wanted = {
        "momentum or batches": rule.pending and not config.pending_rows,
        "recurrent layers": network.recurrent and not config.recurrent,
        "stochastic rounding": rule.rounding == "stochastic" and not config.stochastic,
        "the ordinary neuron": rule.kind == "backprop" and not config.backprop,
        "the non-linear neuron": rule.kind == "nlbp" and config.backprop,
    }
    for feature, missing in wanted.items():
        if missing:
            return f"was built without {feature}"
    for name, needed in depths.items():
        if needed > getattr(config, name):
            return (
                f"holds {getattr(config, name):,} {_MEMORIES[name]}, "
                f"and {network.topology} needs {needed:,}"
            )
    if inputs.indexed and network.sizes[0] > _MOST_SPARSE_INPUTS:
        return f"takes at most {_MOST_SPARSE_INPUTS:,} sparse inputs"
    return None


def check_fits(
    config: CoreConfig | PipelineConfig,
    network: Network,
    rule: Rule,
    inputs: Inputs,
    name: str = "this core",
    learns: bool = True,
) -> None:
    """Refuse a job that `config` cannot run, and say what could.

    A pipeline can predict with any network of its shape, by whatever rule that one `learns`.
    Nor does a rule of one's own matter to a core that only predicts.
    """
    if isinstance(config, PipelineConfig):
        lack = shape_lack(config, network, inputs.alphabet)
        if lack := lack or (pipeline_lack(config, network, rule, inputs) if learns else None):
            job = pipeline_job(network, rule, config.formats, inputs)
            levels = rule.error_levels or (0,) * len(rule.delays)
            raise NlbpError(f"{name} {lack}; {build_advice(job, rule.delays, levels)}")
    elif rule.late:
        raise NlbpError(
            f"{name} learns each pattern before the next, and rounds no error: for --delay and "
            "--error-levels use --engine pipeline, or the fixed or float back end with no --board"
        )
    elif lack := _lack(config, network, rule, inputs):
        able = [n for n in board_names() if not _lack(load_board(n).core, network, rule, inputs)]
        advice = f"it would fit {' or '.join(able)}" if able else "no board's bitstream would do"
        raise NlbpError(f"{name} {lack}; {advice}, and without --board the simulators take it")
    elif learns and (lack := rule_lack(config.rule, rule, config.formats)):
        raise NlbpError(f"{name} {lack}; `nlbp build` takes the same --rule as `nlbp train`")


def scheduled_cycles(config: CoreConfig, network: Network, rule: Rule, inputs: Inputs) -> int:
    """The cycles that one pattern takes online. The tests hold the gateware's own count to it."""
    learning = Quantiser(network, rule, config.formats).learning(network.per_layer(0.1), 1)
    return cycles(Compiler(config, network.topology).train(inputs, learning), config)


def virtual_config(
    network: Network, rule: Rule, formats: Formats, inputs: Inputs, lanes: int = VIRTUAL_LANES
) -> CoreConfig:
    """The default core, grown in steps so large that most jobs share one compiled board."""
    base = replace(PLAIN_CORE, formats=formats, lanes=lanes, lanes_per_table=gcd(lanes, 4))
    depths = {
        name: max(getattr(base, name), 4 ** -(-(needed - 1).bit_length() // 2))
        for name, needed in needs(lanes, network, rule, inputs).items()
        if name != "pending_rows"
    }
    return replace(
        base,
        **depths,
        pending_rows=depths["rows"] * rule.pending,
        recurrent=network.recurrent,
        stochastic=rule.rounding == "stochastic",
        backprop=rule.kind == "backprop",
    )
