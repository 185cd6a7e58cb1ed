"""How long a job would take on each board and on this CPU, with no synthesis and no simulation."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from nlbp.boards.backends import Hardware
from nlbp.boards.driver import Driver
from nlbp.boards.driver.feeds import Feed, inputs_of
from nlbp.boards.driver.rehearsal import Rehearsal
from nlbp.runs.rules import Named
from nlbp.tables.series import Windows
from nlbp.training.cycles import cycles_per_pattern
from nlbp.training.pieces import in_pieces
from nlbp.training.plan import Plan, make_plan
from nlbp_hdl.boards import DEFAULT_BAUD, Board, board_names, load_board
from nlbp_hdl.errors import NlbpError
from nlbp_hdl.link.settings import check_link
from nlbp_sim.compiled import FixedModel

from .jobs import job_settings, on_board
from .peers import best_rate

#: The most epochs that are rehearsed, and about the most values to stream. The rest are alike.
_REPLAYED, _STREAMED, _VALUES = 140, 16, 1 << 22
#: About how many connections the CPU is timed on, each counted once for every pattern.
_CPU_WORK = 1 << 28
_FIGURES = "cycles_per_pattern", "core_seconds", "link_seconds", "seconds", "replayed"


def estimate(
    run: Path | str | None = None,
    *,
    link: str = "uart",
    baud: int = DEFAULT_BAUD,
    rule: Named | None = None,
    **options: Any,
) -> dict[str, Any]:
    """What `nlbp estimate --json` prints.

    The job is that of the folder `run`, with any of `train`'s `options` on top. It is set on
    every board, unless the option `board` names one. A run with a rule of one's own needs `rule`.
    """
    link, named = check_link(link), options.pop("board", None)
    names = [named] if named else board_names()
    settings = job_settings(Path(run) if run else None, rule, **options).replace(board=None)
    if not settings.epochs:
        raise NlbpError("there is nothing to estimate with --epochs 0")
    plan = make_plan(settings, Hardware.of(settings))
    boards: dict[str, dict[str, Any]] = {}
    engine = plan.engine
    for name in names:
        title = load_board(name).name
        try:
            job, board = on_board(settings.replace(board=name), link, plan.data)
            engine = job.engine  # delays need an engine only on a board
            boards[title] = {"fits": True, "reason": None} | rehearse(job, board, baud)
        except NlbpError as error:
            boards[title] = {"fits": False, "reason": str(error)} | dict.fromkeys(_FIGURES)

    rate, patterns = _cpu_rate(plan), len(plan.lessons)
    times = {"fixed": settings.epochs * patterns / rate}
    times |= {name: each["seconds"] for name, each in boards.items() if each["fits"]}
    return {
        "network": str(plan.run.network.topology),
        "recurrent": plan.run.network.recurrent,
        "patterns": patterns,
        "epochs": settings.epochs,
        "engine": engine,
        "link": link,
        "boards": boards,
        "fixed": {"patterns_per_second": rate, "seconds": times["fixed"]},
        "best": min(times, key=times.__getitem__),
    }


def rehearse(plan: Plan, board: Board, baud: int) -> dict[str, Any]:
    """The real driver runs the first epochs on a board that only keeps time."""
    run, lessons, epochs = plan.run, plan.lessons, plan.schedule.epochs
    values = len(lessons) * (inputs_of(lessons).length + run.network.sizes[-1])
    rehearsal = Rehearsal(board, baud)
    driver = Driver(rehearsal.commands, run.network, run.rule)
    backend = in_pieces(plan, driver)
    plan.start(backend)
    replayed = Feed(driver.commands, lessons, run.network.sizes[-1]).fits
    tried = min(epochs, _REPLAYED if replayed else min(_STREAMED, max(3, _VALUES // values)))
    schedule = [plan.epoch(number) for number in range(1, tried + 1)]
    schedule[-1] = replace(schedule[-1], then_state=True)
    ends = [rehearsal.finished for _ in backend.train(lessons, schedule)]
    backend.state()
    seconds = rehearsal.seconds
    if epochs > tried:
        # The first epoch sends the patterns, and a series' last one is reported in pieces.
        seconds += (epochs - tried) * (ends[-2] - ends[0]) / (tried - 2)
    each = cycles_per_pattern(plan, board)
    in_core = min(seconds, each * epochs * len(lessons) / board.clock_hz)
    figures = each, in_core, seconds - in_core, seconds, replayed
    return dict(zip(_FIGURES, figures, strict=True))


def _cpu_rate(plan: Plan) -> float:
    run = plan.run
    connections = sum(layer.products for layer in run.network.layers)
    count, lessons = min(max(_CPU_WORK // connections, 64), 1 << 16), plan.lessons
    if isinstance(lessons, Windows) and lessons.targets is not None:
        lessons = replace(lessons, starts=lessons.starts[:count], targets=lessons.targets[:count])
    else:
        lessons = lessons.head(count)
    model = in_pieces(plan, FixedModel(run.network, run.rule, run.formats))
    plan.start(model)
    return best_rate(len(lessons), lambda: list(model.train(lessons, [plan.epoch(1)])), tries=3)
