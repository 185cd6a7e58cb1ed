"""A slot, and the counters that step through those of a pass."""

from typing import Any, Protocol

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import data

from ..config import CoreConfig
from ..formats import NOISE_BITS
from ..shared.registers import register
from .passes import Order, Sum, pass_widths

#: The cycle from which the feeder, the lanes and the serial stage count a slot's stages.
ISSUED = 0


class Slot(Protocol):
    """One cycle's work in a pass. All but `valid` last while the slot rests."""

    valid: Value
    #: It is the first of its pass, the last of a sum, or the last of its pass.
    opening: Value
    closes: Value
    ends: Value
    item: Value
    first_item: Value
    fold: Value
    first_fold: Value
    in_last_fold: Value
    #: If `by_lane`, the one lane in use, and else the last of them.
    lane: Value
    by_lane: Value
    #: The row of the fold's column 0.
    fold_row: Value
    #: The address of the item's unit in the serial stage.
    serial_unit: Value
    #: The pattern's sign of λ, and the generator's state. These come a cycle late.
    negative: Value
    random: Value
    #: The host's word, for a pass that takes them.
    word: Value

    # The fields of its `Pass` that the datapath reads.
    first_lane_unit: Value
    source: Value
    bias_item: Value
    gain: Value
    rate: Value
    gain_alternates: Value
    rate_alternates: Value
    lanes: Value
    bias_lane: Value
    sum: Value
    update: Value
    stamp: Value
    output_table: Value
    result: Value
    watch: Value
    opens_loop: Value


def slot_layout(config: CoreConfig) -> data.StructLayout:
    """All of a pass's fields, and those that `Slot` adds."""
    widths = pass_widths(config)
    flags = "valid", "opening", "closes", "ends", "first_item", "first_fold", "in_last_fold"
    return data.StructLayout(
        {
            **widths,
            **dict.fromkeys(flags, 1),
            "item": widths["last_item"],
            "fold": widths["last_fold"],
            "lane": widths["last_lane"],
            "by_lane": 1,
            "fold_row": widths["row"],
            "serial_unit": widths["first_serial_unit"],
            "negative": 1,
            "random": NOISE_BITS,
            "word": config.formats.step.width,
        }
    )


def count_slots(
    m: Module, config: CoreConfig, slot: Any, upcoming: Any, gap_ends: Value, fetch: Value
) -> Value:
    """Drive the slot's place in its pass, and return whether it rests before the next.

    Each counter knows a cycle ahead when it is at its last value.
    """
    place = {
        name: Signal(len(slot[name]), name=name, reset_less=True)
        for name in ("item", "fold", "lane", "fold_row", "serial_unit")
    }
    item, fold, lane, row, serial_unit = place.values()
    first_item, last_item, first_fold, last_fold, at_edge, at_tail, opening = (
        Signal(name=name, reset_less=True)
        for name in (
            "first_item",
            "last_item",
            "first_fold",
            "last_fold",
            "at_edge",
            "at_tail",
            "opening",
        )
    )
    by_fold = register(m, upcoming.order == Order.BY_FOLD, "by_fold", fetch)
    by_lane = register(m, upcoming.order == Order.BY_LANE, "by_lane", fetch)
    # Unless the lanes go one at a time, `at_edge` and `at_tail` stay high.
    fold_done = at_edge | (last_fold & at_tail)
    rests = (
        slot.rests_always
        | (slot.rests_after_items & last_item)
        | (slot.rests_after_folds & last_fold)
        | (slot.rests_after_lanes & fold_done)
    )
    step = slot.valid & ~rests | gap_ends
    closes = Mux(by_lane, fold_done | (slot.sum == Sum.TREE), Mux(by_fold, last_item, last_fold))
    m.d.comb += [
        *(slot[name].eq(value) for name, value in place.items() if name != "lane"),
        slot.lane.eq(Mux(by_lane, lane, Mux(last_fold, slot.last_lane, config.lanes - 1))),
        slot.by_lane.eq(by_lane),
        slot.first_item.eq(first_item),
        slot.first_fold.eq(first_fold),
        slot.in_last_fold.eq(last_fold),
        slot.opening.eq(opening),
        slot.closes.eq(closes),
        slot.ends.eq(last_item & last_fold & at_tail),
    ]

    def count(value: Signal, first: Signal, last: Signal, limit: Value, only_one: Value) -> None:
        after = (value + 1)[: len(value)]
        m.d.sync += [
            value.eq(Mux(last, 0, after)),
            first.eq(last),
            last.eq(Mux(last, only_one, after == limit)),
        ]

    with m.If(step):
        m.d.sync += opening.eq(0)
        with m.If(Mux(by_fold, last_item, fold_done)):
            count(fold, first_fold, last_fold, slot.last_fold, slot.one_fold)
            m.d.sync += row.eq(Mux(last_fold, slot.row, row + slot.stride))
        with m.If(by_fold | (last_fold & at_tail)):
            count(item, first_item, last_item, slot.last_item, slot.one_item)
        with m.If(by_fold | by_lane | last_fold):
            m.d.sync += serial_unit.eq(
                Mux(by_fold & last_item, slot.first_serial_unit, serial_unit + 1)
            )
        with m.If(by_lane):
            after = Mux(fold_done, 0, lane + 1)[: len(lane)]
            m.d.sync += [
                lane.eq(after),
                at_edge.eq(after == config.lanes - 1),
                at_tail.eq(after == slot.last_lane),
            ]
    with m.If(fetch):
        all_lanes = upcoming.order != Order.BY_LANE
        m.d.sync += [
            *(counter.eq(0) for counter in (item, fold, lane)),
            *(flag.eq(1) for flag in (first_item, first_fold, opening)),
            last_item.eq(upcoming.one_item),
            last_fold.eq(upcoming.one_fold),
            at_edge.eq(all_lanes | (config.lanes == 1)),
            at_tail.eq(upcoming.starts_at_tail),
            row.eq(upcoming.row),
            serial_unit.eq(upcoming.first_serial_unit),
        ]
    return rests
