"""The synapse's three sums: h (eq. 1), ε (eq. 23) and the update (eq. 20, and 5 in a batch)."""

import numpy as np

import cocotb
from nlbp_hdl.core.lane import SynapseTiming, synapse_operation
from nlbp_hdl.core.passes import Operand, Update, WeightSource
from nlbp_hdl.formats import BATCH_SHIFTS, NOISE_BITS
from nlbp_hdl.job import NOISE_PER_UNIT
from nlbp_sim.golden import Arithmetic
from support.icarus import parameters
from support.streams import bits
from support.timeline import Timeline, any_code

ROWS = 8


class Script(Timeline):
    """What to drive and what to expect, by cycle, with the golden model's weights beside it."""

    def __init__(self, config, lanes):
        super().__init__(dict.fromkeys(("operation", "active", "broadcast", "step", "unit"), 0))
        self.config, self.formats, self.lanes = config, config.formats, lanes
        self.random, self.golden = np.random.default_rng(2), Arithmetic(config.formats)
        self.now = 0
        self.weights = np.zeros((ROWS, lanes), dtype=np.int64)
        self.pending = np.zeros_like(self.weights)
        self.timing = SynapseTiming(config)
        self.issue(close=1)

    def values(self, number, count):
        return np.array([any_code(self.random, number) for _ in range(count)])

    def issue(self, active=None, operands=(), rest=0, **operation):
        active = np.ones(self.lanes, dtype=int) if active is None else active
        layout = synapse_operation(self.config, ROWS)
        self.drive[self.now] |= {"operation": bits(layout, **operation), "active": pack(active, 1)}
        for lag in range(1 + self.timing.update_lag):
            self.drive[self.now + self.timing.operands + lag] |= dict(operands)
        self.now += 1 + rest + self.random.choice([0, 0, 0, 2])

    def sweep(self, update, weights=WeightSource.STORED, reduce=False):
        """Every row once: a sum or products, and perhaps an update in the same pass."""
        formats, golden = self.formats, self.golden
        active, units = (
            self.random.random(self.lanes) < 0.8,
            self.values(formats.signal, self.lanes),
        )
        active |= weights == WeightSource.ZERO
        signals, used = (
            self.values(formats.signal, ROWS),
            self.weights * active * (weights == WeightSource.STORED),
        )
        for row in range(ROWS):
            step, shift = (
                int(self.values(formats.step, 1)[0]),
                self.random.integers(len(BATCH_SHIFTS)),
            )
            draw = self.random.integers(1 << NOISE_BITS)
            stochastic = self.config.stochastic and self.random.random() < 0.5
            noise = (draw + np.arange(self.lanes) * NOISE_PER_UNIT) % (1 << NOISE_BITS)
            noise, products = noise[active] if stochastic else None, step * units[active]
            own, operand = (row, active), Operand.UNIT if reduce else Operand.BROADCAST
            if update == Update.ONLINE:
                self.weights[own] = golden.synapse_update(used[own], products, noise)
            elif update == Update.DEFER:
                before = (
                    golden.pending(0 * products)
                    if weights == WeightSource.ZERO
                    else self.pending[own]
                )
                self.pending[own] = golden.synapse_defer(before, products, BATCH_SHIFTS[shift])
            elif update == Update.RELEASE:
                step, operand = abs(step) % formats.signal.one, Operand.VELOCITY
                self.weights[own], self.pending[own] = golden.synapse_release(
                    used[own], self.pending[own], step, noise
                )
            sums = operand == Operand.BROADCAST
            if operand == Operand.UNIT:
                finer = formats.step.fraction - formats.weight.fraction
                self.expect[self.now + self.timing.product]["product"] = pack(
                    used[row] * units << finer, formats.product.width
                )
            if sums and row == ROWS - 1:
                self.expect[self.now + self.timing.sum]["sum"] = pack(
                    golden.synapse_sum(used.T, signals), formats.signal.width
                )
            self.issue(
                active,
                {
                    "broadcast": int(signals[row]),
                    "step": step,
                    "unit": pack(units, formats.signal.width),
                },
                rest=update == Update.RELEASE or self.config.multipliers == 1,
                row=row,
                accumulate=sums,
                close=sums and row == ROWS - 1,
                weights=weights,
                operand=operand,
                update=update,
                shift=shift * (self.config.pending_rows > 0),
                stochastic=stochastic,
                noise=draw * self.config.stochastic,
            )
        self.now += 8


def pack(values, width):
    return sum(int(value) % (1 << width) << width * lane for lane, value in enumerate(values))


@cocotb.test()
async def the_three_sums(dut):
    config = parameters()["config"]
    script = Script(config, parameters()["lanes"])
    script.now += 2
    script.sweep(Update.ONLINE, WeightSource.ZERO)
    updates = [Update.NONE, Update.ONLINE]
    if config.pending_rows:
        script.sweep(Update.DEFER, WeightSource.ZERO)
        updates += [Update.DEFER, Update.DEFER, Update.RELEASE]
    for number in range(60):
        script.sweep(updates[number % len(updates)], reduce=script.random.random() < 0.5)

    pulses = await script.play(dut, count=("sum_saturated", "weight_saturated"))
    assert pulses == {f"{kind}_saturated": n for kind, n in script.golden.saturations.items()}
    assert all(pulses.values())
