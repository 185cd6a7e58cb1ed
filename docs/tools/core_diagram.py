"""One pattern in the programmable core, from the scheduler's passes and the blocks' latencies."""

from collections.abc import Iterator

from drawing import SIZES, diagram, table

from nlbp_hdl.config import CoreConfig
from nlbp_hdl.core.neuron import look_ups
from nlbp_hdl.core.passes import Pass, Sum, Update
from nlbp_hdl.formats import Integers
from nlbp_hdl.program.compiler import Compiler, Inputs
from nlbp_hdl.program.schedule import cycles, slots
from nlbp_hdl.program.timing import Timing
from nlbp_sim import Network, Rule
from nlbp_sim.quantise import Quantiser

CORE = CoreConfig(lanes=SIZES[1])
#: What each of the program's passes makes.
_MAKES = (
    "the hidden h and V",
    "the outputs, and their errors",
    "the hidden δ, and the output layer's update",
    "the hidden layer's update",
)


def program() -> list[Pass]:
    network = Network(SIZES)
    learning = Quantiser(network, Rule(), CORE.formats).learning(network.per_layer(0.25), 1)
    return Compiler(CORE, network.topology).train(Inputs(SIZES[0]), learning)


def _events(one: Pass) -> Iterator[tuple[str, Integers]]:
    """When each stage works for a pass, counted from its first slot."""
    timing, issued = Timing(CORE), slots(one, CORE)
    time, synapse = issued.time, timing.lanes.synapse
    closed = time[issued.closes]
    last_look_up = closed + look_ups(CORE, one.mode) - 1
    yield "sequencer issues a slot", time
    yield "lanes read a weight", time + synapse + timing.synapse.fetched
    yield "lanes have a product", time + synapse + timing.synapse.product
    if one.sum == Sum.LANES:
        yield "lanes store V or δ", last_look_up + timing.lanes.unit_write
    if one.sum == Sum.TREE:
        yield "adder tree has a sum", closed + timing.lanes.total
        yield "serial stage stores ζ − V", last_look_up + timing.serial.write
    if one.update != Update.NONE:
        yield "lanes write a weight", time + synapse + timing.synapse.write


def core_diagram() -> dict[str, str]:
    passes, rows = program(), dict[str, dict[int, str]]()
    total, listed = cycles(passes, CORE), []
    for number, (one, makes) in enumerate(zip(passes, _MAKES, strict=True), 1):
        start = cycles(passes[: number - 1], CORE)
        listed.append((number, makes, start, len(slots(one, CORE).time), one.delay))
        for stage, times in _events(one):
            row = rows.setdefault(stage, {})
            row |= {start + int(at): str(number) for at in times}
            row |= {total + start + int(at): "." for at in times}
    end = 1 + max(at for row in rows.values() for at, mark in row.items() if mark != ".")
    heads = "pass", "makes", "first cycle", "slots", "idle cycles after it"
    return {
        "core-diagram": diagram(rows, range(end)),
        "core-passes": f"{table(heads, listed)}\n\nThe next pattern starts in cycle {total}.",
    }
