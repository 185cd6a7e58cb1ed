"""How an engine's rate goes with its size, and with the network's."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from nlbp.boards.driver.feeds import inputs_of
from nlbp.boards.engines.planning import plan_for
from nlbp.boards.engines.programmable import scheduled_cycles
from nlbp.training.plan import Plan
from nlbp_hdl.boards import Board
from nlbp_hdl.config import CoreConfig
from nlbp_hdl.errors import NlbpError
from nlbp_hdl.pipeline.config import PipelineConfig
from nlbp_hdl.pipeline.cost import pipeline_cost
from nlbp_sim.backend import Epoch
from nlbp_sim.network import Network
from nlbp_sim.patterns import Text

from .charts import Panel, chart
from .peers import best_rate, c_peers

_RATE = "patterns_per_second"
_HIDDEN = 16, 48, 80, 160, 320, 640
Row = dict[str, Any]


def plot_speed(plan: Plan, text: Text, board: Board, path: Path, overwrite: bool = False) -> None:
    network, engine = plan.run.network, board.engine
    sized = [replace(network, sizes=(text.inputs, each, network.sizes[2])) for each in _HIDDEN]
    if isinstance(engine, CoreConfig):
        size, title = "lanes", f"{engine.lanes} lanes"
        by_size = [_core(plan, board, network, lanes) for lanes in (4, 8, 16, 20, 40, 80, 160)]
        by_network = [_core(plan, board, each, engine.lanes) for each in sized]
    else:
        size, title = "multipliers", f"the fastest that fits {board.name}"
        by_size = _pipelines(board, engine, [network], [engine.period << n for n in range(5)])
        by_network = _pipelines(board, engine, sized, [None])
    for each in sized:
        epoch = Epoch(0, 1, each.per_layer(0.05))
        for name, peer in c_peers(each, text).items():
            rate = best_rate(len(text), partial(peer.train, epoch), tries=10)
            by_network.append({"label": name, "hidden_units": each.sizes[1], _RATE: rate})
    chart(
        path,
        [
            Panel(by_size, size, _RATE, ["label"], str(network.topology), log_y=True),
            Panel(by_network, "hidden_units", _RATE, ["label"], title, log_y=True),
        ],
        overwrite,
    )


def _row(board: Board, name: str, network: Network, cycles: int) -> Row:
    label = f"the {name} at {board.clock_hz / 1e6:.4g} MHz"
    return {"label": label, "hidden_units": network.sizes[1], _RATE: board.clock_hz / cycles}


def _core(plan: Plan, board: Board, network: Network, lanes: int) -> Row:
    # The memories are taken to be deep enough.
    config = replace(board.core, lanes=lanes, rows=1 << 16, lane_units=1024)
    cycles = scheduled_cycles(config, network, plan.run.rule, inputs_of(plan.data.train))
    return _row(board, "core", network, cycles) | {"lanes": lanes}


def _pipelines(
    board: Board, like: PipelineConfig, networks: list[Network], paces: list[Any]
) -> list[Row]:
    rows = []
    for network in networks:
        for cycles in paces:
            try:
                config = plan_for(replace(like.job, topology=network.topology), board, cycles)
            except NlbpError:
                continue  # it does not fit, so the curve ends
            multipliers = pipeline_cost(config, board.buffer_bytes).multipliers
            rows.append(
                _row(board, "pipeline", network, config.period) | {"multipliers": multipliers}
            )
    return rows
