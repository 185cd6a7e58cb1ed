"""For any of the pipeline's components: plays beats into it, and collects what it gives."""

import random
from collections import Counter, deque

from cocotb.triggers import ClockCycles, RisingEdge

import cocotb
from support.icarus import parameters
from support.streams import PATIENCE, start

#: The shares of cycles in which a source is idle, and a sink stalls. Each holds for a while.
MIXES = (0, 0), (0, 0.7), (0.7, 0), (0.5, 0.5)
PHASE = 23


def wire(dut, name, part):
    return getattr(dut, f"{name}__{part}", None)


@cocotb.test()
async def equals_the_golden_model(dut):
    script, dice = parameters()["script"], random.Random(0)
    for name in script.inputs:
        getattr(dut, name).value = 0
    await start(dut)
    for word in [*script.loads, 0]:
        if script.loads:
            dut.load.value = word
        await RisingEdge(dut.clk)
    for name, value in script.levels.items():
        getattr(dut, name).value = value
    await ClockCycles(dut.clk, 4)

    waiting = {name: deque(beats) for name, beats in script.sources.items()}
    got, totals = {name: [] for name in script.sinks}, Counter()
    moved, offered, accepting = Counter(), set(), set()
    cycle = quiet = 0
    while quiet < script.settling or any(waiting.values()):
        idle, stall = MIXES[cycle // PHASE % len(MIXES)]
        for name, beats in waiting.items():
            due = beats and all(moved[port] >= count for port, count in beats[0].after.items())
            if due and dice.random() >= idle:
                offered.add(name)
            offer(dut, name, beats[0].value if name in offered else None, dice)
        for name in got:
            ready = wire(dut, name, "ready")
            accepts = ready is None or dice.random() >= stall
            (accepting.add if accepts else accepting.discard)(name)
            if ready is not None:
                ready.value = accepts

        await RisingEdge(dut.clk)
        before = moved.total()
        for name in [*offered]:
            if (ready := wire(dut, name, "ready")) is None or ready.value:
                offered.remove(name)
                moved[name] += 1
                if (beat := waiting[name].popleft()).stays:
                    del waiting[name]
                    getattr(dut, name).value = beat.value
        for name in accepting:
            if wire(dut, name, "valid").value:
                got[name].append(int(wire(dut, name, "payload").value))
                moved[name] += 1
                assert moved[name] <= len(script.sinks[name]), f"{name} gives too many beats"
        totals.update({name: int(getattr(dut, name).value) for name in script.totals})
        cycle, quiet = cycle + 1, 0 if moved.total() > before else quiet + 1
        assert quiet < PATIENCE / 10 + script.settling, "the design hangs"

    for name, beats in script.sinks.items():
        assert len(got[name]) == len(beats), f"{name} gave too few beats"
        # None stands for a beat whose payload nobody takes.
        cared = [None if want is None else it for it, want in zip(got[name], beats, strict=True)]
        assert cared == beats, f"the beats of {name} differ"
    assert {name: totals[name] for name in script.totals} == script.totals


def offer(dut, name, value, dice):
    """A stream carries noise while it is idle. A plain port rests at zero."""
    if (valid := wire(dut, name, "valid")) is None:
        getattr(dut, name).value = value or 0
        return
    payload = wire(dut, name, "payload")
    valid.value = value is not None
    payload.value = dice.getrandbits(len(payload)) if value is None else value
