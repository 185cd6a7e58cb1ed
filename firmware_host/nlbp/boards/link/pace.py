"""How far, and how fast, the host sends beyond its credit when answers come late.

A bridge that holds answers for 16 ms would let one buffer pass in that time, where the line could
carry several. So the host sends ahead at the rate at which the board seems to consume. The board
drops what finds no room, and the link sends that again, so a wrong guess costs only time.
"""

from nlbp_hdl.link.frames import position_bits

#: The rate's steps: at first, later, when the board's buffer fills, and when it overflows.
_LEAP, _PROBE, _EASE, _RETREAT = 1.5, 1.02, 0.97, 0.8


class Pace:
    """`lag_bytes` is what the line carries while an answer is held."""

    def __init__(self, buffer_bytes: int, lag_bytes: int) -> None:
        self._buffer_bytes, self._lag_bytes = buffer_bytes, max(lag_bytes, buffer_bytes)
        # With more in flight, the board could take a frame for a lost one of the same position.
        self._widest = min(self._lag_bytes, 1 << position_bits(buffer_bytes))
        #: The bytes that may be sent and not yet consumed.
        self.window = float(buffer_bytes)
        self._growth = _LEAP
        # The window changes once in a round trip, which ends at this place in the stream.
        self._round_ends = 0
        self._least_backlog = buffer_bytes

    @property
    def ahead(self) -> int:
        """How far the host may go beyond its credit."""
        return int(self.window) - self._buffer_bytes

    def line_bytes(self, payload: int) -> int:
        """For how long, in bytes, a frame must hold the line so as not to outrun the board."""
        return round(payload * self._lag_bytes / self.window) if self.ahead else 0

    def observe(self, received: int, consumed: int, sent: int, has_more: bool) -> None:
        """The board's two counts, and the host's."""
        self._least_backlog = min(self._least_backlog, received - consumed)
        if consumed >= self._round_ends:
            # A frame takes up to a quarter of the buffer, even of a board that keeps up.
            if self._least_backlog > self._buffer_bytes // 3:
                self._growth = _PROBE
                self._scale(_EASE)
            elif has_more:
                self._scale(self._growth)
            self._round_ends, self._least_backlog = sent, self._buffer_bytes

    def overflowed(self) -> None:
        self._growth = _PROBE
        self._scale(_RETREAT)

    def _scale(self, factor: float) -> None:
        self.window = min(max(self.window * factor, self._buffer_bytes), self._widest)
