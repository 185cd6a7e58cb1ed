"""The serial stage: V = g(h) (eq. 1), ε = ζ − V (eq. 2), the cost (eq. 4) and δ (eq. 24)."""

import numpy as np

import cocotb
from nlbp_hdl.core.passes import Destination, Field, Mode, Sum
from nlbp_hdl.core.serial import SerialTiming
from nlbp_hdl.core.slots import slot_layout
from nlbp_hdl.shared.multiplier import Multiplier
from nlbp_sim.golden import Arithmetic
from nlbp_sim.golden.modules import rounded
from support.icarus import parameters
from support.streams import bits
from support.timeline import Timeline, any_code

UNITS = 3


class Script(Timeline):
    def __init__(self, config):
        super().__init__(idle={"slot": 0, "total": 0, "target": 0, "load": 0})
        self.config, self.formats, self.at = config, config.formats, SerialTiming(config)
        self.random, self.golden = np.random.default_rng(5), Arithmetic(config.formats)
        self.now = 0

    def codes(self):
        return np.array([any_code(self.random, self.formats.signal) for _ in range(UNITS)])

    def issue(self, **fields):
        self.drive[self.now]["slot"] = bits(slot_layout(self.config), **fields)
        self.now += 1

    def sweep(self, sums, rest=0, **how):
        """Each unit's sum, split among some folds. Returns the cycles of the closing slots."""
        one, closed = self.formats.step.one, []
        for unit, wanted in enumerate(sums):
            parts = self.random.integers(-999 * one, 999 * one, self.random.integers(1, 4))
            parts[-1] += wanted * one + self.random.integers(-one // 2, one // 2) - parts.sum()
            assert rounded(parts.sum(), self.formats.step.fraction) == wanted
            for fold, part in enumerate(parts):
                self.drive[self.now + self.at.total]["total"] = int(part)
                closes = fold == len(parts) - 1
                self.issue(
                    valid=1,
                    sum=Sum.TREE,
                    serial_unit=unit,
                    first_fold=fold == 0,
                    opening=unit == fold == 0,
                    closes=closes,
                    ends=closes and unit == UNITS - 1,
                    **how,
                )
            closed.append(self.now - 1)
            self.now += rest
        return np.array(closed)

    def expect_each(self, port, cycles, values):
        for cycle, value in zip(cycles, values, strict=True):
            self.expect[cycle][port] = value

    def expect_stored(self, closed, values, look_ups=1):
        """The last unit is read in the first cycle that the scheduler would allow."""
        self.now = closed[-1] + self.at.write + look_ups
        for unit in reversed(range(UNITS)):
            self.expect[self.now + 1]["value"] = values[unit]
            self.issue(serial_unit=unit)

    def judge(self, table):
        """Returns the fields, and whether every output was on its target's side."""
        at, sums, targets = self.at, self.codes() * self.random.choice([1, 1, 2]), self.codes()
        fields = self.golden.saturate(sums, self.formats.signal, "sum")
        outputs = self.golden.table(table, fields)
        errors = self.golden.error_stage(targets, outputs)
        how = {"mode": Mode.ACTIVATE, "keep": Field.LAST, "output_table": 1}
        closed = self.sweep(sums, result=Destination.JUDGE, **how)
        self.expect_each("output", closed + at.compare_read, range(UNITS))
        for cycle, target in zip(closed + at.compare_read + 1, targets, strict=True):
            self.drive[cycle]["target"] = int(target)
        squared = closed + at.write + Multiplier.latency
        self.expect_each("judged", squared, [1] * UNITS)
        self.expect_each("squared_error", squared, errors**2)
        self.expect_stored(closed, errors)
        return fields, ((outputs >= 0) == (targets >= 0)).all()

    def deltas(self, table, fields):
        errors, look_ups = self.codes(), self.config.look_ups
        closed = self.sweep(errors, look_ups - 1, mode=Mode.DELTA, recall=Field.LAST)
        self.expect_stored(closed, self.golden.neuron_delta(table, fields, errors), look_ups)

    def emit(self, table):
        sums = self.codes()
        for how, cycle, words in (
            ({"result": Destination.EMIT_SUM}, self.at.summed, sums * 3),
            ({"result": Destination.EMIT, "mode": Mode.ACTIVATE}, self.at.result, None),
        ):
            closed = self.sweep(sums if words is None else words, **how) + cycle + 1
            wanted = self.golden.table(table, sums) if words is None else words
            self.expect_each("emitted", closed, wanted)

    def watch(self, tolerance):
        """A step of the tolerance is no move, and one more is."""
        values = self.codes() // 2
        self.sweep(values, watch=1)
        for step in self.random.permutation([0, 1, -1, 2, -2]):
            self.now += self.at.moved
            values[self.random.integers(UNITS)] += np.sign(step) * (tolerance + abs(step) - 1)
            closed = self.sweep(values, watch=1, opens_loop=1)
            self.expect[closed[-1] + self.at.moved]["moved"] = abs(step) == 2


@cocotb.test()
async def outputs_errors_and_deltas(dut):
    given = parameters()
    script, (hidden, output), right = Script(given["config"]), given["tables"], 0
    for _ in range(20):
        fields, all_right = script.judge(output)
        right += all_right
        script.deltas(hidden, fields)
        script.emit(hidden)
        script.watch(given["tolerance"])
    ports = "sum_saturated", "nudge_saturated", "all_right", "judged", "emits"
    saturations = script.golden.saturations
    wanted = saturations["sum"], saturations["nudge"], right, 20 * UNITS, 40 * UNITS
    assert await script.play(dut, count=ports) == dict(zip(ports, wanted, strict=True))
    assert all(wanted)
