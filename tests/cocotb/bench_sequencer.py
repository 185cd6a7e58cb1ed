"""The sequencer issues the slots that the scheduler counts on, in the very cycles."""

from dataclasses import replace

import numpy as np
from cocotb.triggers import FallingEdge

import cocotb
from nlbp_hdl.core.passes import Order, Pass, Sum, Then, encode
from nlbp_hdl.core.sequencer import Sequencer
from nlbp_hdl.core.slots import slot_layout
from nlbp_hdl.program.schedule import slots
from nlbp_hdl.protocol import REGISTERS, Region
from nlbp_hdl.shared.bus import Load
from nlbp_hdl.shared.ports import Start
from support.icarus import parameters
from support.streams import bits, start

RUNS, BATCH, ITERATIONS = 4, 3, 3
#: The delay of a pass that branches.
BRANCHING = 8


def random_pass(random, config, number):
    """Half of them are as short as a pass can be. Its rate is its number."""
    size, paced = random.choice([1, 3]), bool(random.random() < 0.3)
    one = Pass(
        order=Order(random.integers(3)),
        last_item=int(random.integers(size)),
        last_fold=int(random.integers(size)),
        last_lane=int(random.integers(min(size, config.lanes))),
        row=int(random.integers(20)),
        stride=int(random.integers(9)),
        first_serial_unit=int(random.integers(20)),
        sum=Sum(random.integers(3)),
        rate=number,
        paced=paced,
        gap=int(random.integers(paced, 4)),
    )
    least = max(paced, Sequencer.shortest_pass - 1 - int(slots(one, config).time[-1]))
    return replace(one, delay=least + int(random.choice([0, 0, 0, 1, 2])))


def random_program(random, config, entry):
    passes = [random_pass(random, config, entry + each) for each in range(random.integers(1, 7))]
    if len(passes) > 4 and config.recurrent:
        passes[1] = replace(passes[1], opens_loop=True)
        passes[2] = replace(passes[2], then=Then.REPEAT_UNTIL_SETTLED, delay=BRANCHING)
    if len(passes) > 3 and config.pending_rows:
        passes[-2] = replace(passes[-2], then=Then.FINISH_UNLESS_BATCH_ENDS, delay=BRANCHING)
    passes[0] = replace(passes[0], takes_pattern=True)
    passes[-1] = replace(passes[-1], then=Then.FINISH)
    return passes


def followed(random, passes):
    """Each pass in the order of its runs, with whether anything has moved by its end."""
    for run in range(RUNS):
        number = iteration = 0
        while True:
            one, moved = passes[number], bool(random.random() < 0.7)
            yield one, moved
            number += 1
            if one.then == Then.REPEAT_UNTIL_SETTLED:
                iteration += 1
                if moved and iteration < ITERATIONS:
                    number = [it.opens_loop for it in passes].index(True)
            in_batch = one.then == Then.FINISH_UNLESS_BATCH_ENDS and (run + 1) % BATCH
            if one.then == Then.FINISH or in_batch:
                break


def wanted_slots(config, path):
    """Each slot's cycle, its fields, and its pass's delay and verdict."""
    now = 0
    for one, moved in path:
        time, item, fold, place, closes = slots(one, config)
        for index in range(len(time)):
            fields = {
                "rate": one.rate,
                "item": item[index],
                "fold": fold[index],
                "fold_row": one.row + fold[index] * one.stride,
                "serial_unit": one.first_serial_unit + place[index],
                "opening": index == 0,
                "closes": index in closes,
                "ends": index == len(time) - 1,
            }
            yield now + time[index], fields, one.delay, moved
        now += time[-1] + 1 + one.delay


async def write(dut, region, words):
    for address, word in words.items():
        dut.load.value = bits(Load, valid=1, region=region, address=address, word=word)
        await FallingEdge(dut.clk)
    dut.load.value = 0


async def run(dut, config, random, stalls):
    entry = int(random.integers(2))
    passes = random_program(random, config, entry)
    wanted = list(wanted_slots(config, followed(random, passes)))
    await write(dut, Region.PROGRAM, encode(config, [Pass()] * entry + passes))
    await FallingEdge(dut.clk)
    assert dut.start__ready.value
    dut.start__payload.value, dut.start__valid.value = bits(Start, entry=entry, count=RUNS), 1

    layout, verdicts, patterns, cycle = slot_layout(config), {}, 0, -Sequencer.shortest_pass - 1
    while wanted or not dut.start__ready.value:
        had_room = dut.room.value = int(random.random() >= stalls)
        dut.pattern.value = dut.next_pattern.value = int(random.random() >= stalls)
        await FallingEdge(dut.clk)
        dut.start__valid.value, cycle = 0, cycle + 1
        assert cycle < 5000, "the sequencer hangs"
        slot = layout.from_bits(int(dut.slot.value.resolve("zeros")))
        if slot.valid:
            due, fields, delay, moved = wanted.pop(0)
            assert {name: slot[name] for name in fields} == fields
            assert had_room and (cycle >= due if stalls else cycle == due)
            # The verdict is wrong until the last cycle in which it may change.
            dut.moved.value = not moved
            verdicts[cycle + delay - Sequencer.branch_latency] = moved
        if cycle in verdicts:
            dut.moved.value = verdicts[cycle]
        patterns += int(dut.pattern_done.value)
    assert patterns == RUNS


@cocotb.test()
async def follows_random_programs(dut):
    config, random = parameters()["config"], np.random.default_rng(3)
    for port in "load", "start__valid", "start__payload", "words__valid", "words__payload", "moved":
        getattr(dut, port).value = 0
    dut.room.value = dut.pattern.value = dut.next_pattern.value = 1
    await start(dut)
    await FallingEdge(dut.clk)
    limits = {"batch": BATCH - 1, "iterations": ITERATIONS - 1}
    await write(dut, Region.REGISTERS, {REGISTERS[n].address: it for n, it in limits.items()})
    for number in range(18):
        await run(dut, config, random, stalls=0.3 * (number % 3 == 2))
