"""A late layer's share of a sweep, for numba. `row` is the pattern's row for that layer."""

from typing import Any

from nlbp_hdl.job import NOISE_PER_ITEM

from .kernels import broadcast_sums, compiled, deltas, round_deltas, scale, tree_sums, update
from .passes import (
    INPUTS,
    LOOKED_UP,
    STEPS,
    VALUES,
    Net,
    copy,
    gain_of,
    rate_of,
    units_of,
    with_bias,
)


@compiled
def first_row(job: Any, pattern: int) -> int:
    """The patterns in flight lie in a ring, whose length is a power of two."""
    return (pattern & job.in_flight - 1) * job.layers


@compiled
def late_backward(job: Any, net: Net, rates: Any, layer: int, row: int) -> None:
    """The layer's δ, and the ε of the layer below."""
    block, errors, delta = net.blocks[layer], net.errors[row], net.deltas[layer]
    units = units_of(block)
    if layer < job.layers - 1 or job.nudged_output:
        scale(job, errors, errors, units, gain_of(rates, job.noise >> 31), False)
        tables, spare = net.tables[layer], net.spare[LOOKED_UP]
        deltas(job, tables, net.fields[row], net.activities[row], errors, delta, spare, units)
    else:
        copy(errors, delta, units)
    if rates.levels:
        round_deltas(delta, units, rates.top, rates.levels, job.noise + layer * NOISE_PER_ITEM)
    if not layer:
        return
    below = net.errors[row - 1]
    if block.broadcast:
        tree_sums(job, net.weights, block, delta, 1, net.work, below)
    else:
        broadcast_sums(job, net.weights, block, net.every, delta, units, net.work, below)


@compiled
def late_update(job: Any, net: Net, rates: Any, layer: int, row: int, inputs: int) -> None:
    """The rate multiplies the V side, whichever way the matrix lies."""
    if not rates.rate:
        return
    block, steps, rate = net.blocks[layer], net.spare[STEPS], rate_of(rates, job.noise >> 31)
    columns, count, by_row, across = net.every, block.items, steps, net.deltas[layer]
    if layer == 0:
        columns, count = net.columns, inputs
        scale(job, net.spare[INPUTS], steps, count, rate, True)
    elif block.broadcast:
        with_bias(net.activities[row - 1], net.spare[VALUES], count)
        scale(job, net.spare[VALUES], steps, count, rate, True)
    else:
        by_row, across = across, steps
        scale(job, net.activities[row - 1], steps, block.across, rate, True)
    weights, pending, work, shifts = net.weights, net.pending, net.work, rates.levels != 0
    update(job, weights, pending, block, columns, by_row, count, across, work, 0, rate, shifts)
