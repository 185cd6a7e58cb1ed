"""The cycles that a board would take to learn a run's patterns, without simulating it."""

from nlbp.boards.driver import Driver
from nlbp.boards.driver.feeds import Feed
from nlbp.boards.driver.rehearsal import Rehearsal
from nlbp_hdl.boards import DEFAULT_BAUD, Board
from nlbp_hdl.protocol import Opcode
from nlbp_sim.patterns import Text

from .plan import Plan


def cycles_per_pattern(plan: Plan, board: Board) -> float:
    """In the first epoch. A recurrent network is taken to need all its iterations."""
    run, lessons = plan.run, plan.lessons
    rehearsal = Rehearsal(board, min(DEFAULT_BAUD, board.max_baud))
    driver = Driver(rehearsal.commands, run.network, run.rule)
    feed = Feed(driver.commands, lessons, run.network.sizes[-1])
    if isinstance(lessons, Text) and feed.fits:
        driver.commands.send(Opcode.REPLAY, len(lessons))
    for count, learning in driver.quantiser.stretches(plan.epoch(1).etas, len(lessons)):
        driver.runner.train(feed.inputs, learning, count)
        driver.runner.finish()
    return rehearsal.cycles / len(lessons)
