"""A core that is sized for one trained network, and holds it at start-up."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from nlbp.driver.fit import needs
from nlbp.runs.run import Run
from nlbp.training.plan import rates_of
from nlbp_hdl.config import CoreConfig
from nlbp_hdl.core.bus import Image
from nlbp_hdl.formats import Integers
from nlbp_hdl.ip import Preset
from nlbp_hdl.program.compiler import Compiler, Inputs
from nlbp_hdl.program.layout import Layout
from nlbp_hdl.program.passes import Pass, Then, encode
from nlbp_hdl.protocol import Region
from nlbp_sim.generators import key, xorshift
from nlbp_sim.quantise import Quantiser
from nlbp_sim.rule import Rule

#: Signs and rounding noise follow from this.
NOISE_KEY = key(0, "field")


def field_rule(run: Run) -> Rule:
    """In the field, each labelled sample is learned at once, and no host orders any decay."""
    return replace(run.rule, momentum=0.0, batch=1, delays=(), error_levels=(), weight_decay=0.0)


def make_preset(run: Run, lanes: int = 4, etas: Sequence[float] | None = None) -> Preset:
    """`etas` are the layers' rates. By default they are those of the run's last epoch."""
    network, rule, topology = run.network, field_rule(run), run.network.topology
    inputs = Inputs(network.sizes[0])
    depths: dict[str, Any] = {
        name: max(2, depth) for name, depth in needs(lanes, network, rule, inputs).items()
    }
    depths.update(pending_rows=0, passes=CoreConfig.passes)
    config = CoreConfig(
        run.formats,
        lanes=lanes,
        lanes_per_table=2 - lanes % 2,
        **depths,
        letters=0,
        recurrent=network.recurrent,
        stochastic=rule.rounding == "stochastic",
        backprop=rule.kind == "backprop",
    )
    quantiser, compiler = Quantiser(network, rule, run.formats), Compiler(config, topology)
    predict = compiler.predict(inputs)
    learn = compiler.predict_and_train(inputs, quantiser.learning(etas or rates_of(run), 1))
    config = replace(config, passes=max(8, len(predict + learn)))
    words = encode(config, predict + learn)
    image = Image(
        registers={
            "random": int(xorshift(NOISE_KEY, 1)[0]),
            "tolerance": quantiser.tolerance,
            "iterations": network.iterations - 1,
        },
        regions={
            Region.PROGRAM: [words.get(address, 0) for address in range(max(words) + 1)],
            Region.HIDDEN_TABLE: quantiser.table(network.activation).ravel().tolist(),
            Region.OUTPUT_TABLE: quantiser.table(network.output or network.activation)
            .ravel()
            .tolist(),
        },
        weights=_lanes(config, compiler.layout, quantiser.codes(run.state)[0]),
    )
    worst = _unrolled(predict, network.iterations)
    return Preset(config, image, network.sizes[0], network.sizes[-1], len(predict), (*worst,))


def _unrolled(passes: list[Pass], iterations: int) -> list[Pass]:
    run: list[Pass] = []
    for one in passes:
        if one.opens_loop:
            opened = len(run)
        run.append(one)
        if one.then == Then.REPEAT_UNTIL_SETTLED:
            run += run[opened:] * (iterations - 1)
    return run


def _lanes(config: CoreConfig, layout: Layout, codes: list[Integers]) -> list[list[int]]:
    rows = np.zeros((config.rows, config.lanes), dtype=np.int64)
    biases = np.zeros(config.serial_units, dtype=np.int64)
    for matrix, weights in zip(layout.topology.matrices, codes, strict=True):
        by_item = weights.T if matrix.broadcast else weights[:, matrix.has_bias :]
        if matrix.has_bias and not matrix.broadcast:
            first = layout.serial_slots[matrix.layer][0]
            biases[first : first + matrix.units] = weights[:, 0]
        for fold in range(layout.folds(by_item.shape[1])):
            part = by_item[:, fold * config.lanes : (fold + 1) * config.lanes]
            first = layout.row[matrix] + fold * len(part)
            rows[first : first + len(part), : part.shape[1]] = part
    return [*rows.T.tolist(), biases.tolist()]
