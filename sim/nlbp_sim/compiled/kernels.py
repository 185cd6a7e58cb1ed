"""A convolution's forward sums in fixed point, exactly, by multiplications of 16 bits."""

from typing import Any

import numpy as np

from nlbp_hdl.formats import Formats

from . import sliding, vectors
from .access import block_of, compiled, halves, onward, wides, words
from .memory import DIGIT_BITS
from .windows import CHANNELS

_SIGNAL = Formats().signal
_ONE, _BITS, _HIGHEST = _SIGNAL.one, _SIGNAL.width, _SIGNAL.highest
#: A sum of so many pairs of products, each of a digit and a signal, fits 32 bits.
_MOST_TAPS = (1 << 31 - DIGIT_BITS - (_BITS - 1)) - 1


@compiled
def convolve(job: Any, layer: Any, block: Any, image: int, out: int) -> None:
    """Every h. Most weights fit 16 bits and their sums 32. Others take a pass for each digit."""
    values, short, least, most = words(job, image), halves(job, job.spare), np.int32(0), np.int32(0)
    for i in range(layer.image_size):
        short[i], least, most = values[i], min(least, values[i]), max(most, values[i])
    if job.pending or not block.is_split:
        _weigh(job, layer, block)
        _pack(job, layer, block, 0, _BITS)
    parts, count, dropped = words(job, out), layer.places * layer.channels, job.weight_fraction
    biases, starts = words(job, block_of(job, layer.biases).start), words(job, job.steps)
    largest, zeros, taps = 0, words(job, job.zeros), layer.tap_count
    for channel in range(layer.channels):
        starts[channel], largest = biases[channel] * _ONE, max(largest, abs(biases[channel]))
    fits = layer.heaviest * (most - least) + largest * _ONE + (1 << dropped) < 1 << 31
    block.is_split = fits and layer.weight_sizes <= _HIGHEST
    if fits:
        high = zeros
        if not block.is_split:
            high = words(job, job.scaled)
            _pack(job, layer, block, DIGIT_BITS, _BITS)
            sliding.slide(job, layer, high, short, 0, taps, zeros)
            _pack(job, layer, block, 0, DIGIT_BITS)
        sliding.slide(job, layer, parts, short, 0, taps, starts)
        job.sum += vectors.narrow(parts, parts, 1, high, 1 << DIGIT_BITS, dropped, _BITS, count)
        return

    sums = wides(job, job.sums)
    for place in range(layer.places):
        for channel in range(layer.channels):
            sums[place * layer.channels + channel] = starts[channel]
    for shift in range(0, 2 * DIGIT_BITS, DIGIT_BITS):
        _pack(job, layer, block, shift, _BITS if shift else DIGIT_BITS)
        for first in range(0, taps, _MOST_TAPS):
            sliding.slide(job, layer, parts, short, first, min(taps - first, _MOST_TAPS), zeros)
            for i in range(count):
                sums[i] += parts[i] << shift
    job.sum += vectors.wide(parts, sums, 1, parts, 0, dropped, _BITS, count)


@compiled
def _weigh(job: Any, layer: Any, block: Any) -> None:
    """The most that a channel's weights of one sign add up to, and the bits set in any size."""
    heaviest = sizes = 0
    for channel in range(layer.channels):
        kernel, total, size = onward(words(job, block.seen), channel * block.stride), 0, 0
        for i in range(block.stride):
            total, size, sizes = total + kernel[i], size + abs(kernel[i]), sizes | abs(kernel[i])
        heaviest = max(heaviest, size + abs(total) >> 1)
    layer.heaviest, layer.weight_sizes = heaviest, sizes


@compiled
def _pack(job: Any, layer: Any, block: Any, shift: int, bits: int) -> None:
    """Of each weight, the digit of so many `bits` at `shift`. A run of odd length ends in a 0."""
    digits, pairs, run = halves(job, job.looked_up), words(job, job.looked_up), layer.run
    half, sign, even = 1 << shift >> 1, 1 << bits - 1, run + 1 & -2
    for channel in range(layer.channels):
        for row in range(layer.runs):
            kernel = onward(words(job, block.seen), channel * block.stride + row * run)
            out = onward(digits, row * even)
            out[even - 1] = 0
            for i in range(run):
                out[i] = ((kernel[i] + half >> shift) + sign & 2 * sign - 1) - sign
        lane = onward(words(job, layer.packed), sliding.lane_of(layer, channel))
        for tap in range(layer.tap_count):
            lane[tap * CHANNELS] = pairs[tap]
