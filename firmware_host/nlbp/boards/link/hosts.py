"""How fast the host that benchmarks and estimates assume is. docs/speed.md gives the sources."""

from dataclasses import dataclass
from math import ceil

from nlbp_hdl.boards import Board
from nlbp_hdl.link import frames
from nlbp_hdl.link.settings import BITS_PER_BYTE, FULL_SPEED, HIGH_SPEED

from .session import longest_payload, widest_window

#: The host learns of what has arrived once in so many seconds: a USB frame.
TICK = 1e-3
#: Bulk packets in a tick, both ways together. USB 2.0 would allow 19 and 104.
_PACKETS = {FULL_SPEED.name: 14, HIGH_SPEED.name: 64}
#: Two of a byte's 256 values take two bytes on the line.
_ESCAPED = 1 + 2 / 256
_FRAMING = 2 + frames.CRC_BYTES


@dataclass(frozen=True)
class Host:
    """A UART's if it has no `packets`."""

    buffer_bytes: int
    bytes_per_second: float
    #: A short packet takes as long as a full one.
    packets: int = 0
    packet_bytes: int = 0
    #: Whole ticks between seeing an answer and sending what follows from it.
    turnaround: int = 0

    @classmethod
    def of(cls, board: Board, baud: int) -> "Host":
        if not board.built_usb:
            return cls(board.buffer_bytes, board.link(baud).baud / BITS_PER_BYTE)
        speed = board.built_usb.speed
        packets, size = _PACKETS[speed.name], speed.packet_bytes
        return cls(board.buffer_bytes, packets * size / TICK, packets, size, turnaround=1)

    @property
    def flows(self) -> bool:
        """Whether the line has flow control, and so needs no credit."""
        return self.packets > 0

    @property
    def longest(self) -> int:
        """Of the payloads that it sends."""
        return longest_payload(self.buffer_bytes, self.flows)

    def seen(self, arrival: float) -> float:
        """When the host sees what has arrived by then."""
        return ceil(arrival / TICK - 1e-9) * TICK

    def sending(self, count: int, board_seconds: float) -> float:
        """The time for `count` bytes, of which the board takes one in `board_seconds`."""
        framing = _FRAMING + frames.header_bytes(frames.TO_BOARD)
        window = widest_window(self.buffer_bytes) if self.flows else self.buffer_bytes
        # The board answers each frame, and on credit also each quarter buffer that it has used.
        answers = 1 / self.longest + (0 if self.flows else 4 / self.buffer_bytes)
        return self._carrying(count, self.longest, framing, answers, window, board_seconds)

    def receiving(self, count: int, board_seconds: float) -> float:
        framing = _FRAMING + frames.header_bytes(frames.TO_HOST)
        each_tick = self.bytes_per_second * TICK
        answers = min(1 / each_tick, 4 / self.buffer_bytes)
        window = self.buffer_bytes * (frames.BUFFERS_AHEAD if self.flows else 1)
        return self._carrying(count, frames.MAX_PAYLOAD, framing, answers, window, board_seconds)

    def _carrying(
        self, count: int, longest: int, framing: int, answers: float, window: int, each: float
    ) -> float:
        """`answers` is how many packets go the other way for each byte, which takes `each`."""

        def unhindered(part: int) -> float:
            on_line = (part + framing * ceil(part / longest)) * _ESCAPED
            slots = on_line
            if self.packets:
                slots = (ceil(on_line / self.packet_bytes) + answers * part) * self.packet_bytes
            return max(slots / self.bytes_per_second, on_line * each)

        # No more than a window is on its way until the other end has answered.
        windows, rest = divmod(max(0, count - 1), window)
        round_trip = (1 + self.turnaround) * TICK
        return max(unhindered(count), windows * round_trip + unhindered(rest + 1))
