"""A whole run on a simulated board, with the time that its link takes."""

from collections import deque
from math import ceil

from nlbp.boards.driver import Commands, Driver
from nlbp.boards.link import Link, VirtualLine
from nlbp.boards.link.hosts import TICK, Host
from nlbp.boards.link.transports import virtual_device
from nlbp.training.checked import Checked
from nlbp.training.pieces import in_pieces
from nlbp.training.plan import Plan
from nlbp_hdl.boards import Board
from nlbp_sim.backend import Epoch
from nlbp_sim.compiled import FixedModel


class TimedUart(VirtualLine):
    """Bytes take their time on the line, and the board's clock runs while it waits for the host."""

    def __init__(self, board: Board, host: Host) -> None:
        super().__init__(virtual_device(board.engine, board.buffer_bytes, has_usb=board.builds_usb))
        self.board.pace(ceil(board.clock_hz / host.bytes_per_second))
        self._tick_cycles = round(board.clock_hz * TICK)
        self.ticks = 0

    def receive(self) -> bytes:
        while True:
            data = self._tick()
            self.ticks += 1
            if data or self._is_idle():
                return data

    def _tick(self) -> bytes:
        return self.board.run(self._tick_cycles)

    def _is_idle(self) -> bool:
        return self.board.idle


class TimedUsb(TimedUart):
    """A tick has the host's number of packets. The two directions take them in turn."""

    is_usb = True

    def __init__(self, board: Board, host: Host) -> None:
        super().__init__(board, host)
        # Between the USB port and the device, a byte takes a cycle of the port's clock.
        self.board.pace(ceil(board.clock_hz / board.clocks_hz["usb"]))
        self._host, self._given, self._sent_last = host, bytearray(), False
        #: Each with the first tick in which it may go.
        self._packets: deque[tuple[int, bytes]] = deque()

    def send(self, data: bytes) -> None:
        size, due = self._host.packet_bytes, self.ticks + self._host.turnaround
        self._packets += ((due, data[at : at + size]) for at in range(0, len(data), size))

    def _tick(self) -> bytes:
        size, taken = self._host.packet_bytes, bytearray()
        for _ in range(self._host.packets):
            is_due = bool(self._packets) and self._packets[0][0] <= self.ticks
            sends = self._sent_last = is_due and not (self._sent_last and self._given)
            if not sends:
                taken += self._given[:size]
                del self._given[:size]
            self._given += self.board.run(self._tick_cycles // self._host.packets)
            # The port holds two packets, and a refused one has used the bus all the same.
            if sends and self.board.backlog < size:
                self.board.write(self._packets.popleft()[1])
        return bytes(taken)

    def _is_idle(self) -> bool:
        return self.board.idle and not self._packets and not self._given


def simulate(plan: Plan, schedule: list[Epoch], board: Board, baud: int) -> tuple[float, float]:
    """Cycles per pattern, and the seconds from opening the link to having the weights back."""
    run, host = plan.run, Host.of(board, baud)
    line = (TimedUsb if host.packets else TimedUart)(board, host)
    driver = Driver(Commands(Link(line)), run.network, run.rule)
    model = FixedModel(run.network, run.rule, run.formats)
    checked = Checked(in_pieces(plan, driver), in_pieces(plan, model))
    plan.start(checked)
    worked = sum(report.cycles or 0 for report in checked.train(plan.lessons, schedule))
    checked.state()
    driver.close()
    return worked / len(schedule) / len(plan.lessons), line.ticks * TICK
