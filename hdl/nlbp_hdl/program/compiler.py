"""From a network and its rates to the passes that run it, learn, and move its weights."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from ..config import CoreConfig
from ..core.passes import (
    Destination,
    Field,
    Mode,
    Operand,
    Order,
    Pass,
    Source,
    Stamp,
    Sum,
    Then,
    Update,
    WeightSource,
)
from ..formats import BATCH_SHIFTS
from ..job import Coefficient, Learning, Shrink, Topology
from ..layers import Matrix, in_lanes
from .layout import Layout
from .schedule import schedule


class Inputs(NamedTuple):
    """The shape of the patterns' inputs."""

    #: Values per pattern, and whether each names its column.
    length: int
    indexed: bool = False
    #: A column is always at the same place in a pattern.
    aligned: bool = True
    #: For a window of letters, the symbols to a place.
    alphabet: int = 0


class Compiler:
    def __init__(self, config: CoreConfig, topology: Topology) -> None:
        self.config, self.topology = config, topology
        self.layout = Layout(topology, config.lanes)
        self._into = [matrix for matrix in topology.matrices if not matrix.recurrent]
        self._within = {matrix.layer: matrix for matrix in topology.matrices if matrix.recurrent}
        self._output = len(topology) - 1
        self._one = config.formats.step.one

    def predict(self, inputs: Inputs) -> list[Pass]:
        return self._program([*self._forward(inputs, Destination.EMIT)], inputs)

    def train(self, inputs: Inputs, learning: Learning) -> list[Pass]:
        return self._program(self._training(inputs, learning), inputs)

    def predict_and_train(self, inputs: Inputs, learning: Learning) -> list[Pass]:
        """Emit a pattern's outputs, then learn it. Only the output's last pass is run twice."""
        *shared, emit = self._forward(inputs, Destination.EMIT)
        return self._program(
            [*shared, emit, *self._training(inputs, learning)[len(shared) :]], inputs
        )

    def longest_program(self, inputs: Inputs, learning: Learning) -> int:
        """The passes that training with a flush takes, or writing the weights."""
        return 1 + max(len(self._training(inputs, learning)), len([*self._every_weight()]))

    def _training(self, inputs: Inputs, learning: Learning) -> list[Pass]:
        lazy = self.is_lazy(learning)
        passes = [*self._forward(inputs, Destination.JUDGE), *self._backward(inputs, learning)]
        if lazy:
            catch_up = self._release(self._into[0], learning, Stamp.NOW)
            passes.insert(0, self._from_inputs(catch_up, inputs))
        releases = [
            self._release(matrix, learning)
            for matrix in self.topology.matrices[lazy:]
            if learning.pending and not learning.layers[matrix.layer].frozen
        ]
        if releases and learning.batch > 1:
            passes[-1] = replace(passes[-1], then=Then.FINISH_UNLESS_BATCH_ENDS)
        return passes + releases

    @staticmethod
    def is_lazy(learning: Learning) -> bool:
        return learning.lazy and not learning.layers[0].frozen

    def flush(self, learning: Learning) -> list[Pass]:
        """Bring every lazy row up to date, at the end of an epoch."""
        return self._program([self._release(self._into[0], learning, Stamp.ZERO)])

    def shrink(self, shrinks: Sequence[Shrink], stochastic: bool) -> list[list[Pass]]:
        """Weight decay, as programs to run in turn. Each is as long as the core holds."""
        passes = [
            one
            for matrix in self.topology.matrices
            if shrinks[matrix.layer].gain
            for one in self._shrink_rows(matrix, shrinks[matrix.layer], stochastic)
        ]
        size = self.config.passes // 2 * 2
        return [self._program(passes[at : at + size]) for at in range(0, len(passes), size)]

    def _shrink_rows(self, matrix: Matrix, shrink: Shrink, stochastic: bool) -> Iterator[Pass]:
        """An update cannot multiply by a weight, so each row is first copied into the units."""
        step, signal = self.config.formats.step, self.config.formats.signal
        gain, rate = shrink.gain * step.one // signal.one, -shrink.rate % (1 << step.width)
        whole = self._sweep(matrix)
        for item in range(whole.bias_item, whole.last_item + 1):
            row = replace(
                whole, row=whole.row + item, last_item=0, bias_item=False, bias_lane=False
            )
            yield replace(row, gain=gain, sum=Sum.LANES)
            yield replace(row, rate=rate, update=Update.ONLINE, stochastic=stochastic)

    def draw(self, bounds: Sequence[int]) -> list[Pass]:
        """Starting weights, within ± each layer's bound."""
        return self._store(
            replace(one, source=Source.RANDOM, rate=bounds[matrix.layer], update=Update.ONLINE)
            for matrix, one in self._every_weight()
        )

    def write(self, velocities: bool = False) -> list[Pass]:
        update = Update.DEFER if velocities else Update.ONLINE
        return self._store(
            replace(one, source=Source.HOST, update=update) for _, one in self._every_weight()
        )

    def stop_momentum(self) -> list[Pass]:
        """Zero every pending change, and forget when each row was used."""
        return self._store(
            self._sweep(matrix, update=Update.DEFER, stamp=Stamp.ZERO if first else Stamp.NONE)
            for matrix in self.topology.matrices
            for first in [matrix == self._into[0]]
        )

    def read(self, velocities: bool = False) -> list[Pass]:
        step, signal = self.config.formats.step, self.config.formats.signal
        # The root drops a step's fraction, so a weight is first multiplied by as much.
        how: dict[str, Any] = {"gain": step.one**2 // signal.one}
        if velocities:
            how = {"weights": WeightSource.ONE, "operand": Operand.VELOCITY}
        return self._program(
            [
                replace(one, sum=Sum.TREE, result=Destination.EMIT_SUM, **how)
                for _, one in self._every_weight()
            ]
        )

    def _program(self, passes: list[Pass], inputs: Inputs | None = None) -> list[Pass]:
        passes[0] = replace(passes[0], takes_pattern=inputs is not None)
        passes[-1] = replace(passes[-1], then=Then.FINISH)
        return schedule(passes, self.config, inputs is None or inputs.aligned)

    def _store(self, passes: Iterator[Pass]) -> list[Pass]:
        """Weights are written as updates from zero, with 1 as every lane's unit."""
        ones = Pass(
            last_fold=max(self.layout.folds(self.layout.across(m)) for m in self.topology.matrices)
            - 1,
            last_lane=self.config.lanes - 1,
            gain=self._one,
            weights=WeightSource.ONE,
            sum=Sum.LANES,
        )
        return self._program(
            [ones, *(replace(one, weights=WeightSource.ZERO, first_lane_unit=0) for one in passes)]
        )

    def _every_weight(self) -> Iterator[tuple[Matrix, Pass]]:
        """One slot per weight, in the order of `nlbp_sim.generators.to_stream`."""
        for matrix in self.topology.matrices:
            one = self._sweep(matrix)
            yield matrix, replace(one, order=Order.BY_LANE, bias_item=False, bias_lane=False)
            if one.bias_lane:
                yield matrix, replace(one, order=Order.BY_ITEM, last_fold=0, lanes=False)

    def _across(self, units: int, **how: Any) -> Pass:
        last_fold, last_lane = divmod(units - 1, self.config.lanes)
        return Pass(last_fold=last_fold, last_lane=last_lane, **how)

    def _sweep(self, matrix: Matrix, **how: Any) -> Pass:
        """A pass over a whole matrix, with the units on both its sides at hand."""
        layout, layer = self.layout, matrix.layer
        bias_item = matrix.broadcast and matrix.has_bias
        below = matrix.source
        lane_layer, serial_layer = (layer, below) if matrix.broadcast else (below, layer)
        first_serial_unit = layout.first_serial_units[serial_layer][0] if serial_layer >= 0 else 1
        one = self._across(
            layout.across(matrix),
            last_item=layout.items(matrix) - 1,
            row=layout.row[matrix],
            stride=layout.items(matrix) % self.config.rows,
            first_lane_unit=layout.first_lane_units[lane_layer][0],
            first_serial_unit=(first_serial_unit - bias_item) % self.config.serial_units,
            bias_item=bias_item,
            bias_lane=matrix.has_bias and not matrix.broadcast,
        )
        return replace(one, **how)

    def _product(self, matrix: Matrix, backward: bool = False, **how: Any) -> Pass:
        """The matrix times the units below it, or its transpose times those above."""
        if matrix.broadcast != backward:
            one = self._sweep(matrix, source=Source.SERIAL, gain=self._one, sum=Sum.LANES)
        else:
            one = self._sweep(matrix, order=Order.BY_ITEM, operand=Operand.UNIT, sum=Sum.TREE)
        return replace(one, **how)

    def _move(self, layer: int, lane: int, serial: int, **how: Any) -> Pass:
        """Carry a layer's values from one side to the other, through a weight of 1."""
        return self._across(
            self.topology[layer].units,
            order=Order.BY_LANE,
            first_lane_unit=self.layout.first_lane_units[layer][lane],
            first_serial_unit=self.layout.first_serial_units[layer][serial],
            weights=WeightSource.ONE,
            **how,
        )

    def _gather(self, layer: int, lane: int = 0, serial: int = 0, **how: Any) -> Pass:
        return self._move(layer, lane, serial, operand=Operand.UNIT, sum=Sum.TREE, **how)

    def _scatter(self, layer: int, lane: int = 0, serial: int = 0, **how: Any) -> Pass:
        return self._move(
            layer, lane, serial, source=Source.SERIAL, gain=self._one, sum=Sum.LANES, **how
        )

    def _revisit(self, layer: int, gain: Coefficient, **how: Any) -> Pass:
        """Scale a layer's serial values, and take them through the serial neuron again."""
        return Pass(
            order=Order.BY_ITEM,
            last_item=self.topology[layer].units - 1,
            first_serial_unit=self.layout.first_serial_units[layer][0],
            source=Source.SERIAL,
            gain=gain.code,
            gain_alternates=gain.alternates,
            weights=WeightSource.ONE,
            sum=Sum.TREE,
            **how,
        )

    def _from_inputs(self, one: Pass, inputs: Inputs) -> Pass:
        source = Source.PAIRS if inputs.indexed else Source.INPUTS
        return replace(one, source=source, last_item=inputs.length)

    def _forward(self, inputs: Inputs, result: Destination) -> Iterator[Pass]:
        hidden: dict[str, Any] = {"mode": Mode.ACTIVATE, "keep": Field.LAST}
        output = hidden | {"output_table": True, "result": result}
        if not self.topology[-1].has_table:
            output["mode"] = Mode.LINEAR
        for layer, matrix in enumerate(self._into):
            if layer == self._output:
                how: dict[str, Any] = {} if in_lanes(layer) else output
            elif layer in self._within:
                how = hidden | {"keep": Field.BASE, "watch": not in_lanes(layer)}
            else:
                how = hidden
            one = self._product(matrix, **how)
            yield one if layer else self._from_inputs(one, inputs)
            if layer in self._within:
                yield from self._relax_activities(layer)
        if in_lanes(self._output):
            yield self._gather(self._output, **output)

    def _relax_activities(self, layer: int) -> Iterator[Pass]:
        """Eq. 1. V ends up on both sides."""
        step = self._product(
            self._within[layer], mode=Mode.ACTIVATE, recall=Field.BASE, keep=Field.LAST
        )
        if in_lanes(layer):
            yield self._gather(layer, watch=True)
            yield from _loop(step, self._gather(layer, watch=True))
        else:
            yield self._scatter(layer)
            yield from _loop(replace(step, watch=True), self._scatter(layer))

    def _backward(self, inputs: Inputs, learning: Learning) -> Iterator[Pass]:
        if learning.lowest_learner > self._output:
            return
        mode = Mode.CENTRAL if learning.central else Mode.DELTA
        delta: dict[str, Any] = {"mode": mode, "recall": Field.LAST}
        if learning.nudged_output:
            yield self._revisit(self._output, learning.layers[-1].gain, output_table=True, **delta)
        if in_lanes(self._output):
            yield self._scatter(self._output)

        for layer in reversed(range(learning.lowest_learner, len(self.topology))):
            matrix, below = self._into[layer], layer - 1
            if layer in self._within and not learning.layers[layer].frozen:
                yield self._learn(self._sweep(self._within[layer]), layer, learning)
            if layer == learning.lowest_learner:
                one = self._learn(self._sweep(matrix), layer, learning)
                yield one if layer else self._from_inputs(one, inputs)
                return
            gain = learning.layers[below].gain
            how: dict[str, Any] = {"watch": not in_lanes(below)} if below in self._within else delta
            if in_lanes(below):
                how = dict(how, gain=gain.code, gain_alternates=gain.alternates)
                yield self._learn(self._product(matrix, backward=True, **how), layer, learning)
            else:
                yield self._learn(self._product(matrix, backward=True), layer, learning)
                yield self._revisit(below, gain, **how)
            if below in self._within:
                yield from self._relax_deltas(below, delta)

    def _relax_deltas(self, layer: int, delta: dict[str, Any]) -> Iterator[Pass]:
        """Eq. 3, from the ε that the layer above has left on the home side."""
        step = self._product(self._within[layer], backward=True, recall=Field.BASE)
        if in_lanes(layer):
            to_delta = self._scatter(layer, serial=1, **delta)
            step = replace(step, first_serial_unit=to_delta.first_serial_unit, watch=True)
            yield self._gather(layer, serial=1, keep=Field.BASE, watch=True)
            yield to_delta
            yield from _loop(step, to_delta)
        else:
            to_delta = self._revisit(layer, Coefficient(self._one), **delta)
            gather = self._gather(layer, lane=1, watch=True)
            yield self._scatter(layer, lane=1, keep=Field.BASE)
            yield to_delta
            yield from _loop(
                replace(step, first_lane_unit=gather.first_lane_unit), gather, to_delta
            )

    def _learn(self, one: Pass, layer: int, learning: Learning) -> Pass:
        """The update is an enable on a backward pass."""
        rates = learning.layers[layer]
        if rates.frozen:
            return one
        return replace(
            one,
            source=Source.SERIAL,
            rate=rates.rate.code,
            rate_alternates=rates.rate.alternates,
            update=Update.DEFER if learning.pending else Update.ONLINE,
            shift=BATCH_SHIFTS.index(rates.shift),
            stochastic=learning.stochastic,
        )

    def _release(self, matrix: Matrix, learning: Learning, stamp: Stamp = Stamp.NONE) -> Pass:
        return self._sweep(
            matrix,
            rate=learning.release if stamp == Stamp.NONE else 0,
            operand=Operand.VELOCITY,
            update=Update.RELEASE,
            stamp=stamp,
            stochastic=learning.stochastic,
        )


def _loop(first: Pass, *rest: Pass) -> list[Pass]:
    last = replace(rest[-1], then=Then.REPEAT_UNTIL_SETTLED)
    return [replace(first, opens_loop=True), *rest[:-1], last]
