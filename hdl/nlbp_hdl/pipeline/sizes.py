"""The blocks with which one layer can keep a pace, for the planner to choose among."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from math import prod
from typing import NamedTuple

from .config import LEAST_SKIPPING
from .geometry import Geometry
from .kinds import synapse_of
from .layer_config import Block, Fed, LayerConfig, folds
from .prices import Cost

#: The most cells of a block that are planned for.
MOST_CELLS = 4096


class Way(NamedTuple):
    """Blocks for the lower layers, and the beats in which their activities come."""

    lanes: int
    beats: int
    #: The columns in which a skip path takes the network's inputs, if there is one.
    skipped: int
    cost: Cost
    blocks: tuple[Block, ...]
    gathers: tuple[int, ...] = ()
    fed_lanes: tuple[int, ...] = ()


def widths(count: int) -> list[int]:
    """For each number of beats, the narrowest beat that covers `count`."""
    return sorted({folds(count, beats) for beats in range(1, count + 1)})[:256]


def swept(layer: LayerConfig, way: Way, lanes: int, cycles: int) -> Iterator[LayerConfig]:
    """`layer` with the fewest rows that sweep in `cycles`, if their sums can leave in time."""
    if way.beats * layer.pace > cycles:
        return
    skip = layer.skip and layer.skip._replace(columns=way.skipped)
    layer = replace(layer, column_folds=way.beats, lanes=lanes, skip=skip)
    fewest = most = folds(layer.units, cycles // layer.fold_cycles * lanes)
    if synapse_of(layer).TRIES_MORE_ROWS:
        most = min(2 * fewest - 1, folds(layer.units, lanes))
    cells = lanes * (way.lanes + way.skipped * bool(skip))
    for beats in range(fewest, min(most, layer.fold_cycles, MOST_CELLS // cells) + 1):
        yield replace(layer, block=Block(beats * lanes, way.lanes))


def queued(layer: LayerConfig, way: Way, lanes: int, cycles: int) -> Iterator[LayerConfig]:
    """The same with a queue of errors, for each count of beats that a block's columns can be."""
    for gather in (each for each in range(1, way.beats + 1) if way.beats % each == 0):
        gathered = way._replace(lanes=way.lanes * gather, beats=way.beats // gather)
        for sized in swept(replace(layer, gather=gather), gathered, lanes, cycles):
            if sized.period <= cycles and sized.least_period >= max(2, way.beats):
                yield sized


def skipping(layer: LayerConfig, way: Way, lanes: int, cycles: int) -> Iterator[LayerConfig]:
    """The same for a layer that skips updates."""
    layer = replace(layer, column_folds=way.beats, lanes=lanes, skips_updates=True)
    most = min(2 * way.beats, folds(layer.units, lanes), MOST_CELLS // (lanes * way.lanes))
    tried = (replace(layer, block=Block(n * lanes, way.lanes)) for n in range(1, most + 1))
    return islice(
        (it for it in tried if LEAST_SKIPPING <= it.least_period <= it.period <= cycles), 3
    )


def lane_counts(layer: LayerConfig) -> list[int]:
    if not layer.fed:
        return widths(layer.units)
    channels = layer.geometry.conv.channels
    return [1 << bit for bit in range((channels & -channels).bit_length())]


def convolved(layer: LayerConfig, way: Way, lanes: int, cycles: int) -> Iterator[LayerConfig]:
    """For each width of a window's chunks, the convolution with the fewest rows for `cycles`."""
    if way.lanes.bit_count() > 1 or way.beats > cycles:
        return
    conv, fed = layer.geometry.conv, Fed(way.lanes, way.beats)
    for columns in widths(layer.geometry.row_length):
        geometry = Geometry(conv, columns)
        chunks = geometry.chunks * geometry.window_rows
        for beats in widths(conv.channels // lanes):
            block = Block(beats * lanes, columns)
            sized = replace(layer, block=block, column_folds=chunks, lanes=lanes, fed=fed)
            if beats <= chunks and prod(block) <= MOST_CELLS and sized.period <= cycles:
                yield sized
                break
