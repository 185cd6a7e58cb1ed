"""The neuron: V = g(h) (eq. 1), and δ by eq. 24, by eq. 12 or by a rule of one's own."""

import numpy as np
from cocotb.triggers import FallingEdge

import cocotb
from nlbp_hdl.core.neuron import NeuronTiming, neuron_operation
from nlbp_hdl.core.passes import DELTA_MODES, Field, Mode
from nlbp_hdl.shared.table import table_write
from nlbp_sim.golden import Arithmetic
from nlbp_sim.neuron_rule import CENTRAL
from support.icarus import parameters
from support.own_rules import neuron_of
from support.streams import bits, start

UNITS = 4


@cocotb.test()
async def activities_and_deltas(dut):
    config, random = parameters()["config"], np.random.default_rng(1)
    formats, golden, pages = config.formats, Arithmetic(config.formats), 1 + config.backprop
    signal, layout = formats.signal, neuron_operation(config, UNITS)
    tables = random.integers(
        formats.entry.lowest, formats.entry.highest + 1, (pages, formats.table_size)
    )

    def value():
        extremes = [signal.lowest, signal.highest, 0, -1, 1]
        wide, small = random.integers(signal.lowest, signal.highest), random.integers(-999, 999)
        return np.int64(random.choice([random.choice(extremes), wide, small]))

    # One entry per cycle: the operation, its sum, and the result that it must give.
    script, fields = [], np.zeros(UNITS, dtype=np.int64)
    timing = NeuronTiming(config)
    # A field must have been kept before its unit's next turn.
    rest = timing.keep >= UNITS
    for step in range(600):
        unit, total = step % UNITS, value()
        mode = Mode(random.integers(3 if config.backprop else 4))
        operation = {"valid": 1, "unit": unit, "mode": mode}
        if mode in DELTA_MODES:
            operation["recall"] = Field.LAST
            for look_up in range(config.look_ups - 1):
                script.append((operation | {"first": 1, "look_up": look_up}, total, None))
            if config.backprop:
                result = golden.backprop_neuron_delta(tables[1], fields[unit], total)
            else:
                rule = CENTRAL if mode == Mode.CENTRAL and not config.rule else neuron_of(config)
                result = golden.neuron_delta(tables[0], fields[unit], total, rule)
        else:
            adds = random.random() < 0.3
            operation |= {"keep": Field.LAST, "recall": Field.LAST * adds}
            fields[unit] = golden.neuron_add(fields[unit] * adds, total)
            result = golden.table(tables[0], fields[unit]) if mode else fields[unit]
        script.append((operation, total, result))
        script += [({}, value(), None) for _ in range(random.choice([0, 0, 1, 3]) + rest)]

    dut.operation.value = dut.sum.value = dut.write.value = 0
    await start(dut)
    for address, entry in enumerate(tables.ravel()):
        await FallingEdge(dut.clk)
        dut.write.value = bits(table_write(formats, pages), valid=1, address=address, entry=entry)

    saturations = 0
    script += [({}, 0, None)] * (timing.result + 7)
    for cycle, (operation, _, _) in enumerate(script):
        await FallingEdge(dut.clk)
        dut.write.value, dut.operation.value = 0, bits(layout, **operation)
        dut.sum.value = int(script[cycle - timing.sum][1])
        saturations += int(dut.saturated.value)
        if (wanted := script[cycle - timing.result][2]) is not None:
            assert dut.result.value.to_signed() == wanted, script[cycle - timing.result]
    assert saturations == golden.saturations["nudge"] > 0
