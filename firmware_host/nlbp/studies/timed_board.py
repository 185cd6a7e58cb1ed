"""A whole run on a simulated board, with the time that its link takes."""

from math import ceil

from nlbp.driver import Commands, Driver
from nlbp.link import Link, VirtualLine
from nlbp.link.transports import BITS_PER_BYTE, virtual_device
from nlbp.training.checked import Checked
from nlbp.training.plan import Plan
from nlbp_hdl.boards import Board
from nlbp_sim.backend import Epoch
from nlbp_sim.twin import FixedModel

#: The host sees the line, and answers it, once per USB frame.
_HOST_SECONDS = 1e-3


class _TimedLine(VirtualLine):
    """Bytes take their time on the line, and the board's clock runs while it waits for the host."""

    def __init__(self, board: Board, baud: int) -> None:
        super().__init__(virtual_device(board.engine, board.buffer_bytes))
        self.board.pace(ceil(board.clock_hz * BITS_PER_BYTE / baud))
        self._slice = round(board.clock_hz * _HOST_SECONDS)
        self.cycles = 0

    def receive(self) -> bytes:
        data = b""
        while not data:
            data = self.board.run(self._slice)
            self.cycles += self._slice
            if self.board.idle:
                break
        return data


def simulate(plan: Plan, schedule: list[Epoch], board: Board, baud: int) -> tuple[float, float]:
    """Cycles per pattern, and the seconds from opening the link to having the weights back."""
    run, line = plan.run, _TimedLine(board, baud)
    driver = Driver(Commands(Link(line)), run.network, run.rule)
    checked = Checked(driver, FixedModel(run.network, run.rule, run.formats))
    plan.start(checked)
    worked = sum(report.cycles or 0 for report in checked.train(plan.lessons, schedule))
    checked.state()
    driver.close()
    return worked / len(schedule) / len(plan.lessons), line.cycles / board.clock_hz
