"""Rules of one's own: their circuits side by side, their identity, and what is refused."""

import io
from dataclasses import replace

import numpy as np
import pytest
from amaranth import Cat, Module, Signal
from amaranth.sim import Simulator

from nlbp_hdl import protocol
from nlbp_hdl.config import CoreConfig
from nlbp_hdl.core import CentralDifference, DeltaCircuit, ForwardDifference, Table
from nlbp_hdl.errors import NlbpError
from nlbp_hdl.formats import Formats
from nlbp_hdl.own_rule import OWN_RULE_VERSION, OwnRule, read_rule_identity, rule_identity
from nlbp_hdl.shared.delta import look_up_at_once
from nlbp_sim.golden import Arithmetic
from nlbp_sim.neuron_rule import CENTRAL, FORWARD
from support.own_rules import NEURONS, RULES, Clipped
from support.timeline import any_code

FORMATS = Formats(table_size=64)
DIGEST = "0123456789abcdef"


@pytest.mark.parametrize("kept", [False, True])
@pytest.mark.parametrize(
    "kind", [ForwardDifference, CentralDifference, *(rule.circuit for rule in RULES.values())]
)
def test_a_circuit_makes_a_delta_in_every_cycle(kind, kept):
    random, golden, m = np.random.default_rng(0), Arithmetic(FORMATS), Module()
    entries = random.integers(FORMATS.entry.lowest, FORMATS.entry.highest, FORMATS.table_size)
    fields, errors = np.array(
        [[any_code(random, FORMATS.signal) for _ in range(200)] for _ in "he"]
    )
    rule = NEURONS.get(kind.__name__, CENTRAL if kind is CentralDifference else FORWARD)
    wanted = golden.neuron_delta(entries, fields, errors, rule)

    def copy(field, name):
        m.submodules[name] = table = Table(FORMATS, init=entries.tolist())
        m.d.comb += table.field.eq(field)
        return table.entry

    m.submodules.circuit = circuit = kind(FORMATS)
    activity = Signal.like(circuit.field)
    flags = Cat(look_up_at_once(m, circuit, copy, activity if kept else None))
    deltas, overflows = [], []

    async def bench(context):
        for field, error in [*zip(fields, errors, strict=True), *[(0, 0)] * kind.latency()]:
            context.set(circuit.field, int(field))
            context.set(circuit.error, int(error))
            context.set(activity, int(golden.table(entries, field)))
            deltas.append(context.get(circuit.delta))
            overflows.append(context.get(flags).bit_count())
            await context.tick()

    simulator = Simulator(m)
    simulator.add_clock(1e-8)
    simulator.add_testbench(bench)
    simulator.run()
    assert deltas[kind.latency() :] == wanted.tolist()
    assert sum(overflows) == golden.saturations["nudge"]


def test_a_board_names_its_rule_and_a_released_host_refuses_it():
    rule = OwnRule.of("regeln:δ", DIGEST, Clipped)
    reply = io.BytesIO(rule_identity(rule) + b"engine")
    version = reply.read(1)[0]
    assert version == OWN_RULE_VERSION not in (protocol.VERSION, protocol.PIPELINE_VERSION)
    assert (read_rule_identity(reply.read), reply.read()) == (rule, b"engine")
    assert rule_identity(None) == b""


def test_another_digest_is_another_core():
    """The virtual board's cache goes by a configuration's `repr`."""
    one, other = (OwnRule.of("rule", digest, Clipped) for digest in (DIGEST, DIGEST[::-1]))
    assert repr(CoreConfig(rule=one)) != repr(CoreConfig(rule=other))


@pytest.mark.parametrize(
    ("stated", "message"),
    [
        ({}, "tuple of `signs`"),
        ({"signs": ()}, "look_ups .* 1 to 8, not 0"),
        ({"signs": (1,) * 9}, "look_ups .* 1 to 8, not 9"),
        ({"signs": (2,)}, "must be -1, 0 or 1"),
        ({"signs": (1,), "delta_latency": 13}, "delta_latency .* 0 to 12"),
        ({"signs": (1,), "nudge_latency": 0.5}, "nudge_latency .* 0 to 12"),
    ],
)
def test_a_faulty_circuit_is_refused(stated, message):
    with pytest.raises(NlbpError, match=message):
        OwnRule.of("mine", DIGEST, type("Faulty", (DeltaCircuit,), stated))


def test_what_cannot_be_built_is_refused():
    rule = RULES["Clipped"]
    for message, make in {
        "name must be": lambda: replace(rule, name="a\nb"),
        "digest must be": lambda: replace(rule, digest="abc"),
        "not both": lambda: CoreConfig(rule=rule, backprop=True),
        "has no circuit": lambda: replace(rule, circuit=None).buildable,
    }.items():
        with pytest.raises(NlbpError, match=message):
            make()
