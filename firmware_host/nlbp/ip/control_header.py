"""The part of a C header that drives an export's control registers."""

from importlib.resources import files

from nlbp.runs.run import Run
from nlbp.training.rates.choices import rates_of
from nlbp_hdl.ip.control import CONTROL, STATE, Command, Register
from nlbp_hdl.job import SATURATIONS
from nlbp_sim.quantise import Quantiser

from .saved import CHECK_FACTOR, EXTRA_WORDS, MAGIC, VERSION, network_id


def control_lines(run: Run) -> list[str]:
    """As in the rest of a header, @ and $ stand for the module's name in upper and lower case."""
    network, step = run.network, run.formats.step
    weights = sum(matrix.size for matrix in run.weights)
    scales = Quantiser(network, run.rule, run.formats).codes_per_rate(rates_of(run))
    constants = {f"REG_{each.name}": each.value for each in Register}
    constants |= {f"COMMAND_{each.name}": each.value for each in Command}
    for prefix, layout in ("CONTROL", CONTROL), ("STATE", STATE):
        constants |= {f"{prefix}_{str(name).upper()}": 1 << bit.offset for name, bit in layout}
    constants |= {f"SATURATED_{kind.upper()}": place for place, kind in enumerate(SATURATIONS)}
    constants |= {"SATURATION_KINDS": len(SATURATIONS), "LAYERS": len(network.topology)}
    constants |= {"MOST_RATE": step.highest, "WEIGHTS": weights}
    constants |= {"SAVE_WORDS": weights + EXTRA_WORDS}
    return [
        "",
        "/* Control registers, as indices of 32-bit words, and what they hold. */",
        *(f"#define @{name} {value}" for name, value in constants.items()),
        f"static const uint32_t $save_head[] = {{{MAGIC:#x}u, {VERSION}u, {network_id(run):#x}u}};",
        f"#define @CHECK_FACTOR {CHECK_FACTOR:#x}u",
        "/* Per layer: its register RATE for a rate of 1, and its share of --eta. */",
        f"static const double $rate_scales[] = {{{', '.join(map(repr, scales))}}};",
        f"static const double $eta_shares[] = {{{', '.join(map(repr, network.per_layer(1)))}}};",
        "",
        (files("nlbp.ip") / "control.h.in").read_text(encoding="utf-8").rstrip(),
    ]
