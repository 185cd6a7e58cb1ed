"""Spaces passes out so that none reads what an earlier one has yet to write.

The core has no interlocks. Each block states its latencies, and the idle cycles follow from them.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..config import CoreConfig
from ..core.neuron import look_ups
from ..core.passes import (
    PENDING_UPDATES,
    Destination,
    Field,
    Operand,
    Order,
    Pass,
    Source,
    Sum,
    Then,
    Update,
    WeightSource,
)
from ..core.sequencer import Sequencer
from ..formats import Integers
from .timing import Timing

#: The address of a resource that has only one.
_ONLY = np.zeros(1, dtype=np.int64)


class Slots(NamedTuple):
    """A pass's slots, as arrays."""

    time: Integers
    item: Integers
    fold: Integers
    #: The offset from `first_serial_unit`.
    place: Integers
    closes: Integers


class _Access(NamedTuple):
    """A read at `times`, or a write that can be read from `times` on."""

    writes: bool
    resource: str
    addresses: Integers
    times: Integers


def slots(one: Pass, config: CoreConfig) -> Slots:
    items, folds = one.last_item + 1, one.last_fold + 1
    if one.order == Order.BY_FOLD:
        fold, item = np.divmod(np.arange(items * folds), items)
        place, closes = item, item == one.last_item
    elif one.order == Order.BY_ITEM:
        item, fold = np.divmod(np.arange(items * folds), folds)
        place, closes = item, fold == one.last_fold
    else:
        units = one.last_fold * config.lanes + one.last_lane + 1
        place = np.arange(items * units)
        item, unit = np.divmod(place, units)
        fold, lane = np.divmod(unit, config.lanes)
        closes = (lane == config.lanes - 1) | (unit == units - 1) | (one.sum == Sum.TREE)
    spacing = 1 + np.where(closes, one.gap, one.paced)
    return Slots(np.cumsum(spacing) - spacing, item, fold, place, np.flatnonzero(closes))


def cycles(passes: list[Pass], config: CoreConfig) -> int:
    """The time that these passes take, each once."""
    return sum(int(slots(one, config).time[-1]) + 1 + one.delay for one in passes)


def schedule(passes: list[Pass], config: CoreConfig, aligned: bool = True) -> list[Pass]:
    """Set the idle cycles of a program that may run many times over.

    `aligned` says that a column is always the same item of a pattern, as in a letter window.
    """
    passes = [_pace(one, config) for one in passes]
    spans = [int(slots(one, config).time[-1]) + 1 for one in passes]
    unknown = _unknown_rows(passes, aligned)
    accesses = [list(_accesses(one, config, one.row in unknown)) for one in passes]
    delays = [_least_delay(one, span, config) for one, span in zip(passes, spans, strict=True)]
    size = max(config.rows, config.serial_units, config.lane_units) + 1
    ready: dict[str, Integers] = defaultdict(lambda: np.zeros(size, dtype=np.int64))
    now = 0
    for number in 2 * list(range(len(passes))):
        reads = (access for access in accesses[number] if not access.writes)
        start = max([now, *(int((ready[r.resource][r.addresses] - r.times).max()) for r in reads)])
        delays[number - 1] += start - now
        for write in accesses[number]:
            if write.writes:
                np.maximum.at(ready[write.resource], write.addresses, start + write.times)
        now = start + spans[number] + delays[number]
    return [replace(one, delay=delay) for one, delay in zip(passes, delays, strict=True)]


def _unknown_rows(passes: list[Pass], aligned: bool) -> set[int]:
    """The first rows of the matrices in which an item may meet any other item's weights.

    An item names its column. Even if it is aligned, that says nothing of a sweep's order.
    """
    sparse = {one.row for one in passes if one.source == Source.PAIRS}
    swept = {one.row for one in passes if one.source != Source.PAIRS and one.update != Update.NONE}
    return sparse & swept if aligned else sparse


def _pace(one: Pass, config: CoreConfig) -> Pass:
    # A release reads each pending change twice, and a lone multiplier has two products to make.
    paced = one.update == Update.RELEASE or (one.update != Update.NONE and config.multipliers == 1)
    between_sums = 1
    if one.sum == Sum.LANES:
        inner = one.last_item + 1 if one.order == Order.BY_FOLD else one.last_lane + 1
        turns = look_ups(config, one.mode) * config.lanes_per_table
        # The accumulator is cleared in the gap.
        between_sums = max(2, turns - (inner - 1) * (1 + paced))
    elif one.sum == Sum.TREE:
        between_sums = look_ups(config, one.mode)
    return replace(one, paced=paced, gap=between_sums + (paced and between_sums % 2) - 1)


def _least_delay(one: Pass, span: int, config: CoreConfig) -> int:
    # Where the program may branch, or has yet to read a pattern's targets, all must be done.
    branches = one.then in (Then.FINISH_UNLESS_BATCH_ENDS, Then.REPEAT_UNTIL_SETTLED)
    if branches or (one.then == Then.FINISH and one.result == Destination.JUDGE):
        return Timing(config).drain
    return max(int(one.paced), Sequencer.shortest_pass - span)


def _accesses(one: Pass, config: CoreConfig, anywhere: bool) -> Iterator[_Access]:
    timing = Timing(config)
    time, item, fold, place, closes = slots(one, config)
    first, last = time[:1], time[-1:]
    lane_unit = one.first_lane_unit + fold
    serial_unit = (one.first_serial_unit + place) % config.serial_units
    updates = one.update != Update.NONE

    stores = [("bias", serial_unit)] * one.bias_lane
    if one.lanes:
        stores.append(("weights", one.row + fold * one.stride + (0 * item if anywhere else item)))
    for store, rows in stores:
        if one.weights == WeightSource.STORED or updates:
            yield _Access(False, store, rows, time)
        if updates:
            yield _Access(True, store, rows, time + timing.synapse.write + 1)
    if config.single_port:
        yield _Access(False, "port", _ONLY, first)
        if updates:
            yield _Access(True, "port", _ONLY, last + timing.synapse.write + 1)
    if one.update == Update.RELEASE or one.operand == Operand.VELOCITY:
        yield _Access(False, "pending port", _ONLY, first)
    if one.update in PENDING_UPDATES:
        yield _Access(True, "pending port", _ONLY, last + timing.synapse.pending_read + 1)

    if one.source == Source.SERIAL:
        yield _Access(False, "serial units", serial_unit, time)
    if one.operand == Operand.UNIT or one.update in (Update.ONLINE, Update.DEFER):
        yield _Access(False, "lane units", lane_unit, time + timing.lanes.unit_read)

    if one.sum == Sum.NONE:
        return
    in_lanes = one.sum == Sum.LANES
    side = "lane" if in_lanes else "serial"
    turns = look_ups(config, one.mode) * (config.lanes_per_table if in_lanes else 1)
    addresses, closed = (lane_unit if in_lanes else serial_unit)[closes], time[closes]
    yield _Access(False, f"{side} neuron", _ONLY, closed[:1])
    yield _Access(True, f"{side} neuron", _ONLY, last + turns)
    if one.recall != Field.NONE:
        yield _Access(False, f"{side} fields", addresses, closed)
    if one.keep != Field.NONE:
        yield _Access(True, f"{side} fields", addresses, closed + turns + timing.neuron.keep)
    if in_lanes:
        yield _Access(False, "accumulator", _ONLY, first)
        yield _Access(True, "accumulator", _ONLY, last + 2)
        yield _Access(True, "lane units", addresses, closed + timing.lanes.unit_ready + turns - 1)
    elif one.result in (Destination.STORE, Destination.JUDGE):
        yield _Access(True, "serial units", addresses, closed + timing.serial.write + turns)
