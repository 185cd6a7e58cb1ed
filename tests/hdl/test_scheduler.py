"""The scheduler: its idle cycles are enough, and no more than enough."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nlbp_hdl.config import CoreConfig
from nlbp_hdl.core.passes import Mode, Operand, Order, Pass, Source, Sum, Then, Update, encode
from nlbp_hdl.job import Coefficient, LayerRates, Learning, Topology
from nlbp_hdl.program.compiler import Compiler, Inputs
from nlbp_hdl.program.schedule import _accesses, _least_delay, cycles, schedule, slots
from nlbp_hdl.shared.multiplier import Multiplier
from support.cases import random_config
from support.own_rules import RULES

CORE = CoreConfig(lanes=4)
FILL_LANES, USE_LANES = Pass(sum=Sum.LANES), Pass(operand=Operand.UNIT, row=1)
FILL_SERIAL, USE_SERIAL = Pass(order=Order.BY_ITEM, sum=Sum.TREE), Pass(source=Source.SERIAL, row=1)


def training(config, sizes):
    pending = config.pending_rows > 0
    rates = (LayerRates(Coefficient(5), Coefficient(7)),) * (len(sizes) - 1)
    learning = Learning(rates, pending=pending, batch=1 + pending, release=9)
    return Compiler(config, Topology(sizes, config.recurrent)).train(Inputs(sizes[0]), learning)


def distance(config, first, second):
    """Cycles from one pass of a single slot to the next."""
    last = Pass(row=9, last_item=60, then=Then.FINISH)
    return 1 + schedule([first, second, last], config)[0].delay


@pytest.mark.parametrize(
    ("first", "second", "wanted"),
    [
        (Pass(update=Update.ONLINE), Pass(row=1), 3),
        (Pass(update=Update.ONLINE), Pass(), 7),
        (FILL_LANES, replace(USE_LANES, first_lane_unit=1), 3),
        (FILL_LANES, USE_LANES, 9),
        (replace(FILL_LANES, mode=Mode.DELTA), USE_LANES, 10),
        (FILL_SERIAL, replace(USE_SERIAL, first_serial_unit=1), 3),
        (FILL_SERIAL, USE_SERIAL, 19),
    ],
)
def test_a_pass_waits_only_for_what_it_reads(first, second, wanted):
    assert distance(CORE, first, second) == wanted


def test_the_wait_follows_the_latencies_that_the_blocks_state(monkeypatch):
    delta = replace(FILL_LANES, mode=Mode.DELTA)
    # One more look-up, and five registers.
    assert distance(replace(CORE, rule=RULES["ThreePoint"]), delta, USE_LANES) == 10 + 1 + 5
    monkeypatch.setattr(Multiplier, "latency", Multiplier.latency + 1)
    # The feeder's multiplier, and then the lane's.
    assert distance(CORE, FILL_SERIAL, USE_SERIAL) == 19 + 2


def reads_too_early(passes, config):
    """Plays three runs, one word at a time."""
    ready, now = {}, 0
    for one in 3 * passes:
        for writes in False, True:
            for access in (it for it in _accesses(one, config, False) if it.writes == writes):
                for address, time in zip(access.addresses, now + access.times, strict=True):
                    word = access.resource, address
                    if writes:
                        ready[word] = max(time, ready.get(word, 0))
                    elif time < ready.get(word, 0):
                        return True
        now += cycles([one], config)
    return False


@settings(max_examples=25)
@given(
    st.integers(0, 99),
    st.lists(st.integers(1, 9), min_size=2, max_size=4),
    st.sampled_from([None, *RULES.values()]),
)
def test_no_idle_cycle_is_missing_or_spare(core, sizes, rule):
    config = replace(random_config(core), backprop=False, rule=rule)
    passes = training(config, tuple(sizes))
    encode(config, passes)
    assert not reads_too_early(passes, config)
    for number, one in enumerate(passes):
        if one.delay > _least_delay(one, slots(one, config).time[-1] + 1, config):
            hurried = [*passes[:number], replace(one, delay=one.delay - 1), *passes[number + 1 :]]
            assert reads_too_early(hurried, config)
