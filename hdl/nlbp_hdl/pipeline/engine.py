"""The cascade behind the ports of the programmable core, so that the same commands drive it."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import wiring

from ..protocol import Task
from ..shared.bus import Load
from ..shared.memories import ResultQueue
from ..shared.ports import engine_ports
from ..shared.registers import echo, register, shape
from .cascade import Cascade, patience
from .config import PipelineConfig
from .counting import Counter, Tally
from .queues import BACKLOG_LATENCY
from .steward import Steward

_OPEN = Task.OPEN_TRAIN, Task.OPEN_PREDICT, Task.OPEN_PREDICT_AND_TRAIN
_LABELLED = Task.TRAIN, Task.OPEN_TRAIN, Task.OPEN_PREDICT_AND_TRAIN
_PREDICTING = Task.PREDICT, Task.OPEN_PREDICT, Task.OPEN_PREDICT_AND_TRAIN
_STEWARDS = Task.DRAW, Task.WRITE, Task.READ


class PipelineCore(wiring.Component):
    """`start` has a `Task` as its entry, and the number of patterns. Other ports are as in `Core`.

    A run ends with sweeps that finish its patterns, so none is in flight once `busy` falls.
    An open task's run ends once its patterns are judged, and only another or FINISH may follow it.
    A prediction has a word for every lane of every beat, the spare ones too.
    """

    def __init__(self, config: PipelineConfig) -> None:
        self._config, self._cascade = config, Cascade(config)
        own = self._cascade.signature.members
        super().__init__(engine_ports(config.formats, inputs=own["inputs"], targets=own["targets"]))

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config = self._config
        m.submodules.cascade = cascade = self._cascade
        m.submodules.steward = steward = Steward(config)
        m.submodules.queue = queue = ResultQueue(shape(config.formats.step))
        for outer, inner in zip(steward.holders, cascade.holders, strict=True):
            wiring.connect(m, outer, inner)
        wiring.connect(m, wiring.flipped(self.words), steward.words)
        wiring.connect(m, wiring.flipped(self.targets), cascade.targets)
        wiring.connect(m, queue.o, wiring.flipped(self.results))

        starts = self.start.valid & self.start.ready
        task = Signal(Task, reset_less=True)
        started = echo(m, starts, 1, "started")
        left, is_open, stays_open = Signal.like(self.start.payload.count), Signal(), Signal()
        with m.If(starts):
            m.d.sync += [task.eq(self.start.payload.entry), left.eq(self.start.payload.count)]
        with m.If(started):
            m.d.sync += [
                is_open.eq(task.matches(*_LABELLED, *_PREDICTING)),
                stays_open.eq(task.matches(*_OPEN)),
            ]
        with m.If(cascade.admitted):
            m.d.sync += [left.eq(left - 1), is_open.eq(left != 1)]
        load = Load(register(m, self.load, "load"))
        # An open task's patterns stay in flight while the host is slow, and that is no work.
        counts_waits = self.count_waits & ~stays_open
        m.d.comb += [
            self.start.ready.eq(~self.busy),
            cascade.inputs.valid.eq(self.inputs.valid & is_open),
            cascade.inputs.payload.eq(self.inputs.payload),
            self.inputs.ready.eq(cascade.inputs.ready & is_open),
            cascade.closed.eq(~is_open & ~stays_open),
            cascade.labelled.eq(register(m, task.matches(*_LABELLED), "labelled")),
            cascade.clear.eq(self.clear),
            cascade.counts.eq(Mux(counts_waits, is_open | cascade.pending, cascade.working)),
            self.counters.eq(cascade.counters),
            *(part.load.eq(load) for part in (cascade, steward)),
            steward.task.eq(task),
            steward.start.eq(started & task.matches(*_STEWARDS)),
            steward.room.eq(queue.room),
        ]
        self._results(m, steward, queue, register(m, task.matches(*_PREDICTING), "predicts"))

        calm = Signal(range(patience(config) + 1))
        stirs = started | cascade.admitted | cascade.moving | cascade.judged | steward.moved
        with m.If(echo(m, stirs, 1, "stirred")):
            m.d.sync += calm.eq(patience(config))
        with m.Elif(calm != 0):
            m.d.sync += calm.eq(calm - 1)
        stirring = starts | started | echo(m, started, 1, "begun") | (calm != 0)
        unfinished = Mux(stays_open, self._unjudged(m), cascade.pending)
        m.d.sync += [
            self.busy.eq(stirring | is_open | unfinished | steward.working | queue.o.valid),
            self.starved.eq(~stirring & ~queue.o.valid),
        ]
        return m

    def _unjudged(self, m: Module) -> Signal:
        """Whether a pattern is yet to be judged. Its targets may be long in coming."""
        config, cascade = self._config, self._cascade
        beat = Counter(
            m, "judged_beat", config.layers[-1].beats, echo(m, cascade.judged, 1, "judged")
        )
        # Those that wait for their first sweep, and those that have had it.
        most = config.input_capacity(0) + config.delays[0] + 1
        # It must rise as `is_open` falls. A cycle without `busy` would end a group of results.
        return Tally(m, "unjudged", most, cascade.admitted, beat.wraps).any

    def _results(self, m: Module, steward: Steward, queue: ResultQueue, predicts: Signal) -> None:
        """Weights as they are read, and predictions a lane at a time."""
        cascade, lanes = self._cascade, self._config.output_lanes
        held = Signal.like(cascade.predictions.payload, reset_less=True)
        turns = Signal(lanes)
        m.d.sync += [held.eq(held.as_value() >> len(held[0])), turns.eq(turns >> 1)]
        with m.If(cascade.predictions.valid & predicts):
            m.d.sync += [held.eq(cascade.predictions.payload), turns.eq(-1)]
        resting = Signal(lanes + BACKLOG_LATENCY)
        m.d.sync += resting.eq(Mux(cascade.judged, -1, resting >> 1))
        m.d.sync += [
            cascade.room.eq(~predicts | queue.room & ~cascade.judged & ~resting[0]),
            queue.push.eq(turns[0] | steward.read.valid),
            queue.word.eq(Mux(turns[0], held[0], steward.read.payload)),
        ]
