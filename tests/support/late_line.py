"""A line that takes its time, behind a bridge that hands over its answers only now and then."""

from nlbp.boards.link import VirtualLine
from nlbp.boards.link.transports import LAG_SECONDS

#: 3 Mbaud.
BYTES_PER_SECOND = 300_000


class LateLine(VirtualLine):
    """The board's clock is as slow as `cycles_per_byte` makes it, and keeps the time."""

    def __init__(self, board, cycles_per_byte, latency_ms, sends_ahead):
        super().__init__(board)
        board.pace(cycles_per_byte)
        self._latency_ms = latency_ms
        self._cycles = round(cycles_per_byte * BYTES_PER_SECOND * latency_ms / 1000)
        self.lag_bytes = round(LAG_SECONDS * BYTES_PER_SECOND) * sends_ahead
        self.milliseconds = 0

    def receive(self):
        while True:
            self.milliseconds += self._latency_ms
            if (data := self.board.run(self._cycles)) or self.board.idle:
                return data
