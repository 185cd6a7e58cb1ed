"""What passes between the pipeline's components: a pattern's units, a few lanes to a beat.

A layer can run ahead of the layer above by no more than its delay, and every queue has room
for that much. So the streams inside are always ready, and only the outer ones push back.
"""

from collections.abc import Iterable
from typing import Any

from amaranth import Module, Shape, Value, signed, unsigned
from amaranth.hdl import ShapeLike
from amaranth.lib import data, stream

from ..formats import Formats
from ..protocol import LETTER
from ..shared.registers import echo, shape
from .layer_config import LayerConfig, folds


def beats(lane: ShapeLike, lanes: int, always_ready: bool = True) -> stream.Signature:
    return stream.Signature(data.ArrayLayout(lane, lanes), always_ready=always_ready)


def signals(layer: LayerConfig) -> stream.Signature:
    """A layer's V, ε or unrounded δ."""
    return beats(shape(layer.formats.signal), layer.lanes)


def fields(layer: LayerConfig) -> stream.Signature:
    """A layer's h."""
    return beats(shape(layer.described.field), layer.lanes)


def is_spare(layer: LayerConfig, beat: Value, lane: int) -> Any:
    """Whether a lane of that beat lies past the last unit."""
    used = folds(layer.units - lane, layer.lanes)
    return beat >= used if used < layer.beats else 0


def input_lane(layer: LayerConfig) -> Shape:
    if layer.alphabet:
        return unsigned(LETTER["letter"])
    return unsigned(layer.input_bits) if layer.input_bits else shape(layer.activity)


def level_layout(levels: int) -> data.StructLayout:
    """A rounded δ: ±2**-shift if `nonzero`. Zero is never `negative`."""
    return data.StructLayout({"nonzero": 1, "negative": 1, "shift": range(levels)})


def delta_lane(layer: LayerConfig) -> ShapeLike:
    return level_layout(layer.levels) if layer.levels else shape(layer.formats.signal)


def target_lane(formats: Formats, coded: bool) -> Shape:
    """A number, or if `coded` a bit that chooses between the registers `low` and `high`."""
    return unsigned(1) if coded else shape(formats.signal)


def change_lane(formats: Formats) -> Shape:
    """The change of a weight whose input is 1. Any larger one would saturate it just the same."""
    return signed(formats.weight.width + 2)


def sum_lane(layer: LayerConfig) -> Shape:
    whole = layer.seen.width - layer.seen.fraction
    if not layer.alphabet:
        small = layer.input_bits and layer.forward_bits
        # A narrow V is at most 1, and no copy is the lowest number of its format.
        whole += 0 if small else layer.activity.width - layer.activity.fraction
    whole += (layer.fan_in - 1).bit_length()
    if layer.skip:
        path = layer.skip_path
        whole = 1 + max(whole, sum_lane(path).width - path.sum_fraction)
    return signed(whole + layer.sum_fraction)


def sums_signature(layer: LayerConfig) -> stream.Signature:
    """A sweep's sums, without the bias. The flags say which parts of a sweep it makes."""
    layout = {"values": data.ArrayLayout(sum_lane(layer), layer.lanes), "forward": 1, "learns": 1}
    return stream.Signature(data.StructLayout(layout), always_ready=True)


def give(m: Module, source: Any, sink: Any, lanes: Iterable[Any], latency: int) -> None:
    """Each beat of `source` becomes the `lanes` of a beat of `sink`, `latency` cycles later."""
    m.d.comb += sink.valid.eq(echo(m, source.valid, latency, "valid"))
    m.d.comb += [lane.eq(value) for lane, value in zip(sink.payload, lanes, strict=True)]
