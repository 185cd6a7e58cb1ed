"""A convolution's forward sums, written as vector instructions for either arithmetic."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils

from .access import hot, onward, shorts, words
from .emit import I32, I64, Vectors, emitted
from .windows import CHANNELS, PLACES

_SHORTS, _PRODUCTS = (ir.VectorType(ir.IntType(bits), 2 * CHANNELS) for bits in (16, 32))
_LANES = ir.VectorType(I32, CHANNELS)


@hot
def lane_of(layer: Any, channel: int) -> int:
    """Where a channel's first tap lies among the packed weights."""
    return (channel & -CHANNELS) * layer.tap_count + (channel & CHANNELS - 1)


@hot
def slide(job: Any, layer: Any, out: Any, image: Any, first: int, taps: int, starts: Any) -> None:
    """Each place's sums over some of the taps. Each channel's begin at `starts`."""
    corners, offsets = shorts(job, layer.corners), onward(shorts(job, layer.taps), first)
    # The last group spills into the next place's first channels, so it goes first.
    for group in range(layer.channels - 1 & -CHANNELS, -1, -CHANNELS):
        packed = onward(words(job, layer.packed), lane_of(layer, group) + first * CHANNELS)
        into, own = onward(out, group), onward(starts, group)
        _sums(into, layer.channels, image, corners, layer.places, offsets, taps, packed, own)


@emitted
def _sums(v: Vectors, b: Any, *arguments: Any) -> None:
    """out[n × stride + c] = starts[c] + Σ packed[t, c] × image[corners[n] + taps[t]].

    It writes `CHANNELS` values at each place in turn, and goes some places beyond the last.
    The image holds doubles or int16. For the latter, a tap takes two neighbours and has two int16
    weights, which processors multiply and add in one instruction. Those sums wrap at 32 bits.
    """
    out, stride, image, corners, places, taps, count, packed, starts = arguments
    kind = ir.VectorType(out.type.pointee, CHANNELS)
    real = kind != _LANES

    def vector(array: Any, place: Any) -> Any:
        return b.bitcast(b.gep(array, [place]), kind.as_pointer())

    def plus_product(total: Any, weights: Any, value: Any) -> Any:
        one = b.load(b.bitcast(value, out.type), align=2)
        values = b.shuffle_vector(*[b.insert_element(kind(None), one, I32(0))] * 2, _LANES(None))
        if real:
            return b.fadd(total, b.fmul(weights, values, flags=["contract"]), flags=["contract"])
        terms = b.mul(*(b.sext(b.bitcast(each, _SHORTS), _PRODUCTS) for each in (weights, values)))
        evens, odds = (_LANES([*range(k, 2 * CHANNELS, 2)]) for k in (0, 1))
        return b.add(total, b.add(*(b.shuffle_vector(terms, terms, k) for k in (evens, odds))))

    # As many as leave registers to spare.
    totals = [cgutils.alloca_once(b, kind) for _ in range(PLACES // 2 if real else PLACES)]
    with cgutils.for_range_slice(b, I64(0), places, I64(len(totals))) as (first, _):
        numbers = [b.add(first, I64(offset)) for offset in range(len(totals))]
        windows = [b.gep(image, [v.element(corners, n)]) for n in numbers]
        for total in totals:
            b.store(b.load(vector(starts, I64(0)), align=4), total)
        with cgutils.for_range(b, count) as t:
            tap, row = v.element(taps, t.index), b.mul(t.index, I64(CHANNELS))
            weights = b.load(vector(packed, row), align=4)
            for total, window in zip(totals, windows, strict=True):
                b.store(plus_product(b.load(total), weights, b.gep(window, [tap])), total)
        for total, n in zip(totals, numbers, strict=True):
            b.store(b.load(total), vector(out, b.mul(n, stride)), align=4)
