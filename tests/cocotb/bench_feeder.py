"""The feeder: each item's row, and its value times the gain (eq. 3) and the rate (eq. 5)."""

import numpy as np

import cocotb
from nlbp_hdl.core.feeder import FeederTiming
from nlbp_hdl.core.lane import synapse_operation
from nlbp_hdl.core.passes import Source, Stamp, Sum, Update
from nlbp_hdl.core.slots import slot_layout
from nlbp_hdl.formats import NOISE_BITS
from nlbp_hdl.job import NOISE_PER_ITEM, NOISE_PER_UNIT
from nlbp_sim.golden import Arithmetic
from support.icarus import parameters
from support.streams import bits
from support.timeline import Timeline, any_code

COLUMNS = 8


class Script(Timeline):
    def __init__(self, config):
        super().__init__(idle={"slot": 0, "unit": 0, "input": 0, "column": 0, "load": 0})
        self.config, self.at, self.now = config, FeederTiming(config), 0
        self.random, self.golden = np.random.default_rng(4), Arithmetic(config.formats)
        self.slots, self.late = {}, {}

    def scale(self):
        """One slot of any source. The next may follow at once."""
        config, formats, random, at = self.config, self.config.formats, self.random, self.at
        source, negative = Source(random.integers(len(Source))), int(random.integers(2))
        is_bias, (item, column, fold) = random.random() < 0.1, random.integers(COLUMNS, size=3)
        gain, rate, word = (
            max(any_code(random, formats.step), -formats.step.highest) for _ in "grw"
        )
        unit, given = any_code(random, formats.signal), any_code(random, formats.signal)
        draw, half = int(random.integers(1 << NOISE_BITS)), formats.signal.one
        slot = {
            "valid": 1,
            "source": source,
            "item": item,
            "fold": fold,
            "fold_row": random.integers(100),
            "first_fold": 1,
            "first_item": is_bias,
            "bias_item": 1,
            "gain": gain,
            "rate": rate,
            "word": word,
            "gain_alternates": random.integers(2),
            "rate_alternates": random.integers(2),
            "sum": random.integers(len(Sum)),
            "closes": random.integers(2),
            "update": Update.ONLINE,
        }
        self.slots[self.now], self.late[self.now + 1] = slot, {"negative": negative, "random": draw}
        self.drive[self.now + at.fetched] |= {"unit": unit, "input": given, "column": int(column)}

        values = {
            Source.SERIAL: unit,
            Source.INPUTS: given,
            Source.PAIRS: given,
            Source.RANDOM: (draw + half) % (2 * half) - half,
        }
        value = np.int64(formats.signal.one if is_bias else values.get(source, formats.signal.one))
        for port, name, code, to in (
            ("broadcast", "gain", gain, formats.signal),
            ("step", "rate", word if source == Source.HOST else rate, formats.step),
        ):
            code = -code if negative and slot[f"{name}_alternates"] else code
            self.expect[self.now + at.operands][port] = self.golden.feeder(value, code, to)
        is_pair = source == Source.PAIRS and not is_bias
        place = column if is_pair else item
        noise = draw + place * NOISE_PER_ITEM + fold * config.lanes * NOISE_PER_UNIT
        self.expect[self.now + at.operation]["operation"] = bits(
            synapse_operation(config, config.rows),
            row=slot["fold_row"] + place,
            accumulate=slot["sum"] == Sum.LANES,
            close=slot["sum"] == Sum.LANES and slot["closes"],
            update=Update.NONE if is_pair and column == 0 else Update.ONLINE,
            noise=noise % (1 << NOISE_BITS) * config.stochastic,
        )
        self.now += random.choice([1, 1, 1, 3])

    def release_lazily(self, decay):
        """A row's step is 1 − μᵏ, if its column was last in a pattern k patterns ago."""
        seen = np.zeros(COLUMNS, dtype=int)
        for pattern in range(30):
            columns = self.random.choice(COLUMNS, 2, replace=False)
            for column in columns:
                self.slots[self.now] = {
                    "valid": 1,
                    "item": column,
                    "update": Update.RELEASE,
                    "stamp": Stamp.NOW,
                    "in_last_fold": 1,
                    "ends": column == columns[-1],
                }
                self.expect[self.now + self.at.operands]["step"] = decay[pattern - seen[column]]
                seen[column] = pattern
                self.now += 2
            self.now += 4


@cocotb.test()
async def rows_and_products(dut):
    config = parameters()["config"]
    script = Script(config)
    for _ in range(400):
        script.scale()
    if config.pending_rows:
        script.release_lazily(parameters()["decay"])
    for cycle in range(script.now + 1):
        fields = script.slots.get(cycle, {}) | script.late.get(cycle, {})
        script.drive[cycle]["slot"] = bits(slot_layout(config), **fields)
    pulses = await script.play(dut, count=["saturated"])
    assert pulses["saturated"] == script.golden.saturations["scale"] > 0
