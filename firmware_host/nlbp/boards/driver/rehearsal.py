"""A board that learns nothing, and only keeps the time that a real one would take."""

from collections import deque
from typing import NamedTuple

from amaranth.utils import ceil_log2

from nlbp.boards.link.hosts import TICK, Host
from nlbp_hdl.boards import Board
from nlbp_hdl.pipeline.config import PipelineConfig
from nlbp_hdl.pipeline.layer_config import folds
from nlbp_hdl.protocol import CARRIES, HEADER, Carriage, Opcode, Packing, Region

from ..engines import engine_of
from ..engines.commands import Commands
from ..engines.durations import Duration

#: The cycles in which a device takes or gives a byte, by whether its CRC is a quick one.
_BYTE_CYCLES = {False: 11, True: 4}
#: The cycles in which it unpacks a value.
_UNPACKING_CYCLES = 2
#: A link opens with two exchanges, unless it takes the first command along.
_OPENING_BYTES = 1, 1
_FEEDS = Opcode.VALUES, Opcode.WINDOWS, Opcode.WEIGHTS


class _Command(NamedTuple):
    opcode: int
    size: int
    run: Duration | None


class Rehearsal:
    """A `Channel` that answers zeros. Give its `commands` to a `Driver`, and read off the time."""

    def __init__(self, board: Board, baud: int) -> None:
        self._host, self._cycle = Host.of(board, baud), 1 / board.clock_hz
        self._engine = engine_of(board.engine)
        self._byte = _BYTE_CYCLES[board.engine.quick_crc] * self._cycle
        #: The host's clock, and the cycles that the engine has counted.
        self.seconds = self.cycles = 0.0
        #: When the last reply that was read had been made.
        self.finished = 0.0
        # When the line to the board, the engine and the line back are free.
        self._sent = self._done = self._answered = 0.0
        self._unsent: list[_Command] = []
        #: When each reply begins to be made, and ends.
        self._replies: deque[tuple[float, float]] = deque()
        self._identity, self._tries, self._pattern_seconds = b"", 0.0, 0.0
        for size in () if self._host.flows else _OPENING_BYTES:
            self._unsent.append(_Command(Opcode.REPORT, size, None))
            self.read(size)
        self.commands = Commands(self)

    def write(self, data: bytes) -> None:
        opcode, _, address, count = HEADER.unpack_from(data)
        run = None
        if opcode == Opcode.RUN:
            run = self._engine.duration(self.commands, count, address, self._tries)
            self.cycles += run.working
            if run.takes_patterns and self.commands.carriage == Carriage.PACKED:
                values = self.commands.word(Region.PACKING, Packing.LAST_FIELD) + 1
                run = run._replace(whole=max(run.whole, _UNPACKING_CYCLES * values * count))
        elif opcode in (Opcode.REPLAY, Opcode.VALUES, Opcode.WINDOWS):
            replayed = count * (opcode == Opcode.REPLAY)
            self._tries = (1 << ceil_log2(replayed)) / replayed if replayed else 0.0
        self._unsent.append(_Command(opcode, len(data), run))
        if opcode == Opcode.IDENTIFY:
            self._identity = self._engine.identity(more=address == 1)
            if address == 1 and isinstance(self._engine.config, PipelineConfig):
                self._identity = bytes([self._identity[0] ^ CARRIES]) + self._identity[1:]
            self._await(len(self._identity))

    def read(self, count: int) -> bytes:
        if self._identity:
            data, self._identity = self._identity[:count], self._identity[count:]
            return data
        self._await(count)
        return bytes(count)

    def close(self) -> None:
        pass

    def _await(self, count: int) -> None:
        self._send()
        begins, ends = self._replies.popleft()
        carried = max(begins, self._answered) + self._host.receiving(count, self._byte)
        self.finished, self._answered = ends, max(carried, ends)
        self.seconds = max(self.seconds, self._host.seen(self._answered))

    def _send(self) -> None:
        """All that has been written leaves together. A frame counts only once it is whole."""
        host, longest = self._host, self._host.longest
        start = max(self._sent, self.seconds + host.turnaround * TICK)
        total, offset = sum(command.size for command in self._unsent), 0

        def arrival(place: int) -> float:
            return start + host.sending(min(total, folds(place, longest) * longest), self._byte)

        for opcode, size, run in self._unsent:
            begins = max(self._done, arrival(offset + HEADER.size))
            offset += size
            in_last_frame = min(size, (offset - 1) % longest + 1)
            if opcode in _FEEDS and self._pattern_seconds:
                # The RUN before it has been counted, as if its patterns were there.
                self._done = max(
                    self._done, arrival(offset) + in_last_frame * self._pattern_seconds
                )
                continue
            self._pattern_seconds = 0.0
            self._done = max(begins + size * self._byte, arrival(offset))
            if run:
                self._done += run.whole * self._cycle
                if run.takes_patterns:
                    self._pattern_seconds = run.whole * self._cycle / max(1, total - offset)
            if opcode in (Opcode.IDENTIFY, Opcode.REPORT) or (run and run.replies):
                self._replies.append((begins, self._done))
        if self._unsent:
            self._sent = arrival(total)
        self._unsent.clear()
