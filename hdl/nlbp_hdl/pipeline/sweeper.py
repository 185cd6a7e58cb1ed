"""Decides when a layer sweeps, and which parts of a sweep it makes."""

from typing import Any

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ..shared.registers import echo, register
from .counting import Counter, Tally
from .error_queue import error_layout
from .layer_config import LayerConfig

#: admitted: a pattern has entered the pipeline. closed: no more will, so finish those in flight.
Intake = data.StructLayout({"admitted": 1, "closed": 1})
#: pending: patterns are in flight. sweeping: a block is under way. waiting: a δ is late.
Progress = data.StructLayout({"pending": 1, "sweeping": 1, "waiting": 1})


def block_layout(layer: LayerConfig) -> data.StructLayout:
    """One block of a sweep. The column folds run inside the row folds.

    Where errors are queued, a row fold is passed over again for each further `error`. Only its
    first pass is `valid`, but each `serves` one. The first of a sweep `opens` the backward sums.
    A layer that skips updates says whether a sweep that learns `changes` any weight.
    """
    queued = {"serves": 1, "opens": 1, "error": error_layout(layer)} if layer.gather else {}
    return data.StructLayout(
        {
            "valid": 1,
            "forward": 1,
            "learns": 1,
            "row_fold": range(layer.row_folds),
            "column_fold": range(layer.column_folds),
            "last_row": 1,
            "last_column": 1,
            **queued,
            **({"changes": 1} if layer.skips_updates else {}),
        }
    )


def _walk(
    m: Module, layer: LayerConfig, sweeping: Any, moves_on: Any = 1
) -> tuple[Counter, Counter, Counter]:
    """A block's turn, column fold and row fold. A row fold idles first, and so ends on time."""
    if idle := layer.fold_cycles - layer.column_folds * layer.pace:
        sweeping &= Counter(m, "fold_cycle", layer.fold_cycles, sweeping).value >= idle
    turn = Counter(m, "turn", layer.pace, sweeping)
    column = Counter(m, "column_fold", layer.column_folds, turn.wraps)
    return turn, column, Counter(m, "row_fold", layer.row_folds, column.wraps & moves_on)


def _walk_skipping(
    m: Module, layer: LayerConfig, sweeping: Signal, changes: Signal
) -> tuple[Value, Counter, Counter]:
    """Whether a block begins, and its folds. It has a second cycle only if it `changes`."""
    updating, resting = Signal(), Signal()
    begins = sweeping & ~updating & ~resting
    column = Counter(m, "column_fold", layer.column_folds, updating | begins & ~changes)
    m.d.sync += updating.eq(begins & changes)
    # The sums of the fold before must have time to leave, whatever its pace was.
    if (idle := layer.fold_cycles - layer.column_folds) > 0:
        rest = Counter(m, "rest", idle, resting)
        m.d.sync += resting.eq(column.wraps | resting & ~rest.last)
    return begins, column, Counter(m, "row_fold", layer.row_folds, column.wraps)


def _place(block: Any, column: Counter, row: Counter) -> list[Any]:
    return [
        block.row_fold.eq(row.value),
        block.column_fold.eq(column.value),
        block.last_row.eq(row.last),
        block.last_column.eq(column.last),
    ]


class Sweeper(wiring.Component):
    """Sweep s takes pattern s forward, and learns from pattern s − delay.

    It starts once both are whole in their rings, which `inputs_filled` and `deltas_filled` tell,
    and then never stalls. At most `ahead` admitted patterns are ever yet to be swept.

    The layer below has room for only so many δs, and `learned_below` frees one. That binds only
    while a run's last patterns are finished, when no inputs hold this layer back.

    ends: a convolution goes through its blocks itself, after one that is valid, and then says so.
    queued: each pass's error, if errors are queued. If updates are skipped, whether each pattern
        changes any weight.
    """

    def __init__(self, layer: LayerConfig, ahead: int) -> None:
        self._layer, self._ahead = layer, ahead
        super().__init__(
            {
                "intake": In(Intake),
                "inputs_filled": In(1),
                "deltas_filled": In(1),
                "learned_below": In(1),
                "ends": In(1),
                "block": Out(block_layout(layer)),
                "progress": Out(Progress),
            }
            | ({"skip_block": Out(block_layout(layer.skip_path))} if layer.skip else {})
            | {"queued": In(stream.Signature(error_layout(layer) if layer.gather else 1))}
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        layer, block = self._layer, self.block
        sweeping, starts, sealed = Signal(), Signal(), Signal()
        moves_on = ~block.learns | self.queued.payload.last if layer.gather else 1
        if layer.fed:
            begins, ends = echo(m, starts, 1, "begins"), self.ends
        elif layer.skips_updates:
            begins, column, row = _walk_skipping(m, layer, sweeping, block.changes)
        else:
            turn, column, row = _walk(m, layer, sweeping, moves_on)
            begins = turn.wraps
        if not layer.fed:
            ends = row.wraps
            m.d.comb += _place(block, column, row)

        forward, learns = starts & ~sealed, Signal()
        expected = Tally(m, "expected", self._ahead, self.intake.admitted, forward)
        inputs = Tally(m, "inputs", self._ahead, self.inputs_filled, forward)
        deltas = Tally(m, "deltas", layer.waiting_deltas, self.deltas_filled, starts & learns)
        in_flight = Tally(m, "in_flight", layer.delay, forward, starts & learns)
        free, can_learn = ~sweeping | ends, deltas.any
        if layer.delay_below:
            room = layer.delay_below - layer.delay
            can_learn &= ~Tally(m, "sent_down", room, starts & learns, self.learned_below).full
        m.d.comb += [
            learns.eq(sealed | in_flight.full),
            starts.eq(free & (sealed | inputs.any) & (~learns | can_learn)),
            block.valid.eq(begins),
            block.forward.eq(register(m, ~sealed, "forward", free)),
            block.learns.eq(register(m, learns, "learning", free)),
        ]
        if layer.gather:
            again = Signal()
            with m.If(column.wraps):
                m.d.sync += again.eq(~moves_on)
            m.d.comb += [
                block.valid.eq(begins & ~again),
                block.serves.eq(begins & block.learns),
                block.opens.eq((row.value == 0) & ~again),
                block.error.eq(self.queued.payload),
                self.queued.ready.eq(column.wraps & block.learns),
            ]
        if layer.skips_updates:
            changes = register(m, learns & self.queued.payload, "changes", free)
            m.d.comb += [block.changes.eq(changes), self.queued.ready.eq(starts & learns)]
        if layer.skip:
            beside, (turn, column, row) = self.skip_block, _walk(m, layer.skip_path, sweeping)
            m.d.comb += [beside.forward.eq(block.forward), beside.learns.eq(block.learns)]
            m.d.comb += [beside.valid.eq(turn.wraps), *_place(beside, column, row)]
        m.d.sync += [
            sweeping.eq(starts | ~free),
            sealed.eq(self.intake.closed & ~expected.any),
            self.progress.pending.eq(expected.any | in_flight.any),
            self.progress.sweeping.eq(sweeping),
            self.progress.waiting.eq(Mux(sealed, in_flight.any, inputs.any) & ~starts & free),
        ]
        return m
