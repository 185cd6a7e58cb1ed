"""Training speed on NetTalk: the gateware in simulated time, and the CPU by the clock."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import ceil
from pathlib import Path
from typing import Any

from nlbp.backends import Hardware
from nlbp.bitstream import build_bitstream, default_folder, is_current, read_report
from nlbp.bitstream.report import REPORT, BuildReport
from nlbp.driver import Commands, Driver, scheduled_cycles
from nlbp.driver.feeds import inputs_of
from nlbp.link import Link, VirtualLine
from nlbp.link.transports import BITS_PER_BYTE, virtual_device
from nlbp.training.checked import Checked
from nlbp.training.measures import measure
from nlbp.training.plan import Plan, make_plan
from nlbp.training.settings import Settings
from nlbp_hdl.boards import Board, load_board
from nlbp_hdl.config import CoreConfig
from nlbp_sim.backend import Backend, Epoch, State
from nlbp_sim.floating import FloatModel
from nlbp_sim.network import Network
from nlbp_sim.patterns import Text
from nlbp_sim.twin import FixedModel

from .charts import Panel, chart
from .peers import Contender, TunedC, best_rate, library_rates, whole_run_rates

GOAL = 0.98
#: The host sees the line, and answers it, once per USB frame.
_HOST_SECONDS = 1e-3


class _TimedLine(VirtualLine):
    """Bytes take their time on the line, and the board's clock runs while it waits for the host."""

    def __init__(self, board: Board, baud: int) -> None:
        super().__init__(virtual_device(board.core, board.buffer_bytes))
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


def bench(
    board: str = "ulx3s-85f",
    build: Path | None = None,
    data: Path | None = None,
    words: Path | None = None,
    epochs: int = 50,
    plot: Path | None = None,
    note: Callable[[str], None] = lambda text: None,
) -> dict[str, Any]:
    """What `nlbp bench --json` prints. The clock is that of a build of the present sources."""
    description = load_board(board)
    settings = Settings(backend="fixed", board=board, data=data, words=words or 1000, epochs=epochs)
    plan = make_plan(settings, Hardware("fixed", board))
    report = _current_build(description, build or default_folder(description.name), note)
    run, text = plan.run, plan.data.train
    assert isinstance(text, Text)
    schedule = [plan.epoch(number) for number in range(1, epochs + 1)]

    note("timing the CPU")
    fixed, tuned = FixedModel(run.network, run.rule, run.formats), TunedC(run.network, text)

    def train_fixed(epoch: Epoch) -> None:
        next(fixed.train(text, [epoch]))

    trainers = {
        "tuned C": Contender(tuned.restart, tuned.train),
        "nlbp fixed": Contender(partial(plan.start, fixed), train_fixed),
    }
    plan.start(fixed)
    goals = {
        "nlbp": _epochs_to_goal(plan, schedule, train_fixed, fixed.state, fixed),
        "float": _epochs_to_goal(
            plan, schedule, tuned.train, tuned.state, FloatModel(run.network, run.rule)
        ),
    }
    peers = library_rates(run.network, text) | whole_run_rates(trainers, schedule, len(text))
    with Hardware("rtl") as hardware:
        virtual = hardware.open(replace(run, formats=CoreConfig().formats), inputs_of(text))
        plan.start(virtual)
        peers["nlbp virtual board"] = best_rate(
            len(text), lambda: list(virtual.train(text, schedule[:1])), tries=2
        )

    note(f"simulating {description.name}, with its link")
    per_pattern, seconds = _simulate(plan, schedule, description, report.baud)
    core_rate, whole_rate = description.clock_hz / per_pattern, epochs * len(text) / seconds
    rates = peers | {"nlbp core": core_rate, "nlbp end to end": whole_rate}
    _, hidden, outputs = run.network.sizes
    updates = {
        "dense_equivalent": sum(m.units * m.columns for m in run.network.topology.matrices),
        "really_done": (text.window + 1) * hidden + (hidden + 1) * outputs,
    }
    needed = {name: goals["nlbp" if name.startswith("nlbp") else "float"] for name in rates}
    if plot:
        _plot(plan, description, plot)
    return {
        "board": description.name,
        "patterns": len(text),
        "epochs": epochs,
        "cycles_per_pattern": per_pattern,
        "clock_mhz": report.clock_mhz,
        "fmax_mhz": report.fmax_mhz,
        "baud": report.baud,
        "patterns_per_second": core_rate,
        "end_to_end_patterns_per_second": whole_rate,
        "end_to_end_seconds": seconds,
        "peers": peers,
        "updates_per_pattern": updates,
        "connection_updates_per_second": {
            name: count * core_rate for name, count in updates.items()
        },
        "epochs_to_98": goals,
        "seconds_to_98": {name: n and n * len(text) / rates[name] for name, n in needed.items()},
    }


def table(figures: dict[str, Any]) -> str:
    rates = figures["peers"] | {
        "nlbp core": figures["patterns_per_second"],
        "nlbp end to end": figures["end_to_end_patterns_per_second"],
    }
    dense, real = figures["updates_per_pattern"].values()
    lines = [f"{'':20}{'patterns/s':>12}{'dense MCUPS':>13}{'real MCUPS':>12}{'s to 98%':>10}"]
    for name, rate in rates.items():
        seconds = figures["seconds_to_98"][name]
        goal = f"{seconds:.3g}" if seconds else "never"
        updates = f"{rate * dense / 1e6:13,.0f}{rate * real / 1e6:12,.0f}"
        lines.append(f"{name:20}{rate:12,.0f}{updates}{goal:>10}")
    footer = (
        "\n{board}: {cycles_per_pattern:.2f} simulated cycles per pattern at {clock_mhz:.4g} MHz, "
        "which met timing after routing ({fmax_mhz} MHz), and {baud:,} baud. No physical board ran."
    )
    return "\n".join([*lines, footer.format(**figures)])


def _current_build(board: Board, folder: Path, note: Callable[[str], None]) -> BuildReport:
    if (folder / REPORT).exists() and is_current(report := read_report(folder), board):
        return report
    note(f"{folder} holds no build of the present sources, so making one")
    return build_bitstream(board, folder)


def _epochs_to_goal(
    plan: Plan,
    schedule: list[Epoch],
    train: Callable[[Epoch], Any],
    state: Callable[[], State],
    judge: Backend,
) -> int | None:
    for number, epoch in enumerate(schedule, 1):
        train(epoch)
        judge.load(state())
        if (measure(plan.run, judge, plan.data.train).accuracy or 0) >= GOAL:
            return number
    return None


def _simulate(plan: Plan, schedule: list[Epoch], board: Board, baud: int) -> tuple[float, float]:
    """Cycles per pattern, and the seconds from opening the link to having the weights back."""
    run, line = plan.run, _TimedLine(board, baud)
    driver = Driver(Commands(Link(line)), run.network, run.rule)
    checked = Checked(driver, FixedModel(run.network, run.rule, run.formats))
    plan.start(checked)
    worked = sum(report.cycles or 0 for report in checked.train(plan.data.train, schedule))
    checked.state()
    driver.close()
    return worked / len(schedule) / len(plan.data.train), line.cycles / board.clock_hz


def _plot(plan: Plan, board: Board, path: Path) -> None:
    network, text, core = plan.run.network, plan.data.train, board.core
    assert isinstance(text, Text)
    label, y = f"the core at {board.clock_hz / 1e6:.4g} MHz", "patterns_per_second"

    def row(sized: Network, lanes: int) -> dict[str, Any]:
        # The memories are taken to be deep enough.
        config = replace(core, lanes=lanes, rows=1 << 16, lane_units=1024)
        rate = board.clock_hz / scheduled_cycles(config, sized, plan.run.rule, inputs_of(text))
        return {"label": label, "lanes": lanes, "hidden_units": sized.sizes[1], y: rate}

    by_lanes = [row(network, lanes) for lanes in (4, 8, 16, 20, 40, 80, 160)]
    by_size = []
    for hidden in 16, 48, 80, 160, 320, 640:
        sized = replace(network, sizes=(network.sizes[0], hidden, network.sizes[2]))
        tuned, epoch = TunedC(sized, text), Epoch(0, 1, sized.per_layer(0.05))
        rate = best_rate(len(text), partial(tuned.train, epoch), tries=10)
        by_size += [row(sized, core.lanes), {"label": "tuned C", "hidden_units": hidden, y: rate}]
    chart(
        path,
        [
            Panel(by_lanes, "lanes", y, ["label"], str(network.topology), log_y=True),
            Panel(by_size, "hidden_units", y, ["label"], f"{core.lanes} lanes", log_y=True),
        ],
    )
