"""Narrow operands: the few bits of a weight and of V that the sums see, and their product."""

from typing import Any

import numpy as np
from amaranth import Cat, Const, Module, Mux, Shape, Signal, Value, signed
from amaranth.hdl import ShapeLike
from amaranth.lib import data

from ..formats import Formats, Integers
from ..shared.multiplier import Multiplier
from ..shared.registers import register, rounded, shape
from .adders import offset
from .layer_config import LayerConfig, folds
from .products import limited, multiply


def copy_of(layer: LayerConfig, weight: Value) -> Value:
    """The `forward_bits` of a weight."""
    if not layer.forward_bits:
        return weight
    return limited(weight.shift_right(_dropped(layer)), layer.forward_bits)[0]


def starting_copies(layer: LayerConfig, weights: Integers) -> Integers:
    seen = layer.seen
    copies = np.clip(weights >> _dropped(layer), seen.lowest >> 1, seen.highest >> 1)
    return copies if layer.forward_bits else weights


def _dropped(layer: LayerConfig) -> int:
    return layer.formats.weight.fraction - layer.seen.fraction + 1


def copy_lane(layer: LayerConfig) -> Shape:
    return signed(layer.forward_bits or layer.formats.weight.width)


def at_mid_step(layer: LayerConfig, copy: Value, present: Any = 1) -> Value:
    """In the format `seen`. A blank copy that is not `present` gives zero."""
    return Cat(present, copy).as_signed() if layer.forward_bits else copy


def activity_layout(bits: int) -> data.StructLayout:
    """A narrow V: `size` + 1 steps from zero."""
    return data.StructLayout({"size": bits - 1, "negative": 1})


def narrow_activity(formats: Formats, bits: int, activity: Value) -> Value:
    """The nearest V of so many `bits` to a table's entry."""
    negative = activity[-1]
    halves = activity[formats.entry.fraction - bits : formats.entry.width - 1]
    halves ^= negative.replicate(len(halves))
    size = Mux(halves[bits:].any(), -1, Mux(halves == 0, 0, (halves - 1)[1:bits]))
    return Cat(size[: bits - 1], negative)


def magnitude(layer: LayerConfig, activity: Value) -> Value:
    """|V| as a signal."""
    steps = activity_layout(layer.input_bits)(activity).size + 1
    return Cat(
        steps.shift_left(layer.formats.signal.fraction - layer.activity.fraction), 0
    ).as_signed()


def is_spare_column(layer: LayerConfig, fold: Value, column: int) -> Any:
    """Whether that column of a block lies past the last input. No narrow V is zero to say so."""
    used = max(0, folds(layer.inputs - column, layer.block.columns))
    return fold >= used if used < layer.column_folds else Const(0)


def operand_lane(layer: LayerConfig) -> ShapeLike:
    """V as `product` takes it."""
    if layer.multiplies:
        return shape(layer.activity)
    return data.StructLayout({"activity": activity_layout(layer.input_bits), "silent": 1})


def operand(layer: LayerConfig, activity: Value, silent: Any) -> Value:
    """Of a lane of the inputs. If it is `silent`, its products are zero."""
    if not layer.multiplies:
        return Cat(activity, silent)
    return value_of(layer, activity, silent)


def value_of(layer: LayerConfig, activity: Value, silent: Any) -> Value:
    """The same as a number."""
    if layer.input_bits:
        code = activity_layout(layer.input_bits)(activity)
        activity = Mux(code.negative, ~Cat(code.size, 0).as_signed(), code.size + 1)
    return Mux(silent, 0, activity)


def unit_input(layer: LayerConfig) -> int:
    """The lane of the inputs that stands for a V of 1."""
    return layer.activity.one - bool(layer.input_bits)


def product_latency(layer: LayerConfig) -> int:
    return Multiplier.latency if layer.multiplies else 1


def product(m: Module, layer: LayerConfig, copy: Value, factor: Any, name: str) -> Value:
    """A weight's `copy` times an `operand`. With two bits of V, it is one LUT for each bit."""
    if layer.multiplies:
        return multiply(m, at_mid_step(layer, copy), factor, name)
    negative = factor.activity.negative
    inverted = (copy ^ negative.replicate(len(copy)))[: len(copy)].as_signed()
    # Inverting negates a weight at mid-step. A whole one is then 1 short.
    turned = at_mid_step(layer, inverted) if layer.forward_bits else inverted + negative
    if layer.input_bits > 1:
        turned = Mux(factor.activity.size, turned.shift_left(1), turned)
    # The adders take it offset, and synthesis would not move an inverter through a register.
    return offset(register(m, offset(Mux(factor.silent, 0, turned)), name)).as_signed()


def narrow_steps(m: Module, layer: LayerConfig, rate: Value) -> list[Signal]:
    """αV for each size of a V of one or two bits, a cycle after the `rate` α."""
    steps = [rounded(rate, 1)[: len(rate)].as_signed(), rate][-layer.input_bits :]
    return [register(m, step, f"narrow_step_{size}") for size, step in enumerate(steps)]
