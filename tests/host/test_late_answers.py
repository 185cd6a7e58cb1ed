"""The link behind a bridge that holds its answers for 16 ms, in simulated time."""

import numpy as np
import pytest

from nlbp.boards.driver import Commands, Driver
from nlbp.boards.link import Link
from nlbp.boards.link.transports import virtual_device
from nlbp_hdl.config import CoreConfig
from nlbp_sim import Epoch, Network, Patterns, Rule
from support.damage import Damage
from support.late_line import LateLine

CORE = CoreConfig(
    lanes=2, rows=256, lane_units=16, serial_units=16, active_inputs=16, passes=16, letters=0
)
#: Hidden units with which the core outruns the line, and with which it takes 200 kB/s.
FAST, SLOW = 2, 24


def learn(buffer_bytes, hidden, latency_ms, sends_ahead, damage=None):
    """The milliseconds for 100,000 bytes of patterns, and the weights."""
    values = np.random.default_rng(0).random((10_000, 5), np.float32)
    with virtual_device(CORE, buffer_bytes) as board:
        line = LateLine(board, 12, latency_ms, sends_ahead)
        if damage:
            line.send = lambda data: board.write(damage(data))
        driver = Driver(Commands(Link(line)), Network((4, hidden, 1)), Rule())
        driver.draw(1, [0.5, 0.5])
        started = line.milliseconds
        patterns = Patterns(4, values[:, :4], targets=values[:, 4:])
        list(driver.train(patterns, [Epoch(1, 0, (0.1, 0.1))]))
        return line.milliseconds - started, [it.tolist() for it in driver.state().weights]


@pytest.mark.parametrize(
    ("buffer_bytes", "hidden"),
    [(2048, FAST), (2048, SLOW), pytest.param(1024, SLOW, marks=pytest.mark.long)],
)
def test_the_rate_holds_at_16_ms(buffer_bytes, hidden):
    (prompt, waiting, ahead), weights = zip(
        *(learn(buffer_bytes, hidden, *way) for way in ((1, False), (16, False), (16, True))),
        strict=True,
    )
    print(f"{prompt} ms at 1 ms; at 16 ms, {waiting} within the credit and {ahead} beyond it")
    assert waiting > 2 * prompt
    assert ahead < (1.1 if buffer_bytes == 2048 else 1.3) * prompt
    assert weights[0] == weights[1] == weights[2]


def test_no_frame_is_taken_for_a_lost_one_four_buffers_before_it(monkeypatch):
    monkeypatch.setattr("support.late_line.LAG_SECONDS", 0.1)
    damage = Damage(30_000)
    assert learn(2048, FAST, 16, True, damage)[1] == learn(2048, FAST, 1, False)[1]
    assert damage.count > 3
